import { answeringServer } from '../../consul/agents.ts';
import { OWN_FILES } from '../volume/pod-volume.ts';
import type { PodLogin } from './pod-login.ts';
import { writeDataplaneConfig } from './proxy-files.ts';
import { restartProxy } from './restart-proxy.ts';

/** Replaces the service's token if Consul has lost it, and restarts a proxy that has the old one. Safe to repeat. */
export async function replaceLostToken(login: PodLogin, leaving: AbortSignal): Promise<void> {
  const { service, state } = login;
  const { volume, logger } = login.context;
  if (!state.authMethod) return;
  if (!(await login.confirm(leaving))) {
    // With no token, the hook has logged out, and the pod is gone or about to log in again.
    if (!login.token()) return;
    // Consul finishes a login that is abandoned, so this one is seen through, and undone if the hook has begun.
    const uninterrupted = new AbortController().signal;
    await login.logIn(state.authMethod, uninterrupted);
    if (leaving.aborted) return login.logOut(uninterrupted);
  }
  const owed = OWN_FILES.restartOwed(service.index);
  if (!volume.has(owed)) return logger.info({ service: service.name }, 'the token still works');
  if (state.proxy === 'dataplane' && !state.relayHost) {
    writeDataplaneConfig(login, (await answeringServer(login.consul, leaving)).host);
  }
  leaving.throwIfAborted();
  const isRestarting = await restartProxy(service, login.context, leaving);
  volume.remove(owed);
  if (isRestarting) logger.info({ service: service.name }, 'restarting the proxy with the new token');
  else logger.warn({ service: service.name }, 'cannot reach the proxy; it gets the new token at its next start');
}

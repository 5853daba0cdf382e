import { type InitConfig, POD_ENV, POD_FILES } from '../../mesh/pods/contract.ts';
import { messageOf, PermanentError } from '../../runtime/errors.ts';
import { withTimeLimit } from '../../runtime/time-limit.ts';
import { awaitDnsForwarders } from '../dns/await-forwarder.ts';
import { forwardedNameservers, RESOLV_CONF } from '../dns/nameservers.ts';
import { awaitRegistration, type Registered } from './registration.ts';
import { readInitSettings } from './settings.ts';
import { awaitNodeAgent } from './await-node-agent.ts';
import { requireListenerPorts } from './low-ports.ts';
import { checkProxyFamily, readPodAddresses } from './pod-addresses.ts';
import { proxyPortsOf } from './proxy-ports.ts';
import { saveInitState } from '../volume/init-state.ts';
import { type PodLogin, podLogins } from '../login/pod-login.ts';
import { OWN_FILES } from '../volume/pod-volume.ts';
import { writeProxyFiles } from '../login/proxy-files.ts';
import { redirect } from './redirect.ts';
import type { PodContext } from '../context.ts';

export type InitOutcome = { kind: 'joined' } | { kind: 'stopped' } | { kind: 'failed'; cause: string; remedy: string };

const ATTEMPT_TIMEOUT_MS = 10_000;
/** The logout after SIGTERM is short, as it delays the pod's deletion. The controller deletes a token that is left. */
const LOGOUT_TIMEOUT_MS = 2000;

/** Takes the services one at a time: logs in, waits for the registration, and writes the proxy's files. */
async function prepareServices(logins: PodLogin[], config: InitConfig, signal: AbortSignal): Promise<Registered[]> {
  const registered: Registered[] = [];
  for (const login of logins) {
    const result = await awaitRegistration(login, config, signal);
    requireListenerPorts(result.proxy.Proxy ?? {}, login.context.volume);
    writeProxyFiles(login, result);
    if (config.proxy === 'builtin') login.service.proxyPort = result.proxy.Port;
    registered.push(result);
  }
  return registered;
}

async function logOutQuickly(login: PodLogin): Promise<void> {
  const { logger } = login.context;
  await withTimeLimit(LOGOUT_TIMEOUT_MS, undefined, (signal) => login.logOut(signal)).catch((error: unknown) =>
    logger.warn({ service: login.service.name, cause: messageOf(error) }, 'could not log out; the controller will'),
  );
}

async function join(context: PodContext, stop: AbortSignal): Promise<InitOutcome> {
  const { env, volume, logger } = context;
  // As PID 1, Node ignores a SIGTERM that arrives before its handler is set. The hook's marker file covers that case.
  if (volume.has(OWN_FILES.leaving)) return { kind: 'stopped' };
  const { config, state, podIps } = readInitSettings(env);
  volume.prepare();
  const caBundle = env[POD_ENV.caBundle];
  if (caBundle) volume.write(POD_FILES.caBundle, caBundle);
  saveInitState(volume, state);
  const addresses = readPodAddresses(podIps, volume);
  if (config.redirection) checkProxyFamily(config.redirection, config.loopback, addresses, context);

  const logins = podLogins(state, context, { attemptTimeoutMs: ATTEMPT_TIMEOUT_MS, retries: 0 });
  try {
    const [first] = await withTimeLimit(config.timeoutMs, stop, (signal) => prepareServices(logins, config, signal));
    if (config.redirection) {
      const nameservers = forwardedNameservers(volume.read(RESOLV_CONF) ?? '');
      const proxyPorts = proxyPortsOf(first?.proxy.Proxy);
      const network = { ...addresses, loopback: config.loopback, nameservers, proxyPorts };
      if (config.redirection.dns === 'forwarder') await awaitDnsForwarders(network, context, stop);
      await (config.redirection.byNodeAgent ? awaitNodeAgent : redirect)(config.redirection, network, context, stop);
    }
    saveInitState(volume, { ...state, joined: true });
    logger.info({ services: state.services.map(({ name }) => name) }, 'ready for the proxy');
    return { kind: 'joined' };
  } catch (error) {
    // After a failure the token stays, for the next run or for the hook.
    if (!stop.aborted) throw error;
    await Promise.all(logins.map(logOutQuickly));
    return { kind: 'stopped' };
  }
}

/** Logs in, waits for the registration, writes the proxy's files and redirects traffic. Safe to run again. */
export async function init(context: PodContext, stop: AbortSignal): Promise<InitOutcome> {
  try {
    return await join(context, stop);
  } catch (error) {
    const remedy =
      error instanceof PermanentError
        ? error.remedy
        : "See this container's log, and check that nothing has changed its mounts or user.";
    return { kind: 'failed', cause: messageOf(error), remedy };
  }
}

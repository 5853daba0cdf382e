import { instancesOf } from '../../mesh/catalog/names.ts';
import { POD_FILES } from '../../mesh/pods/contract.ts';
import { writeBootstrap } from '../envoy/bootstrap.ts';
import type { Registered } from '../init/registration.ts';
import type { PodLogin } from './pod-login.ts';

const proxyIdOf = ({ state, service }: PodLogin): string => instancesOf(state.pod, service).at(-1)?.id ?? '';

/**
 * Writes the dataplane's config file: one server address, and the token, which it reads from no other file. Its other
 * settings are flags.
 */
export function writeDataplaneConfig(login: PodLogin, consulHost: string): void {
  const { state, service, context } = login;
  const token = login.token();
  const config = {
    consul: { addresses: consulHost, ...(token && { credentials: { type: 'static', static: { token } } }) },
    proxy: { id: proxyIdOf(login), nodeName: state.consulNode },
  };
  context.volume.write(POD_FILES.dataplaneConfig(service.index), JSON.stringify(config));
}

export function writeProxyFiles(login: PodLogin, { consulHost, proxy }: Registered): void {
  const { state, service } = login;
  const { volume } = login.context;
  volume.write(POD_FILES.proxyId(service.index), proxyIdOf(login));
  if (!state.authMethod) volume.write(POD_FILES.token(service.index), '');
  if (state.proxy === 'dataplane') {
    writeDataplaneConfig(login, consulHost);
    writeBootstrap(volume, service.index, proxy.Proxy);
  }
  // A restart request left from before a sandbox restart would stop a proxy that already has the current token.
  volume.remove(POD_FILES.restartRequest(service.index));
}

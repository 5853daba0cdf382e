import { instancesOf } from '../../mesh/catalog/names.ts';
import { POD_FILES } from '../../mesh/pods/contract.ts';
import { writeBootstrap } from '../envoy/bootstrap.ts';
import type { Registered } from '../join/registration.ts';
import type { PodLogin } from './pod-login.ts';

const proxyIdOf = ({ state, service }: PodLogin): string => instancesOf(state.pod, service).at(-1)?.id ?? '';

/** The dataplane's config file: one server address, and the token, which it reads from no other file. The rest is flags. */
export function dataplaneConfig(login: PodLogin, consulHost: string): string {
  const { state } = login;
  const token = login.token();
  const config = {
    consul: { addresses: consulHost, ...(token && { credentials: { type: 'static', static: { token } } }) },
    proxy: { id: proxyIdOf(login), nodeName: state.consulNode },
  };
  return JSON.stringify(config);
}

/** For a dataplane that has no relay, and so no named pipe. */
export function writeDataplaneConfig(login: PodLogin, consulHost: string): void {
  login.context.volume.write(POD_FILES.dataplaneConfig(login.service.index), dataplaneConfig(login, consulHost));
}

export function writeProxyFiles(login: PodLogin, { proxy }: Registered): void {
  const { state, service } = login;
  const { volume } = login.context;
  volume.write(POD_FILES.proxyId(service.index), proxyIdOf(login));
  if (!state.authMethod) volume.write(POD_FILES.token(service.index), '');
  if (state.proxy === 'dataplane') writeBootstrap(volume, service.index, proxy.Proxy);
}

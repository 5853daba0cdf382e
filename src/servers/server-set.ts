import type { V1StatefulSet } from '@kubernetes/client-node';
import { addressOf } from '../consul/servers.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Resource } from '../kube/resources.ts';
import type { SecretName } from './secrets.ts';
import type { CaPlace } from './server-ca.ts';

const STATEFUL_SETS: Resource<V1StatefulSet> = { apiVersion: 'apps/v1', plural: 'statefulsets' };

/** The servers that the chart runs, and the Secrets that their pods mount. */
export interface ServerSet {
  namespace: string;
  /** The start of the names of their objects. */
  prefix: string;
  replicas: number;
  readyReplicas: number;
  gossipKey: (SecretName & { key: string }) | undefined;
  /** Undefined without TLS, and with a CA or certificate of the user's. */
  keptTls: { ca: CaPlace; certificate: SecretName } | undefined;
}

/** Finds the StatefulSet behind Consul's address, which is that of its headless Service. */
export async function findServerSet(kube: KubeClient, addresses: string[], signal: AbortSignal): Promise<ServerSet> {
  const [, prefix = '', namespace] = /^([^.]+)-server\.([^.]+)\.svc\b/.exec(addressOf(addresses[0] ?? '').host) ?? [];
  const found = namespace && (await kube.get(STATEFUL_SETS, { namespace, name: `${prefix}-server` }, signal));
  const volumes = (found ? found.spec?.template.spec?.volumes : undefined) ?? [];
  const volume = (wanted: string): (typeof volumes)[number] | undefined => volumes.find(({ name }) => name === wanted);
  if (!found || !volume('generated')) {
    throw new Error(`the servers at ${addresses.join(', ')} are not run by this chart's server.enabled`);
  }
  const named = (suffix: string): SecretName => ({ namespace, name: `${prefix}-${suffix}` });
  const ca = { bundle: { ...named('ca-cert'), key: 'tls.crt' }, key: { ...named('ca-key'), key: 'tls.key' } };
  const certificate = named('server-cert');
  const mounted = volume('tls')?.projected?.sources?.map(({ secret }) => secret?.name) ?? [];
  const gossip = volume('gossip')?.secret;
  return {
    namespace,
    prefix,
    replicas: found.spec?.replicas ?? 0,
    readyReplicas: found.status?.readyReplicas ?? 0,
    gossipKey: gossip && { namespace, name: gossip.secretName ?? '', key: gossip.items?.[0]?.key ?? '' },
    keptTls: [ca.bundle, certificate].every(({ name }) => mounted.includes(name)) ? { ca, certificate } : undefined,
  };
}

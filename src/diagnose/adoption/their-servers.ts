import type { V1Pod, V1StatefulSet } from '@kubernetes/client-node';
import { addressOf } from '../../consul/servers.ts';
import { PODS, type Resource } from '../../kube/resources.ts';
import { OWN_POD_LABEL } from '../../mesh/keys.ts';
import type { Installation } from '../installation.ts';

const STATEFUL_SETS: Resource<V1StatefulSet> = { apiVersion: 'apps/v1', plural: 'statefulsets' };

/** Our servers have consul-k8s's labels too, and ours besides. */
export const MADE_BY_CONSUL_K8S = `chart=consul-helm,!${OWN_POD_LABEL}`;

/** The server pods that consul-k8s's chart made, and that the injector uses. */
export interface TheirServers {
  namespace: string;
  /** Of the StatefulSet and of its Service. */
  name: string;
  /** What the names of all the release's objects begin with: its `global.name`. */
  prefix: string;
  release: string;
  /** The label `app`. */
  app: string;
  pods: [V1Pod, ...V1Pod[]];
  /** The StatefulSet of consul-k8s before the adoption, none during it, and ours afterwards. */
  statefulSet: V1StatefulSet | undefined;
}

/** Selects the objects of their release that the adoption takes over, or else deletes. */
export function adoptedObjects({ app, release }: TheirServers): string {
  return `app=${app},release=${release},component in (server,ui,dns)`;
}

export async function findTheirServers(
  { kube, settings, namespace: ownNamespace }: Installation,
  signal: AbortSignal,
): Promise<TheirServers | undefined> {
  const hosts = settings.consul.addresses.map((url) => addressOf(url).host);
  const isCalled = ({ metadata, spec }: V1Pod): boolean =>
    hosts.some(
      (host) =>
        `.${host}.`.includes(`.${spec?.subdomain}.${metadata?.namespace}.`) ||
        (host === spec?.subdomain && metadata?.namespace === ownNamespace),
    );
  const all = await kube.list(PODS, { labelSelector: `component=server,${MADE_BY_CONSUL_K8S}` }, signal);
  const [first, ...others] = all.filter(isCalled);
  if (!first) return undefined;
  const { namespace = '', labels: { release = '', app = '' } = {} } = first.metadata ?? {};
  const name = first.spec?.subdomain ?? '';
  const [statefulSet] = await kube.list(STATEFUL_SETS, { namespace, fieldSelector: `metadata.name=${name}` }, signal);
  return { namespace, name, prefix: name.replace(/-server$/, ''), release, app, pods: [first, ...others], statefulSet };
}

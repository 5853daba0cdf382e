import type { V1EndpointSlice, V1Node, V1Service } from '@kubernetes/client-node';
import { readSyncOptions, type SyncOptions } from './annotations.ts';
import type { IngressRoute } from './ingress-routes.ts';
import { SYNC_META } from './marks.ts';
import { note, type Omission, problem } from './omissions.ts';
import type { SyncSettings } from './settings.ts';

/** The fields of Services, EndpointSlices and Nodes that catalog sync reads. */

export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

export interface NamedPort {
  /** Empty for a Service's only port, if it has no name. */
  name: string;
  port: number;
}

export interface SyncedService {
  /** `namespace/name`, by which the other facts refer to their Service. */
  key: string;
  namespace: string;
  name: string;
  uid: string;
  /** In milliseconds. */
  createdAt: number;
  type: string;
  ports: (NamedPort & { nodePort: number | undefined })[];
  externalIps: string[];
  loadBalancerAddresses: string[];
  options: SyncOptions;
  /** Why it is not synced, although its annotation or the default says that it should be. */
  refusal: Omission | undefined;
}

export interface Endpoint {
  address: string;
  isReady: boolean;
  nodeName: string | undefined;
  meta: Record<string, string>;
}

export interface Slice {
  service: string;
  ports: NamedPort[];
  endpoints: Endpoint[];
}

/** All that decides one Service's instances. */
export interface Sources {
  service: SyncedService;
  slices: Slice[];
  routes: IngressRoute[];
  addressOfNode: (name: string) => string | undefined;
}

/** Why the settings keep a Service out, whatever its annotations say. */
function whyExcluded(namespace: string, type: string, settings: SyncSettings): string | undefined {
  const isIn = (list: string[]): boolean => list.includes('*') || list.includes(namespace);
  if (isIn(settings.denyNamespaces)) return `syncCatalog.k8sDenyNamespaces has its namespace, ${namespace}`;
  if (!isIn(settings.allowNamespaces)) return `syncCatalog.k8sAllowNamespaces lacks its namespace, ${namespace}`;
  const isExcludedType = type === 'ClusterIP' && !settings.clusterIpServices;
  return isExcludedType ? 'it is a ClusterIP Service, and syncCatalog.syncClusterIPServices is false' : undefined;
}

function refusalOf(type: string, excluded: string | undefined, options: SyncOptions): Omission | undefined {
  const stop = 'or set service-sync to "false"';
  if (excluded) return problem('NotSynced', `this Service is not synced: ${excluded}; change that value, ${stop}`);
  if (type !== 'ExternalName') return undefined;
  const message = `an ExternalName Service is never synced; register its target in Consul itself, ${stop}`;
  return (options.sync || options.name ? problem : note)('NotSynced', message);
}

/** Undefined for a Service that is not to be synced, unless it has to be told of a bad annotation or a refusal. */
export function syncedService(
  { metadata, spec, status }: V1Service,
  settings: SyncSettings,
): SyncedService | undefined {
  const { namespace = '', name = '', uid = '', annotations = {} } = metadata ?? {};
  const type = spec?.type ?? 'ClusterIP';
  const ports = (spec?.ports ?? []).map(({ name = '', port, nodePort }) => ({ name, port, nodePort }));
  const options = readSyncOptions(
    annotations,
    ports.map((port) => port.name),
  );
  const excluded = whyExcluded(namespace, type, settings);
  if (excluded && !options.sync) return undefined;
  if (options.sync === false || (!options.sync && !settings.byDefault && options.problems.length === 0)) {
    return undefined;
  }
  return {
    key: `${namespace}/${name}`,
    namespace,
    name,
    uid,
    createdAt: new Date(metadata?.creationTimestamp ?? 0).getTime(),
    type,
    ports,
    externalIps: spec?.externalIPs ?? [],
    loadBalancerAddresses: (status?.loadBalancer?.ingress ?? []).flatMap(({ ip, hostname }) => ip || hostname || []),
    options,
    refusal: refusalOf(type, excluded, options),
  };
}

export function sliceOf({ metadata, ports, endpoints }: V1EndpointSlice): Slice {
  return {
    service: `${metadata?.namespace}/${metadata?.labels?.[SERVICE_NAME_LABEL]}`,
    ports: (ports ?? []).flatMap(({ name, port }) => (port ? { name: name ?? '', port } : [])),
    endpoints: (endpoints ?? []).flatMap(({ addresses, conditions, nodeName, targetRef, zone }) => {
      const pairs = Object.entries({
        [SYNC_META.refKind]: targetRef?.kind,
        [SYNC_META.refName]: targetRef?.name,
        [SYNC_META.nodeName]: nodeName,
        [SYNC_META.zone]: zone,
      });
      const meta = Object.fromEntries(pairs.filter((pair): pair is [string, string] => !!pair[1]));
      // Kubernetes takes an endpoint that does not say for ready.
      return addresses.map((address) => ({ address, isReady: conditions?.ready !== false, nodeName, meta }));
    }),
  };
}

export function nodePortAddress({ status }: V1Node, { nodePortType }: SyncSettings): string | undefined {
  const ofType = (wanted: string): string | undefined =>
    status?.addresses?.find(({ type }) => type === wanted)?.address;
  const external = nodePortType === 'InternalOnly' ? undefined : ofType('ExternalIP');
  return external ?? (nodePortType === 'ExternalOnly' ? undefined : ofType('InternalIP'));
}

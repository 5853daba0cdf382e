import type { CatalogCheck, CatalogProxy, CatalogService } from './types.ts';
import type { StoredAddress } from '../routing/stored-route.ts';
import { type PortRoutingNeeds, withPortRouting } from './port-routing.ts';
import { MANAGED_BY, META } from '../keys.ts';
import type { MeshPod } from '../pods/mesh-pod.ts';
import {
  CHECK_NAME,
  CHECK_TYPE,
  checkId,
  type PodIdentity,
  PROXY_SUFFIX,
  proxyId,
  serviceId,
  terminatingOutput,
} from './names.ts';
import { PORTS } from '../pods/contract.ts';

export interface CatalogEntry {
  service: CatalogService;
  /** Undefined where Kubernetes does not know the health. */
  check: CatalogCheck | undefined;
}

/** One of a pod's names, with what routing gives it. */
export interface PlacedName extends Omit<PortRoutingNeeds, 'pod'> {
  /** The name's virtual address, if the pod is to carry it. */
  address?: StoredAddress;
  /** The pod may take calls only once the name has given up an address that does not lead to it. */
  keepCritical?: boolean;
}

type Instance = Pick<CatalogService, 'ID' | 'Service'>;
export type Health = Pick<CatalogCheck, 'Status' | 'Output'>;

/** Consul reads the tagged address of this name. */
export const VIRTUAL = 'virtual';
const OUTBOUND_ONLY = 'outbound-only: no Service selects it and it has no connect-service annotation';
const WAITING = 'waiting for an address of other pods to be withdrawn from its name';

/** An earlier release tagged a name's further addresses too, beside making them manual virtual IPs. */
export function isVirtualAddress(tag: string): boolean {
  return tag === VIRTUAL || tag.startsWith(`${VIRTUAL}-`);
}

/** `keptOutAs` says why the pod takes no calls even when it is ready. */
export function healthOf(pod: PodIdentity & Pick<MeshPod, 'deletedAt' | 'healthy'>, keptOutAs?: string): Health {
  if (pod.deletedAt !== undefined) return { Status: 'critical', Output: terminatingOutput(pod) };
  if (pod.healthy && !keptOutAs) return { Status: 'passing', Output: 'Kubernetes health checks passing' };
  return { Status: 'critical', Output: `Pod "${pod.namespace}/${pod.name}" is ${keptOutAs ?? 'not ready'}` };
}

/** The one check of an instance of a pod or a synced Service. */
export function readinessCheck(owner: { namespace: string }, instance: Instance, health: Health): CatalogCheck {
  const ids = { CheckID: checkId(owner, instance.ID), ServiceID: instance.ID, ServiceName: instance.Service };
  return { ...ids, Name: CHECK_NAME, Type: CHECK_TYPE, ...health };
}

function whyKeptOut({ placement: { role, notices }, keepCritical }: PlacedName): string | undefined {
  if (role === 'held') return notices[0]?.message;
  return role === 'outbound-only' ? OUTBOUND_ONLY : keepCritical ? WAITING : undefined;
}

/** What a proxy's configuration needs for its metrics to be scraped. */
export function scrapeConfig({ record: { scrapePort, dualStack } }: MeshPod): Record<string, string> {
  return scrapePort ? { envoy_prometheus_bind_addr: `${dualStack ? '[::]' : '0.0.0.0'}:${scrapePort}` } : {};
}

/** What every instance of a pod has. */
export function podFields(
  pod: MeshPod,
  kubernetesService: string | undefined,
): Pick<CatalogService, 'Address' | 'Tags' | 'Meta'> {
  const withPodName = (text: string): string => (text === '$POD_NAME' ? pod.name : text);
  return {
    Address: pod.podIp ?? '',
    Tags: (pod.options.tags ?? []).map(withPodName),
    Meta: {
      ...Object.fromEntries(Object.entries(pod.meta).map(([key, value]) => [key, withPodName(value)])),
      [META.managedBy]: MANAGED_BY,
      [META.clusterId]: pod.clusterId,
      [META.namespace]: pod.namespace,
      [META.podName]: pod.name,
      [META.podUid]: pod.uid,
      [META.syntheticNode]: 'true',
      ...(kubernetesService && { [META.kubernetesService]: kubernetesService }),
    },
  };
}

function proxyOf(
  pod: MeshPod,
  { name, placement: { port, dialedDirectly } }: PlacedName,
  isFirst: boolean,
): CatalogProxy {
  const { transparent, dualStack, exposed } = pod.record;
  const { upstreams, proxyConfig, appAddress } = pod.options;
  const proxy: CatalogProxy = { DestinationServiceName: name, DestinationServiceID: serviceId(pod, name) };
  if (port > 0) {
    proxy.LocalServiceAddress = appAddress === 'pod' ? pod.podIp : dualStack ? '::1' : '127.0.0.1';
    proxy.LocalServicePort = port;
  }
  if (transparent) proxy.Mode = 'transparent';
  if (dialedDirectly) proxy.TransparentProxy = { DialedDirectly: true };
  // The proxies of one pod share its ports, so only the first listens for upstreams and scrapes.
  if (isFirst && upstreams?.length) {
    // The app is told to dial ::1, while Consul's own default depends on the address that its servers bind.
    proxy.Upstreams = upstreams.map(({ catalog }) => (dualStack ? { LocalBindAddress: '::1', ...catalog } : catalog));
  }
  const config = { ...proxyConfig, ...(isFirst && scrapeConfig(pod)) };
  if (Object.keys(config).length > 0) proxy.Config = config;
  if (exposed?.length) {
    proxy.Expose = {
      Paths: exposed.map((to) => ({
        ListenerPort: to.listenerPort,
        LocalPathPort: to.port,
        Path: to.path,
        Protocol: 'http',
      })),
    };
  }
  return proxy;
}

export function virtualAddress({ ip, port }: StoredAddress): Pick<CatalogService, 'TaggedAddresses'> {
  return { TaggedAddresses: { [VIRTUAL]: { Address: ip, Port: port } } };
}

/** For each of a pod's names, the service and then its proxy, before any field is dropped for an older Consul. */
export function catalogEntries(
  pod: MeshPod,
  names: PlacedName[],
  locality?: CatalogService['Locality'],
): CatalogEntry[] {
  return names.flatMap((placed, index) => {
    const { name } = placed;
    const { port, services, role } = placed.placement;
    const health = healthOf(pod, whyKeptOut(placed));
    const fields = podFields(pod, services[0]?.name);
    const shared = {
      ...fields,
      Meta: { ...fields.Meta, ...(role === 'outbound-only' && { [META.outboundOnly]: 'true' }) },
      ...(placed.address && virtualAddress(placed.address)),
      ...(locality && { Locality: locality }),
    };
    const proxy: CatalogService = {
      ID: proxyId(pod, name),
      Service: name + PROXY_SUFFIX,
      Kind: 'connect-proxy',
      Port: PORTS.inbound + index,
      ...shared,
      Proxy: withPortRouting(proxyOf(pod, placed, index === 0), { ...placed, pod }),
    };
    const app: CatalogService = { ID: serviceId(pod, name), Service: name, Port: port, ...shared };
    return [app, proxy].map((service) => ({ service, check: readinessCheck(pod, service, health) }));
  });
}

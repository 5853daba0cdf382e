import { isIPv6 } from 'node:net';
import { SYNC_META } from './marks.ts';
import { note, type Omission, problem } from './omissions.ts';
import type { SyncSettings } from './settings.ts';
import type { Endpoint, NamedPort, Sources, SyncedService } from './sources.ts';

/** One place at which a Service can be reached. */
export interface Target {
  /** With the ports, tells the target from the Service's others. It lasts as long as the target does. */
  identity: string;
  address: string;
  /** The default port comes first. */
  ports: NamedPort[];
  /** Undefined where Kubernetes does not know. */
  isReady?: boolean;
  meta?: Record<string, string>;
  weight?: number;
}

interface Targets {
  targets: Target[];
  omissions: Omission[];
}

/** Puts the default port first. An EndpointSlice lists its ports in any order, so the Service's order decides. */
function inOrder(ports: NamedPort[], service: SyncedService): NamedPort[] {
  const chosen = service.options.port;
  const rank = ({ name }: NamedPort): number =>
    name === chosen ? -1 : service.ports.findIndex((port) => port.name === name) + 1 || service.ports.length + 1;
  const sorted = ports.toSorted((a, b) => rank(a) - rank(b));
  if (typeof chosen !== 'number') return sorted;
  return [{ name: 'default', port: chosen }, ...sorted.filter(({ name }) => name !== 'default')];
}

/** Pods on a node's own network share an address, so the pod's name is part of the identity. */
function endpointTarget({ address, isReady, meta }: Endpoint, ports: NamedPort[]): Target {
  return { identity: `endpoint ${address} ${meta[SYNC_META.refName]}`, address, ports, isReady, meta };
}

/** A dual-stack pod is in a slice of each family, and both lead to one node port. Its IPv4 endpoint stands for both. */
function onePerPod(endpoints: Endpoint[]): Endpoint[] {
  const podOf = ({ nodeName, meta }: Endpoint): string => `${nodeName} ${meta[SYNC_META.refName]}`;
  const ipv4 = new Map(endpoints.filter(({ address }) => !isIPv6(address)).map((each) => [podOf(each), each]));
  return endpoints.map((endpoint) => {
    const twin = isIPv6(endpoint.address) && ipv4.get(podOf(endpoint));
    return twin ? { ...twin, isReady: endpoint.isReady } : endpoint;
  });
}

function nodePortTargets({ slices, addressOfNode }: Sources, ports: NamedPort[], settings: SyncSettings): Targets {
  const targets: Target[] = [];
  const unaddressed = new Set<string | undefined>();
  for (const endpoint of onePerPod(slices.flatMap((slice) => slice.endpoints))) {
    const address = endpoint.nodeName && addressOfNode(endpoint.nodeName);
    if (address) targets.push({ ...endpointTarget(endpoint, ports), address });
    else unaddressed.add(endpoint.nodeName);
  }
  const reasons = unaddressed.delete(undefined) ? ['that name no Node; set nodeName in their EndpointSlice'] : [];
  if (unaddressed.size > 0) {
    const [first] = [...unaddressed].flatMap((node) => node ?? []).sort();
    const type = `syncCatalog.nodePortSyncType ${settings.nodePortType}`;
    reasons.push(`whose Node, such as ${first}, has no address for ${type}; give the Node one, or change that value`);
  }
  return { targets, omissions: reasons.map((why) => problem('PartlySynced', `Consul lacks the endpoints ${why}`)) };
}

function endpointTargets({ service, slices }: Sources): Target[] {
  return slices.flatMap((slice) => {
    const ports = inOrder(slice.ports, service);
    return slice.endpoints.map((endpoint) => endpointTarget(endpoint, ports));
  });
}

/** The addresses of a Service's Ingresses if they give any, and otherwise its endpoints. */
function clusterIpTargets(sources: Sources): Targets {
  const isReady = sources.slices.some(({ endpoints }) => endpoints.some((endpoint) => endpoint.isReady));
  const targets: Target[] = [];
  const unused = new Set<string>();
  for (const route of sources.routes) {
    if ('whyUnused' in route) {
      unused.add(route.whyUnused);
    } else {
      const { address, port } = route;
      targets.push({ identity: `ingress ${address}`, address, ports: [{ name: '', port }], isReady });
    }
  }
  const outcome = targets.length > 0 ? 'that rule is left out' : "Consul has the pods' addresses instead";
  const omissions = [...unused].map((why) => note('PartlySynced', `${why}; ${outcome}`));
  if (targets.length === 0) return { targets: endpointTargets(sources), omissions };
  if (sources.service.options.port !== undefined) {
    omissions.push(note('PartlySynced', "service-port has no effect: Consul has the Ingress's port"));
  }
  return { targets, omissions };
}

/** Where a Service can be reached, by its type. Two targets with one identity and the same ports are one. */
export function targetsOf(sources: Sources, settings: SyncSettings): Targets {
  const { service } = sources;
  const { type, externalIps, options } = service;
  const ports = inOrder(
    service.ports.map(({ name, port, nodePort }) => ({ name, port: (type === 'NodePort' && nodePort) || port })),
    service,
  );
  const fixed = (address: string): Target => ({ identity: address, address, ports, weight: options.weight });
  if (externalIps.length > 0) return { targets: externalIps.map(fixed), omissions: [] };
  if (type === 'NodePort') return nodePortTargets(sources, ports, settings);
  if (type === 'ClusterIP') return clusterIpTargets(sources);
  if (settings.loadBalancerEndpoints) return { targets: endpointTargets(sources), omissions: [] };
  const targets = service.loadBalancerAddresses.map(fixed);
  const pending = 'its load balancer has no address yet; syncCatalog.syncLoadBalancerEndpoints would sync its pods';
  return { targets, omissions: targets.length > 0 ? [] : [note('NotSynced', pending)] };
}

import { CONFIG_KINDS } from '../../../mesh/config-entries/kinds.ts';
import {
  type ConfigResource,
  describeResource,
  isSynced,
  unsyncedCause,
} from '../../../mesh/config-entries/resource.ts';
import { wildcardOf } from '../../../mesh/config-entries/translation.ts';
import { valuesAt } from '../../../mesh/config-entries/spec-fields.ts';
import { sourceName } from '../pods/caller.ts';
import { type Branch, type ChainTarget, describeTarget, type DiscoveryChain, followChain } from './chain.ts';
import type { Dialed, HttpRequest } from '../destination/dialed.ts';
import { readEnvoyRewrites } from '../pods/envoy-config.ts';
import { isHttp } from './http-match.ts';
import type { ProxyInstance, Sources } from '../sources.ts';
import { fail, pass, unknown, type Verdict, warn, worstOf } from '../step.ts';
import type { TracedPod } from '../pods/traced-pod.ts';
import type { MeshDestination } from '../destination/destination.ts';

/** One target of a call after routers and splitters: its percentage of the calls, and its instances. */
export interface WeightedTarget {
  percent: number;
  request: HttpRequest;
  /** The first target that has an instance in rotation, or else the primary one. */
  target: ChainTarget;
  /** The name of the primary target's cluster in Envoy, which also holds its failovers. */
  cluster?: string;
  isFailover: boolean;
  /** The target is in another datacenter or peer, so its instances were not read. */
  isRemote: boolean;
  /** The caller or Kubernetes picks among the instances, and Consul does not. */
  isDirect: boolean;
  instances: ProxyInstance[];
  inRotation: ProxyInstance[];
}

const MESH_WIDE_KINDS = ['Mesh', 'ProxyDefaults'];

function isInRotation({ Checks }: ProxyInstance, { Subset }: ChainTarget): boolean {
  return Checks.every(({ Status }) => Status === 'passing' || (Status === 'warning' && !Subset?.OnlyPassing));
}

async function settle(
  sources: Sources,
  { targets, ...branch }: Branch,
  datacenter: string,
  podPorts: MeshDestination['podPorts'],
): Promise<WeightedTarget> {
  const weightedTargets: WeightedTarget[] = [];
  for (const target of targets) {
    const isRemote = Boolean(target.Peer) || (target.Datacenter ?? datacenter) !== datacenter;
    const all = isRemote ? [] : await sources.proxies(target.Service, target.Subset?.Filter);
    const instances = all.filter(({ Service }) => podPorts?.has(Service.Address) ?? true);
    // Envoy sends to a pod that is dialled directly whatever its checks say.
    const inRotation = podPorts ? instances : instances.filter((instance) => isInRotation(instance, target));
    const weighted = {
      ...branch,
      target,
      cluster: targets[0]?.Name,
      isFailover: weightedTargets.length > 0,
      isRemote,
      isDirect: podPorts !== undefined,
      instances,
      inRotation,
    };
    if (isRemote || inRotation.length > 0) return weighted;
    weightedTargets.push(weighted);
  }
  const [primary] = weightedTargets;
  if (!primary) throw new Error('the discovery chain has a resolver with no target');
  return primary;
}

interface UpstreamConfig {
  Defaults?: { Protocol?: string };
  Overrides?: { Name?: string; Peer?: string; Protocol?: string }[] | null;
}

/** The chain as the caller's proxy has it. The caller's own service-defaults can give it another protocol. */
async function callersChain(sources: Sources, caller: TracedPod, name: string): Promise<DiscoveryChain> {
  const entry = await sources.entry('service-defaults', sourceName(caller));
  const { Defaults, Overrides } = (entry?.UpstreamConfig ?? {}) as UpstreamConfig;
  const override = Overrides?.find(({ Name, Peer }) => Name === name && !Peer);
  return sources.chain(name, override?.Protocol || Defaults?.Protocol);
}

/**
 * Where a call to the name ends after its router and splitter. Throws `Undecidable` if a router's condition cannot be
 * judged.
 */
export async function findWeightedTargets(
  sources: Sources,
  caller: TracedPod,
  destination: MeshDestination,
  { request }: Dialed,
): Promise<WeightedTarget[]> {
  // The builtin proxy reads no routers, splitters or resolvers.
  const isRouted = !destination.podPorts && caller.mesh?.record.proxy === 'dataplane';
  const chain = await (isRouted ? callersChain(sources, caller, destination.name) : sources.chain(destination.name));
  const direct = { percent: 100, request, targets: [{ Service: destination.name }] };
  const hasRouter = isRouted && chain.Nodes[chain.StartNode]?.Routes !== undefined;
  // A hypothetical pod has no Envoy to ask, so its router is trusted if it asks for no rewrite.
  const asksEnvoy =
    !caller.isHypothetical ||
    valuesAt(chain.Nodes[chain.StartNode], 'Routes.Definition.Destination.PrefixRewrite').some(Boolean);
  const rewrites = hasRouter && asksEnvoy ? await readEnvoyRewrites(sources, caller, destination.name) : [];
  const branches = isRouted ? followChain(chain, request, rewrites) : [direct];
  return Promise.all(branches.map((branch) => settle(sources, branch, chain.Datacenter, destination.podPorts)));
}

async function checkTarget(sources: Sources, name: string, weighted: WeightedTarget): Promise<Verdict> {
  const { names } = sources;
  const { percent, target, instances, isRemote, isFailover } = weighted;
  const goes = `${percent === 100 ? 'the call goes' : `${percent}% of calls go`} to ${describeTarget(names, target)}`;
  if (isRemote) return unknown(`${goes} in ${target.Peer ?? target.Datacenter}, which is not followed`);
  if (isFailover) return warn(`${goes}, by failover`, `See why ${names.of(name)} has no instance in rotation.`);
  if (instances.length > 0) return pass(goes);
  if (target.ServiceSubset && (await sources.proxies(target.Service)).length > 0) {
    return fail(
      `${goes}, which is empty: no instance meets ${target.Subset?.Filter}`,
      `Correct that filter in the ServiceResolver ${names.resourceOf(target.Service)}, or give its pods that meta or tag, or route to another subset.`,
    );
  }
  if (target.Service === name) return pass(goes);
  return fail(
    `${goes}, of which Consul has no instance`,
    `Start ${names.of(target.Service)}, or correct the name in the ServiceRouter, ServiceSplitter or ServiceResolver ${names.resourceOf(name)}.`,
  );
}

export function whyNotSynced(resource: ConfigResource): Verdict {
  const { kind, namespace, name } = resource;
  return warn(
    `${describeResource(resource)} is not synced, so it is not in force: ${unsyncedCause(resource)}`,
    `Mend what its status says; see kubectl --namespace ${namespace} describe ${kind.plural} ${name}.`,
  );
}

/** A warning for each resource about these names that Consul does not have as it is written. */
export async function checkResources(sources: Sources, names: string[]): Promise<Verdict> {
  const kinds = CONFIG_KINDS.filter(({ kind, isAboutService }) => isAboutService || MESH_WIDE_KINDS.includes(kind));
  const resources = (await Promise.all(kinds.map((kind) => sources.resources(kind)))).flat();
  const wildcards = names.flatMap((name) => sources.names.split(name).namespace ?? []).map(wildcardOf);
  const concerned = resources.filter(
    ({ kind, entryName, isForeignEntry }) =>
      !isForeignEntry && (!kind.isAboutService || [...names, ...wildcards, '*'].includes(entryName)),
  );
  const unsynced = concerned.filter((resource) => !isSynced(resource));
  return unsynced.length > 0 ? worstOf(...unsynced.map(whyNotSynced)) : pass('no resource waits to be synced');
}

/** The two ends can differ: service-defaults with no protocol make the chain tcp, while the callee keeps the mesh's. */
async function protocolsAlongRoute(
  sources: Sources,
  caller: TracedPod,
  destination: MeshDestination,
  weightedTargets: WeightedTarget[],
): Promise<string[]> {
  const callers = destination.podPorts ? 'tcp' : (await callersChain(sources, caller, destination.name)).Protocol;
  const callees = weightedTargets.flatMap(({ inRotation }) =>
    inRotation.map(({ Service }) => Service.Proxy?.Config?.protocol),
  );
  return [callers, ...callees.filter((protocol) => typeof protocol === 'string')];
}

export async function checkRoute(
  sources: Sources,
  caller: TracedPod,
  destination: MeshDestination,
  dialed: Dialed,
  weightedTargets: WeightedTarget[],
): Promise<Verdict> {
  const mayBeUnreadable = dialed.isTls && caller.mesh?.record.proxy === 'dataplane';
  const protocol =
    mayBeUnreadable && (await protocolsAlongRoute(sources, caller, destination, weightedTargets)).find(isHttp);
  if (protocol) {
    return fail(
      `the protocol of ${sources.names.of(destination.name)} is ${protocol}, so the proxies cannot read a call that the app wraps in TLS`,
      `Dial http://, which the mesh encrypts, or set protocol: tcp in the ServiceDefaults ${sources.names.resourceOf(destination.name)}.`,
    );
  }
  return worstOf(
    ...(await Promise.all(weightedTargets.map((weighted) => checkTarget(sources, destination.name, weighted)))),
  );
}

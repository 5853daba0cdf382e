import { META } from '../../../mesh/keys.ts';
import { sourceName } from '../pods/caller.ts';
import { describeTarget } from './chain.ts';
import { readEnvoyAddresses, readEnvoyEndpoints } from '../pods/envoy-config.ts';
import { GATEWAY_TRACERS } from '../gateways/gateway-tracers.ts';
import { Undecidable } from './http-match.ts';
import { checkPorts } from './instance-ports.ts';
import { checkInstances, podOfInstance, sample, unreadyInstances } from './instances.ts';
import { checkIntention } from './intention.ts';
import { checkResources, checkRoute, findWeightedTargets, type WeightedTarget } from './route.ts';
import type { ProxyInstance, Sources } from '../sources.ts';
import {
  checking,
  couldNotCheck,
  fail,
  type StepId,
  unknown,
  type Verdict,
  type Verdicts,
  worstOf,
  worstOfEach,
} from '../step.ts';
import { howToRestart } from '../pods/traced-pod.ts';
import type { MeshCall } from '../destination/destination.ts';

/**
 * The namespace in which `homeNamespaceOnly` would accept a resource about the name. Instances in rotation are asked
 * first, as a held one may be in another namespace.
 */
async function homeOf(
  sources: Sources,
  name: string,
  weighted: WeightedTarget | undefined,
): Promise<string | undefined> {
  const namespaceOf = (instance?: ProxyInstance): string | undefined => instance?.Service.Meta?.[META.namespace];
  return (
    namespaceOf(weighted?.inRotation[0]) ??
    (await sources.servicesNamed(name).catch(() => []))[0]?.namespace ??
    namespaceOf(weighted?.instances[0])
  );
}

/** The callee's proxy enforces intentions, and until all pods are restarted it may be of another kind than the caller's. */
async function hasBuiltinProxy(sources: Sources, weighted: WeightedTarget | undefined): Promise<boolean> {
  const pods = await Promise.all(
    sample(weighted?.inRotation ?? []).map((instance) => podOfInstance(sources, instance)),
  );
  return pods.some((pod) => pod?.mesh?.record.proxy === 'builtin');
}

/** Under transparent proxy the dialled name needs an intention too, or the caller's proxy never learns its address. */
function needsOwnIntention({ destination }: MeshCall, weightedTargets: WeightedTarget[]): boolean {
  return (
    !destination.isListed && !weightedTargets.some(({ target }) => target.Service === destination.name && !target.Peer)
  );
}

async function checkIntentions(call: MeshCall, weightedTargets: WeightedTarget[]): Promise<Verdict> {
  const { sources, caller, destination } = call;
  const ask = async (callee: string, weighted?: WeightedTarget): Promise<Verdict> =>
    checkIntention(sources, {
      source: sourceName(caller),
      destination: callee,
      namespace: (await homeOf(sources, callee, weighted)) ?? caller.namespace,
      request: weighted?.request,
      isBuiltin: () => hasBuiltinProxy(sources, weighted),
    });
  const local = weightedTargets.filter(({ isRemote }) => !isRemote);
  const verdicts = await Promise.all([
    ...(needsOwnIntention(call, weightedTargets) ? [ask(destination.name)] : []),
    ...local.map((weighted) => ask(weighted.target.Service, weighted)),
  ]);
  return worstOf(
    ...verdicts,
    ...(local.length < weightedTargets.length ? [unknown('intentions elsewhere were not read')] : []),
  );
}

/** What Consul has is of no use until the caller's Envoy has it too. */
async function checkCallersView(
  { sources, caller, destination }: MeshCall,
  weightedTargets: WeightedTarget[],
  health: Verdict,
): Promise<Verdicts> {
  const lacks = (step: StepId, what: string): Verdicts => {
    const lack = `the proxy of pod ${caller.name} lacks ${what}, which Consul has`;
    if (health.status === 'warn') return { caller: fail(`${health.message}; ${lack}`, health.remedy) };
    const remedy = `A change takes some seconds to reach a proxy, so try again. If it stays, see the proxy's log, or ${howToRestart(caller)}.`;
    return { [step]: fail(lack, remedy) };
  };
  const dialed = destination.clusterIp
    ? [destination.clusterIp]
    : destination.podPorts && [...destination.podPorts.keys()];
  if (dialed) {
    const known = await readEnvoyAddresses(sources, caller);
    if (!dialed.some((ip) => known.includes(ip)))
      return lacks('destination', `this address of ${sources.names.of(destination.name)}`);
  }
  const endpointsOf = await readEnvoyEndpoints(sources, caller);
  const isMissed = ({ cluster, inRotation }: WeightedTarget): boolean =>
    cluster !== undefined &&
    inRotation.some(({ Service }) => Service.Kind === 'connect-proxy') &&
    !endpointsOf(cluster).some((address) => inRotation.some(({ Service }) => Service.Address === address));
  const missed = weightedTargets.find(isMissed);
  return missed ? lacks('instances', `a healthy endpoint of ${describeTarget(sources.names, missed.target)}`) : {};
}

async function followTargets(call: MeshCall, weightedTargets: WeightedTarget[], health: Verdict): Promise<Verdicts> {
  const { sources, caller, destination, dialed } = call;
  const local = weightedTargets.filter(({ isRemote }) => !isRemote);
  const inRotation = [
    ...new Map(local.flatMap((weighted) => weighted.inRotation).map((each) => [each.Service.ID, each])).values(),
  ];
  const probed =
    inRotation.length > 0
      ? inRotation
      : (await Promise.all(local.map((weighted) => unreadyInstances(sources, weighted)))).flat();
  const [intention, route, resources, counts, port] = await Promise.all([
    checking('intentions', checkIntentions(call, weightedTargets)),
    checking('the route', checkRoute(sources, caller, destination, dialed, weightedTargets)),
    checking(
      'the resources',
      checkResources(sources, [destination.name, ...weightedTargets.map(({ target }) => target.Service)]),
    ),
    Promise.all(local.map((weighted) => checkInstances(sources, weighted))),
    checkPorts(call, probed),
  ]);
  // A resource that is not synced is the likely cause of a failed route, and a closed port the likely cause of an
  // unready pod.
  const unsynced =
    route.status === 'fail' && resources.status === 'warn' ? [{ ...resources, status: route.status }] : [];
  let instances = worstOf(
    ...counts,
    ...(local.length < weightedTargets.length ? [unknown('instances elsewhere were not read')] : []),
  );
  if (inRotation.length === 0 && port?.status === 'fail') instances = { ...instances, remedy: port.remedy };
  const verdicts = { intention, route: worstOf(route, resources, ...unsynced), instances, port };
  if (
    caller.mesh?.record.proxy !== 'dataplane' ||
    caller.isHypothetical ||
    [intention, route, instances].some(({ status }) => status === 'fail')
  ) {
    return verdicts;
  }
  const view = await checkCallersView(call, weightedTargets, health).catch((error: unknown) => ({
    instances: worstOf(instances, couldNotCheck("the caller's Envoy", error)),
  }));
  return { ...verdicts, ...view };
}

async function throughGateway(call: MeshCall, weighted: WeightedTarget): Promise<Verdicts | undefined> {
  try {
    for (const tracer of GATEWAY_TRACERS) {
      const verdicts = await tracer.followTarget?.(call, weighted);
      if (verdicts) return verdicts;
    }
    return undefined;
  } catch (error) {
    return { instances: couldNotCheck('the gateway', error) };
  }
}

/** The steps after `destination`. `health` is the verdict of the `caller` step, which this may turn into a failure. */
export async function traceThroughMesh(call: MeshCall, health: Verdict): Promise<Verdicts> {
  const { sources, caller, destination, dialed } = call;
  let weightedTargets: WeightedTarget[];
  try {
    weightedTargets = await findWeightedTargets(sources, caller, destination, dialed);
  } catch (error) {
    if (!(error instanceof Undecidable)) return { route: couldNotCheck('the route', error) };
    return {
      route: unknown(`cannot judge the ServiceRouter ${sources.names.resourceOf(destination.name)}: ${error.message}`),
    };
  }
  const beyond = await Promise.all(weightedTargets.map((weighted) => throughGateway(call, weighted)));
  const rest = weightedTargets.filter((_, position) => !beyond[position]);
  if (rest.length === weightedTargets.length) return followTargets(call, weightedTargets, health);
  const followed = beyond.filter((verdicts) => verdicts !== undefined);
  if (rest.length > 0) return worstOfEach(await followTargets(call, rest, health), ...followed);
  const [intention, route] = await Promise.all([
    needsOwnIntention(call, weightedTargets) ? checking('intentions', checkIntentions(call, [])) : undefined,
    checking(
      'the resources',
      checkResources(sources, [destination.name, ...weightedTargets.map(({ target }) => target.Service)]),
    ),
  ]);
  return worstOfEach(...followed, { intention, route: route.status === 'pass' ? undefined : route });
}

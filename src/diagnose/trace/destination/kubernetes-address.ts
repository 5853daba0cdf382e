import { familyOf } from '../../../iptables/address-families.ts';
import { clusterIpsOf } from '../../../mesh/routing/cluster-facts.ts';
import { podPorts, resolveTarget, servingContainers } from '../../../mesh/routing/member.ts';
import type { LiveRouting } from '../../live-routing.ts';
import { aroundMesh } from './around-mesh.ts';
import { sourceName } from '../pods/caller.ts';
import type { Backend, ClusterAddress, ClusterLocation } from './cluster-address.ts';
import { authorityOf, deliveryOf } from '../mesh/delivery.ts';
import type { Dialed } from './dialed.ts';
import { isInferredUpstream } from '../mesh/intention.ts';
import { type Claim, findClaim, intoMesh } from './into-mesh.ts';
import { withinName } from './own-name.ts';
import type { Sources } from '../sources.ts';
import { fail, unknown, type Verdict, warn } from '../step.ts';
import { redirectsOutbound, type TracedPod, tracedPod } from '../pods/traced-pod.ts';
import { endsAt, type Destination, whyNotIntercepted, whyNotRedirected, whyNotToItself } from './destination.ts';

/** A Service with no pods may stand for a name too, whose resolver then says where its calls go. */
async function readRouting(
  sources: Sources,
  caller: TracedPod,
  { service, pods }: ClusterLocation,
): Promise<LiveRouting | undefined> {
  const meshed = pods.map(tracedPod).find(({ mesh }) => mesh);
  const namespace = meshed?.namespace ?? (pods.length === 0 && caller.mesh ? service?.namespace : undefined);
  return namespace ? sources.routing(namespace, [...pods, caller.object], service) : undefined;
}

/** A pod that lacks the Service's named port gets no calls, and so is left out. */
function backendsAt(located: ClusterLocation, port: number, routing: LiveRouting | undefined): Backend[] {
  const front = located.kind === 'service' ? located.service.ports.find((each) => each.port === port) : undefined;
  return located.pods.flatMap((object) => {
    const target = front ? resolveTarget(front.targetPort, podPorts(servingContainers(object))) : port;
    return target === undefined ? [] : { pod: tracedPod(object), port: target, outcome: routing?.ofPod(object)[0] };
  });
}

/** Of the two addresses that a dual-stack Service's name has, a client ends up with the one that it can reach. */
function ipOf(located: ClusterLocation, { init }: TracedPod): string | undefined {
  if (located.kind === 'pods') return located.pods[0]?.status?.podIP;
  const ips = clusterIpsOf(located.service);
  return located.ip ?? ips.find((ip) => init && familyOf(ip) === familyOf(init.loopback)) ?? ips[0];
}

/** The rules redirect both families, and Consul has the proxy listen in one. */
function whyOtherFamily(caller: TracedPod, { subject, ip, port, located }: ClusterAddress): Verdict | undefined {
  const family = caller.init && familyOf(caller.init.loopback);
  if (!ip || familyOf(ip) === family || !redirectsOutbound(caller, ip, port)) return undefined;
  const usable = located.service && clusterIpsOf(located.service).find((each) => familyOf(each) === family);
  return fail(
    `${subject} is dialled at ${ip}, and the proxy of pod ${caller.name} takes only IPv${family} connections`,
    usable ? `Dial ${usable}.` : `Give it an IPv${family} address, or see consul-injector doctor --check dual-stack.`,
  );
}

function withNoPods({ located: { service }, subject, port }: ClusterAddress): Destination {
  if (Object.keys(service?.selector ?? {}).length === 0)
    return endsAt(unknown(`${subject} has no selector, so its endpoints are not followed`));
  const remedy = `Start its pods, or correct its selector and targetPort; see kubectl --namespace ${service?.namespace} describe service ${service?.name}.`;
  return endsAt(fail(`${subject} has no pod behind port ${port}`, remedy), 'instances');
}

/** A virtual address takes every port, unless the callee reads the port from the request. */
async function toUnlistedPort(
  sources: Sources,
  address: ClusterAddress,
  claim: Claim | undefined,
): Promise<Destination> {
  const { located, subject, port, authority } = address;
  const remedy = `Dial port ${located.service?.ports.map((each) => each.port).join(' or ')}.`;
  const closed = endsAt(fail(`${subject} has no TCP port ${port}`, remedy));
  if (!claim || claim.isDirect) return closed;
  if ((await sources.proxies(claim.name)).some((instance) => !deliveryOf(instance, { authority }))) return closed;
  const destination = await intoMesh(sources, { ...address, backends: [] }, claim);
  const message = `${subject} has no port ${port}, but in the mesh every port of it stands for ${sources.names.of(claim.name)}`;
  return destination.kind === 'mesh' ? { ...destination, verdict: warn(message, remedy) } : destination;
}

async function followAddress(sources: Sources, caller: TracedPod, address: ClusterAddress): Promise<Destination> {
  const { located, ip, port, backends } = address;
  const claim = caller.mesh && (await findClaim(sources, address));
  const whyNot = claim?.isDirect ? whyNotIntercepted : whyNotRedirected;
  const obstacle = claim && whyNot(sources.names, caller, claim.name, ip, port);
  const taken = obstacle ? undefined : claim;
  const isOwnName = taken?.name === sourceName(caller);
  if (located.service && backends.length === 0) {
    if (obstacle && !claim.isDirect) return endsAt(obstacle);
    if (!taken || taken.isDirect) return withNoPods(address);
    return isOwnName ? endsAt(whyNotToItself(sources.names, caller)) : intoMesh(sources, address, taken);
  }
  if (located.kind === 'service' && !located.service.ports.some((each) => each.port === port))
    return toUnlistedPort(sources, address, isOwnName ? undefined : taken);
  if (!taken) return aroundMesh(sources, caller, address, obstacle && endsAt(obstacle));
  if (isOwnName) return withinName(sources, caller, address, taken);
  // If intentions cannot be read, the `intention` step says so.
  const isKnown = await isInferredUpstream(sources, sourceName(caller), taken.name).catch(() => true);
  // With no intention the caller's proxy passes the call through, and it arrives if the pods take plain calls.
  const passedThrough = isKnown ? undefined : await aroundMesh(sources, caller, address);
  return passedThrough?.kind === 'plain' ? passedThrough : intoMesh(sources, address, taken);
}

/** Whether a call to a Service or a pod goes through the mesh, goes around it, or is refused. */
export async function followKubernetesAddress(
  sources: Sources,
  caller: TracedPod,
  located: ClusterLocation,
  dialed: Dialed,
): Promise<Destination> {
  const { service, pods } = located;
  const isOnePod = located.kind === 'pods' && pods.length === 1;
  const subject = isOnePod ? `pod ${pods[0]?.metadata?.name}` : `Service ${service?.namespace}/${service?.name}`;
  const port = dialed.port ?? (located.kind === 'service' ? service?.ports[0]?.port : undefined);
  if (port === undefined) return endsAt(unknown(`${subject} needs a port to be followed`, 'Give it as HOST:PORT.'));
  const routing = await readRouting(sources, caller, located);
  const all = backendsAt(located, port, routing);
  if (all.some(({ pod }) => pod.isForeign)) {
    return endsAt(unknown(`${subject} leads to pods that consul-k8s injected, which are not followed`));
  }
  // A headless Service may give out the caller's own address. Only the other pods are followed.
  const backends = all.filter(
    ({ pod }) => located.kind === 'service' || pod.object.metadata?.uid !== caller.object.metadata?.uid,
  );
  if (backends.length === 0 && all.length > 0) {
    return endsAt(unknown(`${subject} leads to the caller's own address, which is not followed`));
  }
  const authority = authorityOf({ ...dialed, port });
  const address = { located, subject, ip: ipOf(located, caller), port, authority, backends, routing };
  const otherFamily = whyOtherFamily(caller, address);
  return otherFamily ? endsAt(otherFamily) : followAddress(sources, caller, address);
}

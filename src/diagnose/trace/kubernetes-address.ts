import type { RoutingOutcome } from '../../inject/routing.ts';
import { SERVICES } from '../../kube/resources.ts';
import { ANNOTATIONS } from '../../mesh/annotations/table.ts';
import { SERVICE_IGNORE_LABEL } from '../../mesh/keys.ts';
import { INJECTED_PODS } from '../../mesh/pods/watched-pod.ts';
import { type ServiceFacts, serviceFacts } from '../../mesh/routing/cluster-facts.ts';
import { podPorts, resolveTarget, servingContainers } from '../../mesh/routing/member.ts';
import { LiveRouting } from '../live-routing.ts';
import { isReady } from '../workloads.ts';
import { notInjected, sourceName } from './caller.ts';
import type { Located } from './cluster-names.ts';
import { exposedListener, permissiveProxyOf, whyHandshakeReachesApp } from './inbound.ts';
import { checkEndpoints } from './instances.ts';
import { isInferredUpstream } from './intention.ts';
import type { Sources } from './sources.ts';
import { fail, failFromNotice, pass, unknown, type Verdict, warn } from './step.ts';
import { howToInject, ownerOf, redirectsInbound, redirectsOutbound, type TracedPod, tracedPod } from './traced-pod.ts';
import { type Endpoint, endsAt, meshDestinationsOnly, type Way, whyNotIntercepted, whyNotRedirected } from './way.ts';

type InCluster = Extract<Located, { kind: 'service' | 'pods' }>;

/** A pod behind the address, with what routing makes of it under its first name. */
interface Behind extends Endpoint {
  outcome?: RoutingOutcome;
}

type Claim = Behind & { outcome: RoutingOutcome };

/** A Service's or a pod's address, with the port that is dialled there. */
interface Address {
  located: InCluster;
  subject: string;
  ip: string | undefined;
  port: number;
  behind: Behind[];
}

/** A Service gives out only ready pods, unless it says otherwise. An address that is dialled as such needs no Service. */
const ignoresReadiness = ({ service }: InCluster): boolean => service?.publishesNotReady ?? true;

async function readRouting(sources: Sources, { pods }: InCluster): Promise<LiveRouting | undefined> {
  const namespace = pods.map(tracedPod).find(({ mesh }) => mesh)?.namespace;
  if (!namespace) return undefined;
  const [neighbours, services, { settings }] = await Promise.all([
    sources.pods({ ...INJECTED_PODS, namespace }),
    sources.list(SERVICES, { namespace }),
    sources.installation(),
  ]);
  return new LiveRouting([...neighbours, ...pods], services.map(serviceFacts), settings.sharedNames);
}

/** A pod that lacks the Service's named port gets no calls, and so is left out. */
function podsAt(located: InCluster, port: number, routing: LiveRouting | undefined): Behind[] {
  const front = located.kind === 'service' ? located.service.ports.find((each) => each.port === port) : undefined;
  return located.pods.flatMap((object) => {
    const target = front ? resolveTarget(front.targetPort, podPorts(servingContainers(object))) : port;
    return target === undefined ? [] : { pod: tracedPod(object), port: target, outcome: routing?.ofPod(object)[0] };
  });
}

const noticeAbout = ({ outcome }: Behind, service: ServiceFacts | undefined): { message: string } | undefined =>
  outcome?.placement.notices.find(
    ({ code, services }) => code !== 'shared-name' && services.some(({ name }) => name === service?.name),
  );

/** The mesh leads an address to one port of the app, whichever port is dialled. */
function wrongPort({ subject, port, located }: Address, behind: Behind, namePort: number): Verdict {
  const notice = noticeAbout(behind, located.service);
  if (notice) return failFromNotice('', notice);
  return fail(
    `a call to port ${port} of ${subject} would reach the app's port ${namePort}, the only one that the mesh carries`,
    `Dial the port that leads to ${namePort}, or list ${behind.port} in ${ANNOTATIONS.excludeInboundPorts.key} of ${ownerOf(behind.pod)} and ${port} in -outbound-ports of its callers.`,
  );
}

/** The pod by which the address stands for a name in Consul, if it does. */
async function findClaim(sources: Sources, { located, behind }: Address): Promise<Claim | undefined> {
  for (const each of behind) {
    const { outcome } = each;
    if (!outcome) continue;
    const isClaiming =
      located.kind === 'service'
        ? outcome.addresses.includes(located.service.name)
        : outcome.placement.dialedDirectly || (await sources.inboundSettings(outcome.name)).dialedDirectly;
    if (isClaiming) return { ...each, outcome };
  }
  return undefined;
}

async function consulHasAddress(sources: Sources, name: string, ip: string | undefined): Promise<boolean> {
  const [chain, proxies] = await Promise.all([sources.chain(name), sources.proxies(name)]);
  const tagged = proxies.map(({ Service }) => Service.TaggedAddresses?.virtual?.Address);
  return ip !== undefined && [...tagged, ...(chain.ManualVirtualIPs ?? [])].includes(ip);
}

async function throughMesh(sources: Sources, address: Address, claim: Claim): Promise<Way> {
  const { located, subject, ip, port, behind } = address;
  const { name, placement } = claim.outcome;
  const unwrapped = located.kind === 'pods' && (await whyHandshakeReachesApp(sources, claim, name, placement.port));
  if (unwrapped) return endsAt(unwrapped);
  if (claim.port !== placement.port) return endsAt(wrongPort(address, claim, placement.port));
  if (located.kind === 'pods') {
    const givenOut = behind.filter(({ pod }) => ignoresReadiness(located) || isReady(pod.object));
    if (givenOut.length === 0)
      return endsAt(checkEndpoints({ endpoints: behind, ignoresReadiness: false }), 'instances');
    const podIps = givenOut.flatMap(({ pod }) => pod.object.status?.podIP ?? []);
    const verdict = pass(`${subject} is dialled directly through the mesh, as ${name}`);
    return { kind: 'mesh', name, isListed: false, podIps, verdict };
  }
  // Until a pod is registered there is no address in Consul, and the `instances` step says why.
  if ((await sources.proxies(name)).length > 0 && !(await consulHasAddress(sources, name, ip))) {
    return endsAt(
      fail(
        `${subject} should stand for ${name}, but Consul does not have its address ${ip}`,
        `See the Events of the Service and its pods, and run consul-injector doctor.`,
      ),
    );
  }
  return {
    kind: 'mesh',
    name,
    isListed: false,
    clusterIp: ip,
    verdict: pass(`port ${port} of ${subject} stands for ${name}`),
  };
}

/** Why the address stands for no name, although its pod takes calls only through the mesh. */
function whyUnclaimed({ located, subject }: Address, behind: Behind): Verdict {
  const { pod, port, outcome } = behind;
  const hold = outcome?.placement.role === 'held' ? outcome.placement.notices[0] : undefined;
  if (hold) return failFromNotice(`${subject} leads to pod ${pod.name}, which is `, hold);
  const notice = noticeAbout(behind, located.service);
  if (notice) return failFromNotice('', notice);
  const exclude = `list ${port} in ${ANNOTATIONS.excludeInboundPorts.key} of ${ownerOf(pod)}`;
  const cause = `${subject} stands for no name in Consul, and pod ${pod.name} takes calls only through the mesh`;
  if (located.kind === 'pods')
    return fail(cause, `Dial a Service of the pod, or give it a headless Service, or ${exclude}.`);
  return fail(
    cause,
    `Let the Service count for the pod, by removing ${SERVICE_IGNORE_LABEL} or ${ANNOTATIONS.kubernetesService.key}, or ${exclude}.`,
  );
}

/** A pod that gets no calls refuses none, as in a rollout that is stuck at its first injected pod. */
function podsReached({ located, behind }: Address): Behind[] {
  const ready = behind.filter(({ pod }) => ignoresReadiness(located) || isReady(pod.object));
  return ready.length > 0 ? ready : behind;
}

/** `obstacle` says why an injected caller's proxy does not take the call into the mesh. */
async function aroundMesh(sources: Sources, caller: TracedPod, address: Address, obstacle?: Verdict): Promise<Way> {
  const { located, subject, ip, port } = address;
  const behind = await Promise.all(
    address.behind.map(async (each) => ({ ...each, viaProxy: await permissiveProxyOf(sources, each, each.outcome) })),
  );
  const refusing = podsReached({ ...address, behind }).find(
    (each) => each.outcome && redirectsInbound(each.pod, each.port) && !each.viaProxy,
  );
  if (refusing?.outcome) {
    const exposed = await exposedListener(sources, refusing, refusing.outcome.name);
    if (exposed) return endsAt(exposed);
    return caller.mesh ? endsAt(obstacle ?? whyUnclaimed(address, refusing)) : endsAt(notInjected(caller), 'caller');
  }
  const plain = `${subject} is reached outside the mesh`;
  const closed = redirectsOutbound(caller, ip, port) && (await meshDestinationsOnly(sources, caller, plain, port));
  if (closed) return endsAt(closed);
  const outsider = behind.find(({ pod }) => !pod.mesh)?.pod;
  const permissive = behind.find(({ viaProxy }) => viaProxy)?.viaProxy?.name;
  const unguarded = `${plain}, with no mTLS or intentions`;
  const verdict = outsider
    ? warn(`${unguarded}: pod ${outsider.name} is not injected`, howToInject(outsider))
    : warn(permissive ? `${unguarded}: the mutualTLSMode of ${permissive} is permissive` : unguarded, '');
  return { kind: 'plain', verdict, endpoints: behind, ignoresReadiness: ignoresReadiness(located) };
}

/** With no intention the caller's proxy passes the call through, and it arrives if the pods take plain calls. */
async function fromMeshedCaller(sources: Sources, caller: TracedPod, address: Address, claim: Claim): Promise<Way> {
  // If intentions cannot be read, the `intention` step says so.
  const isKnown = await isInferredUpstream(sources, sourceName(caller), claim.outcome.name).catch(() => true);
  const passedThrough = isKnown ? undefined : await aroundMesh(sources, caller, address);
  return passedThrough?.kind === 'plain' ? passedThrough : throughMesh(sources, address, claim);
}

/** With no pod, a Service's address may still stand for its name, whose calls then fail over. */
async function withNoPods(sources: Sources, caller: TracedPod, service: ServiceFacts, port: number): Promise<Way> {
  const { name, namespace, clusterIp, selector } = service;
  const subject = `Service ${namespace}/${name}`;
  if (
    caller.mesh &&
    !whyNotRedirected(caller, name, clusterIp, port) &&
    (await consulHasAddress(sources, name, clusterIp))
  ) {
    return { kind: 'mesh', name, isListed: false, clusterIp, verdict: pass(`${subject} stands for ${name}`) };
  }
  if (Object.keys(selector).length === 0)
    return endsAt(unknown(`${subject} has no selector, so its endpoints are not followed`));
  const remedy = `Start its pods, or correct its selector and targetPort; see kubectl --namespace ${namespace} describe service ${name}.`;
  return endsAt(fail(`${subject} has no pod behind port ${port}`, remedy), 'instances');
}

/** Whether a call to a Service or a pod goes through the mesh, goes around it, or is refused. */
export async function followKubernetesAddress(
  sources: Sources,
  caller: TracedPod,
  located: InCluster,
  dialedPort: number | undefined,
): Promise<Way> {
  const { service, pods } = located;
  const isOnePod = located.kind === 'pods' && pods.length === 1;
  const subject = isOnePod ? `pod ${pods[0]?.metadata?.name}` : `Service ${service?.namespace}/${service?.name}`;
  const ports = service?.ports.map((each) => each.port) ?? [];
  const port = dialedPort ?? (located.kind === 'service' ? ports[0] : undefined);
  if (port === undefined) return endsAt(unknown(`${subject} needs a port to be followed`, 'Give it as HOST:PORT.'));
  const behind = podsAt(located, port, await readRouting(sources, located));
  if (service && behind.length === 0) return withNoPods(sources, caller, service, port);
  if (behind.some(({ pod }) => pod.isForeign)) {
    return endsAt(unknown(`${subject} leads to pods that consul-k8s injected, which are not followed`));
  }
  if (
    located.kind === 'pods' &&
    behind.some(({ pod }) => pod.name === caller.name && pod.namespace === caller.namespace)
  ) {
    return endsAt(unknown(`${subject} leads to the caller's own address, which is not followed`));
  }
  const ip = located.kind === 'service' ? service?.clusterIp : pods[0]?.status?.podIP;
  const address = { located, subject, ip, port, behind };
  const claim = caller.mesh && (await findClaim(sources, address));
  const whyNot = located.kind === 'pods' ? whyNotIntercepted : whyNotRedirected;
  const obstacle = claim && whyNot(caller, claim.outcome.name, ip, port);
  const entersMesh = claim !== undefined && !obstacle;
  if (located.kind === 'service' && !ports.includes(port)) {
    const remedy = `Dial port ${ports.join(' or ')}.`;
    if (!entersMesh) return endsAt(fail(`${subject} has no TCP port ${port}`, remedy));
    const way = await throughMesh(sources, address, { ...claim, port: claim.outcome.placement.port });
    const message = `${subject} has no port ${port}, but in the mesh every port of it stands for ${claim.outcome.name}`;
    return way.kind === 'mesh' ? { ...way, verdict: warn(message, remedy) } : way;
  }
  return entersMesh
    ? fromMeshedCaller(sources, caller, address, claim)
    : aroundMesh(sources, caller, address, obstacle);
}

import { isVirtual } from '../../../mesh/routing/stored-route.ts';
import type { NameSpelling } from '../../name-spelling.ts';
import { type Backend, type ClusterAddress, servingBackends, noticeAbout } from './cluster-address.ts';
import { deliveryOf } from '../mesh/delivery.ts';
import { whyHandshakeReachesApp } from './inbound.ts';
import { checkEndpoints } from '../mesh/instances.ts';
import type { ProxyInstance, Sources } from '../sources.ts';
import { fail, failFromNotice, pass, unknown, type Verdict, warn } from '../step.ts';
import { howToRestart, redirectsInbound } from '../pods/traced-pod.ts';
import { endsAt, type MeshDestination, type Destination } from './destination.ts';

/** The name in Consul that an address stands for. */
export interface Claim {
  name: string;
  /** The caller's proxy opens mTLS to the very address that its app dialled, so Consul does not pick the pod. */
  isDirect: boolean;
  /** Its stored route is in the phase Changing. */
  isChanging: boolean;
}

const TRY_AGAIN =
  'Try again in some seconds. If it stays so, see the Events of the Service, and run consul-injector doctor.';

/**
 * Whether the catalog now has the ClusterIP as a virtual or a directly dialled address. During a change, it lags behind
 * the stored route.
 */
async function formInCatalog(sources: Sources, name: string, ip: string): Promise<'direct' | 'virtual' | undefined> {
  const [chain, instances] = await Promise.all([sources.chain(name), sources.instancesAndAddressEntries(name)]);
  const tagged = instances.map(({ Service }) => Service.TaggedAddresses?.virtual?.Address);
  if ([...tagged, ...(chain.ManualVirtualIPs ?? [])].includes(ip)) return 'virtual';
  return instances.some(({ Service }) => Service.Address === ip) ? 'direct' : undefined;
}

async function claimOfClusterIp(sources: Sources, address: ClusterAddress): Promise<Claim | undefined> {
  const { located, routing, ip = '' } = address;
  const stored = routing && (await sources.routes()).holding(ip);
  const found = located.service && routing?.addressOf(located.service, ip);
  const name = found?.name ?? stored?.name;
  if (name === undefined) return undefined;
  const claim = { name, isDirect: !isVirtual(found?.address.form), isChanging: stored?.phase === 'Changing' };
  if (!claim.isChanging) return claim;
  const form = await formInCatalog(sources, name, ip);
  return form || found ? { ...claim, isDirect: form ? form === 'direct' : claim.isDirect } : undefined;
}

export async function findClaim(sources: Sources, address: ClusterAddress): Promise<Claim | undefined> {
  if (address.located.kind === 'service') return claimOfClusterIp(sources, address);
  for (const { outcome } of address.backends) {
    if (
      outcome &&
      (outcome.placement.dialedDirectly || (await sources.inboundSettings(outcome.consulName)).dialedDirectly)
    )
      return { name: outcome.consulName, isDirect: true, isChanging: false };
  }
  return undefined;
}

/** Why mTLS to this pod's own port finds no proxy of the name there, if so. */
async function whyNoProxy(
  sources: Sources,
  { located, subject }: ClusterAddress,
  backend: Backend,
  name: string,
): Promise<Verdict | undefined> {
  const { pod, port, outcome } = backend;
  if (outcome?.consulName !== name) {
    return fail(
      `${subject} stands for ${sources.names.of(name)}, but also leads to pod ${pod.name}, which is not of that name, so the calls that go there fail`,
      'Keep the Service to the pods of one name.',
    );
  }
  const excluded =
    located.kind === 'service' && !redirectsInbound(pod, port) && noticeAbout(backend, located, 'other-port');
  return excluded
    ? failFromNotice('', excluded)
    : whyHandshakeReachesApp(sources, backend, name, outcome.placement.port);
}

/** Why the pod's proxy would not hand the call to the port that Kubernetes sends it to, if so. */
function whyWrongPort(
  address: ClusterAddress,
  backend: Backend,
  instance: ProxyInstance,
  isDirect: boolean,
): Verdict | undefined {
  const { located, subject, port, authority } = address;
  const delivered = deliveryOf(instance, { authority, port: isDirect ? backend.port : undefined })?.port;
  if (delivered === backend.port) return undefined;
  const notice = noticeAbout(backend, located, 'several-ports', 'port-changed');
  if (notice) return failFromNotice('', notice);
  const call = `a call to port ${port} of ${subject}`;
  if (delivered === undefined)
    return fail(`${call} is refused by the proxy of pod ${backend.pod.name}`, 'Declare that port in its container.');
  const { routesPorts } = backend.pod.mesh?.record ?? {};
  return fail(
    `${call} would reach the app's port ${delivered}, and not ${backend.port}`,
    routesPorts
      ? `An HTTP request's Host picks the port, so send the Service's own name and port in it, and not ${authority}. If the Service has just changed, try again.`
      : `Dial the port that leads to ${delivered}, or ${howToRestart(backend.pod)}.`,
  );
}

/** Why the Service's ClusterIP is of no use to callers yet, if so. */
async function whyNotInCatalog(
  sources: Sources,
  { subject, ip = '', backends }: ClusterAddress,
  claim: Claim,
): Promise<Verdict | undefined> {
  const { name, isChanging } = claim;
  // Until a pod is registered there is no address in Consul, and the `instances` step says why.
  if (backends.length > 0 && (await sources.proxies(name)).length === 0) return undefined;
  if (await formInCatalog(sources, name, ip)) return undefined;
  const message = `${subject} should stand for ${sources.names.of(name)}, but Consul does not have its address ${ip}`;
  if (isChanging) return unknown(`${message}, as the route is changing`, TRY_AGAIN);
  return fail(message, 'See the Events of the Service and its pods, and run consul-injector doctor.');
}

function describe(names: NameSpelling, { located, subject, port }: ClusterAddress, claim: Claim): Verdict {
  const { isDirect, isChanging } = claim;
  const name = names.of(claim.name);
  if (located.kind === 'pods') return pass(`${subject} is dialled directly through the mesh, as ${name}`);
  const message = `port ${port} of ${subject} stands for ${name}${isDirect ? ', and Kubernetes picks the pod' : ''}`;
  if (!isChanging) return pass(message);
  return warn(`${message}; the route of ${name} is changing, so this may soon be otherwise`, TRY_AGAIN);
}

/** Follows a call that the caller's proxy takes into the mesh, as far as the address decides where it goes. */
export async function intoMesh(sources: Sources, address: ClusterAddress, claim: Claim): Promise<Destination> {
  const { located, ip, backends } = address;
  const { name, isDirect } = claim;
  const reached = isDirect ? servingBackends(address) : backends;
  if (isDirect && reached.length === 0)
    return endsAt(checkEndpoints({ endpoints: backends, ignoresReadiness: false }), 'instances');
  const instances = new Map((await sources.proxies(name)).map((each) => [each.Service.Address, each]));
  for (const backend of reached) {
    const instance = instances.get(backend.pod.object.status?.podIP ?? '');
    const isInRotation = isDirect || backend.outcome?.addresses.includes(located.service?.name ?? '');
    const fault =
      (isDirect && (await whyNoProxy(sources, address, backend, name))) ||
      (instance && isInRotation && whyWrongPort(address, backend, instance, isDirect));
    if (fault) return endsAt(fault);
  }
  const destination: MeshDestination = {
    kind: 'mesh',
    name,
    isListed: false,
    verdict: describe(sources.names, address, claim),
  };
  if (isDirect) destination.podPorts = new Map(reached.map(({ pod, port }) => [pod.object.status?.podIP ?? '', port]));
  if (located.kind === 'pods') return destination;
  const missing = await whyNotInCatalog(sources, address, claim);
  return missing ? endsAt(missing) : { ...destination, clusterIp: ip };
}

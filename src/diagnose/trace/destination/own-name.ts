import { aroundMesh } from './around-mesh.ts';
import type { ClusterAddress } from './cluster-address.ts';
import { denial } from '../mesh/intention-remedy.ts';
import { type Claim, intoMesh } from './into-mesh.ts';
import type { Sources } from '../sources.ts';
import { fail, failFromNotice } from '../step.ts';
import { redirectsInbound, type TracedPod } from '../pods/traced-pod.ts';
import { type DeadEnd, endsAt, howToListUpstream, type Destination } from './destination.ts';

/** Why the caller's proxy passes a call to its own name through with no mTLS, if so. */
async function whyPassedThrough(
  sources: Sources,
  caller: TracedPod,
  { located, subject, ip = '', routing }: ClusterAddress,
  { name, isDirect }: Claim,
): Promise<DeadEnd | undefined> {
  const { settings, home } = (await sources.routes()).get(name) ?? {};
  if (!settings?.callsItself) {
    const pair = { source: name, destination: name, namespace: home?.namespace ?? caller.namespace };
    const message = `no intention names ${sources.names.of(name)} as its own source, which a call within a name needs; a wildcard or the default does not count`;
    return endsAt(await denial(sources, pair, message), 'intention');
  }
  const placement = routing?.ofPod(caller.object)[0]?.placement;
  const isServed = settings.routedFrom === undefined || !isDirect;
  const isListed = located.kind === 'pods' ? placement?.ownClusterIps : placement?.ownClusterIps?.includes(ip);
  if (isServed && isListed) return undefined;
  const notice = placement?.notices.find(({ code }) => code === 'own-name');
  if (notice) return endsAt(failFromNotice('', notice));
  return endsAt(
    fail(
      `the proxy of pod ${caller.name} does not take calls to ${subject} for calls to its own name`,
      howToListUpstream(sources.names, caller, name),
    ),
  );
}

/** Kubernetes picks the pod for a call within a name, unless the name has a resolver, router or splitter. */
export async function withinName(
  sources: Sources,
  caller: TracedPod,
  address: ClusterAddress,
  claim: Claim,
): Promise<Destination> {
  const isExcluded = address.backends.every(({ pod, port }) => !redirectsInbound(pod, port));
  const obstacle = isExcluded ? undefined : await whyPassedThrough(sources, caller, address, claim);
  if (isExcluded || obstacle) return aroundMesh(sources, caller, address, obstacle);
  const isDirect = (await sources.routes()).get(claim.name)?.settings.routedFrom === undefined;
  return intoMesh(sources, address, { ...claim, isDirect });
}

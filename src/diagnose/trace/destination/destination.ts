import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import type { NameSpelling } from '../../name-spelling.ts';
import { sourceName } from '../pods/caller.ts';
import type { Dialed } from './dialed.ts';
import type { Sources } from '../sources.ts';
import { fail, type Verdict, type Verdicts } from '../step.ts';
import { ownerOf, redirectsOutbound, type TracedPod } from '../pods/traced-pod.ts';

/** The call goes from proxy to proxy, to a name in Consul. */
export interface MeshDestination {
  kind: 'mesh';
  verdict: Verdict;
  name: string;
  /** The caller lists the name as an upstream. Otherwise its proxy learns of the name only from intentions. */
  isListed: boolean;
  /** For a call to a Service's address. */
  clusterIp?: string;
  /** For a directly dialled call, which no router or splitter sees: by each pod's address, the port that it arrives at. */
  podPorts?: Map<string, number>;
}

export interface Endpoint {
  pod: TracedPod;
  port: number;
  /** Present if a permissive proxy hands the call on: the name in Consul, and the address at which it dials the app. */
  viaProxy?: { name: string; address: string };
}

/** The call reaches the app with no mTLS, as Kubernetes alone would send it. */
export interface PlainDestination {
  kind: 'plain';
  verdict: Verdict;
  /** Every pod behind the address, ready or not. */
  endpoints: Endpoint[];
  /** The address leads also to pods that are not ready. */
  ignoresReadiness: boolean;
}

/** The call stops at this step, or cannot be followed beyond it. */
export interface DeadEnd {
  kind: 'end';
  step: 'caller' | 'destination' | 'intention' | 'instances';
  verdict: Verdict;
}

/** The call passes a gateway, whose tracer has judged the steps from `destination` on. */
export interface GatewayDestination {
  kind: 'gateway';
  verdicts: Verdicts;
}

export type Destination = MeshDestination | PlainDestination | GatewayDestination | DeadEnd;

export interface MeshCall {
  sources: Sources;
  caller: TracedPod;
  destination: MeshDestination;
  dialed: Dialed;
}

export const endsAt = (verdict: Verdict, step: DeadEnd['step'] = 'destination'): DeadEnd => ({
  kind: 'end',
  step,
  verdict,
});

/** Why an injected caller's proxy does not take a call to a virtual address of `name` into the mesh, if so. */
export function whyNotRedirected(
  names: NameSpelling,
  caller: TracedPod,
  name: string,
  ip: string | undefined,
  port: number | undefined,
): Verdict | undefined {
  const listed = caller.mesh?.options.upstreams?.find(
    ({ catalog }) => catalog.DestinationName === name && !catalog.DestinationPeer && !catalog.Datacenter,
  );
  if (listed) {
    return fail(
      `pod ${caller.name} lists ${names.of(name)} as an upstream, so its proxy reaches ${names.of(name)} only at that local port`,
      `Dial localhost:${listed.catalog.LocalBindPort}.`,
    );
  }
  return whyNotIntercepted(names, caller, name, ip, port);
}

export function howToListUpstream(names: NameSpelling, caller: TracedPod, name: string): string {
  return `Add ${names.of(name)}:1234 to ${ANNOTATIONS.upstreams.key} of ${ownerOf(caller)}, and dial localhost:1234.`;
}

/** The verdict on a call from a pod to its own name, at an address that Kubernetes leads to no pod. */
export function whyNotToItself(names: NameSpelling, caller: TracedPod): Verdict {
  const name = sourceName(caller);
  return fail(`Consul does not route calls from ${names.of(name)} to itself`, howToListUpstream(names, caller, name));
}

/**
 * Why the caller's proxy does not intercept calls to any address of `name`, if so. Listing the name as an upstream
 * takes away only its virtual addresses, which `whyNotRedirected` checks.
 */
export function whyNotIntercepted(
  names: NameSpelling,
  caller: TracedPod,
  name: string,
  ip: string | undefined,
  port: number | undefined,
): Verdict | undefined {
  if (!caller.init?.redirection) {
    return fail(
      `pod ${caller.name} has transparent proxy off, so only its listed upstreams are in the mesh`,
      howToListUpstream(names, caller, name),
    );
  }
  if (redirectsOutbound(caller, ip, port)) return undefined;
  return fail(
    `pod ${caller.name} excludes this port or address from redirection, and ${names.of(name)} takes calls only through the mesh`,
    `Take it out of ${ANNOTATIONS.excludeOutboundPorts.key} or -cidrs of ${ownerOf(caller)}.`,
  );
}

/** The failure of a call that the caller's proxy would pass through, if the mesh forbids that. */
export async function meshDestinationsOnly(
  sources: Sources,
  caller: TracedPod,
  cause: string,
  port: number | undefined,
): Promise<Verdict | undefined> {
  const settings = (await sources.entry('mesh', 'mesh'))?.TransparentProxy as
    | { MeshDestinationsOnly?: boolean }
    | undefined;
  if (!settings?.MeshDestinationsOnly) return undefined;
  return fail(
    `${cause}, and the Mesh resource sets meshDestinationsOnly`,
    `List ${port ?? 'the port'} in ${ANNOTATIONS.excludeOutboundPorts.key} of ${ownerOf(caller)}, or turn meshDestinationsOnly off.`,
  );
}

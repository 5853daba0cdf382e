import type { RoutingOutcome } from '../../../inject/routing.ts';
import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import { deliveryOf } from '../mesh/delivery.ts';
import type { Sources } from '../sources.ts';
import { fail, unknown, type Verdict } from '../step.ts';
import { ownerOf, redirectsInbound } from '../pods/traced-pod.ts';
import type { Endpoint } from './destination.ts';

/** The pod's proxy, if it hands a plain connection to this port on to the app. It does so only for the name's port. */
export async function permissiveProxyOf(
  sources: Sources,
  { pod, port }: Endpoint,
  outcome: RoutingOutcome | undefined,
): Promise<Endpoint['viaProxy']> {
  if (port !== outcome?.placement.port || !redirectsInbound(pod, port)) return undefined;
  const { consulName: name } = outcome;
  if (!(await sources.inboundSettings(name)).isPermissive) return undefined;
  const own = (await sources.proxies(name)).find(({ Service }) => Service.Address === pod.object.status?.podIP);
  // With no authority, a port router picks the name's port.
  const address = own && deliveryOf(own, { authority: '' })?.address;
  return address === undefined ? undefined : { name, address };
}

/** Init opens such a port only if Consul had it when the pod started, and the pod's rules cannot be read from here. */
export async function exposedListener(
  sources: Sources,
  { pod, port }: Endpoint,
  name: string,
): Promise<Verdict | undefined> {
  if (!(await sources.inboundSettings(name)).exposedPorts.includes(port)) return undefined;
  return unknown(
    `Consul's configuration exposes port ${port} of ${sources.names.of(name)}, which is open if pod ${pod.name} started after that was set; exposed paths are not followed`,
  );
}

/** A caller that dials a pod directly opens mTLS to the very port that its app dialled, where a proxy must end it. */
export async function whyHandshakeReachesApp(
  sources: Sources,
  { pod, port }: Endpoint,
  name: string,
  namePort: number,
): Promise<Verdict | undefined> {
  const opens = `the caller's proxy opens mTLS to port ${port} of pod ${pod.name}, which is dialled directly`;
  const bypass = `list ${port} in ${ANNOTATIONS.excludeOutboundPorts.key} of the caller, whose calls to that port then have no mTLS or intentions`;
  if (!redirectsInbound(pod, port)) {
    return fail(
      `${opens}, but ${ownerOf(pod)} does not redirect that port, so its app gets the TLS handshake`,
      `Dial a Service that has a ClusterIP, or ${bypass}.`,
    );
  }
  if (port !== namePort || !(await sources.inboundSettings(name)).isPermissive) return undefined;
  return fail(
    `${opens}, but ${sources.names.of(name)} is permissive, so its proxy hands the TLS handshake on to the app`,
    `Dial a Service that has a ClusterIP, or set mutualTLSMode: strict in the ServiceDefaults ${sources.names.resourceOf(name)}, or ${bypass}.`,
  );
}

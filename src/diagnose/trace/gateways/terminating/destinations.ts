import { isIP } from 'node:net';
import { sourceName } from '../../pods/caller.ts';
import { authorityOf } from '../../mesh/delivery.ts';
import { type EnvoyPath, followListener, OUTBOUND_LISTENER, readEnvoyListeners } from '../../pods/envoy-path.ts';
import type { Call } from '../gateway-tracer.ts';
import type { Sources } from '../../sources.ts';
import { fail, pass, type Verdict, warn } from '../../step.ts';
import { howToRestart } from '../../pods/traced-pod.ts';
import { endsAt, meshDestinationsOnly, type Destination } from '../../destination/destination.ts';
import { checkLinkedIntention, followToGateway } from './linked-service.ts';

/** A service-defaults entry that has a destination. */
export interface DestinationEntry {
  Name: string;
  Protocol?: string;
  Destination: { Addresses: string[]; Port: number };
}

export async function readDestinations(sources: Sources): Promise<DestinationEntry[]> {
  const defaults = await sources.fromConsul<Partial<DestinationEntry>[] | null>('/v1/config/service-defaults');
  return (defaults ?? []).filter((entry): entry is DestinationEntry => entry.Destination !== undefined);
}

/** What the caller's Envoy does with the call. `hasPort` says that a destination has its port there. */
async function readPath({ sources, caller, dialed }: Call): Promise<{ path: EnvoyPath; hasPort: boolean }> {
  const [listener] = await readEnvoyListeners(sources, caller, OUTBOUND_LISTENER);
  if (!listener) return { path: { kind: 'closed' }, hasPort: false };
  const { host, port, isTls } = dialed;
  const seen = isIP(host) ? { ip: host } : { serverName: isTls ? host : undefined };
  const path = await followListener(sources, caller, listener, { ...seen, port, authority: authorityOf(dialed) });
  const hasPort = listener.filter_chains?.some(
    ({ filter_chain_match }) => filter_chain_match?.destination_port === port,
  );
  return { path, hasPort: hasPort ?? false };
}

/** Envoy picks a filter chain by port before address, so a destination hides all other addresses on its port. */
export async function whyPortIsTaken(
  call: Call,
  destination: Destination,
  onPort: DestinationEntry[],
): Promise<Verdict | undefined> {
  const { sources, caller, dialed } = call;
  const { path, hasPort } = await readPath(call);
  // A call that was to pass through still does, unless an HTTP destination reads it.
  if (!hasPort || (destination.kind !== 'mesh' && path.kind !== 'unknown-host')) return undefined;
  const verdicts = await Promise.all(onPort.map(({ Name }) => checkLinkedIntention(call, Name)));
  const allowed = onPort.filter((_, position) => verdicts[position]?.status !== 'fail');
  const names = (allowed.length > 0 ? allowed : onPort).map(({ Name }) => sources.names.of(Name)).join(' and ');
  return fail(
    `the destination ${names} takes all of port ${dialed.port} in the proxy of pod ${caller.name}, so calls to ${dialed.host} on that port fail`,
    `Take ${sources.names.of(sourceName(caller))} out of the intentions of ${names}, or declare that host with a Registration, which takes no port; or dial another port.`,
  );
}

/** Why the caller's proxy does not take the call for the destination, although an intention allows it. */
function whyUnmatched(
  { sources, caller, dialed }: Call,
  { Name, Protocol }: DestinationEntry,
  path: EnvoyPath,
): Verdict {
  const [proxy, name] = [`the proxy of pod ${caller.name}`, sources.names.of(Name)];
  if (path.kind === 'unknown-host' && path.domains.includes(dialed.host)) {
    return fail(
      `${proxy} knows ${name} by the Host ${dialed.host} alone, and answers 404 to ${authorityOf(dialed)}`,
      `Send the header Host: ${dialed.host}, or declare the host with a Registration instead.`,
    );
  }
  if ((Protocol || 'tcp') === 'tcp' && !isIP(dialed.host) && !dialed.isTls) {
    return fail(
      `${proxy} finds the tcp destination ${name} by the server name in the app's TLS, and this call has none`,
      `Dial it with TLS, or set protocol: http in the ServiceDefaults ${sources.names.resourceOf(Name)}, or list its IP address there.`,
    );
  }
  return fail(
    `${proxy} lacks the destination ${name}, which Consul has`,
    `A change takes some seconds to reach a proxy, so try again. If it stays, ${howToRestart(caller)}.`,
  );
}

/** Follows a call to one of the destination's addresses, at its port. */
export async function followDestination(call: Call, entry: DestinationEntry): Promise<Destination> {
  const { sources, caller, dialed } = call;
  const name = sources.names.of(entry.Name);
  const found = `port ${dialed.port} of ${dialed.host} is the destination ${name}`;
  const { path } = await readPath(call);
  const cluster = path.kind === 'clusters' ? path.clusters[0] : undefined;
  const isHttp = path.kind === 'clusters' && path.isHttp;
  const intention = await checkLinkedIntention(call, entry.Name, isHttp ? dialed.request : undefined);
  if (isHttp && dialed.isTls) {
    const remedy = `Dial http://, and have the gateway add TLS by a caFile in the link; or set protocol: tcp in the ServiceDefaults ${sources.names.resourceOf(entry.Name)}.`;
    return endsAt(
      fail(`${found}, whose protocol is HTTP, so the proxy cannot read a call that the app wraps in TLS`, remedy),
    );
  }
  if (cluster && intention.status !== 'fail') {
    const route = pass('the call goes through a terminating gateway');
    const rest = await followToGateway(call, { name: entry.Name, cluster });
    return { kind: 'gateway', verdicts: { destination: pass(found), intention, route, ...rest } };
  }
  const cause = intention.status === 'fail' ? intention : whyUnmatched(call, entry, path);
  // With meshDestinationsOnly the proxy has no chain that passes calls through, unless it has not heard of that yet.
  if (path.kind === 'passed-through' && !(await meshDestinationsOnly(sources, caller, found, dialed.port))) {
    const around = `${found}, but the call goes around the gateway, with no mTLS or intentions: ${cause.message}`;
    const remedy = 'To refuse such calls, set transparentProxy.meshDestinationsOnly in the Mesh resource.';
    return { kind: 'gateway', verdicts: { destination: warn(around, remedy) } };
  }
  return cause === intention ? { kind: 'gateway', verdicts: { destination: pass(found), intention } } : endsAt(cause);
}

import type { ConsulClient } from '../../consul/client.ts';
import { readDefaultIntention } from '../../consul/default-intention.ts';
import { textAt, valuesAt } from '../../mesh/config-entries/spec-fields.ts';
import type { Gateway } from '../../mesh/gateways/gateway.ts';
import type { ServiceFacts } from '../../mesh/routing/cluster-facts.ts';
import { quote } from '../../runtime/errors.ts';

/** What Consul accepts in an IngressGateway, or refuses only later, and what then fails callers with no word of why. */
export interface ListenerFault {
  /** With `default-host`, calls that have the right Host work. */
  kind: 'port' | 'protocol' | 'intention' | 'default-host';
  /** The service that it is about, under its name in Consul. */
  service?: string;
  cause: string;
  remedy: string;
}

export interface IngressSources {
  consul: ConsulClient;
  gateways: readonly Gateway[];
  serviceOf(gateway: Gateway): ServiceFacts | undefined;
  signal: AbortSignal;
}

interface Listener {
  port: number;
  protocol: string;
}

/** An intention with permissions has no action, and lets some requests in. */
async function mayCall({ consul, signal }: IngressSources, source: string, destination: string): Promise<boolean> {
  type Matches = Record<string, { SourceName: string; SourcePeer?: string; Action?: string }[] | null>;
  const query = { by: 'destination', name: destination };
  const intentions = (await consul.get<Matches>('/v1/connect/intentions/match', signal, query))[destination];
  const first = intentions?.find(({ SourceName, SourcePeer }) => !SourcePeer && [source, '*'].includes(SourceName));
  return first ? first.Action !== 'deny' : (await readDefaultIntention(consul, signal)).allows;
}

async function faultsOfService(
  sources: IngressSources,
  gateway: string,
  { port, protocol }: Listener,
  listed: unknown,
): Promise<ListenerFault[]> {
  const service = textAt(listed, 'name') ?? '*';
  const faults: Omit<ListenerFault, 'service'>[] = [];
  if (protocol !== 'tcp' && valuesAt(listed, 'hosts').length === 0) {
    faults.push({
      kind: 'default-host',
      cause: `port ${port} serves ${service === '*' ? 'each service' : quote(service)} only to a Host that starts with its name in Consul and ".ingress.", and answers 404 to any other`,
      remedy: `list the hosts that callers use in "hosts" of ${service === '*' ? 'each' : 'that'} service`,
    });
  }
  if (service === '*') return faults;
  const path = `/v1/discovery-chain/${encodeURIComponent(service)}`;
  const [{ Chain }, isAllowed] = await Promise.all([
    sources.consul.get<{ Chain: { Protocol: string } }>(path, sources.signal),
    mayCall(sources, gateway, service),
  ]);
  if (Chain.Protocol !== protocol) {
    faults.push({
      kind: 'protocol',
      cause: `port ${port} speaks ${protocol}, and ${quote(service)} speaks ${Chain.Protocol}, so Consul will refuse the entry`,
      remedy: "give the listener and the service's ServiceDefaults the same protocol",
    });
  }
  if (!isAllowed) {
    faults.push({
      kind: 'intention',
      cause: `no intention allows the gateway to call ${quote(service)}, so callers at port ${port} ${protocol === 'tcp' ? 'are cut off' : 'get 403'}`,
      remedy: `allow the source ${quote(gateway)} in the ServiceIntentions of that service`,
    });
  }
  return faults.map((fault) => ({ ...fault, service }));
}

function faultsOfPort(service: ServiceFacts | undefined, { port }: Listener): ListenerFault[] {
  if (!service || service.ports.some(({ targetPort }) => targetPort === port)) return [];
  return [
    {
      kind: 'port',
      cause: `Service ${service.namespace}/${service.name} sends nothing to port ${port}`,
      remedy: `listen on port ${service.ports.map(({ targetPort }) => targetPort).join(' or ')}, or add this one to the gateway's service.ports in the chart`,
    },
  ];
}

/** `spec` is a resource's, with Consul's names, or the entry itself. */
export async function listenerFaults(sources: IngressSources, name: string, spec: unknown): Promise<ListenerFault[]> {
  const own = sources.gateways.filter(({ kind }) => kind === 'ingress-gateway');
  const gateway = own.find((each) => each.name === name);
  const listeners = valuesAt(spec, 'listeners').map(async (given) => {
    const listener = {
      port: Number(valuesAt(given, 'port')[0]),
      protocol: textAt(given, 'protocol')?.toLowerCase() ?? 'tcp',
    };
    const services = valuesAt(given, 'services').map((each) => faultsOfService(sources, name, listener, each));
    return [...faultsOfPort(gateway && sources.serviceOf(gateway), listener), ...(await Promise.all(services)).flat()];
  });
  return (await Promise.all(listeners)).flat();
}

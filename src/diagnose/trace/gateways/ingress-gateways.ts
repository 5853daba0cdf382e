import { CONFIG_KINDS } from '../../../mesh/config-entries/kinds.ts';
import { isSynced } from '../../../mesh/config-entries/resource.ts';
import { isReady } from '../../workloads.ts';
import { sourceName } from '../pods/caller.ts';
import { locate } from '../destination/cluster-names.ts';
import { authorityOf } from '../mesh/delivery.ts';
import { type EnvoyListener, followListener, readEnvoyListeners } from '../pods/envoy-path.ts';
import type { Call, GatewayTracer } from './gateway-tracer.ts';
import { checkNetworkPolicies } from '../pods/network-policy.ts';
import { checkProxy } from '../pods/proxy-health.ts';
import { whyNotSynced } from '../mesh/route.ts';
import type { Sources } from '../sources.ts';
import { fail, pass, unknown, type Verdict, worstOf, worstOfEach } from '../step.ts';
import { traceThroughMesh } from '../mesh/through-mesh.ts';
import { howToRestart, kubectlFor, ownerOf, redirectsOutbound, type TracedPod, tracedPod } from '../pods/traced-pod.ts';
import { endsAt, meshDestinationsOnly, type Destination } from '../destination/destination.ts';

const isIngress = ({ mesh }: TracedPod): boolean => mesh?.record.gateway?.kind === 'ingress-gateway';
const portOf = ({ address }: EnvoyListener): number | undefined => address?.socket_address?.port_value;

async function whyNoListener(sources: Sources, gateway: TracedPod, port: number): Promise<Verdict> {
  const name = sourceName(gateway);
  const closed = `ingress gateway ${name} has no listener on port ${port}`;
  const kind = CONFIG_KINDS.find((each) => each.kind === 'IngressGateway');
  const resources = kind ? await sources.resources(kind) : [];
  const unsynced = resources.find((each) => each.entryName === name && !isSynced(each));
  if (unsynced) {
    const { message, remedy } = whyNotSynced(unsynced);
    return fail(`${closed}; ${message}`, remedy);
  }
  const entry = await sources.entry('ingress-gateway', name);
  const ports = ((entry?.Listeners ?? []) as { Port: number }[]).map(({ Port }) => Port);
  if (ports.includes(port)) {
    return fail(
      `${closed}, which Consul has for it`,
      `A listener opens once it has a service, and some seconds after a change, so try again. If it stays, see the proxy's log, or ${howToRestart(gateway)}.`,
    );
  }
  if (ports.length > 0)
    return fail(
      `${closed}, only on ${ports.join(', ')}`,
      `Add a listener on port ${port} to the IngressGateway ${name}.`,
    );
  const others = resources.map((each) => `${each.namespace}/${each.name}`).slice(0, 3);
  return fail(
    `${closed}, as no IngressGateway gives it any${others.length > 0 ? `; there is ${others.join(', ')}` : ''}`,
    `Apply an IngressGateway named ${name} in namespace ${gateway.namespace}.`,
  );
}

/** From the gateway's listener on. The gateway is then the caller, and Envoy has its service as an upstream. */
async function throughGateway({ sources, dialed }: Call, gateway: TracedPod, port: number): Promise<Destination> {
  const listener = (await readEnvoyListeners(sources, gateway)).find((each) => portOf(each) === port);
  if (!listener) return endsAt(await whyNoListener(sources, gateway, port));
  const at = `port ${port} of ingress gateway ${sourceName(gateway)}`;
  const authority = authorityOf(dialed);
  const serverName = dialed.isTls ? dialed.host : undefined;
  const path = await followListener(sources, gateway, listener, { port, authority, serverName });
  if (path.kind === 'unknown-host') {
    return endsAt(
      fail(
        `${at} answers 404 to the Host ${authority}; it serves ${path.domains.slice(0, 6).join(', ')}`,
        `Add ${authority.replace(`:${port}`, '')} to "hosts" of the service in the IngressGateway ${sourceName(gateway)}, or send one of those as the Host.`,
      ),
    );
  }
  if (path.kind !== 'clusters')
    return endsAt(fail(`${at} has no certificate for ${dialed.host}`, 'Dial one of its hosts, with https.'));
  // Consul names a virtual host after its service, and a TCP listener SERVICE:ADDRESS:PORT.
  const name = path.virtualHost ?? listener.name.split(':')[0] ?? '';
  const health = await checkProxy(sources, gateway, 0);
  const verdict = worstOf(
    pass(`${at} leads to ${sources.names.of(name)}`),
    ...(health.status === 'pass' ? [] : [health]),
  );
  const destination = { kind: 'mesh', name, isListed: true, verdict } as const;
  const { caller, ...rest } = await traceThroughMesh({ sources, caller: gateway, destination, dialed }, health);
  const hasTls = listener.filter_chains?.some((chain) => 'transport_socket' in chain) ?? false;
  const scheme =
    hasTls === dialed.isTls || (!hasTls && !path.isHttp)
      ? undefined
      : fail(`${at} ${hasTls ? 'takes only' : 'does not take'} TLS`, `Dial ${hasTls ? 'https' : 'http'}://.`);
  return {
    kind: 'gateway',
    verdicts: worstOfEach({ destination: verdict }, { destination: caller }, { destination: scheme }, rest),
  };
}

async function toGatewayService(call: Call, otherwise: () => Promise<Destination>): Promise<Destination> {
  const { sources, caller, dialed } = call;
  const located = await locate(sources, caller, dialed.host);
  const pods = located.kind === 'service' ? located.pods.map(tracedPod).filter(isIngress) : [];
  const [first] = pods;
  if (located.kind !== 'service' || !first) return otherwise();
  const { namespace, name, ports, clusterIp } = located.service;
  const subject = `Service ${namespace}/${name}`;
  const front = ports.find(({ port }) => port === (dialed.port ?? port));
  if (!front) {
    const remedy = `Dial port ${ports.map(({ port }) => port).join(' or ')}, or add this one to the gateway's service.ports in the chart.`;
    return endsAt(fail(`${subject} has no TCP port ${dialed.port}`, remedy));
  }
  const forbidden =
    redirectsOutbound(caller, clusterIp, front.port) &&
    (await meshDestinationsOnly(sources, caller, `${subject} is called from outside the mesh`, front.port));
  if (forbidden) return endsAt(forbidden);
  const gateway = pods.find(({ object }) => isReady(object));
  if (!gateway) {
    const remedy = `See ${kubectlFor(first)} describe ${ownerOf(first)}.`;
    return endsAt(fail(`ingress gateway ${sourceName(first)} has no ready pod`, remedy), 'instances');
  }
  const port = Number(front.targetPort);
  const destination = await throughGateway(call, gateway, port);
  if (destination.kind !== 'gateway') return destination;
  const policies = await checkNetworkPolicies(sources, caller, gateway, port);
  return {
    ...destination,
    verdicts: worstOfEach(destination.verdicts, ...policies.map((verdict) => ({ port: verdict }))),
  };
}

/** With the gateway as the caller, what is dialled is the host and port of a call from outside. */
async function fromOutside(call: Call): Promise<Destination> {
  const { sources, caller, dialed } = call;
  const destination =
    dialed.port === undefined
      ? endsAt(unknown("a call through a gateway needs its listener's port", 'Give it as HOST:PORT.'))
      : await throughGateway(call, caller, dialed.port);
  const verdicts = destination.kind === 'gateway' ? destination.verdicts : { destination: destination.verdict };
  // A gateway has no sidecar in the catalog, which is what the step looks for in any other caller.
  return { kind: 'gateway', verdicts: { ...verdicts, caller: await checkProxy(sources, caller, 0) } };
}

export const ingressTracer: GatewayTracer = {
  async findDestination(call, otherwise) {
    const { sources, caller, dialed } = call;
    if (isIngress(caller)) return fromOutside(call);
    const settings = (await sources.installation().catch(() => undefined))?.settings;
    const isLocal = /^(localhost|127\..*|::1|.*\.virtual\..*)$/.test(dialed.host);
    if (isLocal || !settings?.gateways.some(({ kind }) => kind === 'ingress-gateway')) return otherwise();
    return toGatewayService(call, otherwise);
  },
};

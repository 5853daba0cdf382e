import { sourceName } from '../../pods/caller.ts';
import type { HttpRequest } from '../../destination/dialed.ts';
import { readEnvoyEndpoints } from '../../pods/envoy-config.ts';
import type { Call } from '../gateway-tracer.ts';
import { checkIntention } from '../../mesh/intention.ts';
import type { ProxyInstance, Sources } from '../../sources.ts';
import { checking, fail, pass, type Verdict, type Verdicts } from '../../step.ts';
import { howToRestart } from '../../pods/traced-pod.ts';
import { checkGatewayProxies, type LinkedService, linkIn, readGatewayEntries } from './gateway-proxy.ts';

export const isGateway = ({ Service }: ProxyInstance): boolean => Service.Kind === 'terminating-gateway';

export async function instancesNamed(sources: Sources, name: string): Promise<ProxyInstance[]> {
  return (await sources.fromConsul<ProxyInstance[] | null>(`/v1/health/service/${encodeURIComponent(name)}`)) ?? [];
}

/** The instances of the gateways that link the name, or why there are none. */
export async function gatewaysFor(sources: Sources, name: string): Promise<ProxyInstance[] | Verdict> {
  const { namespace, settings } = await sources.installation();
  const own = settings.gateways.find(({ kind }) => kind === 'terminating-gateway')?.name;
  const shown = sources.names.of(name);
  const linking = (await readGatewayEntries(sources)).filter((entry) => linkIn(entry, name)).map(({ Name }) => Name);
  const instances = (await Promise.all(linking.map((gateway) => instancesNamed(sources, gateway))))
    .flat()
    .filter(isGateway);
  if (instances.length > 0) return instances;
  const howToLink = own
    ? `List ${shown} under spec.services of the TerminatingGateway ${namespace}/${own}.`
    : `Set terminatingGateways.enabled=true in the chart, and link ${shown} as docs/tasks/terminating-gateways.md shows.`;
  if (linking.length === 0) return fail(`${shown} is outside the mesh, and no terminating gateway links it`, howToLink);
  return fail(
    `${shown} is linked to the gateway ${linking.join(' and ')}, and no terminating gateway of that name is running`,
    own && linking.includes(own)
      ? `See why in kubectl --namespace ${namespace} describe pods -l consul-injector/gateway=${own}.`
      : `A TerminatingGateway must have the name of its gateway. ${howToLink}`,
  );
}

/** The gateway enforces the intentions of the outside service. `request` is undefined where it sees only connections. */
export function checkLinkedIntention({ sources, caller }: Call, name: string, request?: HttpRequest): Promise<Verdict> {
  const ask = async (): Promise<Verdict> =>
    checkIntention(sources, {
      source: sourceName(caller),
      destination: name,
      namespace: (await sources.installation()).namespace,
      request,
      isBuiltin: async () => false,
    });
  return checking('intentions', ask());
}

/** The steps `instances` and `port` of a call that the caller's proxy sends to a gateway. */
export async function followToGateway({ sources, caller }: Call, linked: LinkedService): Promise<Verdicts> {
  const gateways = await gatewaysFor(sources, linked.name);
  if (!Array.isArray(gateways)) return { instances: gateways };
  const addresses = (await readEnvoyEndpoints(sources, caller))(linked.cluster);
  const reached = gateways.filter(({ Service }) => addresses.includes(Service.Address));
  const names = [...new Set(gateways.map(({ Service }) => Service.Service))].join(' and ');
  const count = `the proxy of pod ${caller.name} has ${reached.length} of ${gateways.length} instances of the gateway ${names} in rotation`;
  if (reached.length > 0)
    return {
      instances: pass(count),
      port: await checking('the gateway', checkGatewayProxies(sources, reached, linked)),
    };
  const failing = gateways.map(({ Checks }) => Checks.find(({ Status }) => Status === 'critical'));
  return {
    instances: failing.every(Boolean)
      ? fail(`${count}: ${failing[0]?.Output}`, "Make the gateway's pods ready.")
      : fail(
          count,
          `A change takes some seconds to reach a proxy, so try again. If it stays, ${howToRestart(caller)}.`,
        ),
  };
}

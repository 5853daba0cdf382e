import { listServiceNames } from '../../consul/service-names.ts';
import { type Check, type Finding, info, warning } from '../../diagnose/doctor/check.ts';
import { reachConsul } from '../../diagnose/doctor/consul-access.ts';
import type { Installation } from '../../diagnose/installation.ts';
import { NameSpelling } from '../../diagnose/name-spelling.ts';
import { asSentence } from '../../diagnose/trace/step.ts';
import { hasStatus } from '../../kube/client.ts';
import { APPLY_CRDS } from '../../mesh/config-entries/kinds.ts';
import { type ConfigResource, describeResource, isSynced } from '../../mesh/config-entries/resource.ts';
import { terminatingNames, whyNotForTenants } from '../../mesh/config-entries/gateway-rules.ts';
import { meshNamespaceOf } from '../../mesh/owners/owner.ts';
import { wildcardProblem } from './inherited-links.ts';
import { DEFAULTS_KIND, GATEWAY_KIND, isDestination, Links, MESH_KIND, writtenLinks } from './links.ts';
import { pitfallsOf, surroundingsIn } from './pitfalls.ts';
import { readRegisteredInstances } from './registrations/known-instances.ts';
import { isRegistered, readRegistration, type Registration, REGISTRATIONS } from './registrations/resource.ts';
import { registrationWarnings } from './registrations/validate.ts';

const MOVE_AFTER_HANDOVER =
  'Move it there once the config entries are handed over. Until then consul-k8s would delete its entry with it.';

/** Undefined if the kind has no CRD. */
async function readRegistrations({ reads, settings }: Installation): Promise<Registration[] | undefined> {
  try {
    return (await reads.list(REGISTRATIONS)).map((object) => readRegistration(object, settings));
  } catch (error) {
    if (hasStatus(error, 404)) return undefined;
    throw error;
  }
}

async function* checkLinks(
  installation: Installation,
  gateways: ConfigResource[],
  signal: AbortSignal,
): AsyncGenerator<Finding> {
  const consul = await reachConsul(installation, signal);
  const [{ tags }, defaults] = await Promise.all([
    listServiceNames(consul, 0, signal),
    consul.get<{ Name: string; Destination?: object }[] | null>('/v1/config/service-defaults', signal),
  ]);
  const destinations = new Set(defaults?.filter(({ Destination }) => Destination).map(({ Name }) => Name));
  const names = new NameSpelling(installation.settings.consulNamespaces);
  for (const gateway of gateways) {
    for (const { name } of writtenLinks(gateway)) {
      if (name === '*' || tags.has(name.toLowerCase()) || destinations.has(name)) continue;
      yield warning(
        `${describeResource(gateway)} links ${names.of(name)}, which has neither an instance nor a destination`,
        'Apply a Registration or a ServiceDefaults with a destination for that name, or correct the link.',
      );
    }
  }
}

/** Says ahead of the handover what the controller would then refuse. */
async function* checkWildcards(
  installation: Installation,
  all: ConfigResource[],
  signal: AbortSignal,
): AsyncGenerator<Finding> {
  const { reads, settings, namespace } = installation;
  const own = terminatingNames(settings.gateways);
  const judged = all.filter(({ kind, entryName }) => kind === GATEWAY_KIND && own.includes(entryName.toLowerCase()));
  if (judged.length === 0) return;
  const [consul, routes] = await Promise.all([reachConsul(installation, signal), reads.routes()]);
  const registrations = (await readRegistrations(installation)) ?? [];
  const links = new Links({
    namespace,
    gateways: settings.gateways,
    resources: { all: () => all.values(), naming: (key) => all.filter((resource) => resource.key === key) },
    registeredNames: () => registrations.flatMap(({ wanted }) => wanted?.serviceName ?? []),
    ownerOf: (name) => meshNamespaceOf(routes.get(name)?.owner),
  });
  for (const resource of judged) {
    const problem = await wildcardProblem(consul, links, resource, signal);
    if (problem)
      yield warning(
        `${describeResource(resource)}: ${problem.message}`,
        `See kubectl --namespace ${resource.namespace} edit terminatinggateway ${resource.name}`,
      );
  }
}

export const terminatingGatewaysCheck: Check = {
  id: 'terminating-gateways',
  title: 'terminating gateways and destinations do what their resources seem to say',
  async *run(installation, signal) {
    const { reads, settings } = installation;
    const kinds = [GATEWAY_KIND, DEFAULTS_KIND, MESH_KIND];
    const all = (await Promise.all(kinds.map((kind) => reads.configResources(kind, settings.consulNamespaces)))).flat();
    const written = surroundingsIn(all);
    const judged = [...written.gateways, ...all.filter(isDestination)];
    if (judged.length === 0) return;
    const [routes, services] = await Promise.all([reads.routes(), reads.serviceIndex()]);
    const around = {
      ...written,
      ownGateways: terminatingNames(settings.gateways),
      routes: routes.all(),
      service: services.get.bind(services),
    };
    const own = { namespace: installation.namespace, gateways: settings.gateways };
    for (const resource of judged) {
      // While consul-k8s writes the statuses, they do not tell that the resource will be refused.
      const misplaced = isSynced(resource) && whyNotForTenants(resource, own);
      if (misplaced) yield info(`${describeResource(resource)}: ${misplaced}`, MOVE_AFTER_HANDOVER);
      for (const { cause, remedy, mayBeMeant } of pitfallsOf(resource, () => around))
        yield (mayBeMeant ? info : warning)(`${describeResource(resource)}: ${cause}`, asSentence(remedy));
    }
    if (written.gateways.length > 0) yield* checkLinks(installation, written.gateways, signal);
    yield* checkWildcards(installation, all, signal);
  },
};

export const registrationsCheck: Check = {
  id: 'registrations',
  title: "every Registration's instance is in Consul",
  async *run(installation, signal) {
    const { settings, clusterId } = installation;
    const registrations = await readRegistrations(installation);
    if (!registrations) {
      if (terminatingNames(settings.gateways).length > 0)
        yield info('the kind Registration has no CRD', `Add it: ${APPLY_CRDS}`);
      return;
    }
    for (const registration of registrations) {
      const { name, wanted, status, isDeleting } = registration;
      if (isDeleting || !isRegistered(registration)) {
        const cause = status.conditions?.find((condition) => condition.status === 'False')?.message;
        yield warning(
          `Registration ${name} is not synced: ${cause ?? 'the controller has not got to it'}`,
          `See kubectl describe registration ${name}`,
        );
      }
      for (const message of wanted ? registrationWarnings(wanted.spec, settings) : [])
        yield info(`Registration ${name}: ${message}`, `See kubectl edit registration ${name}`);
    }
    const named = new Set(registrations.map(({ name }) => name));
    const { owners } = await readRegisteredInstances(await reachConsul(installation, signal), clusterId, signal);
    for (const { identity } of owners.values()) {
      if (named.has(identity.name)) continue;
      yield info(
        `Consul still has the instance of Registration ${identity.name}, which has no resource now`,
        'Apply its resource again, which consul-injector export prints; deleting that resource removes the instance.',
      );
    }
  },
};

import { serversVersion, supports } from '../../consul/version.ts';
import { areSameInstances, registeredInstance } from '../../controllers/catalog/registered-instances.ts';
import type { CatalogSnapshot } from '../../controllers/catalog/snapshot.ts';
import { readSyncedServices } from '../../controllers/catalog-sync/synced-services.ts';
import { ENDPOINT_SLICES, INGRESSES, NODES, SERVICES } from '../../kube/resources.ts';
import { routesOf } from '../../mesh/catalog-sync/ingress-routes.ts';
import { type Omission, problem } from '../../mesh/catalog-sync/omissions.ts';
import { planService } from '../../mesh/catalog-sync/plan.ts';
import type { SyncSettings } from '../../mesh/catalog-sync/settings.ts';
import { nodePortAddress, sliceOf, type Sources, syncedService } from '../../mesh/catalog-sync/sources.ts';
import { groupBy } from '../../runtime/group-by.ts';
import { consulReader } from '../consul-reader.ts';
import { type Installation, requireDeployment } from '../installation.ts';
import { oneLine } from '../printable.ts';
import { tableOf } from './report.ts';
import { nameConflictFinder, type SyncReading } from './sync-conflicts.ts';
import { findUnsyncedNames } from './unsynced-names.ts';

/** One Service of catalog sync, as Consul has it. Towards Kubernetes, only those are listed that are left out. */
export interface SyncStatus {
  direction: 'to-consul' | 'to-kubernetes';
  /** `namespace/name`. */
  service: string;
  nameInConsul: string | undefined;
  instances: number;
  passing: number;
  problems: string[];
  /** What else is left out. */
  notes: string[];
}

function messagesOf(omissions: Omission[]): Pick<SyncStatus, 'problems' | 'notes'> {
  return {
    problems: omissions.filter(({ isWarning }) => isWarning).map(({ message }) => message),
    notes: omissions.filter(({ isWarning }) => !isWarning).map(({ message }) => message),
  };
}

async function readSources(
  { kube }: Installation,
  settings: SyncSettings,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<Map<string, Sources>> {
  const services = (await kube.list(SERVICES, { namespace }, signal)).flatMap(
    (each) => syncedService(each, settings) ?? [],
  );
  const slices = groupBy(
    (await kube.list(ENDPOINT_SLICES, { namespace }, signal)).map(sliceOf),
    ({ service }) => service,
  );
  const ingresses = settings.ingress ? await kube.list(INGRESSES, { namespace }, signal) : [];
  const routes = groupBy(
    ingresses.flatMap((ingress) => routesOf(ingress, settings)),
    ({ service }) => service,
  );
  const nodes = services.some(({ type }) => type === 'NodePort') ? await kube.list(NODES, {}, signal) : [];
  const addresses = new Map(nodes.map((node) => [node.metadata?.name, nodePortAddress(node, settings)]));
  const sourcesOf = (service: Sources['service']): Sources => ({
    service,
    slices: slices.get(service.key) ?? [],
    routes: routes.get(service.key) ?? [],
    addressOfNode: (name) => addresses.get(name),
  });
  return new Map(services.map((service) => [service.key, sourcesOf(service)]));
}

/** Compares what the Services call for with what Consul holds, by the controller's own rules. */
async function statusesToConsul(
  installation: Installation,
  { consul, settings, stored }: SyncReading,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<SyncStatus[]> {
  const { clusterId } = installation;
  const hasNamedPorts = supports(await serversVersion(consul, signal), 'namedPorts');
  const owners = [...stored.keys()].filter((key) => !namespace || key.startsWith(`${namespace}/`));
  const sources = await readSources(installation, settings, namespace, signal);
  const findConflict = await nameConflictFinder(installation, { consul, settings, stored }, signal);
  const rows: SyncStatus[] = [];
  for (const service of [...new Set([...sources.keys(), ...owners])].sort()) {
    const [own, have = []] = [sources.get(service), stored.get(service)?.instances];
    const plan = own && planService(own, { settings, clusterId, hasNamedPorts }, have[0]?.name);
    const wanted = (plan?.instances ?? []).map((each) => registeredInstance(settings.node, each.service, each.check));
    const omissions = [...(plan?.omissions ?? [])];
    const isStale = !areSameInstances(wanted, have);
    const conflict = own && plan?.name && (await findConflict(plan.name, own.service.namespace, isStale));
    const stale = `its instances in Consul are out of date: there are ${have.length}, for ${wanted.length} wanted`;
    if (conflict) omissions.push(problem('NameConflict', conflict));
    else if (isStale) omissions.push(problem('SyncFailed', stale));
    const counts = { instances: have.length, passing: have.filter(({ status }) => status !== 'critical').length };
    const nameInConsul = plan?.name ?? have[0]?.name;
    rows.push({ direction: 'to-consul', service, nameInConsul, ...counts, ...messagesOf(omissions) });
  }
  return rows;
}

/** Both directions. Consul's services count as being in the namespace of the ExternalName Services. */
export async function syncStatuses(
  installation: Installation,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<SyncStatus[]> {
  requireDeployment(installation);
  const { sync: settings, clusterId, kube } = installation;
  if (!settings) throw new Error('catalog sync is turned off; set syncCatalog.enabled');
  const consul = await consulReader(installation, signal);
  const stored: CatalogSnapshot['owners'] = settings.toConsul
    ? (await readSyncedServices(consul, clusterId, { nodes: [settings.node] }, signal)).owners
    : new Map();
  const rows = settings.toConsul
    ? await statusesToConsul(installation, { consul, settings, stored }, namespace, signal)
    : [];
  if (!settings.toKubernetes || (namespace && namespace !== settings.writeNamespace)) return rows;
  const ownNames = [...stored.values()].flatMap(({ instances }) => instances.map(({ name }) => name));
  for (const { omission, ...names } of await findUnsyncedNames({ kube, consul }, settings, ownNames, signal)) {
    rows.push({ direction: 'to-kubernetes', ...names, instances: 0, passing: 0, ...messagesOf([omission]) });
  }
  return rows;
}

export function formatSyncStatus(rows: SyncStatus[]): string {
  const table = tableOf(
    rows.filter(({ direction }) => direction === 'to-consul'),
    [
      ['SERVICE', ({ service }) => service],
      ['NAME IN CONSUL', ({ nameInConsul }) => nameInConsul ?? '-'],
      ['PASSING', ({ passing, instances }) => `${passing}/${instances}`],
    ],
  );
  const lines = rows.flatMap(({ service, problems, notes }) =>
    [...problems, ...notes].map((message) => oneLine(`${service}: ${message}`)),
  );
  return `${[...table, ...(lines.length > 0 ? ['', ...lines] : [])].join('\n')}\n`;
}

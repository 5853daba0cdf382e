import { hiddenByAcls } from '../../consul/catalog.ts';
import { readServiceTags } from '../../consul/service-names.ts';
import { hasStatus } from '../../kube/client.ts';
import { watchOf } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import { SERVICES } from '../../kube/resources.ts';
import {
  externalNameService,
  kubernetesName,
  localService,
  serviceClash,
  targetOf,
} from '../../mesh/catalog-sync/external-names.ts';
import { type Omission, problem } from '../../mesh/catalog-sync/omissions.ts';
import { messageOf } from '../../runtime/errors.ts';
import { OngoingEvents } from '../catalog/ongoing-events.ts';
import type { ConsulNames } from './consul-names.ts';
import type { SyncContext } from './context.ts';

/** Keeps an ExternalName Service for each of Consul's services that did not come from Kubernetes. */
export function addSyncToKubernetes(builder: Builder, context: SyncContext, names: ConsulNames): void {
  const { kube, consul, settings, metrics, intervalMs } = context;
  const { writeNamespace: namespace } = settings;
  const services = builder.cache({ resource: SERVICES, selection: { namespace }, project: localService });
  const ours = (): string[] => [...services.values()].filter(({ isOurs }) => isOurs).map(({ name }) => name);
  const keysOf = (consulName: string): string[] => [kubernetesName(consulName, [], settings) ?? []].flat();
  const events = new OngoingEvents(context.events);

  /** Brings the Service of one name to what Consul's catalog says. */
  async function sync(name: string, omissions: Omission[], signal: AbortSignal): Promise<void> {
    const existing = services.get(namespace, name);
    const place = { namespace, name };
    const consulName = name.slice(settings.kubernetesPrefix.length);
    const callsForIt = (tags: string[] | undefined): boolean =>
      tags !== undefined && kubernetesName(consulName, tags, settings) === name;
    const consulCallsForIt = async (): Promise<boolean> =>
      callsForIt([]) && callsForIt(await readServiceTags(consul, consulName, signal));
    const isListed = callsForIt(names.tagsOf(consulName));
    if (isListed && existing?.isOurs === false) omissions.push(problem('NameConflict', serviceClash(consulName)));
    const externalName = targetOf(consulName, settings);
    if (!existing) {
      // Only the instances show that a name is a proxy's, if it does not end as a sidecar's does.
      if (!isListed || !(await consulCallsForIt())) return;
      metrics.writes.inc({ operation: 'create' });
      await kube.create(SERVICES, namespace, externalNameService(name, externalName), signal);
    } else if (existing.isOurs && isListed && existing.target !== externalName) {
      const change = { metadata: { resourceVersion: existing.version }, spec: { externalName } };
      metrics.writes.inc({ operation: 'update' });
      await kube.patch(SERVICES, place, 'merge', change, signal);
    } else if (existing.isOurs && !isListed) {
      if (!names.isComplete) throw hiddenByAcls();
      if (await consulCallsForIt()) return;
      metrics.writes.inc({ operation: 'delete' });
      await kube.delete(SERVICES, place, signal, { uid: existing.uid, resourceVersion: existing.version });
    }
  }

  /** A Service that could not be made gets its Event all the same, which `kubectl get events` shows. */
  async function reconcile(name: string, signal: AbortSignal): Promise<void> {
    const omissions: Omission[] = [];
    try {
      await sync(name, omissions, signal);
    } catch (error) {
      const message = `cannot sync this Service from Consul: ${messageOf(error)}`;
      // A conflict only means that the cache is a moment behind.
      if (!hasStatus(error, 409)) omissions.push(problem('SyncFailed', message));
      throw error;
    } finally {
      const about = { apiVersion: 'v1', kind: 'Service', namespace, name, uid: services.get(namespace, name)?.uid };
      if (!signal.aborted) events.set(name, about, omissions);
    }
  }

  metrics.count('external_names', () => ours().length, builder.signal);
  metrics.count('problems', () => events.problems, builder.signal);
  builder.controller({
    name: 'sync-external-name',
    startAfter: [services.synced, names.synced],
    watches: [names.watch(keysOf), watchOf(services, (now, before) => [(now ?? before)?.name ?? []].flat())],
    resync: { keys: () => [...ours(), ...names.names().flatMap(keysOf)], intervalMs },
    reconcile,
  });
}

import type { Builder } from '../../kube/controller/manager.ts';
import { SETTINGS_KINDS, type SettingsKind } from '../../mesh/routing/name-settings.ts';
import { isOnlyOnPods } from '../../mesh/routing/stored-route.ts';
import type { ControllerContext } from '../context.ts';
import { countConflicts } from './conflicts.ts';
import { type RouteParts, RouteReconciler } from './reconciler.ts';
import { RouteSweep, type SweepParts } from './route-sweep.ts';

export interface RouteController {
  /** Mends what events have missed. Returns when each name has been tried; one that fails is tried again by itself. */
  sweep(signal: AbortSignal): Promise<void>;
}

/** Stores each name's route, and has the catalog follow it. Keys are names in Consul. */
export function addRouteController(
  builder: Builder,
  context: ControllerContext,
  parts: RouteParts & SweepParts,
): RouteController {
  const { mesh, metrics } = context;
  const { routes, onPods, settings } = parts;
  const reconciler = new RouteReconciler(context, parts);
  const sweep = new RouteSweep(mesh.index, parts);
  const queue = builder.controller({
    name: 'route',
    startAfter: [mesh.synced],
    reconcile: (name, signal) => reconciler.reconcile(name, sweep.takeAudit(name), signal),
    watches: [
      (enqueue) =>
        mesh.onRouteChange((name) => {
          routes.markOutdated(name);
          sweep.noteChange(name);
          // The names of the first list are left to the first sweep.
          if (mesh.isSynced) enqueue(name);
        }),
      (enqueue) =>
        mesh.routes.onChange((_, before) => {
          for (const { ip } of before?.route.addresses ?? []) reconciler.takeWaiting(ip).forEach(enqueue);
        }),
      (enqueue) =>
        onPods.onChange(({ ip, name }) => {
          const stored = mesh.index.storedRoute(name);
          const isExpected = stored && isOnlyOnPods(stored) && stored.addresses.some((address) => address.ip === ip);
          const concerned = isExpected || onPods.catalog === 'unread' ? [] : [name, ...mesh.index.namesHolding(ip)];
          for (const each of concerned) {
            sweep.noteChange(each);
            enqueue(each);
          }
          reconciler.takeWaiting(ip).forEach(enqueue);
        }),
      (enqueue) =>
        settings.onChange((names) => {
          for (const name of names ?? sweep.allNames()) {
            routes.markOutdated(name);
            enqueue(name);
          }
        }),
    ],
  });
  builder.controller({
    name: 'route-settings',
    startAfter: [mesh.synced],
    resync: { keys: () => SETTINGS_KINDS },
    async reconcile(kind, signal) {
      await routes.ready(signal);
      return settings.poll(kind as SettingsKind, signal);
    },
  });
  metrics.countConflicts(() => countConflicts(routes.known(), mesh.index), builder.signal);
  return { sweep: (signal) => sweep.run((name) => queue.attempt(name), signal) };
}

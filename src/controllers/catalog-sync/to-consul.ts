import type { Watch } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import { PROXY_SUFFIX } from '../../mesh/catalog/names.ts';
import { ownerKey } from '../catalog/snapshot.ts';
import type { ConsulNames } from './consul-names.ts';
import type { SyncContext } from './context.ts';
import { ServiceReconciler } from './service-reconciler.ts';
import { SourceCache } from './source-cache.ts';

/** Keeps Consul's catalog true to this cluster's Services. */
export function addSyncToConsul(builder: Builder, context: SyncContext, names: ConsulNames): void {
  const { mesh, metrics, intervalMs } = context;
  const sources = new SourceCache(builder, context);
  const reconciler = new ServiceReconciler(context, sources, names, (key) => services.add(key));
  const { known, events, owners } = reconciler;
  metrics.count('services', () => known.all().filter(({ instances }) => instances.length > 0).length, builder.signal);
  metrics.count(
    'instances',
    () => known.all().reduce((sum, { instances }) => sum + instances.length, 0),
    builder.signal,
  );
  metrics.count('problems', () => events.problems, builder.signal);

  const meshPods: Watch = (enqueue) =>
    mesh?.onRouteChange((name) => owners.keysNamed(name).forEach(enqueue)) ?? (() => {});
  const proxies = names.watch((name) =>
    name.endsWith(PROXY_SUFFIX) ? owners.keysNamed(name.slice(0, -PROXY_SUFFIX.length)) : [],
  );
  // Watch events are ignored until Consul has been read once. That first read queues every Service in the background.
  let hasRead = false;
  const onceRead =
    (watch: Watch): Watch =>
    (enqueue) =>
      watch((key) => hasRead && enqueue(key));
  const services = builder.controller({
    name: 'sync-service',
    watches: [...sources.watches, meshPods, proxies].map(onceRead),
    reconcile: (key, signal) => reconciler.reconcile(key, signal),
  });

  builder.controller({
    name: 'sync-read',
    startAfter: [...sources.synced, ...(mesh ? [mesh.pods.synced] : [])],
    resync: { keys: () => ['catalog'] },
    async reconcile(_, signal) {
      const isFirst = !hasRead;
      await reconciler.readConsul(signal);
      if (isFirst) await reconciler.learnNames(signal);
      hasRead = true;
      const stored = known.all().map(({ identity }) => ownerKey(identity));
      for (const key of new Set([...sources.keys(), ...stored])) services.add(key, 'background');
      if (!isFirst) await sources.audit(signal);
      return { requeueAfterMs: intervalMs };
    },
  });
}

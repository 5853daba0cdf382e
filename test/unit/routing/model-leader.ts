import { LeftoverManualIps } from '../../../src/controllers/cleanup/leftover-manual-ips.ts';
import { AddressesOnPods } from '../../../src/controllers/routes/addresses-on-pods.ts';
import { RouteReconciler } from '../../../src/controllers/routes/reconciler.ts';
import { Routes } from '../../../src/controllers/routes/routes.ts';
import { addressEntries } from '../../../src/mesh/catalog/address-entries.ts';
import { catalogEntries } from '../../../src/mesh/catalog/entries.ts';
import { META } from '../../../src/mesh/keys.ts';
import type { MeshIndex } from '../../../src/mesh/routing/mesh-index.ts';
import type { NameSettings } from '../../../src/mesh/routing/name-settings.ts';

/** What outlives a leader: the cluster with its stored routes, and Consul's catalog. */
export interface World {
  index: MeshIndex;
  now: number;
  /** By UID. */
  pods: Map<string, any>;
  settingsOf(name: string): NameSettings;
  /** Each proxy instance, by its pod's UID or, for an address entry, by its id. */
  catalog: Map<string, { entry: any; isPassing: boolean; routed?: any }>;
  /** Called after each write to the catalog or to a stored route. It throws to end the leader there. */
  onWrite(): void;
}

const claimsOf = ({ TaggedAddresses, Proxy }) =>
  TaggedAddresses ? [{ ip: TaggedAddresses.virtual.Address, name: Proxy.DestinationServiceName }] : [];

/** The real route reconciler, with nothing in its memory, over a catalog and a store that are plain maps. */
export function newLeader(world: World) {
  const { index, catalog } = world;
  const clock = { now: () => world.now };
  const outdate = (names: string[]) => names.forEach((name) => routes.markOutdated(name));
  const store = {
    audit: async () => {},
    async save(name: string, route) {
      outdate(index.setStored(route, index.storedRoute(name)));
      world.onWrite();
    },
  };
  const mesh: any = { index, routes: store, holders: { of: () => [], confirm: async () => {} }, sharedNames: 'named' };
  const settings: any = {
    list: async () => {},
    settingsOf: (name) => world.settingsOf(name),
    centralConfigOf: () => ({}),
  };
  const routes = new Routes(mesh, settings, clock as any);
  const onPods = new AddressesOnPods();
  for (const [uid, { entry, routed }] of catalog) if (routed) onPods.set(uid, claimsOf(entry));
  onPods.noteSnapshot(true);

  function write(id: string, instance?) {
    const isChanged =
      JSON.stringify([catalog.get(id)?.entry, catalog.get(id)?.isPassing]) !==
      JSON.stringify([instance?.entry, instance?.isPassing]);
    if (instance) catalog.set(id, instance);
    else catalog.delete(id);
    if (isChanged) world.onWrite();
  }

  async function renderPod(uid: string) {
    const pod = world.pods.get(uid);
    const [routed] = routes.ofPod(uid);
    if (pod && !routed) return;
    const keepCritical = routed?.keepCritical && !catalog.get(uid)?.isPassing;
    const [, proxy] = pod ? catalogEntries(pod, [{ ...routed, keepCritical, ownAddresses: [] }]) : [];
    onPods.set(uid, proxy ? claimsOf(proxy.service as any) : []);
    write(uid, proxy && { entry: proxy.service, isPassing: proxy.check?.Status === 'passing', routed });
  }

  const entries = {
    ready: async () => {},
    of: (name: string) =>
      [...catalog.values()]
        .filter(({ entry, routed }) => !routed && entry.Proxy.DestinationServiceName === name)
        .map(({ entry }) => ({ ip: entry.Meta[META.clusterIp], form: entry.TaggedAddresses ? 'entry' : 'direct' })),
    // This catalog has no entry that a stored route lacks.
    namesFoundWith: () => [],
    async apply(name: string, route) {
      const wanted = route ? addressEntries(route, 'cluster').map(({ service }) => service) : [];
      for (const [id, { entry, routed }] of catalog) {
        if (!routed && entry.Proxy.DestinationServiceName === name && !wanted.some(({ ID }) => ID === id)) write(id);
      }
      for (const entry of wanted) write(entry.ID, { entry, isPassing: false });
    },
  };
  const context: any = { mesh, clock, events: { now: clock.now, record() {} }, consul: { get: async () => [] } };
  const version: any = { get: async () => [1, 15, 0] };
  const leftovers = new LeftoverManualIps(context, version);
  const parts = { routes, onPods, version, leftovers, entries: entries as any, renderPod, waitingPod: () => undefined };
  const reconciler = new RouteReconciler(context, { ...parts, portsKnownAt: () => 0 });
  return {
    outdate,
    /** Pods go first, which is the worse order: they must not act on what is not stored yet. */
    async reconcileAll(routedNames: string[]) {
      const pods = [...catalog].flatMap(([uid, { routed }]) => (routed ? uid : []));
      for (const uid of new Set([...pods, ...world.pods.keys()])) await renderPod(uid);
      const stored = Array.from(index.storedRoutes(), ({ name }) => name);
      for (const name of new Set([...index.names(), ...stored, ...routedNames])) {
        await reconciler.reconcile(name, false, new AbortController().signal);
      }
    },
  };
}

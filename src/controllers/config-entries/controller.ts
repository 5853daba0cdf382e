import type { Controller, ControllerSpec, Watch } from '../../kube/controller/controller.ts';
import type { Builder, SetUp } from '../../kube/controller/manager.ts';
import { CONFIG_KINDS, type ConfigKind, entryKey, INTENTIONS_KIND } from '../../mesh/config-entries/kinds.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import { namespaceOfWildcard } from '../../mesh/config-entries/translation.ts';
import type { ConfigEntryContext } from './context.ts';
import { EntryCache, WATCH_BACKOFF } from './entry-cache.ts';
import { FormerEntries } from './former-entries.ts';
import { PodNames } from './pod-names.ts';
import { ConfigEntryReconciler } from './reconciler.ts';
import { destinationOf } from './wildcard-entries.ts';
import { type EntryQueue, Wildcards } from './wildcards.ts';

export interface ConfigEntryController {
  setUp: SetUp;
  /** Resolves once the intentions with a `*` for a namespace cover these names. Only the leader may call it. */
  awaitIntentions: (names: readonly { name: string }[], signal: AbortSignal) => Promise<void>;
}

/** Consul is watched from the first resource on. All kinds are, as an entry may wait for one that has no resource. */
function watchEntries(builder: Builder, { resources }: ConfigEntryContext, entries: EntryCache): void {
  let isWatching = false;
  const firstResource: Watch = (enqueue) => {
    const start = (): void => {
      if (isWatching || resources.all().next().done) return;
      isWatching = true;
      for (const { consulKind } of CONFIG_KINDS) enqueue(consulKind);
    };
    start();
    return resources.onChange(start);
  };
  builder.controller({
    name: 'watch-config-entries',
    watches: [firstResource],
    backoff: WATCH_BACKOFF,
    async reconcile(key, signal) {
      const kind = CONFIG_KINDS.find(({ consulKind }) => consulKind === key);
      return kind && entries.poll(kind, signal);
    },
  });
}

/** Whether the two versions of a resource ask for the same in Consul. */
function isSameRequest(now: ConfigResource, before: ConfigResource): boolean {
  return (['uid', 'key', 'generation', 'isDeleting', 'migrates'] as const).every(
    (field) => now[field] === before[field],
  );
}

function addController(builder: Builder, context: ConfigEntryContext): Wildcards | undefined {
  const { resources, consulK8s, consulNamespaces, mesh } = context;
  /**
   * The keys to reconcile: each resource's, and those of intentions that were expanded from a namespace's `*` and have
   * no resource.
   */
  function keysOf(only?: ConfigKind): string[] {
    const named = [...resources.all()].filter(({ kind }) => !only || kind === only).map(({ key }) => key);
    const listed = !only || only === INTENTIONS_KIND ? entries.listed(INTENTIONS_KIND) : [];
    const following = listed.filter(({ followsNames }) => followsNames);
    return [...named, ...following.map(({ name }) => entryKey(INTENTIONS_KIND, name))];
  }
  const addAll = (only?: ConfigKind): void => keysOf(only).forEach((key) => queue.add(key));
  const entries = new EntryCache(context, {
    changed(keys) {
      for (const key of keys) if (resources.naming(key).length > 0 || destinationOf(key)) queue.add(key);
      for (const key of reconciler.waiting) queueOf(key).add(key, 'background');
    },
    reset: addAll,
  });

  // A namespace's `*` destination waits for the entries of that namespace's names. It has its own queue, so that it
  // cannot take the slots that those entries need.
  const queueOf = (key: string): Controller => (namespaceOfWildcard(destinationOf(key) ?? '') ? spreading : plain);
  const queue: EntryQueue = {
    add: (key) => queueOf(key).add(key),
    async settle(key) {
      const attempt = queueOf(key).attempt(key);
      queue.add(key);
      return (await attempt) && !reconciler.unsettled.has(key);
    },
  };
  const pods = new PodNames(mesh.pods, consulNamespaces);
  const wildcards =
    consulNamespaces && new Wildcards(builder, context, consulNamespaces, { cache: entries, pods, queue });
  const former = new FormerEntries(context, entries, pods);
  const reconciler = new ConfigEntryReconciler(context, { entries, former, wildcards });

  const spec: ControllerSpec = {
    name: 'config-entry',
    // Before that, a name may only seem to have no owner and no pod.
    startAfter: [mesh.synced],
    reconcile: (key, signal) => reconciler.reconcile(key, signal),
  };
  const [plain, spreading] = [builder.controller(spec), builder.controller(spec)];
  for (const resource of resources.all()) wildcards?.names.noteResource(resource, undefined);
  for (const key of keysOf()) queueOf(key).add(key, 'background');
  const stops = [
    resources.onChange((now, before) => {
      // Forget what the resource wrote if it was replaced or now names another entry: that write gives no right to the
      // new one.
      if (before && (before.uid !== now?.uid || before.key !== now.key)) reconciler.forget(before);
      wildcards?.names.noteResource(now, before);
      // Adding our finalizer also causes a watch event. It is queued in the background, so that writing this resource's
      // status does not delay other resources' entries.
      if (now && before && isSameRequest(now, before)) return queueOf(now.key).add(now.key, 'background');
      for (const resource of [before, now]) if (resource) queue.add(resource.key);
    }),
    pods.follow({ changed: (name) => wildcards?.podsChanged(name), switched: addAll }),
    consulK8s.onChange(() => addAll()),
    ...context.entryHooks.flatMap((hook) => hook.watch?.((key) => queue.add(key)) ?? []),
  ];
  for (const stop of stops) builder.signal.addEventListener('abort', stop);
  watchEntries(builder, context, entries);
  return wildcards;
}

/** Keeps Consul's config entries true to this cluster's resources. */
export function configEntryController(context: ConfigEntryContext): ConfigEntryController {
  let wildcards: Wildcards | undefined;
  return {
    setUp(builder) {
      wildcards = addController(builder, context);
    },
    async awaitIntentions(names, signal) {
      await Promise.all(names.map(async ({ name }) => wildcards?.cover(name, signal)));
    },
  };
}

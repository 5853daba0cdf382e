import type { V1CustomResourceDefinition } from '@kubernetes/client-node';
import {
  APPLY_CRDS,
  CONFIG_API_VERSION,
  CONFIG_KINDS,
  type ConfigKind,
  crdNameOf,
} from '../../mesh/config-entries/kinds.ts';
import { type ConfigObject, type ConfigResource, readResource } from '../../mesh/config-entries/resource.ts';
import type { ConsulNamespaces } from '../../mesh/namespaces/names.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Logger } from '../../runtime/logger.ts';
import type { KubeClient } from '../client.ts';
import { aborted } from '../deadline.ts';
import type { Resource } from '../resources.ts';
import { type ChangeListener, WatchCache } from './watch-cache.ts';

export const CRDS: Resource<V1CustomResourceDefinition> = {
  apiVersion: 'apiextensions.k8s.io/v1',
  plural: 'customresourcedefinitions',
};

export const apiOf = ({ plural }: ConfigKind): Resource<ConfigObject> => ({
  apiVersion: CONFIG_API_VERSION,
  plural,
  pageSize: 500,
});

interface Options {
  /** Undefined with flat names. */
  consulNamespaces?: ConsulNamespaces;
  kube: KubeClient;
  clock: Clock;
  logger: Logger;
}

interface KindWatch {
  cache: WatchCache<ConfigObject, ConfigResource>;
  stopping: AbortController;
}

function uidIfEstablished({ metadata, status }: V1CustomResourceDefinition): string | undefined {
  const isEstablished = status?.conditions?.some((each) => each.type === 'Established' && each.status === 'True');
  return isEstablished ? metadata?.uid : undefined;
}

/** The cluster's config entry resources, by the entry that they name. Each kind is watched while its CRD exists. */
export class ConfigResources {
  /** Resolves once each kind whose CRD was there at the start has been listed. */
  readonly synced: Promise<void>;
  #markSynced = (): void => {};
  readonly #options: Options;
  readonly #watches = new Map<ConfigKind, KindWatch>();
  /** By the entry's key, and then by UID. */
  readonly #byKey = new Map<string, Map<string, ConfigResource>>();
  readonly #listeners = new Set<ChangeListener<ConfigResource>>();

  constructor(options: Options) {
    this.#options = options;
    this.synced = new Promise((resolve) => (this.#markSynced = resolve));
  }

  /** The resources that name this entry. There is one, unless duplicates got past the webhook. */
  naming(key: string): ConfigResource[] {
    return [...(this.#byKey.get(key)?.values() ?? [])];
  }

  *all(): Generator<ConfigResource> {
    for (const resources of this.#byKey.values()) yield* resources.values();
  }

  hasListed(kind: ConfigKind): boolean {
    return this.#watches.get(kind)?.cache.isSynced ?? false;
  }

  onChange(listener: ChangeListener<ConfigResource>): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async run(signal: AbortSignal): Promise<void> {
    const crds = CONFIG_KINDS.map((kind) => {
      // One watch for each name, as a cluster's other CRDs can run to many megabytes.
      const selection = { fieldSelector: `metadata.name=${crdNameOf(kind)}` };
      const cache = new WatchCache({ ...this.#options, resource: CRDS, selection, project: uidIfEstablished });
      cache.onChange((uid) => {
        this.#stopWatching(kind);
        if (uid) this.#startWatching(kind);
      });
      return cache;
    });
    void Promise.all(crds.map(({ synced }) => synced)).then(async () => {
      this.#reportMissingCrds();
      const watches = [...this.#watches.values()];
      await Promise.all(watches.map(({ cache, stopping }) => Promise.race([cache.synced, aborted(stopping.signal)])));
      return this.#markSynced();
    });
    await Promise.all([aborted(signal), ...crds.map((cache) => cache.run(signal))]);
    for (const { stopping } of this.#watches.values()) stopping.abort();
  }

  #reportMissingCrds(): void {
    const kinds = CONFIG_KINDS.filter((kind) => !this.#watches.has(kind)).map(({ kind }) => kind);
    if (kinds.length === 0) return;
    this.#options.logger.info({ kinds }, `CRDs for config entries are missing; add them with: ${APPLY_CRDS}`);
  }

  #startWatching(kind: ConfigKind): void {
    const project = (object: ConfigObject): ConfigResource =>
      readResource(kind, object, this.#options.consulNamespaces);
    const cache = new WatchCache({ ...this.#options, resource: apiOf(kind), project });
    const stopping = new AbortController();
    this.#watches.set(kind, { cache, stopping });
    // Changes are passed on only after the whole first list, or a duplicate on its first page would pass for the owner.
    void cache.synced.then(() => {
      if (stopping.signal.aborted) return;
      for (const resource of cache.values()) this.#apply(resource, undefined);
      const stopListening = cache.onChange((now, before) => this.#apply(now, before));
      stopping.signal.addEventListener('abort', stopListening);
    });
    void cache.run(stopping.signal);
  }

  #stopWatching(kind: ConfigKind): void {
    const watch = this.#watches.get(kind);
    this.#watches.delete(kind);
    watch?.stopping.abort();
    for (const resource of watch?.cache.values() ?? []) this.#apply(undefined, resource);
  }

  #apply(now: ConfigResource | undefined, before: ConfigResource | undefined): void {
    if (before) {
      const others = this.#byKey.get(before.key);
      others?.delete(before.uid);
      if (others?.size === 0) this.#byKey.delete(before.key);
    }
    if (now) this.#byKey.set(now.key, (this.#byKey.get(now.key) ?? new Map()).set(now.uid, now));
    for (const listener of this.#listeners) listener(now, before);
  }
}

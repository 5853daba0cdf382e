import type { V1CustomResourceDefinition } from '@kubernetes/client-node';
import { aborted } from '../deadline.ts';
import type { Resource } from '../resources.ts';
import type { Versioned } from './watch.ts';
import { type ChangeListener, WatchCache, type WatchCacheOptions } from './watch-cache.ts';

export const CRDS: Resource<V1CustomResourceDefinition> = {
  apiVersion: 'apiextensions.k8s.io/v1',
  plural: 'customresourcedefinitions',
};

interface Options<T, V> extends WatchCacheOptions<T, V> {
  /** The name of the kind's CRD. */
  crd: string;
}

function uidIfEstablished({ metadata, status }: V1CustomResourceDefinition): string | undefined {
  const isEstablished = status?.conditions?.some((each) => each.type === 'Established' && each.status === 'True');
  return isEstablished ? metadata?.uid : undefined;
}

/** The resources of one kind, which is watched while its CRD exists. */
export class CustomResources<T extends Versioned, V> {
  /** Resolves once the kind has been listed, or its CRD has been found missing. */
  readonly synced: Promise<void>;
  #markSynced = (): void => {};
  readonly #options: Options<T, V>;
  readonly #listeners = new Set<ChangeListener<V>>();
  #watch?: { cache: WatchCache<T, V>; stopping: AbortController };
  /** The watch's cache, from its first whole list on. */
  #listed?: WatchCache<T, V>;

  constructor(options: Options<T, V>) {
    this.#options = options;
    this.synced = new Promise((resolve) => (this.#markSynced = resolve));
  }

  get hasCrd(): boolean {
    return this.#watch !== undefined;
  }

  get hasListed(): boolean {
    return this.#listed !== undefined;
  }

  get(namespace: string | undefined, name: string): V | undefined {
    return this.#listed?.get(namespace, name);
  }

  values(): Iterable<V> {
    return this.#listed?.values() ?? [];
  }

  onChange(listener: ChangeListener<V>): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async run(signal: AbortSignal): Promise<void> {
    // The CRD is watched by its name, as a cluster's other CRDs can run to many megabytes.
    const selection = { fieldSelector: `metadata.name=${this.#options.crd}` };
    const crd = new WatchCache({ ...this.#options, resource: CRDS, selection, project: uidIfEstablished });
    crd.onChange((uid) => {
      this.#stopWatching();
      if (uid) this.#startWatching();
    });
    void crd.synced
      .then(() => this.#watch && Promise.race([this.#watch.cache.synced, aborted(this.#watch.stopping.signal)]))
      .then(this.#markSynced);
    await Promise.all([aborted(signal), crd.run(signal)]);
    this.#watch?.stopping.abort();
  }

  #startWatching(): void {
    const cache = new WatchCache(this.#options);
    const stopping = new AbortController();
    this.#watch = { cache, stopping };
    // Changes are passed on only after the whole first list, or a duplicate on its first page would pass for the owner.
    void cache.synced.then(() => {
      if (stopping.signal.aborted) return;
      this.#listed = cache;
      for (const resource of cache.values()) this.#tell(resource, undefined);
      const stopListening = cache.onChange((now, before) => this.#tell(now, before));
      stopping.signal.addEventListener('abort', stopListening);
    });
    void cache.run(stopping.signal);
  }

  #stopWatching(): void {
    const former = [...this.values()];
    this.#watch?.stopping.abort();
    [this.#watch, this.#listed] = [undefined, undefined];
    for (const resource of former) this.#tell(undefined, resource);
  }

  #tell(now: V | undefined, before: V | undefined): void {
    for (const listener of this.#listeners) listener(now, before);
  }
}

import { isDeepStrictEqual } from 'node:util';
import { type Backoff, backoffDelay } from '../../runtime/backoff.ts';
import type { Clock } from '../../runtime/clock.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { Logger } from '../../runtime/logger.ts';
import { hasStatus, type KubeClient, KubeError, type Selection } from '../client.ts';
import type { Resource } from '../resources.ts';
import { type Versioned, type WatchEvent, watch } from './watch.ts';

const RETRY: Backoff = { initialMs: 500, maxMs: 15_000 };
/** Resuming a watch costs little, and a short one shows soon that its connection has died. */
const WATCH_SECONDS = 30;
/** A watch that ends sooner counts as a failure, so that a server which drops each at once is not flooded. */
const STEADY_WATCH_MS = 1000;

export interface WatchCacheOptions<T, V> {
  kube: KubeClient;
  resource: Resource<T>;
  selection?: Selection;
  /** The plain data to keep of an object, or undefined for one of no interest. */
  project(object: T): V | undefined;
  watchSeconds?: number;
  clock: Clock;
  logger: Logger;
}

export type ChangeListener<V> = (now: V | undefined, before: V | undefined) => void;

interface Entry<V> {
  version: number;
  value: V | undefined;
  /** The number of the last audit that listed the object. */
  listedIn: number;
}

const keyOf = ({ metadata }: Versioned): string => `${metadata?.namespace ?? ''}/${metadata?.name}`;
const versionOf = ({ metadata }: Versioned): number => Number(metadata?.resourceVersion);

/** A projection of every selected object, kept current by listing once and watching from there. */
export class WatchCache<T extends Versioned, V> {
  /** Resolves after the first complete list; never, if `run` is stopped before. */
  readonly synced: Promise<void>;
  readonly #options: WatchCacheOptions<T, V>;
  readonly #entries = new Map<string, Entry<V>>();
  readonly #listeners = new Set<ChangeListener<V>>();
  #announceSynced = (): void => {};
  #isSynced = false;
  #resumeAfter?: string;
  #mustRelist = false;
  #watching?: AbortController;
  #audits = 0;
  /** The version of the last audit's list, and the versions in it that the cache did not have. */
  #audited = { version: 0, differing: new Map<string, number>() };

  constructor(options: WatchCacheOptions<T, V>) {
    this.#options = options;
    this.synced = new Promise((resolve) => {
      this.#announceSynced = resolve;
    });
  }

  get isSynced(): boolean {
    return this.#isSynced;
  }

  get(namespace: string | undefined, name: string): V | undefined {
    return this.#entries.get(keyOf({ metadata: { namespace, name } }))?.value;
  }

  *values(): Generator<V> {
    for (const { value } of this.#entries.values()) if (value !== undefined) yield value;
  }

  /** Told of each change to a projection, those of the first list included. Returns a function that unsubscribes. */
  onChange(listener: ChangeListener<V>): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Goes on through every failure until `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock, logger, resource } = this.#options;
    let failures = 0;
    while (!signal.aborted) {
      let watchedFrom = Number.POSITIVE_INFINITY;
      let leastWaitMs = 0;
      try {
        if (this.#mustRelist) this.#resumeAfter = undefined;
        this.#mustRelist = false;
        this.#resumeAfter ??= await this.#list(signal);
        watchedFrom = clock.now();
        await this.#watch(this.#resumeAfter, signal);
      } catch (error) {
        if (signal.aborted) return;
        // 410: our version is too old. 504: it is ahead of a server that was restored from a backup.
        if (hasStatus(error, 410, 504)) this.#resumeAfter = undefined;
        if (error instanceof KubeError) leastWaitMs = Math.min(error.retryAfterMs ?? 0, RETRY.maxMs);
        logger.warn({ resource: resource.plural, error: messageOf(error) }, 'watch interrupted; resuming');
      }
      failures = clock.now() - watchedFrom >= STEADY_WATCH_MS ? 0 : failures + 1;
      await clock.sleep(Math.max(leastWaitMs, failures > 0 ? backoffDelay(RETRY, failures) : 0), signal);
    }
  }

  /** Compares versions with a live list of metadata alone, and reads again whatever the watch has not told us. */
  async audit(signal: AbortSignal): Promise<void> {
    const { kube, resource, selection } = this.#options;
    const newestBefore = this.#newestVersion();
    const audit = ++this.#audits;
    const differing = new Map<string, number>();
    let version = 0;
    for await (const page of kube.pages(resource, { ...selection, metadataOnly: true }, signal)) {
      version = versionOf(page);
      for (const item of page.items) {
        const key = keyOf(item);
        const entry = this.#entries.get(key);
        if (entry) entry.listedIn = audit;
        if (entry?.version !== versionOf(item)) differing.set(key, versionOf(item));
      }
    }
    if (version < newestBefore) {
      this.#mustRelist = true;
      return this.#watching?.abort(new Error('resource versions went back, as after a restore of etcd'));
    }
    this.#audited = { version, differing };
    // A cached version that differs from the listed one is stale, unless it is newer than the whole list.
    const isStale = (cached: number, key: string): boolean => cached <= version && cached !== differing.get(key);
    const stale = [...differing.keys()].filter((key) => isStale(this.#entries.get(key)?.version ?? 0, key));
    const unlisted: string[] = [];
    this.#entries.forEach(({ listedIn }, key) => listedIn < audit && !differing.has(key) && unlisted.push(key));
    for (const key of [...stale, ...unlisted]) await this.#readAgain(key, signal);
  }

  /** Takes the API server's answer to a write, so that the cache does not wait for the watch to bring it. */
  protected note(object: T): void {
    if (versionOf(object) > (this.#entries.get(keyOf(object))?.version ?? 0)) this.#store(object);
  }

  protected readAgain(metadata: { namespace: string; name: string }, signal: AbortSignal): Promise<void> {
    return this.#readAgain(keyOf({ metadata }), signal);
  }

  #newestVersion(): number {
    let newest = Math.max(Number(this.#resumeAfter ?? 0), this.#audited.version);
    for (const { version } of this.#entries.values()) newest = Math.max(newest, version);
    return newest;
  }

  async #readAgain(key: string, signal: AbortSignal): Promise<void> {
    const { kube, resource, selection } = this.#options;
    const [namespace, name = ''] = key.split('/');
    const before = this.#entries.get(key);
    const byName = `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
    const fieldSelector = [selection?.fieldSelector, byName].filter(Boolean).join(',');
    const only = { ...selection, namespace: namespace || undefined, fieldSelector };
    const [object] = await kube.list(resource, only, signal);
    // What the watch brought meanwhile may be newer than this answer.
    if (this.#entries.get(key) !== before) return;
    if (object) this.#store(object);
    else this.#drop(key);
  }

  async #list(signal: AbortSignal): Promise<string> {
    const { kube, resource, selection = {} } = this.#options;
    const unlisted = new Set(this.#entries.keys());
    // After a restore from a backup, versions start lower again.
    this.#audited = { version: 0, differing: new Map() };
    let version = '';
    for await (const page of kube.pages(resource, { ...selection, readAhead: true }, signal)) {
      version = page.metadata.resourceVersion;
      for (const item of page.items) {
        unlisted.delete(keyOf(item));
        this.#store(item);
      }
    }
    for (const key of unlisted) this.#drop(key);
    this.#isSynced = true;
    this.#announceSynced();
    return version;
  }

  async #watch(after: string, signal: AbortSignal): Promise<void> {
    const { kube, resource, selection = {}, watchSeconds = WATCH_SECONDS } = this.#options;
    const seconds = Math.round(watchSeconds * (1 + Math.random() / 4));
    signal.throwIfAborted();
    const watching = (this.#watching = new AbortController());
    const stop = (): void => watching.abort(signal.reason);
    signal.addEventListener('abort', stop);
    try {
      await watch(kube, { resource, selection, after, seconds }, (event) => this.#apply(event), watching.signal);
    } finally {
      signal.removeEventListener('abort', stop);
    }
  }

  #apply({ type, object }: WatchEvent<T>): void {
    this.#resumeAfter = object.metadata?.resourceVersion;
    // An audit may have got ahead of the watch.
    if (type === 'BOOKMARK' || versionOf(object) < (this.#entries.get(keyOf(object))?.version ?? 0)) return;
    if (type === 'DELETED') this.#drop(keyOf(object));
    else if (!this.#isSuperseded(object)) this.#store(object);
  }

  /** A watch that lags behind an audit reports old versions. Storing one could bring a deleted pod back into the cache. */
  #isSuperseded(object: T): boolean {
    const { version, differing } = this.#audited;
    return versionOf(object) <= version && versionOf(object) !== differing.get(keyOf(object));
  }

  #store(object: T): void {
    const key = keyOf(object);
    const { value: before, listedIn = 0 } = this.#entries.get(key) ?? {};
    const projected = this.#project(object);
    const value = isDeepStrictEqual(projected, before) ? before : projected;
    this.#entries.set(key, { version: versionOf(object), value, listedIn });
    if (value !== before) for (const listener of this.#listeners) listener(value, before);
  }

  /** One object that cannot be read must not stop the list, and with it every other object. */
  #project(object: T): V | undefined {
    const { logger, resource } = this.#options;
    try {
      return this.#options.project(object);
    } catch (error) {
      logger.error({ resource: resource.plural, key: keyOf(object), error: messageOf(error) }, 'cannot read an object');
      return undefined;
    }
  }

  #drop(key: string): void {
    const before = this.#entries.get(key)?.value;
    this.#entries.delete(key);
    if (before !== undefined) for (const listener of this.#listeners) listener(undefined, before);
  }
}

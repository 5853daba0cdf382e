import { listEntries, readConsulFacts } from '../../consul/config-entries.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { nameOfEntry, type StoredEntry } from '../../mesh/config-entries/entry.ts';
import { type ConfigKind, entryKey } from '../../mesh/config-entries/kinds.ts';
import { type ConsulFacts, type Marker, markerOf } from '../../mesh/config-entries/ownership.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import { followsNames } from '../../mesh/config-entries/wildcards.ts';
import type { ConfigEntryContext } from './context.ts';

/** Each answer holds every entry of its kind, so a run of writes must not be answered one by one. */
const PAUSE_MS = 1000;
/** How long it may take to notice that the servers were upgraded. */
const UPGRADE_CHECK_MS = 60_000;

/** Short, so that drift is mended within seconds of Consul's return. */
export const WATCH_BACKOFF = { initialMs: 500, maxMs: 3000 };

/** What is kept of an entry. */
export interface ListedEntry {
  name: string;
  modifyIndex: number;
  marker?: Marker;
  /** The entry is this cluster's, and has sources that were expanded from a namespace's `*`. */
  followsNames?: boolean;
}

export interface EntryListener {
  /** Entries were written or deleted. `keys` leaves out those that were noted as they are now. */
  changed(keys: string[]): void;
  /** The kind's first list has come or has failed, or the servers have changed. */
  reset(kind: ConfigKind): void;
}

interface KindState {
  /** Where the next blocking query starts. */
  index: number;
  /** By key. */
  entries: Map<string, ListedEntry>;
  facts: ConsulFacts;
}

/** Which config entries Consul has, and in which version, kept current by a blocking query for each kind. */
export class EntryCache {
  readonly #context: ConfigEntryContext;
  readonly #listener: EntryListener;
  readonly #kinds = new Map<ConfigKind, KindState>();
  readonly #failures = new Map<ConfigKind, unknown>();
  #facts?: { answer: Promise<ConsulFacts>; askedAt: number };

  constructor(context: ConfigEntryContext, listener: EntryListener) {
    this.#context = context;
    this.#listener = listener;
  }

  /** What is known of Consul's servers. Undefined until the kind has been listed. */
  factsFor(kind: ConfigKind): ConsulFacts | undefined {
    return this.#kinds.get(kind)?.facts;
  }

  /** Why the kind has not been listed, if a try has failed. */
  failureOf(kind: ConfigKind): unknown {
    return this.#failures.get(kind);
  }

  at(kind: ConfigKind, key: string): ListedEntry | undefined {
    return this.#kinds.get(kind)?.entries.get(key);
  }

  listed(kind: ConfigKind): ListedEntry[] {
    return [...(this.#kinds.get(kind)?.entries.values() ?? [])];
  }

  /** Notes an entry that was just read. Without this, one that is made and deleted between two lists would be missed. */
  note({ kind, key, entryName }: ConfigResource, modifyIndex: number): void {
    this.#kinds.get(kind)?.entries.set(key, { name: entryName, ...this.at(kind, key), modifyIndex });
  }

  /** Waits for the kind's next change, and tells the listener. */
  async poll(kind: ConfigKind, signal: AbortSignal): Promise<Requeue> {
    const before = this.#kinds.get(kind);
    try {
      const facts = await this.#readFacts(signal);
      const answer = await listEntries(this.#context.consul, kind.consulKind, signal, before?.index);
      const entries = new Map(answer?.body.map((entry) => [entryKey(kind, nameOfEntry(entry)), this.#kept(entry)]));
      const index = answer?.index ?? 0;
      this.#kinds.set(kind, { index, entries, facts });
      if (before?.facts.storesMeta !== facts.storesMeta) this.#listener.reset(kind);
      if (before) {
        const keys = new Set([...entries.keys(), ...before.entries.keys()]);
        const changed = [...keys].filter(
          (key) => entries.get(key)?.modifyIndex !== before.entries.get(key)?.modifyIndex,
        );
        if (changed.length > 0 || index !== before.index) this.#listener.changed(changed);
      }
      return { requeueAfterMs: answer ? PAUSE_MS : UPGRADE_CHECK_MS };
    } catch (error) {
      this.#facts = undefined;
      // Consul may come back with other data and a lower index, on which a blocking query would wait.
      if (before) before.index = 0;
      else {
        const isFirstFailure = !this.#failures.has(kind);
        this.#failures.set(kind, error);
        if (isFirstFailure) this.#listener.reset(kind);
      }
      throw error;
    }
  }

  #kept(entry: StoredEntry): ListedEntry {
    const marker = markerOf(entry, this.#context.clusterId);
    return {
      name: nameOfEntry(entry),
      modifyIndex: entry.ModifyIndex,
      marker,
      followsNames: marker && followsNames(entry),
    };
  }

  #readFacts(signal: AbortSignal): Promise<ConsulFacts> {
    const { consul, clock } = this.#context;
    if (!this.#facts || clock.now() - this.#facts.askedAt > UPGRADE_CHECK_MS) {
      this.#facts = { answer: readConsulFacts(consul, signal), askedAt: clock.now() };
    }
    return this.#facts.answer;
  }
}

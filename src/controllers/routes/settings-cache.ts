import { listEntries } from '../../consul/config-entries.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import type { CentralConfig } from '../../mesh/catalog/port-routing.ts';
import { nameOfEntry, type StoredEntry } from '../../mesh/config-entries/entry.ts';
import {
  type NameSettings,
  nameSettingsOf,
  SETTINGS_KINDS,
  type SettingsKind,
} from '../../mesh/routing/name-settings.ts';
import type { ControllerContext } from '../context.ts';

/** Each answer holds every entry of its kind, so a run of writes must not be answered one by one. */
const PAUSE_MS = 500;
/** How long it may take to notice that the servers were upgraded to know a kind. */
const UPGRADE_CHECK_MS = 60_000;
const TOKEN_CHECK_MS = 250;
const CHAIN_KINDS = ['service-resolver', 'service-router', 'service-splitter'] as const;

type SettingsContext = Pick<ControllerContext, 'consul' | 'clock' | 'authMethod'>;

/** The names whose settings may have changed. Undefined stands for all. */
export type SettingsListener = (names: string[] | undefined) => void;

/** Most intentions have no say in a route, and there may be thousands. */
function concernsRouting(entry: StoredEntry): boolean {
  const { Kind, Name = '' } = entry;
  return Kind !== 'service-intentions' || nameSettingsOf(Name, { [Kind]: entry }).callsItself;
}

/** The config entries that routing reads, kept current by a blocking query for each kind. */
export class SettingsCache {
  readonly #context: SettingsContext;
  readonly #listeners = new Set<SettingsListener>();
  /** `entries` is keyed by the name in lower case, as Consul takes names that differ only in case for the same. */
  readonly #kinds = new Map<SettingsKind, { index: number; entries: Map<string, StoredEntry> }>();

  constructor(context: SettingsContext) {
    this.#context = context;
  }

  onChange(listener: SettingsListener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  settingsOf(name: string): NameSettings {
    return nameSettingsOf(name, Object.fromEntries(SETTINGS_KINDS.map((kind) => [kind, this.#entry(kind, name)])));
  }

  centralConfigOf(name: string): CentralConfig {
    return {
      proxyDefaults: this.#entry('proxy-defaults', name),
      serviceDefaults: this.#entry('service-defaults', name),
    };
  }

  /** The names that have a resolver, router or splitter. */
  routedNames(): string[] {
    return CHAIN_KINDS.flatMap((kind) => Array.from(this.#kinds.get(kind)?.entries.values() ?? [], nameOfEntry));
  }

  /** Reads each kind that has not been read yet. */
  async list(signal: AbortSignal): Promise<void> {
    const { consul, clock, authMethod } = this.#context;
    // Consul answers an anonymous call with an empty list, which would pass for names with no settings.
    while (authMethod && !consul.hasToken && !signal.aborted) await clock.sleep(TOKEN_CHECK_MS, signal);
    await Promise.all(SETTINGS_KINDS.filter((kind) => !this.#kinds.has(kind)).map((kind) => this.poll(kind, signal)));
  }

  /** Waits for the kind's next change, and tells the listeners. */
  async poll(kind: SettingsKind, signal: AbortSignal): Promise<Requeue> {
    const before = this.#kinds.get(kind);
    const answer = await listEntries(this.#context.consul, kind, signal, before?.index).catch((error: unknown) => {
      // Consul may come back with other data and a lower index, on which a blocking query would wait.
      if (before) before.index = 0;
      throw error;
    });
    const listed = (answer?.body ?? []).filter(concernsRouting);
    const entries = new Map(listed.map((entry) => [nameOfEntry(entry).toLowerCase(), entry]));
    this.#kinds.set(kind, { index: answer?.index ?? 0, entries });
    const changed = [...new Map([...(before?.entries ?? []), ...entries])]
      .filter(([key]) => entries.get(key)?.ModifyIndex !== before?.entries.get(key)?.ModifyIndex)
      .map(([, entry]) => nameOfEntry(entry));
    for (const listener of before && changed.length > 0 ? this.#listeners : []) {
      listener(kind === 'proxy-defaults' ? undefined : changed);
    }
    return { requeueAfterMs: answer ? PAUSE_MS : UPGRADE_CHECK_MS };
  }

  #entry(kind: SettingsKind, name: string): StoredEntry | undefined {
    return this.#kinds.get(kind)?.entries.get(kind === 'proxy-defaults' ? 'global' : name.toLowerCase());
  }
}

import { isDeepStrictEqual } from 'node:util';
import { deleteEntry, EntryRefused, readEntry, writeEntry } from '../../consul/config-entries.ts';
import { type EntryBody, nameOfEntry, type StoredEntry } from '../../mesh/config-entries/entry.ts';
import { specOf } from '../../mesh/config-entries/export.ts';
import { entryKey, INTENTIONS_KIND } from '../../mesh/config-entries/kinds.ts';
import { INHERITED, isInherited, isSameMarker, markerOf, markOf } from '../../mesh/config-entries/ownership.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import { namespaceOfWildcard, wildcardOf } from '../../mesh/config-entries/translation.ts';
import {
  byCaller,
  expandSources,
  nameOfSource,
  type Source,
  sourcesIn,
  writtenSourcesIn,
} from '../../mesh/config-entries/wildcards.ts';
import { namespacedNameOf } from '../../mesh/namespaces/names.ts';
import { addTo, removeFrom } from '../../runtime/sets-by-key.ts';
import type { ConfigEntryContext } from './context.ts';
import type { EntryCache } from './entry-cache.ts';
import type { NamespaceNames } from './namespace-names.ts';
import { Outdated } from './resource-writer.ts';

const { consulKind } = INTENTIONS_KIND;

export const intentionsKey = (name: string): string => entryKey(INTENTIONS_KIND, name);

/**
 * The destination, in lower case, of an intentions entry's key. Undefined for the key of another kind or of a foreign
 * entry.
 */
export function destinationOf(key: string): string | undefined {
  const [kind, name, foreignSuffix] = key.split('/');
  return kind === consulKind && foreignSuffix === undefined ? name : undefined;
}

/** Gives an intentions entry these sources, unless it has them. With none, it is deleted. */
export async function putSources(
  { consul, metrics }: ConfigEntryContext,
  stored: StoredEntry | undefined,
  wanted: EntryBody & { sources: Source[] },
  signal: AbortSignal,
): Promise<void> {
  const present = stored ? sourcesIn(specOf(stored)) : [];
  const hasMeta = !stored || isDeepStrictEqual(stored.Meta, wanted.Meta);
  if (hasMeta && isDeepStrictEqual(byCaller(present), byCaller(wanted.sources))) return;
  const operation = wanted.sources.length > 0 ? 'write' : 'delete';
  const cas = stored?.ModifyIndex ?? 0;
  const isDone = await (operation === 'write'
    ? writeEntry(consul, wanted, cas, signal)
    : deleteEntry(consul, consulKind, nameOfEntry(wanted), cas, signal));
  if (!isDone) throw new Outdated();
  metrics.writes.inc({ operation });
}

/** The entry as it would be written again, but for its sources. */
export function withSources(
  { Kind, Name, Meta, JWT }: EntryBody,
  sources: Source[],
): EntryBody & { sources: Source[] } {
  return { Kind, Name, Meta, JWT, sources };
}

/**
 * Keeps each name's intentions true to the wildcards that concern it. A namespace's `*` destination is read from its
 * entry in Consul and not from its resource, so that an edit which Consul refuses spoils no other entry.
 */
export class WildcardEntries {
  readonly #context: ConfigEntryContext;
  readonly #entries: EntryCache;
  readonly #names: NamespaceNames;
  /** By an entry's key, the callers from which it was last expanded. `keysByCaller` is the reverse index. */
  readonly #callers = new Map<string, string[]>();
  readonly #keysByCaller = new Map<string, Set<string>>();
  /** By namespace, the names that its `*` does not reach, as their entries are someone else's or Consul refuses them. */
  readonly #missed = new Map<string, Set<string>>();
  readonly #onMissed: (namespace: string) => void;

  constructor(
    context: ConfigEntryContext,
    entries: EntryCache,
    names: NamespaceNames,
    onMissed: (namespace: string) => void,
  ) {
    this.#context = context;
    this.#entries = entries;
    this.#names = names;
    this.#onMissed = onMissed;
  }

  /** The keys of the entries that must change when this name comes or goes. */
  keysConcerning(name: string): string[] {
    const namespace = this.#namespaceOf(name);
    const callees = [name, wildcardOf(namespace)].flatMap((caller) => [...(this.#keysByCaller.get(caller) ?? [])]);
    const ownKey = intentionsKey(name);
    return this.#mayHaveWildcard(namespace) || this.#callers.has(ownKey) ? [ownKey, ...callees] : callees;
  }

  /** The keys of the entries that a namespace's `*` destination affects, or may have affected. */
  keysIn(namespace: string): string[] {
    const stored = this.#entries.listed(INTENTIONS_KIND).filter(({ marker }) => marker?.namespace === namespace);
    const names = [...this.#names.namesIn(namespace), ...stored.map(({ name }) => name)];
    const isName = (name: string): boolean => name !== '*' && !namespaceOfWildcard(name);
    return [...new Set(names.filter(isName).map(intentionsKey))];
  }

  missedIn(namespace: string): string[] {
    return [...(this.#missed.get(namespace) ?? [])].sort();
  }

  /** The resource with all the sources that its entry needs. */
  async expand(resource: ConfigResource, signal: AbortSignal): Promise<ConfigResource> {
    const { kind, entryName, spec } = resource;
    if (kind !== INTENTIONS_KIND || namespaceOfWildcard(entryName)) return resource;
    const own = sourcesIn(spec);
    const sources = await this.#expand(entryName, own, await this.#inheritedBy(entryName, signal), signal);
    return sources.length === own.length ? resource : { ...resource, spec: { ...spec, sources } };
  }

  /**
   * Updates an intentions entry that no resource has just written: one that exists only because of its namespace's `*`
   * destination, or one whose resource is refused or gone. If the resource is `leaving`, one write replaces its sources
   * by the inherited ones, so that the namespace's intentions never lapse for the name.
   */
  async refresh(key: string, signal: AbortSignal, leaving?: ConfigResource): Promise<void> {
    const destination = destinationOf(key);
    if (destination === undefined || namespaceOfWildcard(destination)) return;
    const inherited = await this.#inheritedBy(destination, signal);
    if (inherited.length === 0) this.#noteMissed(destination, false);
    if (inherited.length === 0 && (leaving || !this.#entries.at(INTENTIONS_KIND, key)?.followsNames)) {
      if (this.#context.resources.naming(key).length === 0) this.#noteCallers(key, []);
      return;
    }
    await this.#names.ready(signal);
    const stored = await readEntry(this.#context.consul, consulKind, destination, signal);
    const marker = stored && markerOf(stored, this.#context.clusterId);
    if (stored && marker?.namespace !== this.#namespaceOf(destination))
      return this.#noteMissed(destination, inherited.length > 0);
    const keepsOwn = stored && !isInherited(stored) && !(leaving && isSameMarker(marker, leaving));
    const own = keepsOwn ? writtenSourcesIn(specOf(stored)) : [];
    const name = this.#names.spellingOf(destination);
    const sources = await this.#expand(destination, own, keepsOwn || name ? inherited : [], signal);
    const wanted = withSources(keepsOwn ? stored : this.#inheritedEntry(name ?? destination), sources);
    try {
      await putSources(this.#context, stored, wanted, signal);
      this.#noteMissed(destination, false);
    } catch (error) {
      if (!(error instanceof EntryRefused) || leaving) throw error;
      this.#context.logger.warn({ entry: key, error: error.message }, 'Consul refuses the names that "*" stands for');
      this.#noteMissed(destination, true);
    }
  }

  #inheritedEntry(Name: string): EntryBody {
    const marker = { namespace: this.#namespaceOf(Name), name: INHERITED };
    return { Kind: consulKind, Name, Meta: markOf(marker, this.#context.clusterId, { storesMeta: true }) };
  }

  /**
   * Expands the wildcards. The callers are indexed and the names are read with no `await` between, so that no new name
   * is missed.
   */
  async #expand(destination: string, own: Source[], inherited: Source[], signal: AbortSignal): Promise<Source[]> {
    const callers = [...own, ...inherited].map(nameOfSource);
    if (callers.some(namespaceOfWildcard)) await this.#names.ready(signal);
    this.#noteCallers(intentionsKey(destination), callers);
    return expandSources(own, inherited, this.#names);
  }

  /** The entry of a namespace's `*` destination, if it is this cluster's. */
  async readWildcard(namespace: string, signal: AbortSignal): Promise<StoredEntry | undefined> {
    const { consul, clusterId } = this.#context;
    const entry = await readEntry(consul, consulKind, wildcardOf(namespace), signal);
    return entry && markerOf(entry, clusterId) ? entry : undefined;
  }

  async #inheritedBy(destination: string, signal: AbortSignal): Promise<Source[]> {
    const namespace = this.#namespaceOf(destination);
    if (destination === '*' || !this.#mayHaveWildcard(namespace)) return [];
    const entry = await this.readWildcard(namespace, signal);
    return entry ? sourcesIn(specOf(entry)) : [];
  }

  #mayHaveWildcard(namespace: string): boolean {
    const key = intentionsKey(wildcardOf(namespace));
    return this.#context.resources.naming(key).length > 0 || this.#entries.at(INTENTIONS_KIND, key) !== undefined;
  }

  #namespaceOf(name: string): string {
    return namespacedNameOf(name, this.#names.consulNamespaces).namespace;
  }

  #noteCallers(key: string, callers: string[]): void {
    for (const caller of this.#callers.get(key) ?? []) removeFrom(this.#keysByCaller, caller, key);
    for (const caller of callers) addTo(this.#keysByCaller, caller, key);
    if (callers.length > 0) this.#callers.set(key, callers);
    else this.#callers.delete(key);
  }

  #noteMissed(name: string, isMissed: boolean): void {
    const namespace = this.#namespaceOf(name);
    if (isMissed === Boolean(this.#missed.get(namespace)?.has(name))) return;
    (isMissed ? addTo : removeFrom)(this.#missed, namespace, name);
    this.#onMissed(namespace);
  }
}

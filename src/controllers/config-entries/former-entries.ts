import { EntryRefused, readEntry } from '../../consul/config-entries.ts';
import { readServiceTags } from '../../consul/service-names.ts';
import { removeEntry } from '../../consul/unreadable-entries.ts';
import type { StoredEntry } from '../../mesh/config-entries/entry.ts';
import { type ConfigKind, entryKey, INTENTIONS_KIND } from '../../mesh/config-entries/kinds.ts';
import { INHERITED, isSameMarker, type Marker, markerOf } from '../../mesh/config-entries/ownership.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import { withConsulNames } from '../../mesh/config-entries/translation.ts';
import { bridgedSources, sourcesIn } from '../../mesh/config-entries/wildcards.ts';
import { splitName } from '../../mesh/namespaces/names.ts';
import { quote } from '../../runtime/errors.ts';
import type { ConfigEntryContext } from './context.ts';
import type { EntryCache } from './entry-cache.ts';
import type { PodNames } from './pod-names.ts';
import { Outdated } from './resource-writer.ts';
import { putSources, withSources } from './wildcard-entries.ts';

/**
 * The entries that resources wrote before `global.enableConsulNamespaces` was changed. Pods keep their names until they
 * are replaced, so such an entry stays for as long as it may be in use. Only its mark says whose it is.
 */
export class FormerEntries {
  readonly #context: ConfigEntryContext;
  readonly #entries: EntryCache;
  readonly #pods: PodNames;

  constructor(context: ConfigEntryContext, entries: EntryCache, pods: PodNames) {
    this.#context = context;
    this.#entries = entries;
    this.#pods = pods;
  }

  has(resource: ConfigResource): boolean {
    return this.#nameOf(resource) !== undefined;
  }

  /**
   * Whether the resource has a former entry that no pod uses any more, so that it can be deleted unless another entry
   * needs it.
   */
  isDue(resource: ConfigResource): boolean {
    return this.has(resource) && !this.#pods.hasFormerNames;
  }

  /** For a resource whose present entry is in place. Removes the former one, or says why it stays. */
  async retire(resource: ConfigResource, signal: AbortSignal): Promise<string | undefined> {
    const name = this.#nameOf(resource);
    if (name === undefined) return undefined;
    const stays = (until: string): string =>
      `Its entry ${quote(name)}, from before global.enableConsulNamespaces was changed, stays in force until ${until}`;
    if (this.#pods.hasFormerNames) {
      await this.#bridge(resource, name, signal);
      return stays('all pods from before have been replaced');
    }
    if (await readServiceTags(this.#context.consul, name, signal))
      return stays("that name has left Consul's catalog, or another resource takes the entry over");
    try {
      await this.remove(resource, signal);
      return undefined;
    } catch (error) {
      if (error instanceof EntryRefused) return stays('no other entry needs it');
      throw error;
    }
  }

  async remove(resource: ConfigResource, signal: AbortSignal): Promise<void> {
    const name = this.#nameOf(resource);
    if (name !== undefined) await this.#remove(resource.kind, name, resource, signal);
  }

  /** A flat name such as `db--prod` has turned into a name of another namespace, which must not inherit its entry. */
  async removeIfForeign(resource: ConfigResource, signal: AbortSignal): Promise<void> {
    if (resource.consulNamespaces && splitName(resource.formerName ?? '')) await this.remove(resource, signal);
  }

  /** With flat names, removes an entry that was made from a namespace's `*` destination. */
  async retireInherited(key: string, signal: AbortSignal): Promise<void> {
    const { name, marker } = this.#entries.at(INTENTIONS_KIND, key) ?? {};
    if (name && marker?.name === INHERITED && !this.#pods.hasFormerNames)
      await this.#remove(INTENTIONS_KIND, name, marker, signal);
  }

  /**
   * Adds the callers' new names to the intentions under the former name, so that restarted callers still reach the
   * callee's pods that have not been restarted.
   */
  async #bridge(resource: ConfigResource, name: string, signal: AbortSignal): Promise<void> {
    const { kind, namespace, writtenSpec, entryName, consulNamespaces } = resource;
    if (kind !== INTENTIONS_KIND || !consulNamespaces || !this.#pods.runsUnderFormerName(entryName)) return;
    const stored = await this.#readMarked(kind, name, resource, signal);
    if (!stored) return;
    const flat = withConsulNames(kind, writtenSpec, name, { namespace, consulNamespaces: undefined });
    const sources = bridgedSources(sourcesIn(resource.spec), sourcesIn(flat));
    // The former name keeps its former protocol, which may not allow the permissions of a later edit.
    await putSources(this.#context, stored, withSources(stored, sources), signal).catch((error: unknown) => {
      if (!(error instanceof EntryRefused)) throw error;
      this.#context.logger.warn({ entry: entryKey(kind, name), error: error.message }, 'left a former entry as it was');
    });
  }

  #nameOf({ kind, formerName, ...resource }: ConfigResource): string | undefined {
    const listed = formerName === undefined ? undefined : this.#entries.at(kind, entryKey(kind, formerName));
    return isSameMarker(listed?.marker, resource) ? formerName : undefined;
  }

  async #readMarked(
    { consulKind }: ConfigKind,
    name: string,
    marker: Marker,
    signal: AbortSignal,
  ): Promise<StoredEntry | undefined> {
    const stored = await readEntry(this.#context.consul, consulKind, name, signal);
    return stored && isSameMarker(markerOf(stored, this.#context.clusterId), marker) ? stored : undefined;
  }

  async #remove(kind: ConfigKind, name: string, marker: Marker, signal: AbortSignal): Promise<void> {
    const { consul, metrics, logger } = this.#context;
    const stored = await this.#readMarked(kind, name, marker, signal);
    if (!stored) return;
    if ((await removeEntry(consul, stored, signal)) === 'outdated') throw new Outdated();
    metrics.writes.inc({ operation: 'delete' });
    logger.info({ entry: entryKey(kind, name) }, 'deleted a config entry from before the change of namespaces');
  }
}

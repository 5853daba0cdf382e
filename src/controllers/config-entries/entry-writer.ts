import { isDeepStrictEqual } from 'node:util';
import { EntryRefused, writeEntry } from '../../consul/config-entries.ts';
import { findEntry, removeEntry } from '../../consul/unreadable-entries.ts';
import { type EntryBody, entryOf, hashOf, type StoredEntry } from '../../mesh/config-entries/entry.ts';
import { specOf } from '../../mesh/config-entries/export.ts';
import { CONFIG_KINDS, type ConfigKind } from '../../mesh/config-entries/kinds.ts';
import {
  type ConsulFacts,
  isInherited,
  isSameMarker,
  markerOf,
  markOf,
  otherOwnerOf,
} from '../../mesh/config-entries/ownership.ts';
import { type ConfigResource, describeResource, FINALIZER, syncedEntryOf } from '../../mesh/config-entries/resource.ts';
import { withWholePaths } from '../../mesh/config-entries/route-paths.ts';
import { isForbiddenPower } from '../../mesh/config-entries/rules.ts';
import type { ConfigEntryContext } from './context.ts';
import type { EntryCache } from './entry-cache.ts';
import { LateWrites } from './late-writes.ts';
import { type Outcome, ownedByOther, synced } from './outcomes.ts';
import { Outdated, type ResourceWriter } from './resource-writer.ts';

/** What a resource last wrote. An entry that we have created but not yet read back has no `modifyIndex`. */
interface Written {
  hash: string;
  modifyIndex?: number;
  /** The entry was created again, and its Event is still to be recorded. */
  isRestored?: boolean;
}

const GUARDED_KINDS = ['ExportedServices', 'ServiceDefaults', 'TerminatingGateway', 'IngressGateway'];

const hasMetaOf = (body: EntryBody, stored: StoredEntry): boolean =>
  isDeepStrictEqual(body.Meta ?? {}, stored.Meta ?? {});

/** True only if the entry surely is what the resource would write. Consul normalises, so false proves nothing. */
const isPlainlyEqual = ({ spec }: ConfigResource, body: EntryBody, stored: StoredEntry): boolean =>
  hasMetaOf(body, stored) && isDeepStrictEqual(withWholePaths(spec), specOf(stored));

/** The controller's side in Consul: it brings one entry to its resource's spec, or deletes it. */
export class EntryWriter {
  readonly lateWrites: LateWrites;
  readonly #context: ConfigEntryContext;
  readonly #entries: EntryCache;
  readonly #kubernetes: ResourceWriter;
  /** By UID, what this leader has written or found in place. It is newer than the status, which may also be lost. */
  readonly #written = new Map<string, Written>();
  /** The UIDs of the resources whose entry this leader has tried to write. */
  readonly #tried = new Set<string>();
  /**
   * The UIDs of terminating resources whose entry we have deleted. An entry that appears later is theirs only if it has
   * our mark.
   */
  readonly #deleted = new Set<string>();
  /** The kinds that were listed before this replica led. Their watch may lag behind an earlier leader's deletions. */
  readonly #inheritedKinds: ConfigKind[];

  constructor(context: ConfigEntryContext, entries: EntryCache, kubernetes: ResourceWriter) {
    this.#inheritedKinds = CONFIG_KINDS.filter((kind) => context.resources.hasListed(kind));
    this.lateWrites = new LateWrites(context.clock);
    this.#context = context;
    this.#entries = entries;
    this.#kubernetes = kubernetes;
  }

  hasWritten(resource: ConfigResource): boolean {
    return this.#lastWrite(resource) !== undefined;
  }

  /** Whether the entry's mark names the resource, which shows a write that the status has no record of. */
  async hasMarked(resource: ConfigResource, signal: AbortSignal): Promise<boolean> {
    return (await this.#readMarked(resource, signal)) !== undefined;
  }

  forget({ uid }: ConfigResource): void {
    this.#written.delete(uid);
    this.#tried.delete(uid);
    this.#deleted.delete(uid);
    this.lateWrites.forget(uid);
  }

  /** Gives `created` for a new entry. The next call reads that back, and gives the outcome. */
  async sync(resource: ConfigResource, facts: ConsulFacts, signal: AbortSignal): Promise<Outcome | 'created'> {
    const { clusterId } = this.#context;
    const body = entryOf(resource, markOf(resource, clusterId, facts));
    const hash = hashOf(body);
    const last = this.#lastWrite(resource);
    const settle = (modifyIndex: number): Outcome => {
      if (this.#written.get(resource.uid)?.isRestored) this.#recordRestore(resource);
      this.#written.set(resource.uid, { hash, modifyIndex });
      this.#entries.note(resource, modifyIndex);
      return synced({ name: resource.entryName, hash, modifyIndex }, facts);
    };
    // The finalizer comes before any write, or a resource deleted in between would leave its entry behind.
    const isNew = !resource.finalizers.includes(FINALIZER);
    if (isNew) await this.#kubernetes.addFinalizer(resource, signal);
    const cachedIndex = this.#entries.at(resource.kind, resource.key)?.modifyIndex;
    if (last?.hash === hash && cachedIndex !== undefined && cachedIndex === last.modifyIndex)
      return settle(cachedIndex);

    const isFirstTry = !this.#written.has(resource.uid) && !this.#tried.has(resource.uid);
    this.#tried.add(resource.uid);
    // The resource is known not to be deleted: the API server has just accepted its finalizer, or this leader listed it
    // itself.
    const isJustSeen = isFirstTry && (isNew || !this.#inheritedKinds.includes(resource.kind));
    // A new entry needs no read first, since its write fails if there is one after all.
    const mayCreateAtOnce = isJustSeen && cachedIndex === undefined;
    if (mayCreateAtOnce && (await this.#create(resource, body, hash, signal))) return 'created';
    const stored = await this.#read(resource, signal);
    if (stored) {
      const owner = otherOwnerOf(stored, clusterId, facts, last !== undefined);
      // A resource adopts an entry only once, or two clusters with the same manifests would keep taking it from each
      // other.
      if (owner && !(resource.migrates && !last)) {
        this.#entries.note(resource, stored.ModifyIndex);
        return ownedByOther(owner, last !== undefined);
      }
      const isUnchanged = last?.hash === hash && (last.modifyIndex ?? stored.CreateIndex) === stored.ModifyIndex;
      if ((isUnchanged && hasMetaOf(body, stored)) || isPlainlyEqual(resource, body, stored))
        return settle(stored.ModifyIndex);
    }
    // The change in Consul may be a newer leader's work, for an edit or a deletion that our cache has missed.
    await this.#kubernetes.confirm(resource, signal);
    if (stored) return settle(await this.#replace(resource, body, stored, signal));
    if (await this.#create(resource, body, hash, signal)) return 'created';
    throw new Outdated();
  }

  /** Deletes the resource's entry, unless that is someone else's. */
  async delete(resource: ConfigResource, facts: ConsulFacts, signal: AbortSignal): Promise<void> {
    const stored = await this.#read(resource, signal);
    const mayBeUnmarked = this.hasWritten(resource) && !this.#deleted.has(resource.uid);
    if (stored && (isInherited(stored) || otherOwnerOf(stored, this.#context.clusterId, facts, mayBeUnmarked))) return;
    if (stored) await this.#remove(resource, stored, signal);
    this.#deleted.add(resource.uid);
  }

  /** Removes the entry of a resource that stays, if the entry's mark names that resource. */
  async withdraw(resource: ConfigResource, signal: AbortSignal): Promise<void> {
    const stored = await this.#readMarked(resource, signal);
    if (stored) await this.#remove(resource, stored, signal);
  }

  /** Removes what the resource wrote while its namespace was allowed to open the mesh or to steer a gateway. */
  async withdrawForbidden(resource: ConfigResource, signal: AbortSignal): Promise<void> {
    const { consul, policy } = this.#context;
    if (!GUARDED_KINDS.includes(resource.kind.kind)) return;
    for (const entryName of [resource.entryName, resource.formerName ?? []].flat()) {
      const writer = { ...resource, entryName };
      const stored = await this.#readMarked(writer, signal);
      if (!stored || !isForbiddenPower(writer, specOf(stored), policy)) continue;
      try {
        await this.#remove(writer, stored, signal);
      } catch (error) {
        if (!(error instanceof EntryRefused)) throw error;
        // Another entry needs a ServiceDefaults' protocol, which must not keep the rest in force.
        const { Kind, Name, Meta, Protocol, ModifyIndex } = stored;
        if (Object.keys(specOf(stored)).every((field) => field === 'protocol' || field === 'meta')) continue;
        if (!(await writeEntry(consul, { Kind, Name, Meta, Protocol }, ModifyIndex, signal))) throw new Outdated();
      }
      const message = 'Its entry is withdrawn from Consul, since this namespace may no longer have it';
      this.#kubernetes.record(resource, 'Warning', 'EntryWithdrawn', message);
    }
  }

  async #remove(resource: ConfigResource, stored: StoredEntry, signal: AbortSignal): Promise<void> {
    const { consul, metrics, logger } = this.#context;
    const result = await removeEntry(consul, stored, signal);
    if (result === 'outdated') throw new Outdated();
    const left = await this.#read(resource, signal);
    // A Consul leader that is still replaying its log does not find the entry, and answers that it is deleted.
    if (left && result === 'deleted') throw new Outdated();
    const wasEmptyAlready = left?.ModifyIndex === stored.ModifyIndex;
    if (wasEmptyAlready) return;
    metrics.writes.inc({ operation: 'delete' });
    logger.info({ entry: resource.key, resource: describeResource(resource) }, `${result} a config entry`);
  }

  #lastWrite(resource: ConfigResource): Written | undefined {
    return this.#written.get(resource.uid) ?? syncedEntryOf(resource);
  }

  #read({ kind, entryName }: ConfigResource, signal: AbortSignal): Promise<StoredEntry | undefined> {
    return findEntry(this.#context.consul, kind.consulKind, entryName, signal);
  }

  async #readMarked(resource: ConfigResource, signal: AbortSignal): Promise<StoredEntry | undefined> {
    const stored = await this.#read(resource, signal);
    return stored && isSameMarker(markerOf(stored, this.#context.clusterId), resource) ? stored : undefined;
  }

  async #create(resource: ConfigResource, body: EntryBody, hash: string, signal: AbortSignal): Promise<boolean> {
    const isCreated = await this.lateWrites.track(resource.uid, this.#context.consul, (consul) =>
      writeEntry(consul, body, 0, signal),
    );
    if (!isCreated) return false;
    // The Event waits with the status, so that an emptied Consul gets all its entries back first.
    this.#written.set(resource.uid, { hash, isRestored: this.#countWrite(resource, hash) === 'restore' });
    return true;
  }

  /**
   * Gives the entry's new index. Consul does not return that, and someone else may write before we read it. So unless
   * the entry read back is plainly ours, it is written a second time, which Consul skips if nothing differs.
   */
  async #replace(resource: ConfigResource, body: EntryBody, stored: StoredEntry, signal: AbortSignal): Promise<number> {
    const writeOver = async ({ ModifyIndex }: StoredEntry): Promise<StoredEntry> => {
      const isWritten = await writeEntry(this.#context.consul, body, ModifyIndex, signal);
      const result = isWritten && (await this.#read(resource, signal));
      if (!result || !hasMetaOf(body, result)) throw new Outdated();
      return result;
    };
    const first = await writeOver(stored);
    if (first.ModifyIndex === stored.ModifyIndex) return first.ModifyIndex;
    if (this.#countWrite(resource, hashOf(body)) === 'restore') this.#recordRestore(resource);
    if (isPlainlyEqual(resource, body, first)) return first.ModifyIndex;
    const second = await writeOver(first);
    if (!isDeepStrictEqual(specOf(first), specOf(second))) throw new Outdated();
    return second.ModifyIndex;
  }

  #countWrite(resource: ConfigResource, hash: string): 'restore' | 'write' {
    const operation = this.#lastWrite(resource)?.hash === hash ? 'restore' : 'write';
    this.#context.metrics.writes.inc({ operation });
    return operation;
  }

  #recordRestore(resource: ConfigResource): void {
    const message = 'The entry was changed or deleted in Consul, and is restored from this resource';
    this.#kubernetes.record(resource, 'Warning', 'EntryRestored', message);
  }
}

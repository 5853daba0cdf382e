import { isDeepStrictEqual } from 'node:util';
import { apiOf } from '../../kube/cache/config-resources.ts';
import { CRDS } from '../../kube/cache/custom-resources.ts';
import { hasStatus } from '../../kube/client.ts';
import type { EventType } from '../../kube/event-recorder.ts';
import { CONFIG_API_VERSION, crdNameOf } from '../../mesh/config-entries/kinds.ts';
import {
  type Condition,
  type ConfigResource,
  conditionOf,
  DEGRADED,
  FINALIZER,
  readResource,
  syncedCondition,
  UNCONFIRMED,
  UNMATCHED,
  WAITING,
} from '../../mesh/config-entries/resource.ts';
import { isLikelyMistake } from '../../mesh/config-entries/unmatched.ts';
import type { ConfigEntryContext } from './context.ts';
import type { Outcome } from './outcomes.ts';

/** The resource or its entry has changed since it was read. That is no failure: the work starts again. */
export class Outdated extends Error {}

/** The controller's side in Kubernetes: finalizers, status and Events. */
export class ResourceWriter {
  readonly #context: ConfigEntryContext;
  /** By UID, resources as we have written or read them since the cache last heard of them. */
  readonly #newer = new Map<string, ConfigResource>();

  constructor(context: ConfigEntryContext) {
    this.#context = context;
  }

  latest(cached: ConfigResource): ConfigResource {
    const newer = this.#newer.get(cached.uid);
    if (newer && Number(newer.resourceVersion) > Number(cached.resourceVersion)) return newer;
    this.#newer.delete(cached.uid);
    return cached;
  }

  forget({ uid }: ConfigResource): void {
    this.#newer.delete(uid);
  }

  /** Throws `Outdated` unless the API server still has this resource, with our finalizer, and neither edited nor deleted since. */
  async confirm(resource: ConfigResource, signal: AbortSignal): Promise<void> {
    const { kind, uid, generation, isDeleting } = resource;
    const object = await this.#context.kube.get(apiOf(kind), resource, signal);
    if (object?.metadata?.uid !== uid) throw new Outdated();
    const live = readResource(kind, object, resource.consulNamespaces);
    this.#remember(live);
    if (live.generation !== generation || live.isDeleting !== isDeleting || !live.finalizers.includes(FINALIZER))
      throw new Outdated();
  }

  /** Kubernetes marks a CRD as deleted before it deletes the CRD's resources. */
  async isCrdBeingDeleted({ kind }: ConfigResource, signal: AbortSignal): Promise<boolean> {
    const crd = await this.#context.kube.get(CRDS, { name: crdNameOf(kind) }, signal);
    return !crd || Boolean(crd.metadata?.deletionTimestamp);
  }

  async addFinalizer(resource: ConfigResource, signal: AbortSignal): Promise<void> {
    await this.#patch(resource, { metadata: { finalizers: [...resource.finalizers, FINALIZER] } }, signal);
  }

  async removeFinalizer(resource: ConfigResource, signal: AbortSignal): Promise<void> {
    const finalizers = resource.finalizers.filter((name) => name !== FINALIZER);
    await this.#patch(resource, { metadata: { finalizers } }, signal);
  }

  /** Writes the status, unless it says so already. */
  async report(cached: ConfigResource, outcome: Outcome, signal: AbortSignal): Promise<void> {
    const resource = this.latest(cached);
    if (resource.generation !== cached.generation) throw new Outdated();
    const { status: stored, generation } = resource;
    const reason = 'reason' in outcome ? outcome.reason : undefined;
    const said = { status: reason ? 'False' : 'True', reason, message: outcome.message };
    const before = syncedCondition(resource);
    const isUnconfirmed = 'isUnconfirmed' in outcome;
    const saysSo =
      before?.status === said.status &&
      before.reason === reason &&
      before.message === said.message &&
      isUnconfirmed === (conditionOf(resource, UNCONFIRMED) !== undefined);
    // A duplicate has lost the entry. Any other resource that fails keeps the record of what it last wrote.
    const keptEntry = reason === 'DuplicateResource' ? undefined : stored.entry;
    const entry = 'entry' in outcome ? outcome.entry : keptEntry;
    if (saysSo && stored.observedGeneration === generation && isDeepStrictEqual(stored.entry, entry)) return;

    const now = new Date(this.#context.clock.now()).toISOString().replace(/\.\d+/, '');
    const lastTransitionTime = before?.status === said.status ? before.lastTransitionTime : now;
    // The CRDs of consul-k8s drop the status fields that we add. Under them this write repeats, and must then change
    // nothing.
    const isRepeat = saysSo && stored.observedGeneration === undefined;
    const degraded = 'degraded' in outcome ? outcome.degraded : undefined;
    const unmatched = 'unmatched' in outcome ? outcome.unmatched : undefined;
    const trueCondition = (type: string, cause: Partial<Condition>): Condition => ({
      type,
      status: 'True',
      ...cause,
      lastTransitionTime: conditionOf(resource, type)?.lastTransitionTime ?? now,
    });
    const status = {
      conditions: [
        { type: 'Synced', ...said, lastTransitionTime },
        ...(degraded ? [trueCondition(DEGRADED, degraded)] : []),
        ...(unmatched ? [trueCondition(UNMATCHED, unmatched)] : []),
        ...(isUnconfirmed ? [trueCondition(UNCONFIRMED, { reason })] : []),
      ],
      observedGeneration: generation,
      entry: entry ?? null,
      lastSyncedTime: reason || isRepeat ? stored.lastSyncedTime : now,
    };
    await this.#patch(resource, { status }, signal);
    if (reason && !saysSo) this.record(resource, reason === WAITING ? 'Normal' : 'Warning', reason, outcome.message);
    if (degraded && !saysSo) this.record(resource, 'Warning', degraded.reason, degraded.message);
    if (unmatched && isLikelyMistake(unmatched) && !saysSo)
      this.record(resource, 'Warning', unmatched.reason, unmatched.message);
  }

  record({ kind, namespace, name, uid }: ConfigResource, type: EventType, reason: string, message: string): void {
    const about = { apiVersion: CONFIG_API_VERSION, kind: kind.kind, namespace, name, uid };
    this.#context.events.record(about, type, reason, message);
  }

  /** A resource that has left the cache is not remembered, as nothing would make us forget it. */
  #remember(resource: ConfigResource): void {
    const isCached = this.#context.resources.naming(resource.key).some(({ uid }) => uid === resource.uid);
    if (isCached) this.#newer.set(resource.uid, resource);
  }

  async #patch(
    resource: ConfigResource,
    fields: { metadata?: object; status?: object },
    signal: AbortSignal,
  ): Promise<void> {
    const { kind, namespace, name, uid, resourceVersion } = resource;
    const place = { namespace, name, subresource: fields.status && 'status' };
    const patch = { ...fields, metadata: { ...fields.metadata, resourceVersion } };
    try {
      const patched = await this.#context.kube.patch(apiOf(kind), place, 'merge', patch, signal);
      this.#remember(readResource(kind, patched, resource.consulNamespaces));
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error;
      this.#newer.delete(uid);
      throw new Outdated();
    }
  }
}

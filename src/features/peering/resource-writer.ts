import { isDeepStrictEqual } from 'node:util';
import { explainState } from '../../consul/peering-state.ts';
import type { Peering } from '../../consul/peerings.ts';
import type { EventType } from '../../kube/event-recorder.ts';
import { type Condition, FINALIZER } from '../../mesh/config-entries/resource.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import type { PeeringContext } from './context.ts';
import { type PeeringResource, type PeeringStatus, readResource } from './resource.ts';

/** The type of the condition that says whether the clusters are connected. Its reason is the peering's state. */
export const ACTIVE = 'Active';

/** The result of a reconcile: a problem, or what the status must remember about the token. */
export type Outcome = Problem | Pick<PeeringStatus, 'secret' | 'latestPeeringVersion'>;

/** Undefined where the resource has no peering, or no right to see it. */
type ObservedPeering = Peering | undefined | 'unknown';

function activeCondition(seen: ObservedPeering): Condition {
  if (seen === 'unknown') return { type: ACTIVE, status: 'Unknown', reason: 'Unknown', message: 'Consul did not say' };
  if (!seen) return { type: ACTIVE, status: 'False', reason: 'NoPeering', message: 'this resource has no peering' };
  const reason = seen.State.charAt(0) + seen.State.slice(1).toLowerCase();
  return { type: ACTIVE, status: seen.State === 'ACTIVE' ? 'True' : 'False', reason, message: explainState(seen) };
}

function syncedCondition(outcome: Outcome): Condition {
  return 'reason' in outcome
    ? { type: 'Synced', status: 'False', reason: outcome.reason, message: outcome.message }
    : { type: 'Synced', status: 'True' };
}

/** One resource's finalizer, annotations, status and Events, during one reconcile. A write fails with 409 if the resource has changed. */
export class ResourceWriter {
  readonly #context: PeeringContext;
  readonly #signal: AbortSignal;
  #resource: PeeringResource;

  constructor(context: PeeringContext, resource: PeeringResource, signal: AbortSignal) {
    this.#context = context;
    this.#resource = resource;
    this.#signal = signal;
  }

  /** As it was read, or as the last write left it. */
  get resource(): PeeringResource {
    return this.#resource;
  }

  async setFinalizer(isWanted: boolean): Promise<void> {
    const { finalizers, resourceVersion } = this.#resource;
    if (finalizers.includes(FINALIZER) === isWanted) return;
    const wanted = isWanted ? [...finalizers, FINALIZER] : finalizers.filter((name) => name !== FINALIZER);
    await this.#patch({ metadata: { resourceVersion, finalizers: wanted } });
  }

  /**
   * Sets an annotation. With `despiteEdits`, for recording what has happened already, only the resource's UID must
   * still match.
   */
  async annotate(key: string, value: string, { despiteEdits = false } = {}): Promise<void> {
    const { uid, resourceVersion, annotations } = this.#resource;
    if (annotations[key] === value) return;
    await this.#patch({
      metadata: { ...(despiteEdits ? { uid } : { resourceVersion }), annotations: { [key]: value } },
    });
  }

  /** Writes the status, unless it says so already. */
  async report(outcome: Outcome, seen: ObservedPeering): Promise<void> {
    const { status: stored, generation, resourceVersion } = this.#resource;
    const now = new Date(this.#context.clock.now()).toISOString().replace(/\.\d+/, '');
    const before = (type: string): Condition | undefined => stored.conditions?.find((each) => each.type === type);
    const conditions = [syncedCondition(outcome), activeCondition(seen)].map((condition) => {
      const earlier = before(condition.type);
      return {
        ...condition,
        lastTransitionTime: earlier?.status === condition.status ? earlier.lastTransitionTime : now,
      };
    });
    const changed = conditions.filter(
      ({ type, status, reason }) => before(type)?.status !== status || before(type)?.reason !== reason,
    );
    const peering = seen === 'unknown' ? undefined : seen;
    const kept = 'reason' in outcome ? {} : outcome;
    const hasSynced =
      !('reason' in outcome) &&
      (before('Synced')?.status !== 'True' || !isDeepStrictEqual(stored.secret, outcome.secret));
    const status: PeeringStatus = {
      ...stored,
      ...kept,
      conditions,
      lastSyncedTime: hasSynced ? now : stored.lastSyncedTime,
      observedGeneration: generation,
      state: peering?.State,
      importedServices: peering && (peering.StreamStatus?.ImportedServices?.length ?? 0),
      exportedServices: peering && (peering.StreamStatus?.ExportedServices?.length ?? 0),
    };
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(status)), stored)) return;
    // In a merge patch, null removes a field.
    const fields = Object.entries(status).map(([field, value]) => [field, value ?? null]);
    await this.#patch({ metadata: { resourceVersion }, status: Object.fromEntries(fields) });
    for (const { type, reason, message } of changed) {
      if (!reason || !message || (type === ACTIVE && !peering)) continue;
      const isTrouble = type === ACTIVE ? ['Failing', 'Terminated'].includes(reason) : reason !== 'Waiting';
      this.record(isTrouble ? 'Warning' : 'Normal', reason, message);
    }
  }

  record(type: EventType, reason: string, message: string): void {
    const { kind, namespace, name, uid } = this.#resource;
    this.#context.events.record(
      { apiVersion: kind.apiVersion, kind: kind.kind, namespace, name, uid },
      type,
      reason,
      message,
    );
  }

  async #patch(patch: { metadata: object; status?: object }): Promise<void> {
    const { kind, namespace, name } = this.#resource;
    const place = { namespace, name, subresource: patch.status && 'status' };
    const patched = readResource(kind, await this.#context.kube.patch(kind, place, 'merge', patch, this.#signal));
    // The answer may hold a newer spec. That is left to the next reconcile, so the spec that this one began with is
    // kept.
    this.#resource = { ...patched, secret: this.#resource.secret, generation: this.#resource.generation };
  }
}

import type { V1Lease } from '@kubernetes/client-node';
import type { KubeClient, KubeContext } from './client.ts';
import { type Requeue, watchOf } from './controller/controller.ts';
import type { SetUp } from './controller/manager.ts';
import { LEASES } from './resources.ts';

const NAME = 'consul-controller-lock';
/** consul-k8s keeps the Lease in its release's namespace, which may be any. */
const SELECTION = { fieldSelector: `metadata.name=${NAME}` };

const renewedAt = ({ spec }: V1Lease): number => new Date(spec?.renewTime ?? 0).getTime();

/** When the Lease runs out. consul-k8s does not release it when it stops. */
export function expiryOf(lease: V1Lease, renewed = renewedAt(lease)): number {
  return lease.spec?.holderIdentity ? renewed + (lease.spec.leaseDurationSeconds ?? 0) * 1000 : 0;
}

export function readConsulK8sLeases(kube: KubeClient, signal: AbortSignal): Promise<V1Lease[]> {
  return kube.list(LEASES, SELECTION, signal);
}

/** Tells whether the controller of consul-k8s runs in this cluster, in which case the config entries are its job. */
export class ConsulK8sLease {
  readonly #options: KubeContext;
  readonly #listeners = new Set<() => void>();
  /** By UID, the last renewal of each Lease, and its time by our clock if we saw it happen. */
  readonly #renewals = new Map<string | undefined, { stamp: number; at: number }>();
  #state: 'unknown' | 'running' | 'absent' = 'unknown';
  #isWatched = false;

  constructor(options: KubeContext) {
    this.#options = options;
  }

  get state(): 'unknown' | 'running' | 'absent' {
    return this.#state;
  }

  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Runs on every replica. The watch only says when to look, so a watch that has gone silent frees nothing. */
  readonly setUp: SetUp = (builder) => {
    // Several features share it.
    if (this.#isWatched) return;
    this.#isWatched = true;
    const leases = builder.cache({ resource: LEASES, selection: SELECTION, project: ({ spec }) => spec });
    builder.controller({
      name: 'consul-k8s-lease',
      startAfter: [leases.synced],
      watches: [watchOf(leases, () => [NAME])],
      resync: { keys: () => [NAME] },
      reconcile: (_, signal) => this.#look(signal),
    });
  };

  async #look(signal: AbortSignal): Promise<Requeue> {
    const { kube, clock, logger } = this.#options;
    const leases = await readConsulK8sLeases(kube, signal);
    const leftMs = Math.max(0, ...leases.map((lease) => expiryOf(lease, this.#lastRenewal(lease)) - clock.now()));
    const state = leftMs > 0 ? 'running' : 'absent';
    if (state !== this.#state) {
      if (state === 'running') logger.info({}, 'consul-k8s holds its Lease, so config entries are left to it');
      if (this.#state === 'running') logger.info({}, 'consul-k8s has stopped, so its config entries are taken over');
      this.#state = state;
      for (const listener of this.#listeners) listener();
    }
    return state === 'running' ? { requeueAfterMs: leftMs } : undefined;
  }

  /** The holder's clock may differ from ours, so it is believed only until we have seen a renewal. */
  #lastRenewal(lease: V1Lease): number {
    const now = this.#options.clock.now();
    const stamp = renewedAt(lease);
    const before = this.#renewals.get(lease.metadata?.uid);
    if (before?.stamp === stamp) return before.at;
    const at = before ? now : Math.min(stamp, now);
    this.#renewals.set(lease.metadata?.uid, { stamp, at });
    return at;
  }
}

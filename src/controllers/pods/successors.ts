import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import type { WatchedPod } from '../../mesh/pods/watched-pod.ts';
import type { Clock } from '../../runtime/clock.ts';

/** A workload's controller creates the next pod within this time, even with a queue of its own. */
const CREATED_WITHIN_MS = 10_000;

const workloadKey = ({ namespace, workload }: MeshPod): string => `${namespace}/${workload.kind}/${workload.name}`;

/**
 * The pods that were created just after another of their workload was deleted. One that waits for a node or an image is
 * registered long after that pod has gone, and would then look like a scale-up.
 */
export class Successors {
  readonly #clock: Clock;
  readonly #uids = new Set<string>();
  /** By workload, the oldest first. */
  readonly #lastDeletions = new Map<string, number>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(uid: string): void {
    this.#uids.add(uid);
  }

  has(uid: string): boolean {
    return this.#uids.has(uid);
  }

  noteChange(now: WatchedPod | undefined, before: WatchedPod | undefined): void {
    this.#forgetOldDeletions();
    const isSamePod = now?.uid === before?.uid;
    if (before && !isSamePod) this.#uids.delete(before.uid);
    if (before?.mesh && before.deletedAt === undefined && (!isSamePod || now?.deletedAt !== undefined)) {
      const key = workloadKey(before.mesh);
      this.#lastDeletions.delete(key);
      this.#lastDeletions.set(key, this.#clock.now());
    }
    if (now?.mesh && !isSamePod && this.#lastDeletions.has(workloadKey(now.mesh))) this.#uids.add(now.uid);
  }

  #forgetOldDeletions(): void {
    for (const [key, at] of this.#lastDeletions) {
      if (at > this.#clock.now() - CREATED_WITHIN_MS) return;
      this.#lastDeletions.delete(key);
    }
  }
}

import { Owner, type OwnerHost } from '../catalog/owners.ts';
import type { OwnPod } from '../catalog/ownership.ts';
import { areSameInstances, claimsOf, type RegisteredInstance } from '../catalog/registered-instances.ts';
import type { AddressesOnPods } from '../routes/addresses-on-pods.ts';
import type { WatchedPod } from '../../mesh/pods/watched-pod.ts';

/** What a pod's state needs from the collection that holds it. */
interface PodStateHost extends OwnerHost {
  readonly addresses: AddressesOnPods;
  consulNodeOf(kubernetesNode: string): string;
}

/** What the controller knows of one pod, in Kubernetes and in Consul. Only these methods change it. */
export class PodState extends Owner<OwnPod, PodStateHost> {
  #pod?: WatchedPod;
  #node?: string;
  #isStale = true;
  #isReconciling = false;
  /** `pending`: Consul may not hold what it should. `orphaned`: a sweep found instances after the pod's end. */
  #phase: 'pending' | 'registered' | 'orphaned' | 'gone' = 'pending';

  /** The cached pod; undefined once it has left the cache. */
  get pod(): WatchedPod | undefined {
    return this.#pod;
  }

  /** Its synthetic Consul node, once it is scheduled. */
  get node(): string | undefined {
    return this.#node;
  }

  get isRegistered(): boolean {
    return this.#phase === 'registered';
  }

  get isOrphaned(): boolean {
    return this.#phase === 'orphaned';
  }

  /** The first sight of a pod. One that was created while we watched and has no address yet has nothing in Consul. */
  discover(pod: WatchedPod, isNew: boolean): void {
    if (pod.mesh?.gate === 'open') this.#phase = 'registered';
    this.#isStale = !isNew || pod.mesh?.podIp !== undefined;
  }

  observe(pod: WatchedPod | undefined): void {
    // The preStop hook deregisters the pod whenever our containers stop, also with no deletion.
    const hookMayHaveRun = this.#pod && this.#pod.mesh?.containerRuns !== pod?.mesh?.containerRuns;
    if (pod && hookMayHaveRun && pod.deletedAt === undefined) this.markStale();
    this.#pod = pod;
    if (pod?.nodeName) this.#node = this.host.consulNodeOf(pod.nodeName);
  }

  /** Makes the next reconcile read Consul before it decides anything. */
  markStale(): void {
    this.#isStale = true;
    this.host.touch(this.identity.uid);
  }

  /** Reads the instances again if they are stale. A `markStale` during the read still counts afterwards. */
  async refresh(read: () => Promise<RegisteredInstance[]>): Promise<void> {
    if (!this.#isStale) return;
    this.#isStale = false;
    this.setInstances(await read());
  }

  override setInstances(instances: readonly RegisteredInstance[]): void {
    super.setInstances(instances);
    this.host.addresses.set(this.identity.uid, claimsOf(this.instances));
  }

  /** Runs one reconcile. No sweep overwrites the instances meanwhile, and after a failure they are stale. */
  async reconciling<T>(work: () => Promise<T>): Promise<T> {
    this.#isReconciling = true;
    try {
      return await work();
    } catch (error) {
      // A write that failed may have taken effect all the same.
      this.#isStale = true;
      if (this.isRegistered) this.markPending();
      throw error;
    } finally {
      this.#isReconciling = false;
      this.host.touch(this.identity.uid);
    }
  }

  markRegistered(): void {
    this.#phase = 'registered';
  }

  markPending(): void {
    this.#phase = 'pending';
  }

  /** Records that the pod is dead and that Consul holds no instance of it. Returns whether that is a change. */
  markGone(): boolean {
    const hasChanged = this.#phase !== 'gone';
    this.#phase = 'gone';
    return hasChanged;
  }

  /**
   * Ignores the snapshot if the pod was reconciled while it was being read. If the two differ, the pod's instances are
   * read again, since its preStop hook may have changed them.
   */
  override applySnapshot(found: RegisteredInstance[], readNodes: Set<string>): void {
    if (this.#node === undefined || !readNodes.has(this.#node)) return;
    if (this.#isReconciling || this.host.isTouched(this.identity.uid)) {
      if (!areSameInstances(found, this.instances)) this.markStale();
      return;
    }
    this.setInstances(found);
    this.#isStale = false;
    if (found.length > 0 && this.#pod?.finished) this.#phase = 'orphaned';
  }

  /** For instances of a pod that is not in the cache. They stay stale, as we may have removed them a moment ago. */
  markOrphaned(found: RegisteredInstance[]): void {
    this.#phase = 'orphaned';
    this.#node = found[0]?.node;
    this.setInstances(found);
    this.markStale();
  }
}

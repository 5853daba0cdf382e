import { consulNodeName } from '../../mesh/catalog/names.ts';
import type { AddressClaims } from '../addresses/address-claims.ts';
import { Owners } from '../catalog/owners.ts';
import type { OwnPod } from '../catalog/ownership.ts';
import type { RegisteredInstance } from '../catalog/registered-instances.ts';
import { PodState } from './pod-state.ts';
import type { WatchedPod } from '../../mesh/pods/watched-pod.ts';

/** The state of every pod that is in the cache or has instances in Consul, by UID. */
export class PodStates extends Owners<PodState> {
  readonly claims: AddressClaims;
  readonly #clusterId: string;

  constructor(clusterId: string, claims: AddressClaims) {
    super();
    this.#clusterId = clusterId;
    this.claims = claims;
  }

  consulNodeOf(kubernetesNode: string): string {
    return this.nodes.get(consulNodeName(kubernetesNode, this.#clusterId));
  }

  /** Takes the cache's latest version of a pod. `isNew` says that it came by the watch, not by the first list. */
  observe(pod: WatchedPod, isNew: boolean): void {
    let state = this.get(pod.uid);
    // An instance's meta may have paired this UID with a name that is not the pod's.
    if (state?.identity.name !== pod.name || state.identity.namespace !== pod.namespace) {
      if (state) this.forget(state);
      state = this.#add(pod);
      state.discover(pod, isNew);
    }
    state.observe(pod);
  }

  protected adopt(pod: OwnPod, found: RegisteredInstance[]): void {
    this.#add(pod).markOrphaned(found);
  }

  #add({ namespace, name, uid }: OwnPod): PodState {
    const state = new PodState({ namespace, name, uid }, this);
    this.byKey.set(uid, state);
    return state;
  }
}

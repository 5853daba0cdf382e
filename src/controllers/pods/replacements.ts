import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import type { Member } from '../../mesh/routing/member.ts';
import type { MeshIndex } from '../../mesh/routing/mesh-index.ts';
import { takesCalls } from '../../mesh/routing/placement.ts';
import type { Routes } from '../routes/routes.ts';
import type { PodState } from './pod-state.ts';

/** The labels that tell apart the revisions of a Deployment, an Argo Rollout, a StatefulSet or DaemonSet, and a DeploymentConfig. */
const REVISION_LABELS = ['pod-template-hash', 'rollouts-pod-template-hash', 'controller-revision-hash', 'deployment'];

/** Tells which new pods Kubernetes waits for, in order to remove a pod that is in rotation. */
export class Replacements {
  readonly #index: MeshIndex;
  readonly #routes: Routes;
  /**
   * Pods that started while another replica was terminating. A node drain evicts the next replica as soon as they are
   * ready.
   */
  readonly #successors = new WeakSet<PodState>();

  constructor(index: MeshIndex, routes: Routes) {
    this.#index = index;
    this.#routes = routes;
  }

  /**
   * Whether Kubernetes will remove a serving pod once this one is ready. False in a first deployment, in a scale-up,
   * and for a workload that takes no calls.
   */
  wouldReplace(state: PodState, pod: MeshPod): boolean {
    // The index has no gateways. Their pods are few and seldom start, so each is taken for a replacement.
    if (pod.record.gateway) return true;
    const others = this.#otherPodsOfWorkload(pod);
    if (others.some(({ isTerminating }) => isTerminating)) this.#successors.add(state);
    const isOtherRevision = ({ labels }: Member): boolean =>
      REVISION_LABELS.some((label) => labels[label] !== pod.labels[label]);
    return others.some((other) => this.#isInRotation(other) && (isOtherRevision(other) || this.#successors.has(state)));
  }

  #otherPodsOfWorkload({ uid, namespace, workload, record }: MeshPod): Member[] {
    const hasOtherPod = (member: Member): boolean => {
      const pods = this.#index.podsOf(member);
      return pods.size > 1 || !pods.has(uid);
    };
    return record.services
      .flatMap(({ name }) => this.#index.membersNamed(name))
      .filter((member) => member.namespace === namespace && hasOtherPod(member))
      .filter(({ workload: { kind, name } }) => kind === workload.kind && name === workload.name);
  }

  #isInRotation(member: Member): boolean {
    const placement = member.isReady && this.#routes.get(member.name).placements.get(member);
    return placement ? takesCalls(placement) : false;
  }
}

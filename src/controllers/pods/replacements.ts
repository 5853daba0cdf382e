import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import type { Member } from '../../mesh/routing/member.ts';
import type { MeshIndex } from '../../mesh/routing/mesh-index.ts';
import type { Routes } from '../routes/routes.ts';
import type { Successors } from './successors.ts';

/** The labels that tell apart the revisions of a Deployment, an Argo Rollout, a StatefulSet or DaemonSet, and a DeploymentConfig. */
const REVISION_LABELS = ['pod-template-hash', 'rollouts-pod-template-hash', 'controller-revision-hash', 'deployment'];

/** Tells which new pods Kubernetes waits for, in order to remove a pod that serves. */
export class Replacements {
  readonly #index: MeshIndex;
  readonly #routes: Routes;
  /** A node drain evicts the next replica as soon as the successor of the last one is ready. */
  readonly #successors: Successors;

  constructor(index: MeshIndex, routes: Routes, successors: Successors) {
    this.#index = index;
    this.#routes = routes;
    this.#successors = successors;
  }

  /**
   * Whether Kubernetes will remove a serving pod once this one is ready. False in a first deployment, in a scale-up,
   * and for a workload that takes no calls.
   */
  wouldReplace(pod: MeshPod): boolean {
    // The index has no gateways. Their pods are few and seldom start, so each is taken for a replacement.
    if (pod.record.gateway) return true;
    const others = this.#otherPodsOfWorkload(pod);
    // A new leader has not seen the deletion.
    if (others.some(({ isTerminating }) => isTerminating)) this.#successors.add(pod.uid);
    const isOtherRevision = ({ labels }: Member): boolean =>
      REVISION_LABELS.some((label) => labels[label] !== pod.labels[label]);
    return others.some((other) => this.#isServing(other) && (isOtherRevision(other) || this.#successors.has(pod.uid)));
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

  /** A held pod counts, since Kubernetes may route its own Services to it. */
  #isServing(member: Member): boolean {
    const placement = member.isReady && this.#routes.get(member.name).placements.get(member);
    return placement ? placement.role !== 'outbound-only' : false;
  }
}

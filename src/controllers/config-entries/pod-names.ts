import type { MeshView } from '../../kube/cache/mesh-view.ts';
import { type ConsulNamespaces, consulNameOf, shortNameIn, splitName } from '../../mesh/namespaces/names.ts';
import { liveMembersOf } from '../../mesh/pods/mesh-pod.ts';
import type { WatchedPod } from '../../mesh/pods/watched-pod.ts';
import { addTo, removeFrom } from '../../runtime/sets-by-key.ts';

interface PodName {
  uid: string;
  name: string;
  /** The pod runs under the name that it got before `global.enableConsulNamespaces` was changed. */
  isFormer: boolean;
  /** The pod's status shows that it was registered under that former name. A forged record cannot show this. */
  isProvenFormer: boolean;
}

export interface PodNamesListener {
  /** Called when a name gains its first pod or loses its last, under its present or its former name. */
  changed(name: string): void;
  /** The last pod under a former name has gone. */
  switched(): void;
}

/**
 * The names that this cluster's pods have, as they are made now. A pod from before a change of
 * `global.enableConsulNamespaces` runs under a former name, and counts for the name that its successor will have.
 */
export class PodNames {
  readonly #pods: MeshView['pods'];
  readonly #namespaces: ConsulNamespaces | undefined;
  /** By name, the pods' UIDs. */
  readonly #all = new Map<string, Set<string>>();
  readonly #underFormerName = new Map<string, Set<string>>();
  readonly #provenUnderFormerName = new Map<string, Set<string>>();

  constructor(pods: MeshView['pods'], namespaces: ConsulNamespaces | undefined) {
    this.#pods = pods;
    this.#namespaces = namespaces;
  }

  /** Whether any pod still runs under a former name. Also true while that is not known. */
  get hasFormerNames(): boolean {
    return !this.#pods.isSynced || this.#underFormerName.size > 0;
  }

  has(name: string): boolean {
    return this.#all.has(name);
  }

  /** Intentions about the name then hold for its former one too. */
  runsUnderFormerName(name: string): boolean {
    return this.#provenUnderFormerName.has(name);
  }

  /** Tells the listener of changes. Returns a function that unsubscribes. */
  follow(listener: PodNamesListener): () => void {
    const note = (now: WatchedPod | undefined, before: WatchedPod | undefined): void => {
      const names = [...this.#namesOf(before), ...this.#namesOf(now)].map(({ name }) => name);
      const stateOf = (name: string): string => [this.has(name), this.runsUnderFormerName(name)].join();
      const earlier = new Map(names.map((name) => [name, stateOf(name)]));
      const hadFormerNames = this.hasFormerNames;
      this.#index(before, removeFrom);
      this.#index(now, addTo);
      for (const [name, state] of earlier) if (state !== stateOf(name)) listener.changed(name);
      if (hadFormerNames && !this.hasFormerNames) listener.switched();
    };
    for (const pod of this.#pods.values()) note(pod, undefined);
    return this.#pods.onChange(note);
  }

  #index(pod: WatchedPod | undefined, change: typeof addTo<string, string>): void {
    for (const { name, isFormer, isProvenFormer, uid } of this.#namesOf(pod)) {
      change(this.#all, name, uid);
      if (isFormer) change(this.#underFormerName, name, uid);
      if (isProvenFormer) change(this.#provenUnderFormerName, name, uid);
    }
  }

  #namesOf(pod: WatchedPod | undefined): PodName[] {
    if (!pod?.mesh || pod.finished) return [];
    const { namespace, uid, mesh } = pod;
    return mesh.record.services.flatMap(({ name: recorded }) => {
      const shortName = shortNameIn(recorded, namespace);
      // A tenant can edit its pods' records, so a name that claims to be in another namespace is ignored.
      if (splitName(shortName)) return [];
      const name = consulNameOf({ name: shortName, namespace }, this.#namespaces);
      const isFormer = name !== recorded;
      const isProvenFormer =
        isFormer && liveMembersOf(mesh, false).some((member) => member.name === recorded && member.wasRegistered);
      return [{ uid, name, isFormer, isProvenFormer }];
    });
  }
}

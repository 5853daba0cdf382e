import { readConsulFacts } from '../../../consul/config-entries.ts';
import { isConsulError } from '../../../consul/errors.ts';
import type { Owner } from '../../../controllers/catalog/owners.ts';
import { instanceKey, type RegisteredInstance } from '../../../controllers/catalog/registered-instances.ts';
import { failed } from '../../../controllers/config-entries/outcomes.ts';
import { CRDS } from '../../../kube/cache/custom-resources.ts';
import type { Requeue } from '../../../kube/controller/controller.ts';
import type { Problem } from '../../../mesh/config-entries/problem.ts';
import { META } from '../../../mesh/keys.ts';
import { quote } from '../../../runtime/errors.ts';
import type { RegistrationContext } from './context.ts';
import { entryOf } from './entry.ts';
import {
  KnownRegistrations,
  readRegisteredInstances,
  RegistrationWriter,
  rememberedInstance,
} from './known-instances.ts';
import { REGISTRATION_META, registrationOf } from './marks.ts';
import { RegistrationNodes } from './nodes.ts';
import {
  claimsOf,
  duplicateMessage,
  isRegistered,
  REGISTRATION_CRD,
  type Registration,
  REGISTRATIONS,
  type WantedInstance,
} from './resource.ts';
import { RegistrationResourceWriter } from './resource-writer.ts';

const RESTORED: Problem = {
  reason: 'InstanceRestored',
  message: 'The instance was changed or removed in Consul, and is restored from this resource',
};

/** Consul refuses a registration with a server error, so its words are given for both. */
function problemIn(error: unknown): Problem {
  if (!isConsulError(error, 'invalid', 'server-error') || !error.said) return failed(error);
  return { reason: 'ConsulErrorRegistration', message: `Consul refuses this instance: ${error.said}` };
}

const placeOf = ({ spec, id }: WantedInstance): string => instanceKey({ node: spec.node.toLowerCase(), id });

/** Brings one Registration's instance in Consul to its spec. Keys are the resources' names. */
export class RegistrationReconciler {
  readonly #context: RegistrationContext;
  readonly #known = new KnownRegistrations();
  readonly #nodes: RegistrationNodes;
  readonly #consul: RegistrationWriter;
  readonly #kubernetes: RegistrationResourceWriter;
  /** Resources that went before they had a finalizer, or had it taken away. Their instances are still to go. */
  readonly #vanished = new Set<string>();
  /** Undefined until Consul has been read. */
  #datacenter?: string;
  #readFailure?: unknown;

  constructor(context: RegistrationContext) {
    this.#context = context;
    this.#nodes = new RegistrationNodes(context.consul, context.clusterId);
    this.#consul = new RegistrationWriter(context.consul, context.writes);
    this.#kubernetes = new RegistrationResourceWriter(context);
  }

  get hasReadConsul(): boolean {
    return this.#datacenter !== undefined;
  }

  /** The names that have a resource, or whose resource has just gone. */
  keys(): string[] {
    return [...[...this.#context.registrations.values()].map(({ name }) => name), ...this.#vanished];
  }

  noteGone(registration: Registration): void {
    this.#kubernetes.forget(registration);
    this.#vanished.add(registration.name);
  }

  /** The drift pass. Nothing is written until it has succeeded once. */
  async readConsul(signal: AbortSignal): Promise<void> {
    const { consul, clusterId } = this.#context;
    try {
      const datacenter = this.#datacenter ?? (await readConsulFacts(consul, signal)).datacenter;
      await this.#nodes.list(signal);
      await this.#known.refresh(() => readRegisteredInstances(consul, clusterId, signal));
      this.#datacenter = datacenter;
    } catch (error) {
      this.#readFailure = error;
      throw error;
    }
  }

  async reconcile(name: string, signal: AbortSignal): Promise<Requeue> {
    const { registrations, consulK8s } = this.#context;
    if (consulK8s.state !== 'absent') return undefined;
    const registration = registrations.get(undefined, name);
    if (!this.hasReadConsul) {
      // Consul has not been read yet, so a resource whose status says that it is registered keeps that status.
      if (registration && this.#readFailure && !isRegistered(registration))
        await this.#kubernetes.report(registration, failed(this.#readFailure), signal);
      return undefined;
    }
    const owner = this.#known.ensure(name);
    try {
      if (registration && !registration.isDeleting) return await this.#sync(registration, owner, signal);
      if (registration || this.#vanished.has(name)) await this.#delete(registration, owner, signal);
      return undefined;
    } catch (error) {
      if (registration && isConsulError(error)) await this.#kubernetes.report(registration, problemIn(error), signal);
      throw error;
    } finally {
      if (!registration && owner.instances.length === 0) this.#known.forget(owner);
    }
  }

  /** A Registration that is refused keeps whatever instance it has. */
  async #sync(registration: Registration, owner: Owner, signal: AbortSignal): Promise<Requeue> {
    const { name, wanted, invalidBecause = '' } = registration;
    this.#vanished.delete(name);
    const problem = wanted
      ? await this.#problemOf(registration, wanted, signal)
      : { reason: 'InvalidSpec', message: invalidBecause };
    if (problem || !wanted) {
      await this.#kubernetes.report(registration, problem, signal);
      return undefined;
    }
    // Writing a finalizer and a status is slower than writing an instance, so they are requeued behind other instances'
    // writes.
    if (await this.#write(registration, wanted, owner, signal)) return { requeueAfterMs: 0 };
    const finalized = await this.#kubernetes.addFinalizer(registration, signal);
    if (finalized) await this.#kubernetes.report(finalized, undefined, signal);
    return undefined;
  }

  async #problemOf(
    registration: Registration,
    wanted: WantedInstance,
    signal: AbortSignal,
  ): Promise<Problem | undefined> {
    const { datacenter } = wanted.spec;
    if (datacenter && datacenter !== this.#datacenter) {
      const message = `spec.datacenter: this cluster's Consul is ${this.#datacenter}, and not ${quote(datacenter)}; remove the field`;
      return { reason: 'InvalidSpec', message };
    }
    for (const claim of claimsOf(registration)) {
      const holder = this.#holderOf(claim);
      if (holder && holder.name !== registration.name)
        return { reason: 'DuplicateResource', message: duplicateMessage(claim, holder) };
    }
    if (this.#isInPlace(registration)) return undefined;
    // A resource adopts an instance only once, or two clusters with the same manifests would keep taking it from each
    // other.
    return this.#nodes.problemOf(wanted, registration.migrates && !registration.status.lastSyncedTime, signal);
  }

  #isInPlace({ name, wanted }: Registration): boolean {
    return Boolean(wanted && this.#known.named(name)?.instances.some((each) => instanceKey(each) === placeOf(wanted)));
  }

  /** Which of the resources with the same claim gets it: one that has written its instance, or else the oldest. */
  #holderOf(claim: string): Registration | undefined {
    return this.#context.registrations
      .claiming(claim)
      .sort(
        (a, b) =>
          Number(this.#isInPlace(b)) - Number(this.#isInPlace(a)) ||
          a.createdAt.localeCompare(b.createdAt) ||
          a.name.localeCompare(b.name),
      )[0];
  }

  /** Writes the instance if it differs, and returns whether anything was written. */
  async #write(
    registration: Registration,
    wanted: WantedInstance,
    owner: Owner,
    signal: AbortSignal,
  ): Promise<boolean> {
    const entry = entryOf(registration.name, wanted, this.#context.clusterId);
    const { digest } = rememberedInstance(entry.node.Node, entry.service, entry.check !== undefined);
    const [before, place] = [owner.instances, placeOf(wanted)];
    const present = before.find((each) => instanceKey(each) === place);
    if (before.length === 1 && present?.digest === digest) return false;
    const stored = present && (await this.#nodes.instance(present.node, present.id, signal));
    if (stored && stored.Meta?.[REGISTRATION_META.check] !== entry.check?.CheckID)
      await this.#nodes.removeCheckOf(entry.node.Node, stored, signal);
    await this.#consul.apply(owner, [entry], signal, async (unwanted) => {
      const live = await this.#context.kube.get(REGISTRATIONS, { name: registration.name }, signal);
      if (live?.metadata?.generation !== registration.generation) throw new Error('the resource has changed meanwhile');
      return this.#prepareRemoval(owner, unwanted, wanted, signal);
    });
    await this.#removeEmptyNodes(before, signal);
    const wasOurs = registration.status.observedGeneration !== undefined && isRegistered(registration);
    if (wasOurs) this.#kubernetes.warn(registration, RESTORED);
    return true;
  }

  /** Gives the instances that are still the owner's, once their checks are gone. The others are forgotten. */
  async #prepareRemoval(
    owner: Owner,
    unwanted: RegisteredInstance[],
    staying: WantedInstance | undefined,
    signal: AbortSignal,
  ): Promise<RegisteredInstance[]> {
    const ours: RegisteredInstance[] = [];
    for (const instance of unwanted) {
      const stored = await this.#nodes.instance(instance.node, instance.id, signal);
      if (!stored || registrationOf(stored, this.#context.clusterId) !== owner.identity.name) {
        owner.record(new Map([[instanceKey(instance), undefined]]));
        continue;
      }
      const isCheckKept =
        staying?.spec.node.toLowerCase() === instance.node &&
        staying.spec.check?.checkId === stored.Meta?.[REGISTRATION_META.check];
      if (!isCheckKept) await this.#nodes.removeCheckOf(instance.node, stored, signal);
      ours.push({ ...instance, name: stored.Service });
    }
    return ours;
  }

  /**
   * Finishes the deletion of a Registration, asking no cache. If its CRD is being deleted, the instance stays in
   * Consul.
   */
  async #delete(registration: Registration | undefined, owner: Owner, signal: AbortSignal): Promise<void> {
    const { kube, logger } = this.#context;
    const { name } = owner.identity;
    if (!registration && owner.instances.length === 0) return void this.#vanished.delete(name);
    const crd = await kube.get(CRDS, { name: REGISTRATION_CRD }, signal);
    if (!crd || crd.metadata?.deletionTimestamp) {
      logger.info({ registration: name }, 'its CRD is being deleted, so its instance stays in Consul');
    } else {
      const live = await kube.get(REGISTRATIONS, { name }, signal);
      if (live && !live.metadata?.deletionTimestamp) return;
      const before = owner.instances;
      await this.#consul.apply(owner, [], signal, (all) => this.#prepareRemoval(owner, all, undefined, signal));
      if (registration && before.length === 0) await this.#removeUnmarked(registration, owner, signal);
      await this.#removeEmptyNodes(before, signal);
    }
    this.#vanished.delete(name);
    if (registration) await this.#kubernetes.removeFinalizer(registration, signal);
  }

  /** The instance that consul-k8s wrote for a resource that is deleted before we have adopted it. */
  async #removeUnmarked({ wanted, status }: Registration, owner: Owner, signal: AbortSignal): Promise<void> {
    if (!wanted || !status.conditions?.some(({ type, status: is }) => type === 'Registered' && is === 'True')) return;
    const stored = await this.#nodes.instance(wanted.spec.node, wanted.id, signal);
    if (stored?.Service !== wanted.serviceName || stored.Meta?.[META.clusterId]) return;
    owner.setInstances([rememberedInstance(wanted.spec.node, stored, false)]);
    await this.#consul.apply(owner, [], signal);
  }

  async #removeEmptyNodes(former: readonly RegisteredInstance[], signal: AbortSignal): Promise<void> {
    for (const node of new Set(former.map((instance) => instance.node))) {
      const isWanted = (): boolean =>
        [...this.#context.registrations.values()].some(
          ({ wanted, isDeleting }) => !isDeleting && wanted?.spec.node.toLowerCase() === node,
        );
      await this.#nodes.removeIfEmpty(node, isWanted, signal);
    }
  }
}

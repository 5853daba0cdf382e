import { EntryRefused } from '../../consul/config-entries.ts';
import { isConsulError } from '../../consul/errors.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { backendsOf } from '../../mesh/config-entries/backends.ts';
import { UNPRINTABLE } from '../../mesh/config-entries/name-rules.ts';
import type { ConsulFacts } from '../../mesh/config-entries/ownership.ts';
import { type ConfigResource, describeResource, FINALIZER, isSynced } from '../../mesh/config-entries/resource.ts';
import { chooseOwner, duplicateProblem, namespaceProblem, specProblem } from '../../mesh/config-entries/rules.ts';
import { BackendCheck } from './backend-check.ts';
import type { ConfigEntryContext } from './context.ts';
import type { EntryCache } from './entry-cache.ts';
import { EntryWriter } from './entry-writer.ts';
import { degradedBy, failed, refused } from './outcomes.ts';
import { Outdated, ResourceWriter } from './resource-writer.ts';

/** Nothing tells us when Consul is upgraded or a name's home moves, and either can end a refusal. */
const AFTER_REFUSAL: Requeue = { requeueAfterMs: 30_000 };
/** Nothing tells us when a gateway or a service that an entry needs comes or goes. */
const AFTER_BACKEND_CHECK: Requeue = { requeueAfterMs: 15_000 };
const AFTER_OUTDATED: Requeue = { requeueAfterMs: 500 };

/** The one reconciler for all kinds. A key is an entry in Consul, since several resources may name the same one. */
export class ConfigEntryReconciler {
  /** Keys whose write may need another entry to change first. Any change in Consul is a reason to try them again. */
  readonly waiting = new Set<string>();
  readonly #context: ConfigEntryContext;
  readonly #entries: EntryCache;
  readonly #kubernetes: ResourceWriter;
  readonly #consul: EntryWriter;
  readonly #backends: BackendCheck;

  constructor(context: ConfigEntryContext, entries: EntryCache) {
    this.#context = context;
    this.#entries = entries;
    this.#kubernetes = new ResourceWriter(context);
    this.#consul = new EntryWriter(context, entries, this.#kubernetes);
    this.#backends = new BackendCheck(context);
  }

  forget(resource: ConfigResource): void {
    this.#kubernetes.forget(resource);
    this.#consul.forget(resource);
  }

  async reconcile(key: string, signal: AbortSignal): Promise<Requeue> {
    const { resources, consulK8s, policy } = this.#context;
    this.waiting.delete(key);
    const naming = resources
      .naming(key)
      .map((resource) => this.#kubernetes.latest(resource))
      .filter(({ isDeleting, finalizers }) => !isDeleting || finalizers.includes(FINALIZER));
    if (consulK8s.state !== 'free') return this.#standBy(naming);
    const owner = chooseOwner(naming, policy, (resource) => this.#consul.hasWritten(resource));
    if (!owner) return undefined;
    try {
      const requeue = await this.#reconcileOwner(owner, signal).catch(async (error: unknown) => {
        if (isConsulError(error)) await this.#kubernetes.report(owner, failed(error), signal);
        throw error;
      });
      for (const other of naming) if (other !== owner) await this.#reconcileDuplicate(other, owner, signal);
      return requeue ?? (naming.length > 1 ? AFTER_REFUSAL : undefined);
    } catch (error) {
      if (error instanceof Outdated) return AFTER_OUTDATED;
      throw error;
    }
  }

  /** The status is left to consul-k8s too, which would undo any change to it. */
  #standBy(resources: ConfigResource[]): undefined {
    if (this.#context.consulK8s.state !== 'held') return;
    for (const resource of resources) {
      this.#kubernetes.record(
        resource,
        'Normal',
        'StandingBy',
        'consul-injector leaves this to consul-k8s while that runs',
      );
    }
  }

  async #reconcileDuplicate(resource: ConfigResource, owner: ConfigResource, signal: AbortSignal): Promise<void> {
    this.#consul.forget(resource);
    if (resource.isDeleting) await this.#kubernetes.removeFinalizer(resource, signal);
    else await this.#kubernetes.report(resource, duplicateProblem(resource, owner), signal);
  }

  async #reconcileOwner(resource: ConfigResource, signal: AbortSignal): Promise<Requeue> {
    const { kind, key, isDeleting } = resource;
    if (isDeleting && (await this.#keepsEntry(resource, signal))) {
      await this.#kubernetes.removeFinalizer(resource, signal);
      return undefined;
    }
    const problem = isDeleting
      ? undefined
      : (specProblem(resource) ?? namespaceProblem(resource, this.#context.policy));
    if (problem) {
      // An earlier release wrote such names, which can keep proxies from starting and which no real service has.
      if (UNPRINTABLE.test(resource.entryName) && resource.finalizers.includes(FINALIZER))
        await this.#consul.withdraw(resource, signal);
      await this.#kubernetes.report(resource, problem, signal);
      return AFTER_REFUSAL;
    }
    const facts = this.#entries.factsFor(kind);
    if (!facts) {
      // The key comes back with Consul's first answer. Until then, what was synced is taken to be so still.
      const failure = this.#entries.failureOf(kind);
      if (failure && !isSynced(resource)) await this.#kubernetes.report(resource, failed(failure), signal);
      return undefined;
    }
    // The key waits from before the write, since what it needs may arrive while Consul's refusal is on its way.
    this.waiting.add(key);
    try {
      const requeue = isDeleting
        ? await this.#delete(resource, facts, signal)
        : await this.#sync(resource, facts, signal);
      this.waiting.delete(key);
      return requeue;
    } catch (error) {
      if (!(error instanceof EntryRefused && error.kind === 'depends')) this.waiting.delete(key);
      if (error instanceof EntryRefused) {
        await this.#kubernetes.report(resource, refused(resource, error), signal);
        return AFTER_REFUSAL;
      }
      throw error;
    }
  }

  /** Whether a resource that is being deleted goes without its entry. No answer comes from a cache. */
  async #keepsEntry(resource: ConfigResource, signal: AbortSignal): Promise<boolean> {
    const { policy, logger } = this.#context;
    await this.#kubernetes.confirm(resource, signal);
    if (await this.#kubernetes.isCrdBeingDeleted(resource, signal)) {
      logger.info({ resource: describeResource(resource) }, 'its CRD is being deleted, so its entry stays in Consul');
      return true;
    }
    const isRefused = (specProblem(resource) ?? namespaceProblem(resource, policy)) !== undefined;
    if (!isRefused || this.#consul.hasWritten(resource)) return false;
    // Anyone can put the finalizer on a resource that was never allowed to write.
    return !(await this.#consul.hasMarked(resource, signal));
  }

  async #delete(resource: ConfigResource, facts: ConsulFacts, signal: AbortSignal): Promise<Requeue> {
    const requeueAfterMs = this.#consul.lateWrites.remainingMs(resource.uid);
    await this.#consul.delete(resource, facts, signal);
    // A late write would create the entry again, and without its resource nothing would delete it.
    if (requeueAfterMs > 0) return { requeueAfterMs };
    await this.#kubernetes.removeFinalizer(resource, signal);
    return undefined;
  }

  async #sync(resource: ConfigResource, facts: ConsulFacts, signal: AbortSignal): Promise<Requeue> {
    const outcome = await this.#consul.sync(resource, facts, signal);
    // A status costs more than an entry, so a new entry's status waits in the background for other entries' writes.
    if (outcome === 'created') return { requeueAfterMs: 0 };
    if ('reason' in outcome || backendsOf(resource).length === 0) {
      await this.#kubernetes.report(resource, outcome, signal);
      return undefined;
    }
    await this.#kubernetes.report(resource, degradedBy(await this.#backends.problemOf(resource), outcome), signal);
    return AFTER_BACKEND_CHECK;
  }
}

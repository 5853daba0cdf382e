import { BackendSnapshot } from '../../consul/backends.ts';
import { EntryRefused } from '../../consul/config-entries.ts';
import { isConsulError } from '../../consul/errors.ts';
import { NameSnapshot } from '../../consul/name-snapshot.ts';
import { clusterNames } from '../../kube/cache/cluster-names.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { backendsOf } from '../../mesh/config-entries/backends.ts';
import { INTENTIONS_KIND } from '../../mesh/config-entries/kinds.ts';
import { type ClusterNames, namesMentionedBy } from '../../mesh/config-entries/mentions.ts';
import { UNPRINTABLE } from '../../mesh/config-entries/name-rules.ts';
import type { ConsulFacts } from '../../mesh/config-entries/ownership.ts';
import {
  type ConfigResource,
  DEGRADED,
  describeResource,
  FINALIZER,
  isSynced,
  UNMATCHED,
} from '../../mesh/config-entries/resource.ts';
import { chooseOwner, duplicateProblem, problemOf } from '../../mesh/config-entries/rules.ts';
import { namespaceOfWildcard } from '../../mesh/config-entries/translation.ts';
import { misspeltSubsets } from '../../mesh/config-entries/unmatched.ts';
import { CatalogCheck } from './catalog-check.ts';
import type { ConfigEntryContext } from './context.ts';
import type { EntryCache } from './entry-cache.ts';
import { EntryWriter } from './entry-writer.ts';
import type { FormerEntries } from './former-entries.ts';
import { failed, refused, withProblems } from './outcomes.ts';
import { Outdated, ResourceWriter } from './resource-writer.ts';
import { destinationOf } from './wildcard-entries.ts';
import type { Wildcards } from './wildcards.ts';

/** Nothing tells us when Consul is upgraded or a name changes its owner, and either can end a refusal. */
const AFTER_REFUSAL: Requeue = { requeueAfterMs: 30_000 };
/** Nothing tells us when a gateway or a service that an entry needs comes or goes. */
const AFTER_BACKEND_CHECK: Requeue = { requeueAfterMs: 15_000 };
/**
 * Nothing tells us when a name or a subset comes or goes. Nearly every resource refers to one, so this is checked less
 * often.
 */
const AFTER_NAME_CHECK: Requeue = { requeueAfterMs: 30_000 };
const AFTER_OUTDATED: Requeue = { requeueAfterMs: 500 };

export interface ReconcilerParts {
  entries: EntryCache;
  former: FormerEntries;
  /** Undefined with flat names. */
  wildcards: Wildcards | undefined;
}

/** The one reconciler for all kinds. A key is an entry in Consul, since several resources may name the same one. */
export class ConfigEntryReconciler {
  /** Keys whose write may need another entry to change first. Any change in Consul is a reason to try them again. */
  readonly waiting = new Set<string>();
  /** Keys whose last reconcile ended without an error, but could not yet decide anything. */
  readonly unsettled = new Set<string>();
  readonly #context: ConfigEntryContext;
  readonly #entries: EntryCache;
  readonly #former: FormerEntries;
  readonly #wildcards: Wildcards | undefined;
  readonly #kubernetes: ResourceWriter;
  readonly #consul: EntryWriter;
  readonly #clusterNames: ClusterNames;
  readonly #backends: CatalogCheck;
  readonly #names: CatalogCheck;

  constructor(context: ConfigEntryContext, { entries, former, wildcards }: ReconcilerParts) {
    this.#context = context;
    this.#entries = entries;
    this.#former = former;
    this.#wildcards = wildcards;
    this.#kubernetes = new ResourceWriter(context);
    this.#consul = new EntryWriter(context, entries, this.#kubernetes);
    this.#clusterNames = clusterNames(context.mesh, context.resources);
    const { consul } = context;
    this.#backends = new CatalogCheck(context, DEGRADED, (signal) => new BackendSnapshot(consul, signal));
    this.#names = new CatalogCheck(
      context,
      UNMATCHED,
      (signal) => new NameSnapshot(consul, this.#clusterNames, signal),
    );
  }

  forget(resource: ConfigResource): void {
    this.#kubernetes.forget(resource);
    this.#consul.forget(resource);
  }

  async reconcile(key: string, signal: AbortSignal): Promise<Requeue> {
    const { resources, consulK8s } = this.#context;
    this.waiting.delete(key);
    this.unsettled.delete(key);
    const naming = resources
      .naming(key)
      .map((resource) => this.#kubernetes.latest(resource))
      .filter(({ isDeleting, finalizers }) => !isDeleting || finalizers.includes(FINALIZER));
    if (consulK8s.state !== 'absent') return this.#standBy(key, naming);
    try {
      const requeue = await this.#reconcileResources(naming, signal);
      await this.#reconcileUnwritten(key, signal);
      return requeue;
    } catch (error) {
      if (!(error instanceof Outdated)) throw error;
      this.unsettled.add(key);
      return AFTER_OUTDATED;
    }
  }

  async #reconcileResources(naming: ConfigResource[], signal: AbortSignal): Promise<Requeue> {
    const owner = chooseOwner(naming, this.#context.policy, (resource) => this.#consul.hasWritten(resource));
    if (!owner) return undefined;
    const requeue = await this.#reconcileOwner(owner, signal).catch(async (error: unknown) => {
      if (isConsulError(error)) await this.#kubernetes.report(owner, failed(error), signal);
      throw error;
    });
    for (const other of naming) if (other !== owner) await this.#reconcileDuplicate(other, owner, signal);
    return requeue ?? (naming.length > 1 ? AFTER_REFUSAL : undefined);
  }

  /**
   * Updates an entry that no resource has just written. Its sources that come from wildcards must still follow the
   * names that exist.
   */
  async #reconcileUnwritten(key: string, signal: AbortSignal): Promise<void> {
    if (!this.#wildcards) return this.#former.retireInherited(key, signal);
    const destination = destinationOf(key);
    if (destination === undefined) return;
    // Before Consul's first list, a wildcard may only seem to be gone.
    if (!this.#entries.factsFor(INTENTIONS_KIND)) return void this.unsettled.add(key);
    const namespace = namespaceOfWildcard(destination);
    await (namespace ? this.#wildcards.spread(namespace, signal) : this.#wildcards.entries.refresh(key, signal));
  }

  /** The status is left to consul-k8s too, which would undo any change to it. */
  #standBy(key: string, resources: ConfigResource[]): undefined {
    if (this.#context.consulK8s.state !== 'running') return void this.unsettled.add(key);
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
    if (resource.isDeleting) await this.#release(resource, signal);
    else await this.#kubernetes.report(resource, duplicateProblem(resource, owner), signal);
  }

  /**
   * Removes the finalizer of a resource that owns no entry now, after deleting any entry that it wrote before
   * `global.enableConsulNamespaces` was changed.
   */
  async #release(resource: ConfigResource, signal: AbortSignal): Promise<void> {
    // The key comes back with Consul's first answer.
    if (resource.formerName !== undefined && !this.#entries.factsFor(resource.kind)) return;
    if (this.#former.has(resource) && !(await this.#isDeletedWithCrd(resource, signal)))
      await this.#former.remove(resource, signal);
    await this.#kubernetes.removeFinalizer(resource, signal);
  }

  async #reconcileOwner(resource: ConfigResource, signal: AbortSignal): Promise<Requeue> {
    const { kind, key, isDeleting } = resource;
    if (isDeleting && (await this.#isDeletedWithCrd(resource, signal))) {
      await this.#kubernetes.removeFinalizer(resource, signal);
      return undefined;
    }
    if (isDeleting && !(await this.#mayHaveWritten(resource, signal))) {
      await this.#release(resource, signal);
      return undefined;
    }
    const problem = isDeleting ? undefined : problemOf(resource, this.#context.policy);
    if (problem) {
      // An earlier release wrote such names, which can keep proxies from starting and which no real service has.
      if (UNPRINTABLE.test(resource.entryName) && resource.finalizers.includes(FINALIZER))
        await this.#consul.withdraw(resource, signal);
      await this.#consul.withdrawForbidden(resource, signal);
      await this.#kubernetes.report(resource, problem, signal);
      await this.#former.removeIfForeign(resource, signal);
      return AFTER_REFUSAL;
    }
    const facts = this.#entries.factsFor(kind);
    if (!facts) {
      // The key comes back with Consul's first answer. Until then, what was synced is taken to be so still.
      this.unsettled.add(key);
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
      if (!this.#former.isDue(resource)) this.waiting.delete(key);
      return requeue;
    } catch (error) {
      if (!(error instanceof EntryRefused && error.kind === 'depends')) this.waiting.delete(key);
      if (error instanceof EntryRefused) {
        await this.#consul.withdrawForbidden(resource, signal);
        await this.#kubernetes.report(
          resource,
          refused(resource, error, misspeltSubsets(resource, this.#clusterNames.resourceAt)),
          signal,
        );
        return AFTER_REFUSAL;
      }
      throw error;
    }
  }

  /**
   * Whether a terminating resource is being deleted with its CRD, in which case its entries stay in Consul. It asks the
   * API server, not a cache.
   */
  async #isDeletedWithCrd(resource: ConfigResource, signal: AbortSignal): Promise<boolean> {
    await this.#kubernetes.confirm(resource, signal);
    if (!(await this.#kubernetes.isCrdBeingDeleted(resource, signal))) return false;
    const about = { resource: describeResource(resource) };
    this.#context.logger.info(about, 'its CRD is being deleted, so its entry stays in Consul');
    return true;
  }

  /** Anyone can put the finalizer on a resource that was never allowed to write. */
  async #mayHaveWritten(resource: ConfigResource, signal: AbortSignal): Promise<boolean> {
    if (!problemOf(resource, this.#context.policy) || this.#consul.hasWritten(resource)) return true;
    return this.#consul.hasMarked(resource, signal);
  }

  async #delete(resource: ConfigResource, facts: ConsulFacts, signal: AbortSignal): Promise<Requeue> {
    const requeueAfterMs = this.#consul.lateWrites.remainingMs(resource.uid);
    await this.#wildcards?.entries.refresh(resource.key, signal, resource);
    await this.#consul.delete(resource, facts, signal);
    await this.#former.remove(resource, signal);
    await this.#spread(resource, signal);
    // A late write would create the entry again, and without its resource nothing would delete it.
    if (requeueAfterMs > 0) return { requeueAfterMs };
    await this.#kubernetes.removeFinalizer(resource, signal);
    return undefined;
  }

  async #sync(written: ConfigResource, facts: ConsulFacts, signal: AbortSignal): Promise<Requeue> {
    const { entryHooks } = this.#context;
    for (const hook of entryHooks) {
      const refusal = await hook.refusalOf?.(written, signal);
      if (!refusal) continue;
      await this.#kubernetes.report(written, refusal, signal);
      return AFTER_REFUSAL;
    }
    let resource = (await this.#wildcards?.entries.expand(written, signal)) ?? written;
    for (const hook of entryHooks) resource = (await hook.prepare?.(resource, signal)) ?? resource;
    const outcome = await this.#consul.sync(resource, facts, signal);
    // Writing a status is slower than writing an entry, so a new entry's status is requeued behind other entries'
    // writes.
    if (outcome === 'created') return { requeueAfterMs: 0 };
    if ('reason' in outcome) {
      await this.#kubernetes.report(resource, outcome, signal);
      return undefined;
    }
    await this.#spread(resource, signal);
    const hasBackends = backendsOf(written).length > 0;
    const found = await Promise.all(entryHooks.map(async (hook) => hook.problemOf?.(written, signal)));
    const degraded =
      found.find(Boolean) ??
      (hasBackends ? await this.#backends.problemOf(resource) : undefined) ??
      this.#wildcards?.problemOf(resource);
    const unmatched = await this.#names.problemOf(written);
    const kept = await this.#former.retire(resource, signal);
    const message = kept ? `${outcome.message}. ${kept}` : outcome.message;
    await this.#kubernetes.report(resource, withProblems({ ...outcome, message }, { degraded, unmatched }), signal);
    if (hasBackends || kept) return AFTER_BACKEND_CHECK;
    return namesMentionedBy(written).length > 0 ? AFTER_NAME_CHECK : undefined;
  }

  /**
   * For a namespace's `*` destination: waits until the entry of each name in that namespace is updated. Only then does
   * the resource count as synced, or as deleted.
   */
  async #spread({ entryName }: ConfigResource, signal: AbortSignal): Promise<void> {
    const namespace = namespaceOfWildcard(entryName);
    if (namespace) await this.#wildcards?.spread(namespace, signal);
  }
}

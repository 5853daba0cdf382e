import { deregisterService, register } from '../../consul/catalog.ts';
import { isInMesh } from '../../consul/service-names.ts';
import { serversVersion, supports } from '../../consul/version.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { PROXY_SUFFIX } from '../../mesh/catalog/names.ts';
import { SOURCE_META } from '../../mesh/catalog-sync/marks.ts';
import { type Omission, problem } from '../../mesh/catalog-sync/omissions.ts';
import { meshClash, planService, type ServicePlan, type WantedInstance } from '../../mesh/catalog-sync/plan.ts';
import type { Sources } from '../../mesh/catalog-sync/sources.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { ConsulNames } from './consul-names.ts';
import type { SyncContext } from './context.ts';
import { KnownInstances } from './known-instances.ts';
import { ServiceEvents } from './service-events.ts';
import type { SourceCache } from './source-cache.ts';
import { readSyncedInstances, type SyncedInstance, wantedDigest } from './stored-instances.ts';

/** How long a cache gets to catch up with the API server, when the two disagree. */
const CATCH_UP_MS = 2000;
const NO_PLAN: ServicePlan = { name: undefined, instances: [], omissions: [] };

/** Brings one Service's instances in Consul to what Kubernetes says. */
export class ServiceReconciler {
  readonly known = new KnownInstances();
  readonly events: ServiceEvents;
  readonly #context: SyncContext;
  readonly #sources: SourceCache;
  readonly #names: ConsulNames;
  /** Each Service's name in Consul, in lower case, whether or not it has instances. */
  readonly #nameOf = new Map<string, string>();
  #hasNamedPorts = false;

  constructor(context: SyncContext, sources: SourceCache, names: ConsulNames) {
    this.#context = context;
    this.#sources = sources;
    this.#names = names;
    this.events = new ServiceEvents(context.events);
  }

  keysNamed(name: string): string[] {
    const wanted = name.toLowerCase();
    return [...this.#nameOf].filter(([, each]) => each === wanted).map(([key]) => key);
  }

  /** Learns what Consul holds. It must have succeeded once before `reconcile` is called. */
  async readConsul(signal: AbortSignal): Promise<void> {
    const { consul, clusterId, settings } = this.#context;
    // This also fails for a token to which ACLs would show an empty catalog.
    this.#hasNamedPorts = supports(await serversVersion(consul, signal), 'namedPorts');
    await this.known.refresh(() => readSyncedInstances(consul, clusterId, settings.node, signal));
  }

  async reconcile(key: string, signal: AbortSignal): Promise<Requeue> {
    const sources = this.#sources.cached(key);
    const plan = this.#plan(key, sources);
    if (plan.name) this.#nameOf.set(key, plan.name.toLowerCase());
    else this.#nameOf.delete(key);
    const omissions = [...plan.omissions];
    try {
      return await this.#apply(key, plan, omissions, signal);
    } catch (error) {
      omissions.push(problem('SyncFailed', `cannot sync this Service to Consul: ${messageOf(error)}`));
      throw error;
    } finally {
      if (!signal.aborted) this.events.set(key, sources?.service.uid, sources ? omissions : []);
    }
  }

  #plan(key: string, sources: Sources | undefined): ServicePlan {
    const context = { ...this.#context, hasNamedPorts: this.#hasNamedPorts };
    return sources ? planService(sources, context, this.known.of(key).at(-1)?.name) : NO_PLAN;
  }

  /** Registers before it deregisters, so that a name whose instances are all replaced is never empty. */
  async #apply(key: string, plan: ServicePlan, omissions: Omission[], signal: AbortSignal): Promise<Requeue> {
    const known = this.known.of(key);
    const digests = new Map(known.map(({ id, digest }) => [id, digest]));
    const isAdding = plan.instances.some(({ service }) => digests.get(service.ID) === undefined);
    const claim = plan.name === undefined ? undefined : await this.#meshClaim(plan.name, isAdding, signal);
    if (plan.name && claim) omissions.push(problem('NameConflict', meshClash(plan.name)));
    if (claim === 'registered') {
      for (const instance of known) await this.#deregister(instance, signal);
      return undefined;
    }
    for (const instance of plan.instances) {
      if (claim && !digests.has(instance.service.ID)) continue;
      if (digests.get(instance.service.ID) !== wantedDigest(instance)) await this.#register(key, instance, signal);
    }
    const unwanted = lackedBy(plan, known);
    if (unwanted.length === 0) return undefined;
    const confirmed = lackedBy(this.#plan(key, await this.#sources.live(key, signal)), unwanted);
    for (const instance of confirmed) await this.#deregister(instance, signal);
    return confirmed.length < unwanted.length ? { requeueAfterMs: CATCH_UP_MS } : undefined;
  }

  /**
   * `registered` if Consul has the name in the mesh, and `pending` if only a pod here has it so far. Consul is asked
   * only before an instance is added, or on a sign of the mesh, so a change of readiness costs no read.
   */
  async #meshClaim(
    name: string,
    isAdding: boolean,
    signal: AbortSignal,
  ): Promise<'registered' | 'pending' | undefined> {
    const { consul, mesh } = this.#context;
    const hasPod = [name, name.toLowerCase()].some((each) => mesh?.index.membersNamed(each).length);
    const hasProxy = this.#names.tagsOf(name.toLowerCase() + PROXY_SUFFIX) !== undefined;
    if ((isAdding || hasPod || hasProxy) && (await isInMesh(consul, name, signal))) return 'registered';
    return hasPod ? 'pending' : undefined;
  }

  #register(owner: string, wanted: WantedInstance, signal: AbortSignal): Promise<void> {
    const { consul, settings, metrics } = this.#context;
    const { service, check } = wanted;
    const node = { Node: settings.node, Address: '127.0.0.1', NodeMeta: SOURCE_META, SkipNodeUpdate: true };
    const instance = { owner, node: node.Node, id: service.ID, name: service.Service, digest: wantedDigest(wanted) };
    metrics.writes.inc({ operation: 'register' });
    return this.known.register(instance, () =>
      register(consul, { ...node, Service: service, Checks: check && [check] }, signal),
    );
  }

  #deregister(instance: SyncedInstance, signal: AbortSignal): Promise<void> {
    const { consul, metrics } = this.#context;
    metrics.writes.inc({ operation: 'deregister' });
    return this.known.deregister(instance, () => deregisterService(consul, instance.node, instance.id, signal));
  }
}

function lackedBy(plan: ServicePlan, instances: SyncedInstance[]): SyncedInstance[] {
  const wanted = new Set(plan.instances.map(({ service }) => service.ID));
  return instances.filter(({ id }) => !wanted.has(id));
}

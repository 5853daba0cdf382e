import { isInMesh } from '../../consul/service-names.ts';
import { serversVersion, supports } from '../../consul/version.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { PROXY_SUFFIX } from '../../mesh/catalog/names.ts';
import { SOURCE_META } from '../../mesh/catalog-sync/marks.ts';
import { type Omission, problem } from '../../mesh/catalog-sync/omissions.ts';
import { meshClash, planService, type ServicePlan } from '../../mesh/catalog-sync/plan.ts';
import type { Sources } from '../../mesh/catalog-sync/sources.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { Owner } from '../catalog/owners.ts';
import { instanceKey } from '../catalog/registered-instances.ts';
import { ownerKey } from '../catalog/snapshot.ts';
import { StandingEvents } from '../catalog/standing-events.ts';
import { CatalogWriter } from '../catalog/writer.ts';
import type { ConsulNames } from './consul-names.ts';
import type { SyncContext } from './context.ts';
import type { SourceCache } from './source-cache.ts';
import { readSyncedServices, SyncedServices } from './synced-services.ts';

/** How long a cache gets to catch up with the API server, when the two disagree. */
const CATCH_UP_MS = 2000;
const NO_PLAN: ServicePlan = { name: undefined, instances: [], omissions: [] };

/** Brings one Service's instances in Consul to what Kubernetes says. */
export class ServiceReconciler {
  readonly known = new SyncedServices();
  readonly events: StandingEvents;
  readonly #writer: CatalogWriter;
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
    this.events = new StandingEvents(context.events);
    this.#writer = new CatalogWriter(context.consul, context.metrics.writes);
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
    const { known } = this;
    await known.refresh(() => readSyncedServices(consul, clusterId, { nodes: [settings.node], known }, signal));
  }

  async reconcile(key: string, signal: AbortSignal): Promise<Requeue> {
    const [namespace = '', name = ''] = key.split('/');
    const owner = this.known.get(key) ?? this.known.adopt({ namespace, name });
    const sources = this.#sources.cached(key);
    const plan = this.#plan(owner, sources);
    if (plan.name) this.#nameOf.set(key, plan.name.toLowerCase());
    else this.#nameOf.delete(key);
    const omissions = [...plan.omissions];
    try {
      return await this.#apply(owner, plan, omissions, signal);
    } catch (error) {
      omissions.push(problem('SyncFailed', `cannot sync this Service to Consul: ${messageOf(error)}`));
      throw error;
    } finally {
      if (owner.instances.length === 0) this.known.forget(owner);
      const about = { apiVersion: 'v1', kind: 'Service', namespace, name, uid: sources?.service.uid };
      if (!signal.aborted) this.events.set(key, about, sources ? omissions : []);
    }
  }

  #plan(owner: Owner, sources: Sources | undefined): ServicePlan {
    const context = { ...this.#context, hasNamedPorts: this.#hasNamedPorts };
    return sources ? planService(sources, context, owner.instances.at(-1)?.name) : NO_PLAN;
  }

  async #apply(owner: Owner, plan: ServicePlan, omissions: Omission[], signal: AbortSignal): Promise<Requeue> {
    const digests = new Map(owner.instances.map(({ id, digest }) => [id, digest]));
    const isAdding = plan.instances.some(({ service }) => digests.get(service.ID) === undefined);
    const claim = plan.name === undefined ? undefined : await this.#meshClaim(plan.name, isAdding, signal);
    if (plan.name && claim) omissions.push(problem('NameConflict', meshClash(plan.name)));
    if (claim === 'registered') {
      await this.#writer.apply(owner, [], signal);
      return undefined;
    }
    const node = { Node: this.#context.settings.node, Address: '127.0.0.1', NodeMeta: SOURCE_META };
    const entries = plan.instances
      .filter(({ service }) => !claim || digests.has(service.ID))
      .map((each) => ({ ...each, node }));
    let requeue: Requeue;
    await this.#writer.apply(owner, entries, signal, async (unwanted) => {
      const { instances } = this.#plan(owner, await this.#sources.live(ownerKey(owner.identity), signal));
      const live = new Set(instances.map(({ service }) => instanceKey({ node: node.Node, id: service.ID })));
      const confirmed = unwanted.filter((instance) => !live.has(instanceKey(instance)));
      if (confirmed.length < unwanted.length) requeue = { requeueAfterMs: CATCH_UP_MS };
      return confirmed;
    });
    return requeue;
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
}

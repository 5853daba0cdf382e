import { isInMesh } from '../../consul/service-names.ts';
import { serversVersion, supports } from '../../consul/version.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { PROXY_SUFFIX } from '../../mesh/catalog/names.ts';
import { SOURCE_META } from '../../mesh/catalog-sync/marks.ts';
import {
  claimOn,
  isOthersInMesh,
  needsOwnerCheck,
  type NameClaim,
  ownerAmong,
  whyOthersName,
} from '../../mesh/catalog-sync/name-claims.ts';
import { chooseName } from '../../mesh/catalog-sync/names.ts';
import { type Omission, problem } from '../../mesh/catalog-sync/omissions.ts';
import { meshClash, planService, type ServicePlan } from '../../mesh/catalog-sync/plan.ts';
import type { Sources, SyncedService } from '../../mesh/catalog-sync/sources.ts';
import { nameAccessOf } from '../../mesh/owners/owner.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { Owner } from '../catalog/owners.ts';
import { instanceKey } from '../catalog/registered-instances.ts';
import { ownerKey } from '../catalog/snapshot.ts';
import { OngoingEvents } from '../catalog/ongoing-events.ts';
import { CatalogWriter } from '../catalog/writer.ts';
import type { ConsulNames } from './consul-names.ts';
import type { SyncContext } from './context.ts';
import { NameOwners } from './name-owners.ts';
import { whyTakenInConsul } from './outside-claims.ts';
import type { SourceCache } from './source-cache.ts';
import { readSyncedServices, SyncedServices } from './synced-services.ts';

/** How long a cache gets to catch up with the API server, when the two disagree. */
const CATCH_UP_MS = 2000;
const NO_PLAN: ServicePlan = { name: undefined, instances: [], omissions: [] };

/** Brings one Service's instances in Consul to what Kubernetes says. */
export class ServiceReconciler {
  readonly known = new SyncedServices();
  readonly events: OngoingEvents;
  readonly owners: NameOwners;
  readonly #writer: CatalogWriter;
  readonly #context: SyncContext;
  readonly #sources: SourceCache;
  readonly #names: ConsulNames;
  readonly #enqueue: (key: string) => void;
  /** The versions of Services for which the other Services of the same name have already been queued. */
  readonly #announced = new WeakSet<SyncedService>();
  #hasNamedPorts = false;

  constructor(context: SyncContext, sources: SourceCache, names: ConsulNames, enqueue: (key: string) => void) {
    this.#context = context;
    this.#sources = sources;
    this.#names = names;
    this.#enqueue = enqueue;
    this.owners = new NameOwners(context.kube, context.settings.ownNamespace);
    this.events = new OngoingEvents(context.events);
    this.#writer = new CatalogWriter(context.consul, context.metrics.writes);
  }

  /** Learns what Consul holds. It must have succeeded once before `reconcile` is called. */
  async readConsul(signal: AbortSignal): Promise<void> {
    const { consul, clusterId, settings } = this.#context;
    // This also fails for a token to which ACLs would show an empty catalog.
    this.#hasNamedPorts = supports(await serversVersion(consul, signal), 'namedPorts');
    const { known } = this;
    await known.refresh(() => readSyncedServices(consul, clusterId, { nodes: [settings.node], known }, signal));
  }

  /** Call it after the first `readConsul`, or a name would go to whichever Service is reconciled first. */
  async learnNames(signal: AbortSignal): Promise<void> {
    await this.owners.load(signal);
    for (const key of this.#sources.keys()) {
      const service = this.#sources.service(key);
      const currentName = this.known.get(key)?.instances.at(-1)?.name;
      this.owners.ask(key, service && chooseName(service, this.#context.settings, currentName).name);
    }
  }

  async reconcile(key: string, signal: AbortSignal): Promise<Requeue> {
    const [nameBefore, service] = [this.owners.nameOf(key), this.#sources.service(key)];
    const requeue = await this.#sync(key, signal);
    const names = [nameBefore, this.owners.nameOf(key)].filter((name) => name !== undefined);
    // A Service that has changed may have given up its name, or shared it.
    if (!service || !this.#announced.has(service)) {
      const namespace = key.slice(0, key.indexOf('/') + 1);
      for (const other of names.flatMap((name) => this.owners.keysNamed(name))) {
        if (!other.startsWith(namespace)) this.#enqueue(other);
      }
    }
    if (service) this.#announced.add(service);
    await this.owners.store(names, signal);
    return requeue;
  }

  async #sync(key: string, signal: AbortSignal): Promise<Requeue> {
    const [namespace = '', name = ''] = key.split('/');
    const owner = this.known.get(key) ?? this.known.adopt({ namespace, name });
    const sources = this.#sources.cached(key);
    const plan = this.#plan(owner, sources);
    this.owners.ask(key, plan.name);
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
    const claim =
      plan.name === undefined
        ? undefined
        : await this.#meshClaim(plan.name, owner.identity.namespace, isAdding, signal);
    const conflict =
      plan.name && (claim ? meshClash(plan.name) : await this.#whyTaken(plan.name, owner, isAdding, signal));
    if (conflict) omissions.push(problem('NameConflict', conflict));
    if (claim === 'registered') {
      await this.#writer.apply(owner, [], signal);
      return undefined;
    }
    const node = { Node: this.#context.settings.node, Address: '127.0.0.1', NodeMeta: SOURCE_META };
    const entries = plan.instances
      .filter(({ service }) => !conflict || digests.has(service.ID))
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

  /** Why the name is not for this Service's namespace, if so. */
  async #whyTaken(
    name: string,
    { identity: { namespace } }: Owner,
    isAdding: boolean,
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const { consul, settings } = this.#context;
    const claims = this.owners.keysNamed(name).flatMap((key): NameClaim[] => {
      const service = this.#sources.service(key);
      return service ? [claimOn(name, service, this.known.get(key)?.instances)] : [];
    });
    const owner = ownerAmong(claims, this.owners.ownerOf(name));
    if (owner !== undefined) this.owners.setOwner(name, owner);
    const refusal = whyOthersName(name, namespace, { owner, claims }, settings);
    if (refusal || !isAdding || !needsOwnerCheck(namespace, claims, settings)) return refusal;
    return whyTakenInConsul(consul, name, namespace, signal);
  }

  /**
   * `registered` if Consul has the name in the mesh, and `pending` if only a pod here, or its owner, has it. Consul is asked
   * only before an instance is added, or on a sign of the mesh, so a change of readiness costs no read.
   */
  async #meshClaim(
    name: string,
    namespace: string,
    isAdding: boolean,
    signal: AbortSignal,
  ): Promise<'registered' | 'pending' | undefined> {
    const { consul } = this.#context;
    const isForPods = [name, name.toLowerCase()].some((each) => this.#isForPods(each, namespace));
    const hasProxy = this.#names.tagsOf(name.toLowerCase() + PROXY_SUFFIX) !== undefined;
    if ((isAdding || isForPods || hasProxy) && (await isInMesh(consul, name, signal))) return 'registered';
    return isForPods ? 'pending' : undefined;
  }

  /**
   * Whether the name is reserved for injected pods. A pod that is refused the name does not count, or a forged record
   * could keep a Service from being synced.
   */
  #isForPods(name: string, namespace: string): boolean {
    const { mesh, settings } = this.#context;
    if (!mesh) return false;
    const members = mesh.index.membersNamed(name);
    const stored = mesh.index.storedRoute(name)?.owner;
    const owner = stored ?? (members.length > 0 ? mesh.forecast().route(name).owner : undefined);
    return (
      members.some((member) => nameAccessOf(owner, member) !== 'refused') || isOthersInMesh(owner, namespace, settings)
    );
  }
}

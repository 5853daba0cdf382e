import { type Backend, backendsOf, missingBackendsProblem } from '../mesh/config-entries/backends.ts';
import type { ConfigResource } from '../mesh/config-entries/resource.ts';
import type { Problem } from '../mesh/config-entries/problem.ts';
import { valuesAt } from '../mesh/config-entries/spec-fields.ts';
import type { ConsulClient, ConsulRequest } from './client.ts';
import { type DefaultIntention, readDefaultIntention } from './default-intention.ts';
import { isPeerBackendThere, type PeerReads } from './peer-backends.ts';
import { listPeeringsIfAllowed, type Peering } from './peerings.ts';

interface ChainTarget {
  Service: string;
  Datacenter?: string;
  Peer?: string;
}

/**
 * Checks whether anything runs behind config entries. Each question is put to Consul once, however many entries ask it.
 */
export class BackendSnapshot {
  readonly #consul: ConsulClient;
  readonly #signal: AbortSignal;
  readonly #answers = new Map<string, Promise<unknown>>();
  #default?: Promise<DefaultIntention>;
  #peerings?: Promise<Peering[] | undefined>;
  readonly #peerReads: PeerReads = {
    get: (path, query) => this.#get(path, query),
    peerings: () => (this.#peerings ??= listPeeringsIfAllowed(this.#consul, this.#signal)),
    allowsByDefault: async () => (await (this.#default ??= readDefaultIntention(this.#consul, this.#signal))).allows,
  };

  constructor(consul: ConsulClient, signal: AbortSignal) {
    this.#consul = consul;
    this.#signal = signal;
  }

  /**
   * The problem of a resource that sends calls to something that does not run, if so. Most resources need nothing, and
   * cost no call.
   */
  async problemOf(resource: ConfigResource): Promise<Problem | undefined> {
    const backends = backendsOf(resource);
    const areThere = await Promise.all(backends.map((backend) => this.#isThere(backend)));
    return missingBackendsProblem(
      backends.filter((_, position) => !areThere[position]),
      resource,
    );
  }

  async #isThere(backend: Backend): Promise<boolean> {
    if (backend.type === 'peer') return isPeerBackendThere(this.#peerReads, backend);
    if (backend.type === 'mesh-gateway') return (await this.#runningGateways(backend.type)).length > 0;
    if (backend.type === 'service') return this.#leadsToInstances(backend.name);
    if (backend.type === 'gateway-for-destination') return this.#isLinked(backend.name);
    return this.#isRunningGateway(backend.type, backend.name);
  }

  async #isRunningGateway(kind: string, name: string): Promise<boolean> {
    const path = `/v1/health/service/${encodeURIComponent(name)}`;
    const instances = await this.#get<{ Service: { Kind?: string } }[]>(path, { passing: 'true' });
    return instances?.some(({ Service }) => Service.Kind === kind) ?? false;
  }

  async #runningGateways(kind: string): Promise<string[]> {
    const names = await this.#serviceNames(`ServiceKind == "${kind}"`);
    const areRunning = await Promise.all(names.map((name) => this.#isRunningGateway(kind, name)));
    return names.filter((_, position) => areRunning[position]);
  }

  async #isLinked(destination: string): Promise<boolean> {
    const running = await this.#runningGateways('terminating-gateway');
    if (running.length === 0) return false;
    const entries = (await this.#get<{ Name: string }[]>('/v1/config/terminating-gateway')) ?? [];
    const linked = entries
      .filter(({ Name }) => running.includes(Name))
      .flatMap((entry) => valuesAt(entry, 'Services.Name'));
    return linked.includes(destination) || linked.includes('*');
  }

  /** A name with no instance of its own may redirect, split or fail over to others. Remote ones cannot be judged. */
  async #leadsToInstances(name: string): Promise<boolean> {
    const registered = await this.#serviceNames();
    if (registered.includes(name)) return true;
    type Answer = { Chain: { Datacenter: string; Targets: Record<string, ChainTarget> } };
    const chain = (await this.#get<Answer>(`/v1/discovery-chain/${encodeURIComponent(name)}`))?.Chain;
    return Object.values(chain?.Targets ?? {}).some(
      ({ Service, Datacenter, Peer }) =>
        Boolean(Peer) || Datacenter !== chain?.Datacenter || registered.includes(Service),
    );
  }

  async #serviceNames(filter?: string): Promise<string[]> {
    return Object.keys((await this.#get<object>('/v1/catalog/services', { filter })) ?? {});
  }

  #get<T>(path: string, query?: ConsulRequest['query']): Promise<T | null> {
    const question = JSON.stringify([path, query]);
    const answer = this.#answers.get(question) ?? this.#consul.get(path, this.#signal, query);
    this.#answers.set(question, answer);
    return answer as Promise<T | null>;
  }
}

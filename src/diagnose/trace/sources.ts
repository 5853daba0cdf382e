import type { V1Pod } from '@kubernetes/client-node';
import { hiddenByAcls, type StoredService } from '../../consul/catalog.ts';
import type { ConsulClient, ConsulRequest } from '../../consul/client.ts';
import { readEntry } from '../../consul/config-entries.ts';
import { type DefaultIntention, readDefaultIntention } from '../../consul/default-intention.ts';
import { listTokens, type TokenSummary } from '../../consul/tokens.ts';
import { apiOf } from '../../kube/cache/config-resources.ts';
import { hasStatus, type KubeClient, type Selection } from '../../kube/client.ts';
import { ENDPOINT_SLICES, PODS, type Resource, SERVICES } from '../../kube/resources.ts';
import { isAddressEntry } from '../../mesh/catalog/address-entries.ts';
import type { StoredEntry } from '../../mesh/config-entries/entry.ts';
import { type InboundSettings, inboundSettings } from '../../mesh/config-entries/inbound-settings.ts';
import type { ConfigKind } from '../../mesh/config-entries/kinds.ts';
import { type ConfigResource, readResource } from '../../mesh/config-entries/resource.ts';
import { INJECTED_PODS } from '../../mesh/pods/watched-pod.ts';
import { type ServiceFacts, serviceFacts } from '../../mesh/routing/cluster-facts.ts';
import { consulReader } from '../consul-reader.ts';
import type { Installation } from '../installation.ts';
import { LiveRouting } from '../live-routing.ts';
import { Memo } from '../memo.ts';
import type { NameSpelling } from '../name-spelling.ts';
import { readStoredRoutes, type StoredRoutes } from '../stored-routes.ts';
import { labelSelectorOf, listOnce, MAX_PODS_READ, UNFINISHED } from '../workloads.ts';
import type { DiscoveryChain } from './mesh/chain.ts';

/** A proxy in Consul's catalog, with its checks. */
export interface ProxyInstance {
  Service: StoredService;
  Checks: { Status: string; Output: string }[];
}

/**
 * All that a trace reads from the API server and Consul. No method's calls grow with the size of the cluster,
 * and each answer is asked for only once.
 */
export class Sources {
  readonly kube: KubeClient;
  readonly names: NameSpelling;
  readonly signal: AbortSignal;
  /** Another cluster, for calls that cross to it as a peer. */
  peer?: Sources;
  readonly #installation: Promise<Installation>;
  readonly #memo = new Memo();

  constructor(kube: KubeClient, installation: Promise<Installation>, names: NameSpelling, signal: AbortSignal) {
    this.kube = kube;
    this.signal = signal;
    this.names = names;
    this.#installation = installation;
  }

  installation(): Promise<Installation> {
    return this.#installation;
  }

  consul(): Promise<ConsulClient> {
    return this.#memo.once(['consul'], async () => consulReader(await this.installation(), this.signal));
  }

  list<T>(resource: Resource<T>, selection: Selection & { limit?: number }): Promise<T[]> {
    return this.#memo.once([resource, selection], () => listOnce(this.kube, resource, selection, this.signal));
  }

  pod(namespace: string, name: string): Promise<V1Pod | undefined> {
    return this.#memo.once(['pod', namespace, name], () => this.kube.get(PODS, { namespace, name }, this.signal));
  }

  pods(selection: Selection): Promise<V1Pod[]> {
    return this.list(PODS, { fieldSelector: UNFINISHED, ...selection, limit: MAX_PODS_READ });
  }

  /** Running pods are listed apart, so that a crowd of pending ones cannot push them past the limit. */
  async podsBehind({ namespace, selector }: ServiceFacts): Promise<V1Pod[]> {
    const labelSelector = labelSelectorOf({ matchLabels: selector });
    if (!labelSelector) return [];
    const phases = ['status.phase=Running', `status.phase!=Running,${UNFINISHED}`];
    const lists = await Promise.all(
      phases.map((fieldSelector) => this.pods({ namespace, labelSelector, fieldSelector })),
    );
    return lists.flat();
  }

  /** The Services that are named like a name in Consul: in its namespace if it has one, and otherwise in all. */
  async servicesNamed(consulName: string): Promise<ServiceFacts[]> {
    const { name, namespace } = this.names.split(consulName);
    return (await this.list(SERVICES, { namespace, fieldSelector: `metadata.name=${name}` })).map(serviceFacts);
  }

  routes(): Promise<StoredRoutes> {
    return this.#memo.once(['routes'], async () => readStoredRoutes(await this.installation(), this.signal));
  }

  /**
   * Computes the routing of one namespace. The pods `concerned`, which `service` leads to, are included even if the
   * list of the namespace's pods is cut short.
   */
  async routing(namespace: string, concerned: V1Pod[], service?: ServiceFacts): Promise<LiveRouting> {
    const labelSelector = `kubernetes.io/service-name=${service?.name}`;
    const [neighbours, services, slices, routes, { settings }] = await Promise.all([
      this.pods({ ...INJECTED_PODS, namespace }),
      this.list(SERVICES, { namespace }),
      service ? this.list(ENDPOINT_SLICES, { namespace, labelSelector }) : [],
      this.routes(),
      this.installation(),
    ]);
    return new LiveRouting({
      pods: [...neighbours, ...concerned],
      services: services.map(serviceFacts),
      // A pod that was not read would be taken for one outside the mesh.
      slices: concerned.length < MAX_PODS_READ ? slices : [],
      routes,
      sharedNames: settings.sharedNames,
    });
  }

  /** The config resources of a kind. There are none if it has no CRD. */
  async resources(kind: ConfigKind): Promise<ConfigResource[]> {
    const objects = await this.list(apiOf(kind), {}).catch((error: unknown) => {
      if (hasStatus(error, 404)) return [];
      throw error;
    });
    return objects.map((object) => readResource(kind, object, this.names.namespaces));
  }

  /** Sends a GET to Consul. Throws if ACLs hid part of the answer. */
  fromConsul<T>(path: string, query?: ConsulRequest['query']): Promise<T> {
    return this.#ask({ method: 'GET', path, query });
  }

  /** `protocol` is the one that a caller speaks in place of the name's own. Consul takes it in a POST, and stores nothing. */
  async chain(name: string, protocol?: string): Promise<DiscoveryChain> {
    const path = `/v1/discovery-chain/${encodeURIComponent(name)}`;
    const request: ConsulRequest = protocol
      ? { method: 'POST', path, body: { OverrideProtocol: protocol } }
      : { method: 'GET', path };
    return (await this.#ask<{ Chain: DiscoveryChain }>(request)).Chain;
  }

  /** The name's proxies, healthy or not, with proxy-defaults and service-defaults merged in. */
  async proxies(name: string, filter?: string): Promise<ProxyInstance[]> {
    return (await this.instancesAndAddressEntries(name, filter)).filter(({ Service }) => !isAddressEntry(Service));
  }

  async instancesAndAddressEntries(name: string, filter?: string): Promise<ProxyInstance[]> {
    const query = { 'merge-central-config': '', filter: filter || undefined };
    return (
      (await this.fromConsul<ProxyInstance[] | null>(`/v1/health/connect/${encodeURIComponent(name)}`, query)) ?? []
    );
  }

  entry(kind: string, name: string): Promise<StoredEntry | undefined> {
    return this.#memo.once(['entry', kind, name], async () => readEntry(await this.consul(), kind, name, this.signal));
  }

  async inboundSettings(name: string): Promise<InboundSettings> {
    const entries = await Promise.all([this.entry('service-defaults', name), this.entry('proxy-defaults', 'global')]);
    return inboundSettings(...entries);
  }

  defaultIntention(): Promise<DefaultIntention> {
    return this.#memo.once(['default intention'], async () => readDefaultIntention(await this.consul(), this.signal));
  }

  tokens(authMethod: string): Promise<TokenSummary[]> {
    return this.#memo.once(['tokens', authMethod], async () =>
      listTokens(await this.consul(), { authMethod }, this.signal),
    );
  }

  #ask<T>(request: ConsulRequest): Promise<T> {
    return this.#memo.once([request], async () => {
      const { body, filtered } = await (await this.consul()).request<T>(request, this.signal);
      if (filtered) throw hiddenByAcls();
      return body;
    });
  }
}

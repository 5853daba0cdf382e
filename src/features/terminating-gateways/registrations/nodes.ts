import {
  type CatalogNode,
  deregisterNode,
  filterText,
  hiddenByAcls,
  listNodes,
  nodeChecks,
  nodeServices,
  type StoredService,
} from '../../../consul/catalog.ts';
import type { ConsulClient } from '../../../consul/client.ts';
import { ignoring } from '../../../consul/errors.ts';
import { SOURCE_META, SYNC_META } from '../../../mesh/catalog-sync/marks.ts';
import type { Problem } from '../../../mesh/config-entries/problem.ts';
import { MIGRATE_ANNOTATION } from '../../../mesh/config-entries/resource.ts';
import { META } from '../../../mesh/keys.ts';
import { quote } from '../../../runtime/errors.ts';
import { NODE_MARK, REGISTRATION_META } from './marks.ts';
import type { WantedInstance } from './resource.ts';

/** The check that Consul gives each node that has an agent. */
export const AGENT_CHECK = 'serfHealth';

/** The nodes of pods and of synced Services, ours and consul-k8s's, whose controllers remove what they do not know. */
export function isKubernetesNode({ Address, Meta }: CatalogNode): boolean {
  const isSyncNode = Meta?.[SYNC_META.source] === SOURCE_META[SYNC_META.source] && Address === '127.0.0.1';
  return isSyncNode || Meta?.[META.syntheticNode] === 'true';
}

interface NodeContents {
  /** Why no Registration may use the node, if so. */
  takenBy?: string;
  /** By id in lower case. */
  instances: Map<string, StoredService>;
}

/** The nodes that Registrations name, and what others have on them. */
export class RegistrationNodes {
  readonly #consul: ConsulClient;
  readonly #clusterId: string;
  /** In lower case. */
  #existing = new Set<string>();
  readonly #contents = new Map<string, Promise<NodeContents>>();

  constructor(consul: ConsulClient, clusterId: string) {
    this.#consul = consul;
    this.#clusterId = clusterId;
  }

  /** Until the next call, each node is read at most once, and one that is not in this list is taken to be empty. */
  async list(signal: AbortSignal): Promise<void> {
    const { nodes, filtered } = await listNodes(this.#consul, {}, signal);
    // A whole list has the servers in it. Consul does not tell a caller with no token that it has hidden them.
    if (filtered || nodes.length === 0) throw hiddenByAcls();
    this.#existing = new Set(nodes.map(({ Node }) => Node.toLowerCase()));
    this.#contents.clear();
  }

  /** Why the instance may not be written. One that nobody has marked is adopted, as consul-k8s marks none. */
  async problemOf(wanted: WantedInstance, mayAdopt: boolean, signal: AbortSignal): Promise<Problem | undefined> {
    const { spec, id } = wanted;
    const node = spec.node.toLowerCase();
    if (!this.#existing.has(node)) return undefined;
    const reading = this.#contents.get(node) ?? this.#read(node, signal);
    this.#contents.set(node, reading);
    const { takenBy, instances } = await reading.catch((error: unknown) => {
      this.#contents.delete(node);
      throw error;
    });
    if (takenBy) {
      const message = `spec.node: the node ${quote(spec.node)} belongs to ${takenBy}; name a node of its own`;
      return { reason: 'NodeTaken', message };
    }
    const found = instances.get(id.toLowerCase());
    const cluster = found?.Meta?.[META.clusterId];
    const taken = `the node ${quote(spec.node)} already has an instance ${quote(id)}`;
    if (found?.Kind)
      return { reason: 'InstanceTaken', message: `${taken}, a ${found.Kind}; give another spec.service.id` };
    if (!cluster || cluster === this.#clusterId || mayAdopt) return undefined;
    const message = `${taken}, from the cluster ${cluster}; give another spec.service.id, or to replace that instance, create this resource with the annotation ${MIGRATE_ANNOTATION}=true`;
    return { reason: 'InstanceTaken', message };
  }

  /** Reads an instance as Consul has it now. */
  async instance(node: string, id: string, signal: AbortSignal): Promise<StoredService | undefined> {
    const { services, filtered } = await nodeServices(
      this.#consul,
      node,
      { filter: `ID == ${filterText(id)}` },
      signal,
    );
    if (filtered) throw hiddenByAcls();
    return services.find(({ ID }) => ID === id);
  }

  /** Consul keeps an instance's old check beside a new one, and keeps a check of the node when the instance goes. */
  async removeCheckOf(node: string, { Meta }: StoredService, signal: AbortSignal): Promise<void> {
    const CheckID = Meta?.[REGISTRATION_META.check];
    // With no id, Consul would remove the whole node.
    if (!CheckID) return;
    const request = { method: 'PUT', path: '/v1/catalog/deregister', body: { Node: node, CheckID } } as const;
    await ignoring(this.#consul.request(request, signal), 'not-found');
  }

  /**
   * Removes an empty node, but only one that a Registration of this cluster wrote. `isWanted` is asked last, just
   * before the removal.
   */
  async removeIfEmpty(name: string, isWanted: () => boolean, signal: AbortSignal): Promise<void> {
    if (isWanted()) return;
    const { node, services, filtered } = await nodeServices(this.#consul, name, {}, signal);
    if (filtered || services.length > 0 || node?.Meta?.[NODE_MARK] !== this.#clusterId || isWanted()) return;
    await deregisterNode(this.#consul, name, signal);
  }

  async #read(name: string, signal: AbortSignal): Promise<NodeContents> {
    const [{ node, services, filtered }, checks] = await Promise.all([
      nodeServices(this.#consul, name, {}, signal),
      nodeChecks(this.#consul, name, { filter: `CheckID == "${AGENT_CHECK}"` }, signal),
    ]);
    if (filtered) throw hiddenByAcls();
    const instances = new Map(services.map((service) => [service.ID.toLowerCase(), service]));
    if (checks.length > 0)
      return { takenBy: 'a Consul agent, which removes instances that it does not know', instances };
    return {
      takenBy: node && isKubernetesNode(node) ? "a cluster's pods or synced Services" : undefined,
      instances,
    };
  }
}

import {
  type CatalogNode,
  deregisterNode,
  hiddenByAcls,
  listNodes,
  nodeServices,
  type StoredService,
} from '../../consul/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { isConsulError } from '../../consul/errors.ts';
import { deleteToken, type TokenSummary } from '../../consul/tokens.ts';
import { collectFailures } from '../../runtime/concurrency.ts';
import { inTurns } from '../../runtime/turns.ts';
import type { Liveness } from '../pods/liveness.ts';
import { describePod, type PodName } from '../../mesh/pods/watched-pod.ts';

type Instance = { kind: 'instance'; id: string; service: string; node: string; index: number };
type Candidate = (Instance | { kind: 'token'; id: string }) & { pod: PodName };

/** Something in Consul that has outlived what it stood for. A token's `id` is its accessor, which is no secret. */
export type Orphan = (Candidate | Instance | { kind: 'node'; id: string }) & { why: string };

/** Which entries a search covers, and how it learns whether their pods are gone. */
export interface Scope {
  podOfInstance(service: StoredService, node: CatalogNode): PodName | undefined;
  podOfToken(token: TokenSummary): PodName | undefined;
  /** A pod that is known to be alive needs no read from the API server. */
  isKnownAlive(pod: PodName): boolean;
  checkLiveness(pod: PodName, signal: AbortSignal): Promise<Liveness>;
  /** Why an instance that is no pod's should be removed, or undefined if it must stay. */
  whyInstanceIsOrphaned?(service: StoredService, signal: AbortSignal): Promise<string | undefined>;
  /** Why an empty node should be removed, or undefined if it must stay. */
  whyNodeIsOrphaned(node: CatalogNode, signal: AbortSignal): Promise<string | undefined>;
}

export interface Findings {
  orphans: Orphan[];
  /** What could not be read or confirmed. Whatever it concerned is left alone. */
  failures: unknown[];
}

/** Reads Consul first and asks Kubernetes last. In the other order, a new pod's entries would look like orphans. */
export class OrphanSearch {
  readonly #consul: ConsulClient;
  readonly #scope: Scope;
  readonly #byPod = new Map<string, { pod: PodName; candidates: Candidate[] }>();
  readonly #withoutPod = new Map<Instance, StoredService>();
  /** The nodes that were read whole, with the number of instances on each. */
  readonly #nodes = new Map<CatalogNode, number>();
  readonly #failures: unknown[] = [];

  constructor(consul: ConsulClient, scope: Scope) {
    this.#consul = consul;
    this.#scope = scope;
  }

  get hasReadAll(): boolean {
    return this.#failures.length === 0;
  }

  /** The nodes that have all of this meta. */
  async listNodes(meta: Record<string, string>, signal: AbortSignal): Promise<CatalogNode[]> {
    const { nodes, filtered } = await listNodes(this.#consul, meta, signal);
    if (filtered) this.#failures.push(hiddenByAcls());
    return nodes;
  }

  async addNodes(nodes: CatalogNode[], signal: AbortSignal): Promise<void> {
    const read = async (node: CatalogNode): Promise<void> => {
      const { services, filtered } = await nodeServices(this.#consul, node.Node, {}, signal);
      // Removing a node also removes the instances on it that ACLs hide from us.
      if (filtered) this.#failures.push(hiddenByAcls());
      else this.#nodes.set(node, services.length);
      for (const service of services) {
        const pod = this.#scope.podOfInstance(service, node);
        const { ID: id, Service: name, ModifyIndex: index } = service;
        const instance: Instance = { kind: 'instance', id, service: name, node: node.Node, index };
        if (pod) this.#addCandidate({ ...instance, pod });
        else if (this.#scope.whyInstanceIsOrphaned) this.#withoutPod.set(instance, service);
      }
    };
    this.#failures.push(...(await collectFailures(nodes, read, signal)));
  }

  async addTokens(tokens: TokenSummary[]): Promise<void> {
    await inTurns(tokens, (token) => {
      const pod = this.#scope.podOfToken(token);
      if (pod) this.#addCandidate({ kind: 'token', id: token.AccessorID, pod });
    });
  }

  async confirm(signal: AbortSignal): Promise<Findings> {
    const orphans: Orphan[] = [];
    const deadOn = new Map<string, number>();
    const add = (orphan: Orphan): void => {
      orphans.push(orphan);
      if (orphan.kind === 'instance') deadOn.set(orphan.node, (deadOn.get(orphan.node) ?? 0) + 1);
    };
    const confirmPod = async ({ pod, candidates }: { pod: PodName; candidates: Candidate[] }): Promise<void> => {
      const liveness = await this.#scope.checkLiveness(pod, signal);
      if (liveness.kind === 'alive') return;
      for (const candidate of candidates) add({ ...candidate, why: `pod ${describePod(pod)} ${liveness.why}` });
    };
    const confirmInstance = async ([instance, service]: [Instance, StoredService]): Promise<void> => {
      const why = await this.#scope.whyInstanceIsOrphaned?.(service, signal);
      if (why) add({ ...instance, why });
    };
    const confirmNode = async ([node, instances]: [CatalogNode, number]): Promise<void> => {
      if (instances > (deadOn.get(node.Node) ?? 0)) return;
      const why = await this.#scope.whyNodeIsOrphaned(node, signal);
      if (why) orphans.push({ kind: 'node', id: node.Node, why });
    };
    const unconfirmedPods = await collectFailures(this.#byPod.values(), confirmPod, signal);
    const unconfirmedInstances = await collectFailures(this.#withoutPod, confirmInstance, signal);
    const unconfirmedNodes = await collectFailures(this.#nodes, confirmNode, signal);
    return { orphans, failures: [this.#failures, unconfirmedPods, unconfirmedInstances, unconfirmedNodes].flat() };
  }

  #addCandidate(candidate: Candidate): void {
    const { pod } = candidate;
    if (this.#scope.isKnownAlive(pod)) return;
    const key = `${describePod(pod)} ${pod.uid}`;
    const known = this.#byPod.get(key) ?? { pod, candidates: [] };
    known.candidates.push(candidate);
    this.#byPod.set(key, known);
  }
}

/** Tells whether it is gone. An instance that was written again since it was read stays, as does a node that is not empty. */
async function remove(consul: ConsulClient, orphan: Orphan, signal: AbortSignal): Promise<boolean> {
  if (orphan.kind === 'token') {
    await deleteToken(consul, orphan.id, signal);
  } else if (orphan.kind === 'node') {
    const { services, filtered } = await nodeServices(consul, orphan.id, {}, signal);
    if (filtered || services.length > 0) return false;
    await deregisterNode(consul, orphan.id, signal);
  } else {
    // consul-k8s gives a StatefulSet pod's successor the same ID.
    const Service = { ID: orphan.id, Service: orphan.service, ModifyIndex: orphan.index };
    const body = [{ Service: { Verb: 'delete-cas', Node: orphan.node, Service } }];
    try {
      await consul.request({ method: 'PUT', path: '/v1/txn', body }, signal);
    } catch (error) {
      if (!isConsulError(error, 'conflict', 'not-found')) throw error;
      return false;
    }
  }
  return true;
}

/** Removes the orphans, going on past failures, which it returns. Nodes come last, as only an empty one is removed. */
export async function removeOrphans(
  consul: ConsulClient,
  orphans: Orphan[],
  onRemoved: (orphan: Orphan) => void,
  signal: AbortSignal,
): Promise<unknown[]> {
  const removeOne = async (orphan: Orphan): Promise<void> => {
    if (await remove(consul, orphan, signal)) onRemoved(orphan);
  };
  const failures: unknown[][] = [];
  for (const kind of ['instance', 'token', 'node']) {
    const ofKind = orphans.filter((orphan) => orphan.kind === kind);
    failures.push(await collectFailures(ofKind, removeOne, signal));
  }
  return failures.flat();
}

export function describeOrphan(orphan: Orphan): string {
  return `${orphan.kind} ${orphan.id}${orphan.kind === 'instance' ? ` on ${orphan.node}` : ''}: ${orphan.why}`;
}

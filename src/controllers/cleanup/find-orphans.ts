import type { CatalogNode, StoredService } from '../../consul/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { isConsulError } from '../../consul/errors.ts';
import { listTokens, loginMetaOf, type TokenSummary } from '../../consul/tokens.ts';
import { NODES, PODS } from '../../kube/resources.ts';
import { addressNodeName } from '../../mesh/catalog/address-entries.ts';
import { META } from '../../mesh/keys.ts';
import type { ClusterClients } from '../context.ts';
import { type Findings, type Scope, OrphanSearch } from './orphans.ts';
import { type LivePods, clusterScope } from './cluster-scope.ts';
import {
  kubernetesNodeOf,
  nameOfAddressEntry,
  podInLogin,
  podInMeta,
  podOfInstance,
  podOfToken,
} from '../catalog/ownership.ts';
import { CONSUL_K8S_NODE_SUFFIX, proveAuthMethod, ranOn } from './consul-k8s-ownership.ts';
import { checkLiveness, looksAlive } from '../pods/liveness.ts';
import { describePod, INJECTED_PODS, lifecycleOf, type PodName } from '../../mesh/pods/watched-pod.ts';

/** Finds what the `sweep` command would remove. Nothing here writes. */

const CONSUL_K8S_MANAGED_BY = 'consul-k8s-endpoints-controller';

async function listLivePods({ kube, clusterId, clock }: ClusterClients, signal: AbortSignal): Promise<LivePods> {
  const pods = new Set<string>();
  const nodes = new Set<string | undefined>();
  for await (const { items } of kube.pages(PODS, INJECTED_PODS, signal)) {
    for (const pod of items.map((item) => lifecycleOf(item, clusterId))) {
      if (!looksAlive(pod, clock.now())) continue;
      pods.add(pod.uid);
      nodes.add(pod.nodeName);
    }
  }
  return { hasPod: (uid) => pods.has(uid), hasPodOn: (node) => nodes.has(node) };
}

function tokensIfAny(
  consul: ConsulClient,
  authMethod: string | undefined,
  signal: AbortSignal,
): Promise<TokenSummary[]> {
  return listTokens(consul, { authMethod }, signal).catch((error: unknown) => {
    if (isConsulError(error, 'acls-disabled')) return [];
    throw error;
  });
}

/** What this cluster's dead pods have left. `uninstalling` adds empty nodes, and address entries with no route. */
export async function findOwnOrphans(
  clients: ClusterClients,
  signal: AbortSignal,
  { uninstalling = false } = {},
): Promise<Findings> {
  const { consul, clusterId, authMethod } = clients;
  const livePods = await listLivePods(clients, signal);
  const search = new OrphanSearch(consul, clusterScope(clients, livePods, uninstalling));
  if (authMethod !== undefined) await search.addTokens(await tokensIfAny(consul, authMethod, signal));
  await search.addNodes(await search.listNodes({ [META.clusterId]: clusterId }, signal), signal);
  return search.confirm(signal);
}

/** All that carries the id of a cluster which, on the user's word, no longer exists. */
export async function findRetiredEntries(
  consul: ConsulClient,
  clusterId: string,
  signal: AbortSignal,
): Promise<Findings> {
  const search = new OrphanSearch(consul, {
    podOfInstance: (service) => podOfInstance(service, clusterId),
    podOfToken: (token) => podOfToken(token, clusterId),
    isKnownAlive: () => false,
    checkLiveness: async () => ({ kind: 'dead', why: 'was in the retired cluster' }),
    whyInstanceIsOrphaned: async (service) =>
      nameOfAddressEntry(service, clusterId) && 'it is the address of a Service of the retired cluster',
    whyNodeIsOrphaned: async (node) =>
      node.Node === addressNodeName(clusterId)
        ? "it held the addresses of the retired cluster's Services"
        : kubernetesNodeOf(node, clusterId) && 'it stood for a Node of the retired cluster',
  });
  await search.addTokens(await tokensIfAny(consul, undefined, signal));
  await search.addNodes(await search.listNodes({ [META.clusterId]: clusterId }, signal), signal);
  return search.confirm(signal);
}

export interface ConsulK8sFindings extends Findings {
  /** Pods that have instances, are not running here, and cannot be shown ever to have been this cluster's. */
  unprovenPods: number;
}

/**
 * What consul-k8s has leaked in this cluster. A token is proven to be this cluster's if `authMethod` issued it after
 * the method's last change. An instance is proven by such a token of its pod, or by its Node and addresses. An older
 * token is included unless its pod has an instance that is not proven.
 */
export async function findConsulK8sOrphans(
  clients: ClusterClients,
  authMethod: string | undefined,
  signal: AbortSignal,
): Promise<ConsulK8sFindings> {
  const { kube, consul } = clients;
  const provenSince = authMethod === undefined ? 0 : await proveAuthMethod(clients, authMethod, signal);
  const listed = authMethod === undefined ? [] : await listTokens(consul, { authMethod }, signal);
  const tokens = listed.filter((token) => token.AuthMethod === authMethod && !loginMetaOf(token).cluster);
  const isProven = (token: TokenSummary): boolean => token.CreateIndex > provenSince;
  const provenUids = new Set(tokens.filter(isProven).flatMap((token) => podInLogin(token)?.uid ?? []));
  const nodes = new Map(
    (await kube.list(NODES, {}, signal)).map((n) => [n.metadata?.name + CONSUL_K8S_NODE_SUFFIX, n]),
  );
  const livePods = await listLivePods(clients, signal);
  const isKnownAlive = ({ uid }: PodName): boolean => uid !== undefined && livePods.hasPod(uid);
  const unproven = new Set<string>();
  const scope: Scope = {
    podOfInstance(service: StoredService, node: CatalogNode) {
      const pod = service.Meta?.[META.managedBy] === CONSUL_K8S_MANAGED_BY ? podInMeta(service) : undefined;
      const host = nodes.get(node.Node);
      if (!pod || isKnownAlive(pod)) return undefined;
      if (provenUids.has(pod.uid ?? '') || (host && ranOn(host, node, service))) return pod;
      unproven.add(describePod(pod));
      return undefined;
    },
    podOfToken(token) {
      const pod = podInLogin(token);
      return pod && (isProven(token) || (search.hasReadAll && !unproven.has(describePod(pod)))) ? pod : undefined;
    },
    isKnownAlive,
    checkLiveness: (pod) => checkLiveness(clients, pod, signal),
    whyNodeIsOrphaned: async () => undefined,
  };
  const search: OrphanSearch = new OrphanSearch(consul, scope);
  const synthetic = await search.listNodes({ [META.syntheticNode]: 'true' }, signal);
  await search.addNodes(
    synthetic.filter(({ Node }) => Node.endsWith(CONSUL_K8S_NODE_SUFFIX)),
    signal,
  );
  await search.addTokens(tokens);
  return { ...(await search.confirm(signal)), unprovenPods: unproven.size };
}

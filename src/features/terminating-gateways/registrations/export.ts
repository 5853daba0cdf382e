import { hash } from 'node:crypto';
import {
  type CatalogNode,
  hiddenByAcls,
  listNodes,
  nodeChecks,
  nodeServices,
  type StoredCheck,
  type StoredService,
} from '../../../consul/catalog.ts';
import type { ConsulClient } from '../../../consul/client.ts';
import { CONFIG_API_VERSION } from '../../../mesh/config-entries/kinds.ts';
import { type ConfigObject, MIGRATE_ANNOTATION } from '../../../mesh/config-entries/resource.ts';
import { META } from '../../../mesh/keys.ts';
import { type ConsulNamespaces, splitName } from '../../../mesh/namespaces/names.ts';
import { collectFailures } from '../../../runtime/concurrency.ts';
import type { FurtherFields } from './entry.ts';
import { NODE_MARK, REGISTRATION_META } from './marks.ts';
import { AGENT_CHECK, isKubernetesNode } from './nodes.ts';
import { REGISTRATION_KIND } from './resource.ts';

type Check = StoredCheck & { Notes?: string; Definition?: Record<string, unknown> };
type Node = CatalogNode & { ID?: string; Locality?: StoredService['Locality'] };

const MARKS: string[] = [META.clusterId, NODE_MARK, ...Object.values(REGISTRATION_META)];
/** The fields of a check's definition, in Consul and in the resource. */
const DEFINITION_FIELDS = Object.entries({
  HTTP: 'http',
  Header: 'header',
  Method: 'method',
  Body: 'body',
  TLSServerName: 'tlsServerName',
  TLSSkipVerify: 'tlsSkipVerify',
  TCP: 'tcp',
  TCPUseTLS: 'tcpUseTLS',
  UDP: 'udp',
  GRPC: 'grpc',
  GRPCUseTLS: 'grpcUseTLS',
  OSService: 'osService',
  Interval: 'intervalDuration',
  Timeout: 'timeoutDuration',
  DeregisterCriticalServiceAfter: 'deregisterCriticalServiceAfterDuration',
});

function withoutUnset(fields: Record<string, unknown>): Record<string, unknown> {
  const isSet = (value: unknown): boolean =>
    Boolean(value) && (typeof value !== 'object' || Object.keys(value ?? {}).length > 0);
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => isSet(value)));
}

/** Consul's own keys are left out with ours, as it refuses them in a write. */
function usersMeta(meta: Record<string, string> | null): Record<string, string> {
  return Object.fromEntries(
    Object.entries(meta ?? {}).filter(([key]) => !MARKS.includes(key) && !key.startsWith('consul-')),
  );
}

const localityOf = ({ Locality }: Pick<Node, 'Locality'>): object =>
  withoutUnset({ region: Locality?.Region, zone: Locality?.Zone });

function checkSpecOf({ CheckID, Name, Status, Notes, Output, Type, ServiceID, Definition }: Check): object {
  const definition = withoutUnset(Object.fromEntries(DEFINITION_FIELDS.map(([from, to]) => [to, Definition?.[from]])));
  const optional = withoutUnset({ notes: Notes, output: Output, type: Type, definition });
  return { checkId: CheckID, name: Name, status: Status, serviceId: ServiceID, ...optional };
}

function resourceNameOf({ Node: node }: Node, { ID, Service, Meta }: StoredService): string {
  const readable = Service.toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 50)
    .replace(/^-|-$/g, '');
  return Meta?.[REGISTRATION_META.name] ?? `${readable || 'service'}-${hash('sha256', `${node}/${ID}`).slice(0, 8)}`;
}

function resourceOf(
  node: Node,
  instance: StoredService & FurtherFields,
  checks: Check[],
  namespaces: ConsulNamespaces | undefined,
): ConfigObject {
  const { ID, Service, Meta, Weights, Address } = instance;
  const check =
    checks.find(({ CheckID }) => CheckID === Meta?.[REGISTRATION_META.check]) ??
    checks.find(({ ServiceID }) => ServiceID === ID);
  const tagged = Object.entries(instance.TaggedAddresses ?? {});
  const hasWeights = Weights && (Weights.Passing !== 1 || Weights.Warning !== 1);
  const service = {
    ...((namespaces && splitName(Service)) ?? { name: Service }),
    id: ID,
    port: instance.Port || 0,
    ...withoutUnset({
      address: Address !== node.Address && Address,
      socketPath: instance.SocketPath,
      tags: instance.Tags,
      meta: usersMeta(Meta),
      taggedAddresses: Object.fromEntries(tagged.map(([tag, at]) => [tag, { address: at.Address, port: at.Port }])),
      weights: hasWeights && { passing: Weights.Passing, warning: Weights.Warning },
      enableTagOverride: instance.EnableTagOverride,
      locality: localityOf(instance),
    }),
  };
  const spec = withoutUnset({
    id: node.ID,
    node: node.Node,
    address: node.Address,
    taggedAddresses: node.TaggedAddresses,
    nodeMeta: usersMeta(node.Meta),
    locality: localityOf(node),
    service,
    check: check && checkSpecOf(check),
  });
  const metadata = { name: resourceNameOf(node, instance), annotations: { [MIGRATE_ANNOTATION]: 'true' } };
  const type = { apiVersion: CONFIG_API_VERSION, kind: REGISTRATION_KIND };
  return { ...type, metadata, spec };
}

/** A Registration for each plain instance on a node that has no agent, and is not a cluster's. */
export async function exportRegistrations(
  consul: ConsulClient,
  options: { namespaces: ConsulNamespaces | undefined; onlyUnmanaged: boolean },
  signal: AbortSignal,
): Promise<ConfigObject[]> {
  const [{ nodes, filtered }, agentChecks] = await Promise.all([
    listNodes(consul, {}, signal),
    consul.get<StoredCheck[] | null>('/v1/health/state/any', signal, { filter: `CheckID == "${AGENT_CHECK}"` }),
  ]);
  if (filtered) throw hiddenByAcls();
  const agents = new Set(agentChecks?.map((check) => check.Node));
  const resources: ConfigObject[] = [];
  const addNode = async (node: Node): Promise<void> => {
    const found = await nodeServices(consul, node.Node, {}, signal);
    if (found.filtered) throw hiddenByAcls();
    const checks = await nodeChecks(consul, node.Node, {}, signal);
    for (const instance of found.services) {
      const isManaged = instance.Meta?.[REGISTRATION_META.name] !== undefined;
      if (instance.Kind || (isManaged ? options.onlyUnmanaged : instance.Meta?.[META.clusterId])) continue;
      resources.push(resourceOf(node, instance, checks, options.namespaces));
    }
  };
  const external = nodes.filter((node) => !agents.has(node.Node) && !isKubernetesNode(node));
  const [failure] = await collectFailures(external, addNode, signal);
  if (failure) throw failure;
  return resources.sort((a, b) => (a.metadata?.name ?? '').localeCompare(b.metadata?.name ?? ''));
}

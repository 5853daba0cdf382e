import type { CatalogCheck, CatalogProxy, CatalogService } from '../mesh/catalog/types.ts';
import { blockingQuery, type ConsulClient, type ConsulResponse } from './client.ts';
import { ConsulError, ignoring } from './errors.ts';

export interface Registration {
  Node: string;
  Address?: string;
  NodeMeta?: Record<string, string>;
  SkipNodeUpdate?: boolean;
  Service?: CatalogService;
  Checks?: CatalogCheck[];
}

export interface CatalogNode {
  Node: string;
  Address: string;
  Meta: Record<string, string> | null;
  TaggedAddresses: Record<string, string> | null;
  ModifyIndex: number;
}

/** A service instance as Consul returns it: with extra fields, and with empty values or null for unset ones. */
export interface StoredService extends Omit<CatalogService, 'Kind' | 'Tags' | 'Meta' | 'Proxy'> {
  Kind?: string;
  Tags: string[] | null;
  Meta: Record<string, string> | null;
  Proxy?: Partial<CatalogProxy>;
  ModifyIndex: number;
}

export interface StoredCheck extends Omit<CatalogCheck, 'Status'> {
  Node: string;
  Status: string;
}

export interface NodeServices extends Omit<ConsulResponse<unknown>, 'body'> {
  /** Undefined if there is no such node, or the token may not read it. */
  node: CatalogNode | undefined;
  services: StoredService[];
}

export interface NodeServicesQuery {
  filter?: string;
  /** Holds the answer until the node has changed since `index`, or `waitMs` have passed. */
  block?: { index: number; waitMs: number } | undefined;
  /** Adds proxy-defaults and service-defaults. Servers before 1.13 ignore it. */
  mergeCentralConfig?: boolean;
}

export interface Instance {
  id: string;
  /** The service's name, which must be the stored one. */
  name: string;
}

/** A filter for entries that have all of this meta. */
export function metaFilter(meta: Record<string, string>): string {
  const terms = Object.entries(meta).map(([key, value]) => `Meta[${filterText(key)}] == ${filterText(value)}`);
  return terms.join(' and ');
}

/** Quotes text for a filter. Consul ends a string at the first `"`, even an escaped one, so that becomes `\x22`. */
export function filterText(text: string): string {
  return JSON.stringify(text).replace(/\\./g, (sequence) => (sequence === '\\"' ? '\\x22' : sequence));
}

/** Guards a deregistration: given an empty service ID, Consul would remove the whole node. */
function requireId(id: string, node: string): string {
  if (!id) throw new ConsulError('invalid', `refusing to deregister an instance with no ID from node ${node}`);
  return id;
}

export async function register(consul: ConsulClient, registration: Registration, signal: AbortSignal): Promise<void> {
  await consul.request({ method: 'PUT', path: '/v1/catalog/register', body: registration }, signal);
}

/**
 * Rewrites checks of instances that exist. If one of them is gone, Consul refuses the whole write, so neither node
 * nor instance comes back. (A transaction would drop the checks' type.)
 */
export function updateChecks(
  consul: ConsulClient,
  node: string,
  checks: CatalogCheck[],
  signal: AbortSignal,
): Promise<void> {
  return register(consul, { Node: node, SkipNodeUpdate: true, Checks: checks }, signal);
}

/** Removes an instance and its checks. An instance that is already gone is no error. */
export async function deregisterService(
  consul: ConsulClient,
  node: string,
  id: string,
  signal: AbortSignal,
): Promise<void> {
  const body = { Node: node, ServiceID: requireId(id, node) };
  await ignoring(consul.request({ method: 'PUT', path: '/v1/catalog/deregister', body }, signal), 'not-found');
}

/** Removes a node with everything on it. */
export async function deregisterNode(consul: ConsulClient, node: string, signal: AbortSignal): Promise<void> {
  await consul.request({ method: 'PUT', path: '/v1/catalog/deregister', body: { Node: node } }, signal);
}

/**
 * Removes instances and their checks in one transaction, which holds at most 64. An instance that is already gone is no
 * error.
 */
export async function deregisterInstances(
  consul: ConsulClient,
  node: string,
  instances: Instance[],
  signal: AbortSignal,
): Promise<void> {
  const operations = instances.map(({ id, name }) => ({
    Service: { Verb: 'delete', Node: node, Service: { ID: requireId(id, node), Service: name } },
  }));
  if (operations.length > 0) await consul.request({ method: 'PUT', path: '/v1/txn', body: operations }, signal);
}

export async function nodeServices(
  consul: ConsulClient,
  node: string,
  { filter, block, mergeCentralConfig }: NodeServicesQuery,
  signal: AbortSignal,
): Promise<NodeServices> {
  const blocking = block && blockingQuery(block.index, block.waitMs);
  const query = { filter, 'merge-central-config': mergeCentralConfig ? '' : undefined, ...blocking?.query };
  const path = `/v1/catalog/node-services/${encodeURIComponent(node)}`;
  type Body = { Node: CatalogNode | null; Services: StoredService[] | null } | null;
  const { body, ...rest } = await consul.request<Body>({ method: 'GET', path, ...blocking, query }, signal);
  return { ...rest, node: body?.Node ?? undefined, services: body?.Services ?? [] };
}

/** The nodes that have all of this meta. */
export async function listNodes(
  consul: ConsulClient,
  nodeMeta: Record<string, string>,
  signal: AbortSignal,
): Promise<{ nodes: CatalogNode[]; filtered: boolean }> {
  const query = { 'node-meta': Object.entries(nodeMeta).map(([key, value]) => `${key}:${value}`) };
  const request = { method: 'GET', path: '/v1/catalog/nodes', query } as const;
  const { body, filtered } = await consul.request<CatalogNode[] | null>(request, signal);
  return { nodes: body ?? [], filtered };
}

/** The error to throw when a caller needs a complete list, and Consul says that ACLs filtered it. */
export function hiddenByAcls(): ConsulError {
  const message = "Consul's ACLs hide part of the catalog; the token needs read on all nodes and services";
  return new ConsulError('permission-denied', message);
}

export async function nodeChecks(
  consul: ConsulClient,
  node: string,
  { filter }: { filter?: string },
  signal: AbortSignal,
): Promise<StoredCheck[]> {
  const path = `/v1/health/node/${encodeURIComponent(node)}`;
  return (await consul.get<StoredCheck[] | null>(path, signal, { filter })) ?? [];
}

/** Replaces a service's manual virtual IPs, taking them from any other service. Needs the `manualVirtualIps` feature. */
export async function assignVirtualIps(
  consul: ConsulClient,
  service: string,
  ips: string[],
  signal: AbortSignal,
): Promise<void> {
  const body = { Service: service, ManualVIPs: ips };
  await consul.request({ method: 'PUT', path: '/v1/internal/service-virtual-ip', body }, signal);
}

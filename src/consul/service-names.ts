import { refusedAccess } from './acl-admin.ts';
import { hiddenByAcls } from './catalog.ts';
import { blockingQuery, type ConsulClient, type ConsulRequest } from './client.ts';
import { ignoring } from './errors.ts';
import { SERVER_SERVICE_ID } from './version.ts';

interface ListedInstance {
  ServiceKind?: string;
  ServiceTags: string[] | null;
  ServiceMeta?: Record<string, string> | null;
  ServiceConnect?: { Native?: boolean };
}

const instancesRequest = (name: string): ConsulRequest => ({
  method: 'GET',
  path: `/v1/catalog/service/${encodeURIComponent(name)}`,
});

const isProxy = ({ ServiceKind }: ListedInstance): boolean => ServiceKind === 'connect-proxy';

/**
 * Every name as it is spelled, and the tags by the name in lower case, as Consul's look-ups ignore case. Unless `index`
 * is 0, the answer is held until the catalog has changed since then.
 */
export async function listServiceNames(
  consul: ConsulClient,
  index: number,
  signal: AbortSignal,
): Promise<{ names: Set<string>; tags: Map<string, string[]>; index: number; isComplete: boolean }> {
  const request = { method: 'GET', path: '/v1/catalog/services', ...(index > 0 && blockingQuery(index)) } as const;
  const answer = await consul.request<Record<string, string[] | null> | null>(request, signal);
  const tags = new Map<string, string[]>();
  for (const [name, own] of Object.entries(answer.body ?? {})) {
    tags.set(name.toLowerCase(), [...(tags.get(name.toLowerCase()) ?? []), ...(own ?? [])].sort());
  }
  const names = new Set(Object.keys(answer.body ?? {}));
  // Consul does not tell a caller with no token that it has hidden anything. A whole list has the servers in it.
  return { names, tags, index: answer.index, isComplete: !answer.filtered && tags.has(SERVER_SERVICE_ID) };
}

/** The tags of a name's instances. Undefined if it has none but proxies. Throws if ACLs may have hidden some. */
export async function readServiceTags(
  consul: ConsulClient,
  name: string,
  signal: AbortSignal,
): Promise<string[] | undefined> {
  const read = async (): Promise<string[] | undefined> => {
    const { body, filtered } = await consul.request<ListedInstance[] | null>(instancesRequest(name), signal);
    const instances = (body ?? []).filter((instance) => !isProxy(instance));
    if (instances.length > 0) return instances.flatMap(({ ServiceTags }) => ServiceTags ?? []);
    if (filtered) throw hiddenByAcls();
    return undefined;
  };
  const tags = await read();
  if (tags) return tags;
  const refused = refusedAccess(consul, [{ Resource: 'service', Segment: name, Access: 'read' }], signal);
  if ((await ignoring(refused, 'acls-disabled'))?.length) throw hiddenByAcls();
  // The token may have got the right only after the first answer.
  return read();
}

/** The meta of each of a name's instances. Throws if ACLs have hidden some. */
export async function readInstancesMeta(
  consul: ConsulClient,
  name: string,
  signal: AbortSignal,
): Promise<Record<string, string>[]> {
  const { body, filtered } = await consul.request<ListedInstance[] | null>(instancesRequest(name), signal);
  if (filtered) throw hiddenByAcls();
  return (body ?? []).map(({ ServiceMeta }) => ServiceMeta ?? {});
}

/** Whether a name has a proxy or a native instance. A terminating gateway does not count: it needs plain instances. */
export async function isInMesh(consul: ConsulClient, name: string, signal: AbortSignal): Promise<boolean> {
  const instances = await consul.get<ListedInstance[] | null>(
    `/v1/catalog/connect/${encodeURIComponent(name)}`,
    signal,
  );
  return (instances ?? []).some((instance) => isProxy(instance) || instance.ServiceConnect?.Native);
}

import type { CallFault, ProxiedCall } from '../../support/fault-proxy.ts';
import type { Cluster } from '../controller/fixture.ts';
import type { Author } from './config-entries.ts';
import { isLive, type Life, type Population } from './population.ts';
import type { Services } from './services.ts';

export type Witness = ReturnType<typeof witnessOf>;

/** Judges each deletion on its way from the controller to Consul. */
export function witnessOf(c: Cluster, { lives }: Population, author: Author, services: Services) {
  const wrongs: string[] = [];
  const judged = { instance: 0, token: 0, entry: 0, address: 0 };
  let tokenLists = 0;
  const find = (isOwner: (life: Life) => boolean) => [...lives.values()].find(isOwner);

  function judge(kind: keyof typeof judged, id: string, owner: Life | undefined) {
    judged[kind] += 1;
    if (!owner) wrongs.push(`deleted the ${kind} ${id}, which is no pod's`);
    else if (isLive(owner)) wrongs.push(`deleted the ${kind} ${id} of ${owner.pod.metadata.name}: ${owner.stage}`);
  }

  async function judgeToken(accessor: string): Promise<CallFault> {
    let owner = find(({ token }) => token === accessor);
    if (!owner) {
      // The login's answer is still on its way, or was lost with a server.
      const { status, body } = await c.consul.request('GET', `/v1/acl/token/${accessor}`);
      if (status !== 200) return status >= 500 ? 'reset' : undefined;
      owner = find(({ pod }) => body.Description.includes(pod.metadata.uid));
    }
    judge('token', accessor, owner);
    return undefined;
  }

  function judgeAddressEntry(id: string, ip: string) {
    judged.address += 1;
    if (!services.mayLoseEntry(ip)) wrongs.push(`deleted the address entry ${id}, which its Service needs`);
  }

  function judgeInstance(id: string) {
    const ip = /-address-([\d.]+)-sidecar-proxy$/.exec(id)?.[1];
    if (ip) return judgeAddressEntry(id, ip);
    const owner = find(({ pod }) => id.includes(`-${pod.metadata.uid.slice(0, 8)}`));
    judge('instance', id, owner);
  }

  function judgeEntry(path: string): CallFault {
    judged.entry += 1;
    if (author.wants(path.split('/')[4])) wrongs.push(`deleted ${path}, whose resource exists`);
    return undefined;
  }

  /** Gives a fault for a call that cannot be judged now, and so must not pass. */
  async function see({ method, path, body }: ProxiedCall): Promise<CallFault> {
    if (path === '/v1/acl/tokens') tokenLists += 1;
    if (method === 'GET' || path === '/v1/catalog/register' || path === '/v1/config') return undefined;
    // Every account stays, so a role may be made and never deleted.
    if (method === 'PUT' && path === '/v1/acl/role') return undefined;
    if (method === 'DELETE' && path.startsWith('/v1/config/')) return judgeEntry(path);
    if (method === 'DELETE' && path.startsWith('/v1/acl/token/')) return judgeToken(path.split('/')[4]);
    if (path === '/v1/txn') for (const { Service } of JSON.parse(body)) judgeInstance(Service?.Service.ID ?? body);
    // Every Node stays, and so does one address entry, so no node may go.
    else wrongs.push(`sent ${method} ${path} ${body}`);
    return undefined;
  }

  return { see, wrongs, judged, tokenLists: () => tokenLists };
}

/** How Consul's instances and tokens differ from those of the live pods. */
export async function differences(c: Cluster, { lives }: Population) {
  const held = new Map<string, string[]>();
  for (const { Node } of await c.nodes()) {
    const { Services } = await c.consul.ok('GET', `/v1/catalog/node-services/${Node}`);
    const checks = await c.consul.ok('GET', `/v1/health/node/${Node}`);
    for (const { ID, Address, Meta } of Services ?? []) {
      const status = checks.find(({ ServiceID }) => ServiceID === ID)?.Status;
      held.set(Meta['pod-uid'], [...(held.get(Meta['pod-uid']) ?? []), `${Address} on ${Node} ${status}`]);
    }
  }
  const tokens = await c.consul.ok('GET', `/v1/acl/tokens?authmethod=${c.authMethod}`);
  return [...lives].flatMap(([uid, life]) => {
    const { pod, stage, token } = life;
    const instances = held.get(uid) ?? [];
    // A terminating pod is never registered anew, so it has whatever a wipe has left it.
    const count = { ready: 2, unready: 2, terminating: instances.length }[stage] ?? 0;
    const wanted = Array(count).fill(`${pod.ip} on ${c.nodeOf(pod)} ${stage === 'ready' ? 'passing' : 'critical'}`);
    const own = tokens.filter(({ Description }) => Description.includes(uid)).map(({ AccessorID }) => AccessorID);
    const hasRightTokens = isLive(life) && token ? own.includes(token) : own.length === 0;
    if (instances.join() === wanted.join() && hasRightTokens) return [];
    return { pod: pod.metadata.name, uid, stage, instances, tokens: own };
  });
}

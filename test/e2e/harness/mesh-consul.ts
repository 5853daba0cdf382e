import { deepStrictEqual } from 'node:assert';
import { once } from 'node:events';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { eventually } from '../../support/eventually.ts';
import { bodyOf, rawRequest } from '../../support/raw-request.ts';
import type { Cluster } from './cluster.ts';
import { CONSUL_SERVER_NAME, CONSUL_SERVICE, CONSUL_TLS_SECRET, RELEASE_NAMESPACE } from './installation.ts';
import { PATIENCE, type Pod } from './test-namespace.ts';
import { tunnelAgent } from './tunnel.ts';

export const NO_ENTRIES = { instances: [], checks: [], tokens: 0 };

/** The entries of one pod that is in the mesh as `service`. */
export const entriesAs = (service: string, health: 'passing' | 'critical' = 'passing') => ({
  instances: [service, `${service}-sidecar-proxy`],
  checks: [health, health],
  tokens: 1,
});

export type MeshConsul = ReturnType<typeof consulAt>;

/** The cluster's Consul, called with the management token that the chart's Job stored. */
export async function openConsul(cluster: Cluster) {
  const read = (path: string) => cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/${path}`);
  const ca = atob((await read(`secrets/${CONSUL_TLS_SECRET}`)).data['ca.crt']);
  const token = atob((await read('secrets/consul-bootstrap-acl-token')).data.token);
  const { subsets } = await read(`endpoints/${CONSUL_SERVICE}`);
  const ip: string = subsets[0].addresses[0].ip;
  const port: number = subsets[0].ports.find(({ name }) => name === 'api').port;
  return consulAt(cluster, { ip, port, ca, token });
}

interface ConsulAccess {
  ip: string;
  port: number;
  ca: string;
  token: string;
  keepAlive?: boolean;
}

/** The Consul that serves HTTPS at an address in the cluster. */
export function consulAt(cluster: Cluster, { ip, port, ca, token, keepAlive = true }: ConsulAccess) {
  const headers = { 'x-consul-token': token, connection: keepAlive ? 'keep-alive' : 'close' };
  const agent = tunnelAgent(cluster.folder, { ca, servername: CONSUL_SERVER_NAME });

  const request = (method: string, path: string, body?: unknown) =>
    rawRequest(method, `https://${ip}:${port}${path}`, { body, headers, agent });
  const ok = (method: string, path: string, body?: unknown) => bodyOf(`${method} ${path}`, request(method, path, body));

  async function instances() {
    const nodes = await ok('GET', '/v1/catalog/nodes');
    const lists = await Promise.all(nodes.map(({ Node }) => ok('GET', `/v1/catalog/node-services/${Node}`)));
    return lists.flatMap((list) => list?.Services ?? []);
  }

  /** All that Consul holds for a pod, found by any mention of its UID, not by the keys that the product reads. */
  async function entriesOf({ metadata }: Pod) {
    const mentioning = (entries: any[]) =>
      entries.filter((entry) => JSON.stringify(entry).includes(metadata.uid.slice(0, 8)));
    const [services, checks, tokens] = await Promise.all([
      instances(),
      ok('GET', '/v1/health/state/any'),
      ok('GET', '/v1/acl/tokens'),
    ]);
    return {
      instances: mentioning(services)
        .map(({ Service }) => Service as string)
        .sort(),
      checks: mentioning(checks).map(({ Status }) => Status as string),
      tokens: mentioning(tokens).length,
    };
  }

  return {
    instances,
    entriesOf,
    untilEntries: (pod: Pod, expected: object) =>
      eventually(async () => deepStrictEqual(await entriesOf(pod), expected), PATIENCE),
    ip,
    port,
    ca,
    token,
    request,
    ok,
    /** What `PUT /v1/snapshot` restores. */
    async saveSnapshot() {
      const [response] = await once(https.get(`https://${ip}:${port}/v1/snapshot`, { headers, agent }), 'response');
      if (response.statusCode !== 200) throw new Error(`GET /v1/snapshot: ${response.resume().statusCode}`);
      return buffer(response);
    },
    /** Lets one service call another, or forbids it. */
    async setIntention(source: string, destination: string, action: 'allow' | 'deny') {
      const intention = { SourceName: source, DestinationName: destination, SourceType: 'consul', Action: action };
      const existing = (await ok('GET', '/v1/connect/intentions')).find(
        ({ SourceName, DestinationName }) => SourceName === source && DestinationName === destination,
      );
      if (existing) await ok('PUT', `/v1/connect/intentions/${existing.ID}`, intention);
      else await ok('POST', '/v1/connect/intentions', intention);
    },
  };
}

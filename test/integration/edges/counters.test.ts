// A real Envoy, with clusters named as Consul names them, gets calls whose outcomes the test knows.
import { once } from 'node:events';
import { createServer, get } from 'node:http';
import { connect, createServer as createHttp2Server } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { EdgeTotals } from '../../../src/diagnose/edges/edge-totals.ts';
import { type ProxyStats, parseStats, STATS_PATH, statsSince } from '../../../src/diagnose/edges/proxy-stats.ts';
import { type Daemon, freePort, startDaemon } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';

const DOMAIN = '11111111-2222-3333-4444-555555555555.consul';
const TYPES = 'type.googleapis.com/envoy.extensions';
const SLOW_MS = 300;
const local = (name: string) => `${name}.default.dc1.internal.${DOMAIN}`;
const at = (port: number) => ({ socket_address: { address: '127.0.0.1', port_value: port } });
const filter = (type: string, config: object = {}) => ({
  name: type,
  typed_config: { '@type': `${TYPES}.${type}`, ...config },
});

let onHang = () => {};
const httpApp = createServer(({ url }, response) => {
  if (url === '/hang') return onHang();
  response.statusCode = Number(url.slice(1)) || 200;
  setTimeout(() => response.end(), url === '/slow' ? SLOW_MS : 0);
});
const grpcApp = createHttp2Server().on('stream', (stream, headers) => {
  const status = headers[':path'].split('/Code')[1];
  stream.on('error', () => {});
  if (!status) return onHang();
  stream.respond({ ':status': 200, 'content-type': 'application/grpc' }, { waitForTrailers: true });
  stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': status })).end(Buffer.alloc(5));
});

function cluster(name: string, port?: number, more = {}) {
  const endpoints = port ? [{ lb_endpoints: [{ endpoint: { address: at(port) } }] }] : [];
  return { name, connect_timeout: '30s', load_assignment: { cluster_name: name, endpoints }, ...more };
}

function failover(name: string, ...ports: (number | undefined)[]) {
  const members = ports.map((port, position) => cluster(`failover-target~${position}~${local(name)}`, port));
  const type = filter('clusters.aggregate.v3.ClusterConfig', { clusters: members.map((member) => member.name) });
  const cluster_type = { ...type, name: 'envoy.clusters.aggregate' };
  return [{ name: local(name), lb_policy: 'CLUSTER_PROVIDED', cluster_type }, ...members];
}

function listener(port: number, dialed: string, protocol: string, to: string) {
  const stat_prefix = `upstream.${dialed}.default.default.dc1`;
  const retry_policy = { retry_on: 'retriable-status-codes', retriable_status_codes: [502], num_retries: 2 };
  const routes = [{ match: { prefix: '/' }, route: { cluster: to, retry_policy, timeout: '0s' } }];
  const proxy =
    protocol === 'tcp'
      ? filter('filters.network.tcp_proxy.v3.TcpProxy', { stat_prefix, cluster: to })
      : filter('filters.network.http_connection_manager.v3.HttpConnectionManager', {
          stat_prefix,
          route_config: { virtual_hosts: [{ name: 'all', domains: ['*'], routes }] },
          http_filters: [
            filter('filters.http.grpc_stats.v3.FilterConfig', { stats_for_all_methods: true }),
            filter('filters.http.router.v3.Router'),
          ],
        });
  return { address: at(port), filter_chains: [{ filters: [proxy] }] };
}

/** By the name that is dialled: its protocol, and its cluster if that is not the plain one. */
const WAYS: Record<string, [string, string?]> = {
  api: ['http'],
  empty: ['http'],
  pay: ['http'],
  'pay-empty': ['http'],
  db: ['tcp'],
  'db-empty': ['tcp'],
  'db-closed': ['tcp'],
  stock: ['http'],
  'stock-db': ['tcp'],
  shop: ['http', `f8f8f8f8~${local('v2.orders')}`],
  'a.b': ['tcp'],
  direct: ['tcp', `passthrough~${local('direct')}`],
  remote: ['http', `remote.default.east.external.${DOMAIN}`],
  legacy: ['tcp', `destination.${local('192-0-2-7.legacy')}`],
  anywhere: ['tcp', 'original-destination'],
  busy: ['http'],
};

async function readChain(name: string): Promise<any> {
  const Targets = { first: { Service: name }, second: { Service: 'backup', Peer: name === 'stock' ? '' : 'east' } };
  return { Nodes: { only: { Resolver: { Target: 'first', Failover: { Targets: ['second'] } } } }, Targets };
}

describe.skipIf(!process.env.ENVOY_BIN)("what edges makes of a real Envoy's counters", () => {
  const ports: Record<string, number> = {};
  let [envoy, admin]: [Daemon, number] = [undefined, 0];

  const request = (port: number, path: string, signal?: AbortSignal) =>
    once(get({ host: '127.0.0.1', port, path, agent: false, signal }), 'response').then(([answer]) => text(answer));
  const readStats = async () => parseStats(await request(admin, STATS_PATH));

  /** A signal that aborts once the app has the call. */
  function whenHanging() {
    const patience = new AbortController();
    onHang = () => patience.abort();
    return patience.signal;
  }

  async function call(name: string, ...paths: string[]) {
    for (const path of paths) await request(ports[name], path, whenHanging()).catch(() => {});
  }

  async function callGrpc(name: string, ...methods: string[]) {
    const session = connect(`http://127.0.0.1:${ports[name]}`);
    for (const method of methods) {
      const headers = { ':method': 'POST', ':path': `/shop.v1.Pay/${method}`, 'content-type': 'application/grpc' };
      const stream = session.request(headers, { signal: whenHanging() }).on('error', () => {});
      await new Promise((resolve) => stream.end().resume().on('close', resolve));
    }
    session.close();
  }

  async function edgesIn(stats: ProxyStats) {
    const totals = new EdgeTotals(readChain);
    await totals.add({ from: 'web', stats });
    return totals.edges();
  }

  const expectEdge = (to: string, expected: object, peer?: string) =>
    eventually(async () => {
      const found = (await edgesIn(await readStats())).filter((edge) => edge.to === to && edge.peer === peer);
      expect(found).toMatchObject([{ from: 'web', requests: 0, connections: 0, failed: 0, denied: 0, ...expected }]);
      return found[0];
    });

  beforeAll(async () => {
    await Promise.all([httpApp, grpcApp].map((app) => once(app.listen(0, '127.0.0.1'), 'listening')));
    const [http, grpc] = [httpApp, grpcApp].map((app) => (app.address() as AddressInfo).port);
    for (const name of Object.keys(WAYS)) ports[name] = await freePort();
    admin = await freePort();
    const clusters = [
      ...['api', 'db', 'a.b', 'busy', 'never-called'].map((name) => cluster(local(name), http)),
      ...['empty', 'pay-empty', 'db-empty'].map((name) => cluster(local(name))),
      ...Object.values(WAYS).flatMap(([, name]) => (name ? cluster(name, http) : [])),
      cluster(local('pay'), grpc, { http2_protocol_options: {} }),
      cluster(local('db-closed'), await freePort()),
      ...failover('stock', undefined, http),
      ...failover('stock-db', undefined, http),
    ];
    const listeners = Object.entries(WAYS).map(([name, [protocol, to = local(name)]]) =>
      listener(ports[name], name, protocol, to),
    );
    const config = {
      admin: { address: at(admin) },
      stats_flush_interval: '0.2s',
      static_resources: { clusters, listeners },
    };
    const args = ['--config-yaml', JSON.stringify(config), '--concurrency', '1', '--disable-hot-restart'];
    envoy = startDaemon(process.env.ENVOY_BIN, args);
    await envoy.until(async () => expect(await request(admin, '/ready')).toContain('LIVE'));
  });

  afterAll(async () => {
    await envoy?.stop();
    for (const app of [httpApp, grpcApp]) app.close();
  });

  it('has no row before any call', async () => {
    expect(await edgesIn(await readStats())).toEqual([]);
  });

  it('counts a retried request once, and as failed both 5xx and what the caller gave up on', async () => {
    await call('api', '/', '/404', '/403', '/500', '/502', '/hang', '/slow');
    await call('empty', '/', '/');
    await expectEdge('empty', { requests: 2, failed: 2 });
    await eventually(async () => {
      const { latencyMs } = await expectEdge('api', { requests: 7, failed: 3, denied: 1, routedBy: ['consul'] });
      expect(latencyMs.p99).toBeGreaterThanOrEqual(SLOW_MS - 10);
      expect(latencyMs.p50).toBeLessThan(latencyMs.p99);
    });
  });

  it("judges a gRPC call by its status, and takes only the server's faults for failures", async () => {
    await callGrpc('pay', 'Code0', 'Code5', 'Code7', 'Code13', 'Code14', 'Hang');
    await callGrpc('pay-empty', 'Code0', 'Code0');
    await expectEdge('pay', { requests: 6, failed: 3, denied: 1 });
    await expectEdge('pay-empty', { requests: 2, failed: 2 });
  });

  it('counts connections, also those that found no instance or a closed port', async () => {
    for (const name of ['db', 'db-empty', 'db-closed']) await call(name, '/', '/500', '/');
    await expectEdge('db', { connections: 3, latencyMs: undefined });
    await expectEdge('db-empty', { connections: 3, failed: 3 });
    await expectEdge('db-closed', { connections: 3, failed: 3 });
  });

  it('puts calls that failed over under the target that took them', async () => {
    await call('stock', '/', '/502', '/');
    await call('stock-db', '/', '/');
    await expectEdge('backup', { requests: 3, failed: 1, isEstimate: undefined });
    await expectEdge('backup', { connections: 2 }, 'east');
    expect((await edgesIn(await readStats())).filter(({ to }) => to.startsWith('stock'))).toEqual([]);
  });

  it('names subsets, dotted names, direct dials, peers, destinations and the outside', async () => {
    for (const name of ['shop', 'a.b', 'direct', 'remote', 'legacy', 'anywhere']) await call(name, '/');
    await expectEdge('orders', { requests: 1, subsets: { v2: { requests: 1 } } });
    await expectEdge('a.b', { connections: 1, subsets: undefined });
    await expectEdge('direct', { connections: 1, routedBy: ['kubernetes'] });
    await expectEdge('remote', { requests: 1 }, 'east');
    await expectEdge('legacy', { connections: 1 });
    await expectEdge('(outside)', { connections: 1, routedBy: [] });
    expect((await readStats()).dialedNames).toContain('shop');
  });

  it('gives what happened between two readings', async () => {
    await call('busy', '/500', '/500');
    const before = await readStats();
    await call('busy', '/', '/', '/503');
    expect(await edgesIn(statsSince(before, await readStats()))).toMatchObject([
      { to: 'busy', requests: 3, failed: 1 },
    ]);
  });
});

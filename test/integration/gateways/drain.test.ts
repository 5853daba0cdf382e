import { once } from 'node:events';
import { Agent, createServer, get, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { drain } from '../../../src/pod/gateway/drain.ts';
import { systemClock as clock } from '../../../src/runtime/clock.ts';
import { silentLogger as logger } from '../../../src/runtime/logger.ts';
import { freePort, startDaemon } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';

const at = (port: number) => ({ socket_address: { address: '127.0.0.1', port_value: port } });
const filter = (name: string, type: string, config: object) => ({
  name,
  typed_config: { '@type': `type.googleapis.com/envoy.extensions.filters.${type}`, ...config },
});
const FILTERS = {
  tcp: filter('tcp', 'network.tcp_proxy.v3.TcpProxy', { stat_prefix: 'tcp', cluster: 'app' }),
  http: filter('http', 'network.http_connection_manager.v3.HttpConnectionManager', {
    stat_prefix: 'ingress_upstream_80',
    route_config: {
      virtual_hosts: [{ name: 'app', domains: ['*'], routes: [{ match: { prefix: '/' }, route: { cluster: 'app' } }] }],
    },
    http_filters: [filter('router', 'http.router.v3.Router', {})],
  }),
};

test.skipIf(!process.env.ENVOY_BIN).for(['tcp', 'http'])(
  'a gateway with a %s listener takes new calls while it drains, and ends only after the last',
  async (protocol) => {
    const held: ServerResponse[] = [];
    const app = createServer(({ url }, response) => (url === '/held' ? held.push(response) : response.end('quick')));
    await once(app.listen(0, '127.0.0.1'), 'listening');
    const [adminPort, port] = [await freePort(), await freePort()];
    const endpoints = [{ lb_endpoints: [{ endpoint: { address: at((app.address() as AddressInfo).port) } }] }];
    const config = {
      admin: { address: at(adminPort) },
      static_resources: {
        listeners: [{ address: at(port), filter_chains: [{ filters: [FILTERS[protocol]] }] }],
        clusters: [{ name: 'app', load_assignment: { cluster_name: 'app', endpoints } }],
      },
    };
    const args = ['--disable-hot-restart', '--concurrency', '1', '--config-yaml', JSON.stringify(config)];
    const envoy = startDaemon(process.env.ENVOY_BIN, args);
    onTestFinished(() => envoy.stop().then(() => void app.close()));
    // Over TCP nothing can ask a caller to close a connection that it keeps.
    const agent = new Agent({ keepAlive: protocol === 'http' });
    const call = async (path: string) => {
      const [response] = await once(get(`http://127.0.0.1:${port}${path}`, { agent }), 'response');
      return [await text(response), response.headers.connection];
    };
    await eventually(() => call('/'));
    const slow = call('/held');
    await eventually(() => expect(held).toHaveLength(1));

    // Each of drain's pauses counts as a second, so its quiet time has passed many times over before the call ends.
    let seconds = 0;
    const hurried = {
      now: () => seconds * 1000,
      sleep: (ms, signal) => clock.sleep(ms, signal).then(() => seconds++),
    };
    let isDrained = false;
    const context: any = { clock: hurried, logger };
    const draining = drain(`http://127.0.0.1:${adminPort}`, context, AbortSignal.timeout(30_000)).then(
      () => (isDrained = true),
    );
    await eventually(() => expect(seconds).toBeGreaterThan(5));
    expect([await call('/'), isDrained]).toEqual([['quick', 'close'], false]);
    held[0].end('slow');
    expect(await slow).toEqual(['slow', 'close']);
    await draining;
  },
);

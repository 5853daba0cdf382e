// The Consul relay between real servers and a real dataplane and Envoy, all on loopback.
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import type { ConsulRelaySettings } from '../../../src/pod/consul-relay/settings.ts';
import { createAuthority } from '../../support/authority.ts';
import type { ConsulAgent } from '../../support/consul.ts';
import { freePort } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';
import {
  type GrpcServers,
  hasDefaultPath,
  leaderOf,
  moveBackend,
  type Proxy,
  startGrpcServers,
  startProxy,
} from '../../support/relayed-mesh.ts';

const PATIENCE = { timeout: 90_000 };
let consul: GrpcServers;
let count = 0;

async function proxyWith(settings: Partial<ConsulRelaySettings>) {
  const proxy = await startProxy(consul, `web-${count++}`, await consul.relaySettings(settings));
  onTestFinished(() => proxy.stop());
  return proxy;
}

async function hearsOfChange(proxy: Proxy, through: ConsulAgent) {
  await proxy.untilKnows(await eventually(() => moveBackend(through), PATIENCE));
}

async function resolvesConsulNames({ dnsPort }: Proxy) {
  const resolver = new Resolver({ timeout: 1000, tries: 1 });
  resolver.setServers([`127.0.0.1:${dnsPort}`]);
  await eventually(async () => expect(await resolver.resolve4('node-0.node.consul')).toEqual(['127.0.0.1']), PATIENCE);
}

async function roles() {
  const leader = await eventually(async () => (await leaderOf(consul)) ?? expect.fail('no leader'), PATIENCE);
  return { leader, followers: consul.servers.filter((server) => server !== leader) };
}

/** It is given one follower's address, and must learn the others. */
async function proxyOnFollower() {
  const { leader, followers } = await roles();
  const proxy = await proxyWith({ addresses: [followers[0].url] });
  await hearsOfChange(proxy, leader);
  expect(proxy.server()).toBe(followers[0]);
  return { proxy, leader, own: followers[0] };
}

describe.skipIf(!hasDefaultPath)('with three servers', () => {
  beforeAll(async () => {
    // With so few proxies, each server's share would be one.
    const performance = { raft_multiplier: 2, enable_xds_load_balancing: false, leave_drain_time: '10m' };
    consul = await startGrpcServers(3, { performance, rejoin_after_leave: true });
  });
  afterAll(() => consul.stop());

  test('a proxy leaves a frozen server, with its stream and its DNS', async () => {
    const { proxy, leader, own } = await proxyOnFollower();
    own.signal('SIGSTOP');
    onTestFinished(() => void own.signal('SIGCONT'));
    await hearsOfChange(proxy, leader);
    await resolvesConsulNames(proxy);
    expect(proxy.log).toContainEqual(expect.objectContaining({ left: 'it does not answer' }));
  });

  test('a proxy behind a load balancer leaves a frozen server, and dials only the balancer', async () => {
    const { leader, followers } = await roles();
    let backend = followers[0];
    const balance = async (target: number) => {
      const port = await freePort();
      const balancer = createServer((client) => {
        const server = connect(target, backend.host).on('error', () => client.destroy());
        client
          .on('error', () => server.destroy())
          .pipe(server)
          .pipe(client);
      });
      await once(balancer.listen(port, '127.0.0.9'), 'listening');
      onTestFinished(() => void balancer.close());
      return port;
    };
    const url = `https://127.0.0.9:${await balance(consul.port)}`;
    const proxy = await proxyWith({
      addresses: [url],
      grpcPort: await balance(consul.grpcPort),
      skipServerWatch: true,
    });
    await hearsOfChange(proxy, leader);
    backend = followers[1];
    followers[0].signal('SIGSTOP');
    onTestFinished(() => void followers[0].signal('SIGCONT'));
    await hearsOfChange(proxy, leader);
    expect(new Set(proxy.log.flatMap(({ server }) => server ?? []))).toEqual(new Set([url]));
  });

  test.for(['another CA', 'another name'])('servers are not used if %s is expected', async (wrong) => {
    const caPem = wrong === 'another CA' ? (await createAuthority()).caPem : consul.caPem;
    const tlsServerName = wrong === 'another name' ? 'server.dc2.consul' : 'server.dc1.consul';
    const proxy = await proxyWith({ tls: { caBundle: () => caPem, tlsServerName } });
    await eventually(() => expect(proxy.log[0]?.others).toMatch(/certificate|altnames/), PATIENCE);
    expect(proxy.server()).toBeUndefined();
  });

  test('with no leader a proxy stays, and loses DNS only with the last server; it resumes with no back-off', async () => {
    const { proxy, leader, own } = await proxyOnFollower();
    const last = consul.servers.find((server) => server !== own && server !== leader);
    await leader.stop();
    await own.stop();
    await eventually(() => expect(proxy.server()).toBe(last), PATIENCE);
    await eventually(() => expect(proxy.log.at(-1).cause).toContain('it hears from no leader'), PATIENCE);
    await resolvesConsulNames(proxy);
    await Promise.all([leader, own].map(consul.start));
    await hearsOfChange(proxy, last);
    expect(proxy.dataplane.logs().match(/trying to connect to a Consul server/g)).toHaveLength(1);
    // A stream that fails, or is cut, counts here. Each one in a row would double Envoy's wait.
    expect(await proxy.admin('/stats?filter=cluster_manager.cds.update_failure')).toMatch(/: [0-2]$/m);
    await consul.ready();
  });

  test('a proxy leaves a server that still answers but is no longer one of the peers', async () => {
    const { proxy, leader, own } = await proxyOnFollower();
    void own.request('PUT', '/v1/agent/leave').catch(() => {});
    await eventually(() => expect(proxy.server()).not.toBe(own), PATIENCE);
    await hearsOfChange(proxy, leader);
    expect(proxy.log).toContainEqual(expect.objectContaining({ left: 'it hears from no leader' }));
  });
});

describe.skipIf(!hasDefaultPath)('with servers that even out their load', () => {
  beforeAll(async () => void (consul = await startGrpcServers(2, { performance: { raft_multiplier: 2 } })));
  afterAll(() => consul.stop());

  test('proxies that a server refuses or sheds go to another', async () => {
    const [first, second] = consul.servers;
    await moveBackend(first);
    // Eleven registered proxies give each server room for seven streams, and five give it room for three.
    const spare = Array.from({ length: 6 }, (_, n) => ({ Node: `spare-${n}`, Address: '127.0.0.1' }));
    const Service = { Kind: 'connect-proxy', Service: 'spare', Port: 1, Proxy: { DestinationServiceName: 'other' } };
    for (const node of spare) await consul.ok('PUT', '/v1/catalog/register', { ...node, Service });
    const proxies: Proxy[] = [];
    for (let n = 0; n < 4; n++) proxies.push(await proxyWith({ addresses: [first.url] }));
    const allHear = async () => {
      const port = await moveBackend(first);
      await Promise.all(proxies.map((proxy) => proxy.untilKnows(port)));
    };
    const onSecond = () => proxies.filter((proxy) => proxy.server() === second).length;
    await allHear();
    for (const { Node } of spare) await consul.ok('PUT', '/v1/catalog/deregister', { Node });
    await eventually(() => expect(onSecond()).toBeGreaterThan(0), PATIENCE);
    // Seven proxies give room for four streams, so at least two of these six are on the second server.
    for (let n = 0; n < 2; n++) proxies.push(await proxyWith({ addresses: [first.url] }));
    await allHear();
    expect(onSecond()).toBeGreaterThanOrEqual(2);
  });
});

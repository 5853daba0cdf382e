// What real servers will not do on demand. test/integration/pod/consul-relay.test.ts has the rest.
import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer, type ServerHttp2Stream } from 'node:http2';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { RELAY_SERVER_NAME, RELAY_STATUS_PATH } from '../../../src/mesh/pods/consul-relay.ts';
import { makeRelayCertificate } from '../../../src/pod/consul-relay/certificate.ts';
import { Pace } from '../../../src/pod/consul-relay/pace.ts';
import { startConsulRelay } from '../../../src/pod/consul-relay/relay.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { silentLogger } from '../../../src/runtime/logger.ts';
import { freePort } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';

const XDS = '/envoy.service.discovery.v3.AggregatedDiscoveryService/DeltaAggregatedResources';
const DNS = '/hashicorp.consul.dns.DNSService/Query';
const HOSTS = ['127.0.0.1', '127.0.0.2'];
const LEADERS_INDEX = 9;

function echo(stream: ServerHttp2Stream, host: string) {
  stream.respond({ ':status': 200, server: host }, { waitForTrailers: true });
  stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' })).pipe(stream);
}

/** The relay is given the first server. A test changes each server's fields to make it misbehave. */
async function relayToFakes() {
  const [port, grpcPort] = [await freePort(), await freePort()];
  const fakes = HOSTS.map((host) => ({
    host,
    leader: 'a',
    peers: HOSTS.map((each) => `${each}:8300`),
    lastContact: 0,
    index: LEADERS_INDEX,
    reachesLeader: true,
    asked: 0,
    headers: {},
    serve: echo,
  }));
  for (const fake of fakes) {
    const api = createHttpServer(({ url }, response) => {
      fake.asked++;
      const index = url.includes('stale') ? fake.index : LEADERS_INDEX;
      const body = { '/v1/status/leader': fake.leader, '/v1/status/peers': fake.peers }[url];
      const isForLeader = url.startsWith('/v1/health') && !url.includes('stale');
      if (isForLeader && !fake.reachesLeader) return void response.writeHead(500).end();
      response.writeHead(200, { 'x-consul-index': index, 'x-consul-lastcontact': fake.lastContact });
      response.end(JSON.stringify(body ?? []));
    });
    const grpc = createServer().on('stream', (stream) =>
      fake.serve(
        stream.on('error', () => {}),
        fake.host,
      ),
    );
    grpc.on('stream', (_, headers) => (fake.headers = headers));
    await Promise.all([
      once(api.listen(port, fake.host), 'listening'),
      once(grpc.listen(grpcPort, fake.host), 'listening'),
    ]);
    for (const server of [api, grpc]) onTestFinished(() => void server.close());
  }
  const stop = new AbortController();
  const listen = { host: '127.0.0.1' as const, port: await freePort() };
  const addresses = [`http://${HOSTS[0]}:${port}`];
  const certificate = makeRelayCertificate();
  const settings = { listen, certificate, addresses, grpcPort, tls: {}, skipServerWatch: false, consulNode: 'node' };
  await startConsulRelay(settings, { clock: systemClock, logger: silentLogger }, stop.signal);
  onTestFinished(() => stop.abort());
  const session = connect(`https://${listen.host}:${listen.port}`, {
    ca: certificate.cert,
    servername: RELAY_SERVER_NAME,
  }).on('error', () => {});
  function call(path: string, headers = {}) {
    const stream = session.request({ ':method': 'POST', ':path': path, ...headers }).on('error', () => {});
    const first = (event: string) => new Promise<any>((resolve) => stream.once(event, resolve));
    return { stream, headers: first('response'), trailers: first('trailers') };
  }
  const status = async () => (await call(RELAY_STATUS_PATH).headers)[':status'];
  return { fakes, call, status };
}

const refuseAsFull = (stream: ServerHttp2Stream) =>
  stream.once('data', () => stream.respond({ ':status': 200, 'grpc-status': '8' }, { endStream: true }));
const die = (stream: ServerHttp2Stream) => stream.once('data', () => stream.session.destroy());

test.for(Object.entries({ 'has no room': refuseAsFull, dies: die }))(
  'a call is repeated whole at another server if the first %s before it answers',
  async ([, fault]) => {
    const { fakes, call } = await relayToFakes();
    fakes[0].serve = fault;
    const { stream, headers, trailers } = call(XDS);
    const request = 'x'.repeat(300_000);
    expect(await text(stream.end(request))).toBe(request);
    expect([(await headers).server, (await trailers)['grpc-status']]).toEqual([HOSTS[1], '0']);
  },
);

test("a server's own refusal reaches the caller", async () => {
  const { fakes, call } = await relayToFakes();
  fakes[0].serve = (stream) => stream.respond({ 'grpc-status': '16', 'grpc-message': 'lost' }, { endStream: true });
  expect(await call(XDS).headers).toMatchObject({ 'grpc-status': '16', 'grpc-message': 'lost' });
});

test("only a gRPC call's own headers reach the server", async () => {
  const { fakes, call } = await relayToFakes();
  await call(XDS, { 'x-consul-token': 'secret', 'grpc-timeout': '9S', cookie: 'a=b', ':method': 'PUT' }).headers;
  expect(fakes[0].headers).toMatchObject({ ':method': 'POST', 'x-consul-token': 'secret', 'grpc-timeout': '9S' });
  expect(fakes[0].headers).not.toHaveProperty('cookie');
});

test('a stream that its caller cancels is cancelled at the server', async () => {
  const { fakes, call } = await relayToFakes();
  const closed = new Promise((resolve) => {
    fakes[0].serve = (stream) => stream.on('close', resolve).resume().respond({ ':status': 200 });
  });
  const { stream, headers } = call(XDS);
  await headers;
  stream.close(8);
  await closed;
});

test('a stream stays through an election, and is cut only for a server that has caught up', async () => {
  const { fakes, call, status } = await relayToFakes();
  const { stream, headers, trailers } = call(XDS);
  await headers;
  stream.resume();
  expect(await status()).toBe(200);
  const untilAskedAgain = async () => {
    const before = fakes[1].asked;
    await eventually(() => expect(fakes[1].asked).toBeGreaterThan(before + 1));
  };
  fakes[0].lastContact = 5000;
  fakes[1].leader = '';
  await untilAskedAgain();
  expect(await status()).toBe(503);
  Object.assign(fakes[1], { leader: 'a', index: LEADERS_INDEX - 1 });
  await untilAskedAgain();
  await untilAskedAgain();
  expect(stream.readableEnded).toBe(false);
  fakes[1].index = LEADERS_INDEX;
  expect((await trailers)['grpc-status']).toBe('14');
  expect((await call(XDS).headers).server).toBe(HOSTS[1]);
  expect(await status()).toBe(200);
});

test('a stream that has no answer yet leaves a server that hears from the leader but cannot reach it', async () => {
  const { fakes, call } = await relayToFakes();
  fakes[0].serve = () => void (fakes[0].reachesLeader = false);
  expect((await call(XDS).headers).server).toBe(HOSTS[1]);
});

test('a stream that had no answer while no server had a leader is sent anew once there is one', async () => {
  const { fakes, call, status } = await relayToFakes();
  fakes[1].leader = '';
  fakes[0].serve = () => Object.assign(fakes[0], { lastContact: 5000, serve: echo }) as any;
  const { headers } = call(XDS);
  await eventually(() => expect(fakes[1].asked).toBeGreaterThan(0));
  expect(await status()).toBe(503);
  fakes[0].lastContact = 0;
  expect((await headers).server).toBe(HOSTS[0]);
});

test('a server that was listed under an old address is not taken for a load balancer for ever', async () => {
  const { fakes, call } = await relayToFakes();
  const { peers } = fakes[0];
  fakes[0].peers = ['127.0.0.7:8300', peers[1]];
  const { stream, headers, trailers } = call(XDS);
  await headers;
  stream.resume();
  Object.assign(fakes[0], { peers, lastContact: 5000 });
  expect((await trailers)['grpc-status']).toBe('14');
  expect((await call(XDS).headers).server).toBe(HOSTS[1]);
});

test('a server whose leader is late is polled again just after the second that it is allowed', () => {
  expect(new Pace().intervalMs(600)).toBe(650);
  expect(new Pace().intervalMs(5000)).toBe(250);
  expect(new Pace().intervalMs(90)).toBeGreaterThan(1400);
});

test('a proxy that every server refuses asks again quickly, but only at first', () => {
  expect(new Pace().refusedMs(3)).toBeLessThanOrEqual(250);
  expect(new Pace().refusedMs(11)).toBeGreaterThanOrEqual(800);
});

test('a DNS query that no server answers does not stay in the relay', async () => {
  const { fakes, call } = await relayToFakes();
  fakes[0].serve = () => {};
  expect((await call(DNS).headers)['grpc-status']).toBe('14');
});

test("a call that is not a dataplane's reaches no server", async () => {
  const { fakes, call } = await relayToFakes();
  expect((await call('/hashicorp.consul.connectca.ConnectCAService/Sign').headers)['grpc-status']).toBe('12');
  expect(fakes[0].asked).toBe(0);
});

test.for([
  [2, 25],
  [100, 30],
  [333, 30],
  [2000, 5],
])('%i nodes of %i proxies ask each of three servers at most 140 times a second', async ([nodes, proxies]) => {
  const pace = new Pace();
  await pace.count({ countNodes: async () => nodes, countProxies: async () => proxies } as any, 3, 'node', undefined);
  const waits = Array.from({ length: 5000 }, () => pace.intervalMs());
  const meanSeconds = waits.reduce((sum, ms) => sum + ms) / waits.length / 1000;
  expect((nodes * proxies) / 3 / meanSeconds).toBeLessThan(142);
  expect(meanSeconds).toBeLessThan(Math.max(1.8, (nodes * proxies) / 413));
});

import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { Agent, createServer, type IncomingHttpHeaders, type RequestListener, type ServerResponse } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import { createServer as createHttpsServer } from 'node:https';
import { type AddressInfo, connect, createServer as createTcpServer, type Server } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { POD_ENV, PORTS } from '../../../src/mesh/pods/contract.ts';
import { startProbeRelay } from '../../../src/pod/probes/relay.ts';
import { silentLogger } from '../../../src/runtime/logger.ts';
import { createAuthority } from '../../support/authority.ts';
import { freePort } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';
import { podFolder } from '../../support/pod-sandbox.ts';
import { rawRequest } from '../../support/raw-request.ts';

/** Stands for the pod's address, where the kubelet calls the relay. */
const POD_IP = '127.0.0.2';
const url = `http://${POD_IP}:${PORTS.probeRelay}`;

async function listen(server: Server, address = '127.0.0.1') {
  await once(server.listen(0, address), 'listening');
  onTestFinished(() => void server.close());
  return (server.address() as AddressInfo).port;
}

/** The relay's port is fixed, so these tests run one at a time. */
async function relayFor(...given: object[]) {
  const probes: any[] = given.map((probe) => ({ timeoutSeconds: 30, ...probe }));
  const failures: object[] = [];
  const logger = { ...silentLogger, warn: (fields: object) => void failures.push(fields) };
  const stop = new AbortController();
  await startProbeRelay({ loopback: '127.0.0.1', probes }, { env: {}, logger }, stop.signal);
  onTestFinished(async () => {
    stop.abort();
    await eventually(() => expect(rawRequest('GET', url)).rejects.toThrow('ECONNREFUSED'));
  });
  const verdicts = () => Promise.all(given.map(async (_, n) => (await rawRequest('GET', `${url}/${n}`)).status));
  return { failures, verdicts };
}

const REDIRECTS = {
  '/to-up': '/200',
  '/to-down': '/500',
  '/a/b/relative-up': '../.././200?x=/..',
  '/a/relative-down': '../500',
  '/away': 'http://127.0.0.3:1/',
  '/loop': '/loop',
};

const app: RequestListener = ({ url: path = '', headers, socket }, response) => {
  const origin = `${'encrypted' in socket ? 'https' : 'http'}://${headers.host}`;
  const redirects = { ...REDIRECTS, '/absolute-up': `${origin}/200`, '/absolute-down': `${origin}/500` };
  if (path in redirects) response.writeHead(302, { location: redirects[path] }).end('moved');
  else if (path === '/endless') response.write('x'.repeat(20_000));
  else if (path === '/long') response.end('x'.repeat(2_000_000));
  else if (path === '/stalled') response.write('x');
  else if (path === '/broken') response.write('x', () => socket.destroy());
  else if (path !== '/silent') response.writeHead(Number.parseInt(path.slice(1)), { 'x-private': 'hush' }).end('hush');
};

function grpcHealth() {
  return createHttp2Server().on('stream', async (stream, headers) => {
    const service = (await buffer(stream)).subarray(7).toString();
    const status = { '': 1, up: 1, down: 2 }[service];
    const reply = { ':status': 200, 'content-type': 'application/grpc' };
    if (!status || headers[':path'] !== '/grpc.health.v1.Health/Check')
      return stream.respond({ ...reply, 'grpc-status': 5 }, { endStream: true });
    stream.respond(reply, { waitForTrailers: true });
    stream
      .on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': 0 }))
      .end(Buffer.from([0, 0, 0, 0, 2, 8, status]));
  });
}

test('a TCP probe passes only while the port is open, and sends the app nothing', async () => {
  const received: Promise<Buffer>[] = [];
  const servers = [
    createTcpServer((socket) => received.push(buffer(socket))),
    createTcpServer((socket) => socket.on('error', () => {}).write('220 ready\r\n')),
    createTcpServer((socket) => socket.end()),
  ];
  const ports = [...(await Promise.all(servers.map((server) => listen(server)))), await freePort()];
  const relay = await relayFor(...ports.map((port) => ({ kind: 'tcp', port })));
  expect(await relay.verdicts()).toEqual([200, 200, 200, 503]);
  await eventually(async () => expect(await Promise.all(received)).toEqual([Buffer.alloc(0)]));
});

test.each(['http', 'https'])("an %s probe is judged by the kubelet's rules", async (kind) => {
  const pair = await (await createAuthority()).issue(['unrelated.test']);
  const port = await listen(kind === 'https' ? createHttpsServer(pair, app) : createServer(app));
  const passing = ['/200', '204', '/399', '/to-up', '/a/b/relative-up', '/absolute-up', '/away', '/endless', '/long'];
  const failing = ['/400', '/503', '/to-down', '/a/relative-down', '/absolute-down', '/loop', '/broken'];
  const late = ['/silent', '/stalled'];
  const relay = await relayFor(
    ...[...passing, ...failing].map((path) => ({ kind, port, path })),
    ...late.map((path) => ({ kind, port, path, timeoutSeconds: 1 })),
  );
  const verdicts = await relay.verdicts();
  const paths = [...passing, ...failing, ...late];
  expect(paths.filter((_, n) => verdicts[n] !== 503)).toEqual(passing);
  expect(new Set(verdicts)).toEqual(new Set([200, 503]));
  for (const cause of ['status 400', 'too many redirects', 'no answer in time']) {
    expect(relay.failures).toContainEqual({ probe: `${kind} on port ${port}`, cause });
  }
});

test("an answer that is odd, but that the kubelet's client reads, gets the kubelet's verdict", async () => {
  const ok = 'HTTP/1.1 200 OK\r\nContent-Length: 0\r\n';
  const hints = 'HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n';
  const answers = {
    [`${hints}${ok}\r\n`]: 200,
    [`${hints}HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n`]: 503,
    [`${ok}X-Long: ${'x'.repeat(40_000)}\r\n\r\n`]: 200,
    'HTTP/1.0 200 OK\nServer: script\n\nwell': 200,
    'HTTP/1.1 302 Found\r\nContent-Length: 0\r\n\r\n': 200,
    'HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n': 503,
    'not HTTP\r\n\r\n': 503,
    '': 503,
  };
  const serving = (answer: string) => createTcpServer((socket) => socket.once('data', () => socket.end(answer)));
  const ports = await Promise.all(Object.keys(answers).map((answer) => listen(serving(answer))));
  const relay = await relayFor(...ports.map((port) => ({ kind: 'http', port, path: '/' })));
  expect(await relay.verdicts()).toEqual(Object.values(answers));
});

test.each(['http', 'https', 'grpc'])(
  'a %s probe of an app that accepts and says nothing ends in time',
  async (kind) => {
    const port = await listen(createTcpServer((socket) => socket.on('error', () => {}).resume()));
    const relay = await relayFor({ kind, port, path: '/', timeoutSeconds: 1 });
    expect(await relay.verdicts()).toEqual([503]);
    expect(relay.failures).toEqual([{ probe: `${kind} on port ${port}`, cause: 'no answer in time' }]);
  },
);

test('a gRPC probe passes only for a service that is SERVING', async () => {
  const port = await listen(grpcHealth());
  const relay = await relayFor(
    ...[undefined, 'up', 'down', 'unknown'].map((service) => ({ kind: 'grpc', port, service })),
    { kind: 'grpc', port: await freePort() },
    { kind: 'grpc', port: await listen(createServer(app)) },
  );
  expect(await relay.verdicts()).toEqual([200, 200, 503, 503, 503, 503]);
});

test("every kind of probe reaches an app that listens only on the pod's address", async () => {
  const pair = await (await createAuthority()).issue(['unrelated.test']);
  const port = await listen(createServer(app), POD_IP);
  const relay = await relayFor(
    { kind: 'tcp', port },
    { kind: 'http', port, path: '/to-up' },
    { kind: 'https', port: await listen(createHttpsServer(pair, app), POD_IP), path: '/200' },
    { kind: 'grpc', port: await listen(grpcHealth(), POD_IP) },
    { kind: 'http', port, path: '/500' },
  );
  expect(await relay.verdicts()).toEqual([200, 200, 200, 200, 503]);
});

test("a probe's path and headers reach the app as text", async () => {
  const seen: unknown[] = [];
  const server = createServer(app).on('request', (request) => seen.push(request.url, request.headers.authorization));
  const value = `$host "a"; b\\ %41 &c=+ ${'x'.repeat(8000)}`;
  const [port, headers] = [await listen(server), [{ name: 'Authorization', value }]];
  const relay = await relayFor(
    { kind: 'http', port, path: '/200/$uri;é %2F?a=b+c&d', headers },
    { kind: 'http', port, path: '/200', headers: [{ name: 'X-Probe', value: 'a\r\nX-Other: b' }] },
  );
  expect(await relay.verdicts()).toEqual([200, 503]);
  expect(seen).toEqual(['/200/$uri;%C3%A9%20%2F?a=b+c&d', value]);
});

test('one caller can neither pile calls on the app nor shut another caller out', async () => {
  const waiting: ServerResponse[] = [];
  const port = await listen(createServer((_, response) => waiting.push(response)));
  await relayFor({ kind: 'http', port, path: '/' });
  const callFrom = async (localAddress: string) =>
    (await rawRequest('GET', `${url}/0`, { agent: new Agent({ localAddress }) })).status;

  const calls = [1, 2, 3, 4].map(() => callFrom('127.0.0.3'));
  await eventually(() => expect(waiting).toHaveLength(4));
  expect(await callFrom('127.0.0.3')).toBe(503);
  calls.push(callFrom('127.0.0.4'));
  await eventually(() => expect(waiting).toHaveLength(5));
  for (const response of waiting) response.end();
  expect(await Promise.all(calls)).toEqual([200, 200, 200, 200, 200]);
});

test('a caller that never finishes its requests cannot use up the connections', async () => {
  const { verdicts } = await relayFor({ kind: 'tcp', port: await listen(createTcpServer()) });
  for (let count = 0; count < 1100; count++) {
    const socket = connect({ host: POD_IP, port: PORTS.probeRelay, localAddress: '127.0.0.3' });
    onTestFinished(() => void socket.destroy());
    socket.on('error', () => {}).write('GET /0');
    await once(socket, 'connect').catch(() => {});
  }
  expect(await verdicts()).toEqual([200]);
});

test("the app gets the probe's headers and nothing of the caller's; the caller gets only the verdict", async () => {
  const seen: IncomingHttpHeaders[] = [];
  const port = await listen(createServer(app).on('request', ({ headers }) => seen.push(headers)));
  const headers = [
    { name: 'Host', value: 'shop.test' },
    { name: 'Accept', value: '' },
    { name: 'X-Probe', value: 'yes' },
  ];
  const grpcSeen: string[] = [];
  const grpcPort = await listen(grpcHealth().on('stream', (_, given) => grpcSeen.push(JSON.stringify(given))));
  await relayFor({ kind: 'http', port, path: '/200', headers }, { kind: 'grpc', port: grpcPort });

  const answer = await rawRequest('GET', `${url}/0`, { headers: { 'user-agent': 'curl', 'x-caller': 'me' } });
  expect(answer).toMatchObject({ status: 200, body: '' });
  expect(answer.headers['x-private']).toBeUndefined();
  await rawRequest('GET', `${url}/1`, { headers: { 'user-agent': 'curl', 'x-caller': 'me' } });
  expect(grpcSeen).toEqual([expect.not.stringMatching(/curl|x-caller/)]);
  for (const [method, path] of [
    ['POST', '/0'],
    ['GET', '/2'],
    ['GET', '/0/admin'],
    ['GET', '/length'],
    ['GET', '/00'],
    ['GET', '/probe?position=0'],
  ]) {
    const refusal = await rawRequest(method, url + path, { headers: { connection: 'keep-alive' } });
    expect(refusal).toMatchObject({ status: 404, body: '', headers: { connection: 'close' } });
  }
  expect(seen).toEqual([{ host: 'shop.test', 'x-probe': 'yes', 'user-agent': 'kube-probe/1', connection: 'close' }]);
});

/** Starts the lifecycle container's own program, with one probe that the app passes. */
async function startContainer() {
  const probes = [{ kind: 'tcp', port: await listen(createTcpServer()), timeoutSeconds: 30 }];
  const pod = podFolder();
  onTestFinished(async () => {
    await pod.stop();
    rmSync(pod.root, { recursive: true });
  });
  const relay = JSON.stringify({ loopback: '127.0.0.1', probes });
  // Another webhook may name a locale that the image lacks.
  await pod.startLifecycle({ [POD_ENV.probeRelay]: relay, LC_ALL: 'xx_XX.UTF-8' });
  return pod;
}

test('a probe waits for the process that replaces a crashed one', async () => {
  const pod = await startContainer();
  const crash = async () => {
    const crashed = pod.residentPid();
    process.kill(crashed, 'SIGKILL');
    await eventually(() => expect(pod.residentPid()).not.toBe(crashed), { interval: 1 });
  };
  // The launcher pauses after a second crash.
  for (let crashes = 0; crashes < 2; crashes++) {
    await eventually(() => expect(pod.residentPid()).toBeGreaterThan(0));
    await crash();
    expect((await rawRequest('GET', `${url}/0`)).status).toBe(200);
  }
  expect(pod.lifecycle().logs()).toMatch(/^(\{.*\}\n|Killed\n)+$/);
});

test('a port that is taken is reported, and used once it is free', async () => {
  const taker = createTcpServer().listen(PORTS.probeRelay, POD_IP);
  onTestFinished(() => void taker.close());
  await once(taker, 'listening');
  const pod = await startContainer();
  await pod.lifecycle().logged('cannot start the probe relay');
  await once(taker.close(), 'close');
  expect((await eventually(() => rawRequest('GET', `${url}/0`))).status).toBe(200);
});

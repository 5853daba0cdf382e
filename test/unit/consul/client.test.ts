import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { nodeServices } from '../../../src/consul/catalog.ts';
import { ConsulClient, type ConsulClientOptions } from '../../../src/consul/client.ts';
import { listEntries, validateEntry } from '../../../src/consul/config-entries.ts';
import { ServerRotation } from '../../../src/consul/servers.ts';
import { listServiceNames } from '../../../src/consul/service-names.ts';
import { login, loginMetaOf, type TokenSummary } from '../../../src/consul/tokens.ts';
import { serversVersion } from '../../../src/consul/version.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { freePort } from '../../support/daemon.ts';

const { signal } = new AbortController();
const GET = { method: 'GET', path: '/v1/status/leader' } as const;

async function faultyServer(listener: RequestListener) {
  const seen = { requests: 0, connections: 0, url: '' };
  const server = createServer((request, response) => {
    seen.requests++;
    listener(request, response);
  }).on('connection', () => seen.connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return Object.assign(seen, { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
}

const answering = (status: number, text: string) => faultyServer((_, response) => response.writeHead(status).end(text));
const connect = (addresses: string[], options: Partial<ConsulClientOptions> = {}) =>
  new ConsulClient({ addresses, clock: systemClock, backoff: { initialMs: 1, maxMs: 1 }, ...options });

test("the servers' version is not taken from another instance of their service", async () => {
  const instance = (ServiceID: string, version: string) => ({ ServiceID, ServiceMeta: { version } });
  const catalog = [instance('consul', '1.21.0'), instance('consul', '1.20.2'), instance('web-1-consul', '1.0.0')];
  const { url } = await answering(200, JSON.stringify(catalog));
  expect(await serversVersion(connect([url]), signal)).toEqual([1, 20, 2]);
});

describe('a call', () => {
  test('passes servers that refuse, reset or have no leader, and stays with the one that answers', async () => {
    const resetting = await faultyServer((_, response) => response.destroy());
    const [leaderless, good] = [await answering(500, 'No cluster leader'), await answering(200, '"leader"')];
    const client = connect([`http://127.0.0.1:${await freePort()}`, resetting.url, leaderless.url, good.url]);

    for (const _ of [1, 2, 3]) expect((await client.request(GET, signal)).body).toBe('leader');
    expect([resetting.requests, leaderless.requests, good.requests, good.connections]).toEqual([1, 1, 3, 1]);
  });

  test('is tried as often as asked, and once if Consul refuses for good', async () => {
    const [busy, denying] = [await answering(429, 'busy'), await answering(403, 'Permission denied')];
    await expect(connect([busy.url], { retries: 4 }).request(GET, signal)).rejects.toMatchObject({
      kind: 'rate-limited',
    });
    await expect(connect([denying.url]).request(GET, signal)).rejects.toMatchObject({ kind: 'permission-denied' });
    expect([busy.requests, denying.requests]).toEqual([5, 1]);
  });

  test('ends at its overall deadline, also when an answer stops halfway', async () => {
    const stalling = await faultyServer((_, response) => response.writeHead(200).write('['));
    const client = connect([stalling.url], { timeoutMs: 300, attemptTimeoutMs: 3_600_000, retries: 1000 });
    await expect(client.request(GET, signal)).rejects.toThrow(/no (answer|connection) within/);
  });

  test('ends with the reason of its signal', async () => {
    const stop = new AbortController();
    const silent = await faultyServer(() => stop.abort(new Error('stopped')));
    await expect(connect([silent.url], { attemptTimeoutMs: 3_600_000 }).request(GET, stop.signal)).rejects.toThrow(
      'stopped',
    );
  });

  test('to a given server goes to no other', async () => {
    const [good, failing] = [await answering(200, '1'), await answering(500, 'boom')];
    const client = connect([good.url, failing.url]);
    const [, server] = await client.servers(signal);
    await expect(client.with({ server }).request(GET, signal)).rejects.toThrow('answered 500: boom');
    expect(good.requests).toBe(0);
  });

  test('does not quote an answer that is not JSON', async () => {
    const { url } = await answering(200, '{"SecretID": hush');
    await expect(connect([url]).request(GET, signal)).rejects.toThrow(/^(?!.*hush).*did not answer in JSON/);
  });

  test('to log in is not repeated once it may have been received', async () => {
    const resetting = await faultyServer((_, response) => response.destroy());
    const client = connect([`http://127.0.0.1:${await freePort()}`, resetting.url]);
    const request = { authMethod: 'method', bearerToken: 'jwt', meta: {}, patienceMs: 0 };
    await expect(login(client, request, signal)).rejects.toMatchObject({ kind: 'no-answer' });
    expect(resetting.requests).toBe(1);
  });
});

describe('a check of a config entry', () => {
  const entry = { Kind: 'service-defaults', Name: 'web' };

  test('goes on to another server when a follower has lost track of the leader', async () => {
    const follower = await answering(500, 'Raft leader not found in server lookup mapping');
    const leader = await answering(200, 'false');
    await validateEntry(connect([follower.url, leader.url]), entry, signal);
    expect([follower.requests, leader.requests]).toEqual([1, 1]);
  });

  test('stays with a server that refuses the entry', async () => {
    const [refusing, other] = [await answering(500, 'invalid protocol: EOF'), await answering(200, 'false')];
    const client = connect([refusing.url, other.url]);
    for (const _ of [1, 2])
      await expect(validateEntry(client, entry, signal)).rejects.toMatchObject({ kind: 'invalid' });
    expect([refusing.requests, other.requests]).toEqual([2, 0]);
  });
});

test.each([
  ['config entries', (client: ConsulClient) => listEntries(client, 'service-defaults', signal, 7)],
  ["the catalog's names", (client: ConsulClient) => listServiceNames(client, 7, signal)],
  ['a node', (client: ConsulClient) => nodeServices(client, 'node', { block: { index: 7, waitMs: 60_000 } }, signal)],
])('a blocking query for %s is answered within 30 s, even after jitter and an election', async (_, ask) => {
  let query = new URLSearchParams();
  const { url } = await faultyServer((request, response) => {
    query = new URL(request.url ?? '', 'http://consul').searchParams;
    response.end('null');
  });
  await ask(connect([url]));
  expect(query.get('index')).toBe('7');
  const waitMs = Number(/^(\d+)ms$/.exec(query.get('wait') ?? '')?.[1]);
  expect((waitMs * 17) / 16 + 7000).toBeLessThan(30_000);
});

describe('the rotation', () => {
  async function failThrough(rotation: ServerRotation, count: number) {
    const tried: string[] = [];
    while (tried.length < count) {
      const server = await rotation.next(signal).catch(() => undefined);
      tried.push(server?.ip ?? 'unresolved');
      if (server) rotation.failed(server);
    }
    return tried;
  }

  test('tries every address of every name before any again', async () => {
    const names = { many: ['127.0.0.1', '127.0.0.2', '127.0.0.3'], one: ['127.0.0.4'] };
    const resolve = async (host: string) => names[host] ?? Promise.reject(new Error('no such name'));
    const rotation = new ServerRotation(['http://many', 'http://gone', 'http://one'], resolve, systemClock);
    const tried = await failThrough(rotation, 10);

    expect(tried.slice(0, 5).sort()).toEqual([...names.many, ...names.one, 'unresolved']);
    expect(tried.slice(5)).toEqual(tried.slice(0, 5));
    expect(rotation.failedRounds).toBe(2);
  });

  test('resolves afresh after a failure, and keeps the last addresses while DNS is down', async () => {
    const answers = [['127.0.0.1'], ['127.0.0.2']];
    const resolve = async () => answers.shift() ?? Promise.reject(new Error('down'));
    const rotation = new ServerRotation(['http://moving'], resolve, systemClock);
    expect(await failThrough(rotation, 3)).toEqual(['127.0.0.1', '127.0.0.2', '127.0.0.2']);
  });
});

test.each([
  ['token created via login: {"pod":"a/b","n":1}', { pod: 'a/b' }],
  ['token created via login: null', {}],
  ['token created via login', {}],
  ['made by hand: {"pod":"a/b"}', {}],
])('the login meta of "%s" is %o', (Description, meta) => {
  expect(loginMetaOf({ Description } as TokenSummary)).toEqual(meta);
});

import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { cancellableResolver } from '../../../src/consul/resolver.ts';
import { freePort } from '../../support/daemon.ts';

const { signal } = new AbortController();
const HEADER_BYTES = 12;

/** Answers A queries for the names in `zone`, or with `onQuery` never answers at all. */
async function resolverFor(zone: Record<string, string[]>, onQuery?: () => void) {
  const asked = new Set<string>();
  const socket = createSocket('udp4', (query, { port }) => {
    if (onQuery) return onQuery();
    const labels: string[] = [];
    let end = HEADER_BYTES;
    for (; query[end] > 0; end += query[end] + 1) labels.push(query.toString('latin1', end + 1, end + 1 + query[end]));
    const name = labels.join('.').toLowerCase();
    asked.add(name);
    const ips = query[end + 2] === 1 ? (zone[name] ?? []) : [];
    const header = [query[0], query[1], 0x81, name in zone ? 0x80 : 0x83, 0, 1, 0, ips.length, 0, 0, 0, 0];
    const records = ips.flatMap((ip) => [
      0xc0,
      HEADER_BYTES,
      0,
      1,
      0,
      1,
      0,
      0,
      0,
      0,
      0,
      4,
      ...ip.split('.').map(Number),
    ]);
    socket.send(Buffer.from([...header, ...query.subarray(HEADER_BYTES, end + 5), ...records]), port, '127.0.0.1');
  });
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  const dir = mkdtempSync(join(tmpdir(), 'resolver-'));
  onTestFinished(() => {
    socket.close();
    rmSync(dir, { recursive: true });
  });
  const [hostsFile, resolvConf] = [join(dir, 'hosts'), join(dir, 'resolv.conf')];
  writeFileSync(hostsFile, '# 127.0.0.8 listed\n127.0.0.9\tother Listed # note\n');
  writeFileSync(resolvConf, 'search shop.svc.cluster.test svc.cluster.test cluster.test\noptions timeout:1 ndots:3\n');
  // As in a pod with Consul DNS while there is no proxy, the first name server is not listening.
  const nameServers = [await freePort(), socket.address().port].map((port) => `127.0.0.1:${port}`);
  return { asked, resolve: cancellableResolver({ hostsFile, resolvConf, nameServers }) };
}

test("a Service's short name gives all its addresses through the search list", async () => {
  const { resolve } = await resolverFor({ 'server.consul.svc.cluster.test': ['127.0.0.1', '127.0.0.2'] });
  expect(await resolve('server.consul.svc', signal)).toEqual(['127.0.0.1', '127.0.0.2']);
});

test('a name with enough dots, or a final one, is asked for as it is', async () => {
  const { resolve, asked } = await resolverFor({ 'a.b.c.test': ['127.0.0.1'], 'd.test': ['127.0.0.2'] });
  expect([await resolve('a.b.c.test', signal), await resolve('d.test.', signal)]).toEqual([
    ['127.0.0.1'],
    ['127.0.0.2'],
  ]);
  expect([...asked]).toEqual(['a.b.c.test', 'd.test']);
});

test('the hosts file comes before DNS', async () => {
  const { resolve } = await resolverFor({ listed: ['127.0.0.1'] });
  expect(await resolve('listed', signal)).toEqual(['127.0.0.9']);
});

test('an unknown name is an error', async () => {
  const { resolve } = await resolverFor({});
  await expect(resolve('absent', signal)).rejects.toThrow(/no such name|ETIMEOUT/);
});

test('a lookup that hangs is cancelled by its signal', async () => {
  const stop = new AbortController();
  const { resolve } = await resolverFor({}, () => stop.abort(new Error('stopped')));
  await expect(resolve('server', stop.signal)).rejects.toThrow('stopped');
});

import { randomBytes } from 'node:crypto';
import { mkdtemp, readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { snapshot } from '../../../src/cli/commands/snapshot.ts';
import { ConsulClient } from '../../../src/consul/client.ts';
import { systemClock as clock } from '../../../src/runtime/clock.ts';
import { keepSnapshots } from '../../../src/snapshots/directory.ts';
import { likelyManagementTokens } from '../../../src/snapshots/management-tokens.ts';
import { restoreSnapshot } from '../../../src/snapshots/restore.ts';
import { runCli } from '../../support/cli.ts';
import { type Consul, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { runInProcess } from '../../support/in-process.ts';

const { signal } = new AbortController();
const HOUR = 3600_000;

let cp: ControlPlane;
let consul: Consul;
let other: Consul;

beforeAll(async () => {
  [cp, consul, other] = await Promise.all([
    startControlPlane(),
    startConsul({ acls: true, tls: true }),
    startConsul({ acls: true }),
  ]);
});
afterAll(() => Promise.all([cp?.stop(), consul?.stop(), other?.stop()]));

const folder = () => mkdtemp(join(cp.dir, 'snapshots-'));
const envOf = (token = consul.token) => ({
  KUBECONFIG: cp.kubeconfig,
  CONSUL_HTTP_ADDR: consul.url,
  CONSUL_CACERT: consul.caFile,
  CONSUL_HTTP_TOKEN: token,
});
const run = (...args: string[]) => runInProcess(snapshot, args, envOf());
const valueOf = async (of: Consul, key: string) => JSON.parse(atob((await of.ok('GET', `/v1/kv/${key}`))[0].Value));

function clientOf({ url, token, caPem }: Consul) {
  const client = new ConsulClient({ addresses: [url], clock, token: () => token, caBundle: () => caPem });
  onTestFinished(() => client.close());
  return client;
}

test('a saved snapshot is private, and is restored only once that is confirmed', async () => {
  const file = join(await folder(), 'a b.snap');
  await consul.ok('PUT', '/v1/kv/colour', { is: 'blue' });
  expect(await run('save', file)).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/\d+ bytes, at index [1-9]/),
  });
  expect((await stat(file)).mode & 0o777).toBe(0o600);
  await consul.ok('PUT', '/v1/kv/colour', { is: 'green' });

  const declined = await runCli(['snapshot', 'restore', file], { env: envOf(), input: 'no\n' });
  expect(declined).toMatchObject({ status: 1, stderr: expect.stringContaining('nothing was restored') });
  expect(await valueOf(consul, 'colour')).toEqual({ is: 'green' });

  expect(await run('restore', file, '--yes')).toMatchObject({ status: 0, stderr: '' });
  expect(await valueOf(consul, 'colour')).toEqual({ is: 'blue' });
});

test('a failed save leaves the earlier file, and a file that is no whole snapshot is refused', async () => {
  const directory = await folder();
  const file = join(directory, 'consul.snap');
  await run('save', file);
  const whole = await readFile(file);
  const refused = await runInProcess(snapshot, ['save', file], envOf(''));
  expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining('Permission denied') });
  expect([await readdir(directory), await readFile(file)]).toEqual([['consul.snap'], whole]);

  for (const [content, complaint] of [
    [whole.subarray(0, -10), 'unexpected end of file'],
    ['text', 'incorrect header check'],
    [gzipSync('text'), 'is not a snapshot of Consul'],
    ['', 'snapshot of Consul'],
  ] as const) {
    await writeFile(file, content);
    expect(await run('restore', file, '--yes')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining(complaint),
    });
  }
  expect(await run('load', file)).toMatchObject({ status: 2, stderr: expect.stringContaining('save, restore') });
});

test("the schedule keeps the newest, and deletes neither another Consul's snapshots nor other files", async () => {
  const schedule = { directory: await folder(), intervalMs: HOUR, keep: 2 };
  const start = Date.parse('2030-01-01T00:00:00Z');
  const at = async (of: Consul, hours: number) =>
    (await keepSnapshots(clientOf(of), schedule, start + hours * HOUR, signal)).name;
  await writeFile(join(schedule.directory, 'by-hand.snap'), '');
  await writeFile(join(schedule.directory, 'consul-20290101T000000Z-0123abcd.snap.partial'), '');

  const first = await at(consul, 0);
  expect(first).toMatch(/^consul-20300101T000000Z-[0-9a-f]{8}\.snap$/);
  expect(await at(consul, 0.9)).toBe(first);
  const kept = [await at(consul, 1), await at(consul, 2)];
  await at(other, 3);
  kept.push(await at(other, 4), await at(other, 5));
  expect((await readdir(schedule.directory)).sort()).toEqual(['by-hand.snap', ...kept]);
});

test("another installation takes a snapshot, and keeps its bootstrap token and its server's name, and signs with the restored CA", async () => {
  const file = join(await folder(), 'consul.snap');
  // Enough for the file to be read in many pieces.
  const large = { text: randomBytes(200_000).toString('hex') };
  await consul.ok('PUT', '/v1/kv/large', large);
  for (let count = 0; count < 20; count++) await consul.ok('PUT', '/v1/acl/token', {});
  const NodeMeta = { 'k8s-cluster-id': 'the-lost-cluster' };
  await consul.ok('PUT', '/v1/catalog/register', { Node: 'synthetic', Address: '127.0.0.1', NodeMeta });
  await run('save', file);
  const tokensInFile = await likelyManagementTokens(file);
  expect(tokensInFile).toContain(consul.token);
  expect(tokensInFile.length).toBeLessThan(5);

  // The server now has its own CA in its cache.
  await other.ok('GET', '/v1/agent/connect/ca/leaf/before');
  const said: string[] = [];
  const restore = { file, tokensInFile, bootstrapToken: other.token, clusterId: 'new', say: said.push.bind(said) };
  await restoreSnapshot(clientOf(other), restore, signal);
  expect(await valueOf(other, 'large')).toEqual(large);
  expect(said.join('\n')).toContain('sweep --retire-cluster the-lost-cluster');
  expect(said.join('\n')).not.toContain(consul.token);

  const caOf = async (of: Consul) => (await of.ok('GET', '/v1/connect/ca/configuration')).Config;
  expect(await caOf(other)).toEqual(await caOf(consul));
  const { TrustDomain, ActiveRootID } = await consul.ok('GET', '/v1/connect/ca/roots');
  expect(await other.ok('GET', '/v1/connect/ca/roots')).toMatchObject({ ActiveRootID, Roots: [{ Active: true }] });
  await eventually(async () => {
    const { ServiceURI } = await other.ok('GET', `/v1/agent/connect/ca/leaf/after-${Date.now()}`);
    expect(ServiceURI).toContain(TrustDomain);
  });

  await other.ok('PUT', '/v1/agent/token/agent', { Token: consul.token });
  const { NodeID } = (await other.ok('GET', '/v1/agent/self')).Config;
  await eventually(async () => expect((await other.ok('GET', '/v1/catalog/node/server-0')).Node.ID).toBe(NodeID), {
    timeout: 90_000,
  });
});

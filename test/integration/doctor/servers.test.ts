import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { createAuthority } from '../../support/authority.ts';
import { startCli, startServe } from '../../support/cli.ts';
import { type Consul, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { examine, findingsOf } from './fixture.ts';

const SERVER_LABELS = { app: 'consul', component: 'server' };

let cp: ControlPlane;
let consul: Consul;
let namespace: string;

beforeAll(async () => {
  // Autopilot promotes only a healthy server, and none hears from its leader that fast.
  const config = { bootstrap_expect: 0, autopilot: { last_contact_threshold: '1ns' } };
  [cp, consul] = await Promise.all([startControlPlane(), startConsul({ servers: 2, started: 0, tls: true, config })]);
  namespace = await cp.createNamespace();
  await consul.servers[0].start({ bootstrap: true });
  await eventually(async () => expect(await consul.ok('GET', '/v1/catalog/service/consul')).toHaveLength(1));
  await consul.servers[1].start();
  await eventually(async () => expect(await consul.ok('GET', '/v1/status/peers')).toHaveLength(2));
});
afterAll(() => Promise.all([cp?.stop(), consul?.stop()]));

const connection = () => [
  `--kubeconfig=${cp.kubeconfig}`,
  `--namespace=${namespace}`,
  `--consul-ca-file=${consul.caFile}`,
  ...consul.servers.map(({ url }) => `--consul-address=${url}`),
];
const check = async (id: string) => (await examine([...connection(), `--check=${id}`]))[id];

async function addServerPod(name: string, status: object) {
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const spec = { containers: [{ name: 'consul', image: 'localhost/consul' }] };
  await cp.ok('POST', pods, { metadata: { name, labels: SERVER_LABELS }, spec });
  await cp.ok('PATCH', `${pods}/${name}/status`, { status });
}

const unschedulable = (message: string) => ({ conditions: [{ type: 'PodScheduled', status: 'False', message }] });

test('a Pending server is named, with the remedy for its cause', async () => {
  await addServerPod(
    'server-2',
    unschedulable('0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims.'),
  );
  await addServerPod(
    'server-3',
    unschedulable("0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules."),
  );
  expect((await check('consul-pods')).findings).toMatchObject([
    {
      message: expect.stringMatching(/server-2 is Pending: .*unbound/),
      remedy: expect.stringContaining('server.storageClass'),
    },
    {
      message: expect.stringMatching(/server-3 is Pending: .*anti-affinity/),
      remedy: expect.stringContaining('a node of its own'),
    },
  ]);
});

test('a server that names a leader and does not vote is named', async () => {
  await eventually(async () =>
    expect(findingsOf(await check('server-votes'))).toEqual([
      "warning: Consul's server server-1 does not vote: it has joined, but autopilot has not promoted it",
    ]),
  );
});

test('snapshots are stale until the agent takes one, and again when it cannot', async () => {
  expect(await check('snapshots')).toMatchObject({ status: 'not-applicable' });
  const labels = { 'consul-injector/control-plane': 'true', 'app.kubernetes.io/component': 'snapshots' };
  const path = `/api/v1/namespaces/${namespace}/configmaps`;
  await cp.ok('POST', path, { metadata: { name: 'consul-snapshots', labels }, data: { interval: '1s' } });
  const until = (expected: unknown[]) =>
    eventually(async () => expect(findingsOf(await check('snapshots'))).toEqual(expected));
  await until([expect.stringMatching(/stale: none has been taken, and the snapshot agent reports no try/)]);

  const startAgent = (directory: string) => {
    const agent = startCli(['snapshot-agent', ...connection(), `--directory=${directory}`]);
    onTestFinished(async () => {
      await agent.stop();
    });
    return agent;
  };
  await cp.ok('PATCH', `${path}/consul-snapshots`, { data: { interval: '1h' } });
  const working = startAgent(cp.dir);
  await eventually(async () => expect((await cp.ok('GET', `${path}/consul-snapshots`)).data.newest).toMatch(/\.snap$/));
  await until([]);
  expect((await working.stop()).status).toBe(0);

  startAgent(join(cp.dir, 'missing'));
  await cp.ok('PATCH', `${path}/consul-snapshots`, { data: { interval: '1s' } });
  await until([expect.stringMatching(/stale: the newest is of 20.*the last try failed: ENOENT/)]);
});

test('the leader serves all that the alerts read', async () => {
  for (const name of ['server-0', 'server-1']) await addServerPod(name, { phase: 'Running' });
  const serve = await startServe([...connection(), '--watch-servers=app=consul,component=server'], { cwd: cp.dir });
  onTestFinished(async () => {
    await serve.stop();
  });
  await eventually(async () => {
    const text = await (await fetch(new URL('/metrics', serve.opsUrl))).text();
    const value = (series: string) => Number(text.split(`\nconsul_injector_${series} `)[1]?.split('\n')[0]);
    expect(['pending', 'voting', 'not_voting'].map((state) => value(`servers{state="${state}"}`))).toEqual([2, 1, 1]);
    const hoursLeft = (role: string) =>
      (value(`server_certificate_expiry_timestamp_seconds{server="127.0.0.2",role="${role}"}`) - Date.now() / 1000) /
      3600;
    expect([hoursLeft('server'), hoursLeft('ca')].map(Math.round)).toEqual([8760, 10_000]);
    const stale = value('snapshot_stale_timestamp_seconds{name="consul-snapshots"}');
    expect(stale - value('snapshot_timestamp_seconds{name="consul-snapshots"}')).toBeCloseTo(2);
  });
});

test('a certificate is named when it is near its end, and when it has expired', async () => {
  expect(findingsOf(await check('server-certificates'))).toEqual([]);
  const authority = await createAuthority();
  for (const [validForMs, expected] of [
    [300_000, /^warning: the certificate of the Consul server at https:..127.0.0.1:\d+ expires at 20/],
    [-1000, /^error: the certificate of the Consul server at https:..127.0.0.1:\d+ expired at 20/],
  ] as const) {
    const { cert, key } = await authority.issue(['127.0.0.1'], { validForMs });
    await Promise.all([writeFile(join(consul.dir, 'tls.crt'), cert), writeFile(join(consul.dir, 'tls.key'), key)]);
    consul.servers[0].signal('SIGHUP');
    await eventually(async () =>
      expect(findingsOf(await check('server-certificates'))).toEqual([expect.stringMatching(expected)]),
    );
  }
});

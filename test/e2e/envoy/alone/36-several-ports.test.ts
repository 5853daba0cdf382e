// Pods with several ports: what needs a quiet node, and the settings that every name shares.
import { afterAll, beforeAll, expect } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { cluster, fileNamespace, test } from '../../harness/fixtures.ts';
import { openConsul } from '../../harness/mesh-consul.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';
import { account, pod, service } from '../../harness/workloads.ts';
import { APP_PORTS, type Call, SEVERAL_PORTS_APP, servicePorts, untilAnswers } from '../../ports/app.ts';

const { main, admin, loopback } = APP_PORTS;
const EXPOSED_LISTENER = 21500;

const namespace = await fileNamespace({ 'consul.hashicorp.com/transparent-proxy': 'true' });
const consul = await openConsul(cluster);
const [client, queue, web] = ['client', 'queue', 'web'].map(namespace.unique);
const pods: Record<string, any> = {};

const expectFrom = (from: string, ...expected: [Call, unknown][]) => untilAnswers(namespace, pods[from], expected);
const write = (entry: object) => consul.ok('PUT', '/v1/config', entry);
const eachPortOf = (name: string): [Call, string][] => [
  [`http://${name}`, `${name}:${main}`],
  [`http://${name}:90`, `${name}:${admin}`],
];
const Expose = {
  Paths: [{ Path: '/metrics', LocalPathPort: loopback, ListenerPort: EXPOSED_LISTENER, Protocol: 'http' }],
};
const webDefaults = (fields: object = {}) =>
  write({ Kind: 'service-defaults', Name: web, Protocol: 'http', Expose, ...fields });

beforeAll(async () => {
  await webDefaults();
  for (const name of [queue, web]) {
    await consul.setIntention(client, name, 'allow');
    const ports = servicePorts({ 80: main, 90: admin });
    await namespace.apply(account(name), service(name, { ports }), pod(name, SEVERAL_PORTS_APP));
  }
  const annotations = { 'consul.hashicorp.com/connect-inject': 'false' };
  await namespace.apply(account(client), pod(client), account('plain'), pod('plain', { annotations }));
  for (const name of [client, queue, web, 'plain']) pods[name] = await namespace.untilReady(name);
});

afterAll(async () => {
  for (const entry of [`service-defaults/${web}`, 'proxy-defaults/global', 'mesh/mesh']) {
    await consul.ok('DELETE', `/v1/config/${entry}`);
  }
});

// The proxy has two seconds to open its new listener, which it can miss beside other files' pods.
test('no call fails while an HTTP name loses its second port and gains it again', async () => {
  await expectFrom(client, ...eachPortOf(web));
  const load = await namespace.startLoad(pods[client], `http://${web}/`);
  for (let round = 0; round < 3; round++) {
    await namespace.apply(service(web, { ports: servicePorts({ 80: main }) }));
    await expectFrom(client, [`http://${web}:90`, `${web}:${main}`]);
    await namespace.apply(service(web, { ports: servicePorts({ 80: main, 90: admin }) }));
    await expectFrom(client, ...eachPortOf(web));
  }
  await load.stop();
  expect(load.failures).toEqual([]);
});

test('access logs have a line for a call to each port, in the format that Consul gives its own listeners', async () => {
  await write({ Kind: 'proxy-defaults', Name: 'global', AccessLogs: { Enabled: true } });
  async function logOf(name: string) {
    const log = await namespace.kubectl('logs', name, '--container=consul-dataplane');
    return (log.match(/^\{.*"upstream_host".*$/gm) ?? []).map((line) => JSON.parse(line));
  }
  await eventually(async () => {
    await expectFrom(client, ...eachPortOf(queue), ...eachPortOf(web));
    const [ofQueue, ofWeb] = await Promise.all([logOf(queue), logOf(web)]);
    const { podIP } = pods[queue].status;
    expect(new Set(ofQueue.map((line) => line.upstream_host))).toEqual(
      new Set([`127.0.0.1:${main}`, `${podIP}:${admin}`]),
    );
    expect(new Set(ofWeb.map((line) => line.authority))).toEqual(new Set([web, `${web}:90`]));
    expect(Object.keys(ofQueue[0]).sort()).toEqual(Object.keys(ofWeb[0]).sort());
  }, PATIENCE);
});

test('permissive mode admits a plain caller to an HTTP name, whose meshed callers keep each port', async () => {
  const exposed: [Call, string] = [
    [`http://${pods[web].status.podIP}:${EXPOSED_LISTENER}/metrics`, { host: `${web}:90` }],
    `${web}:${loopback}`,
  ];
  await expectFrom('plain', [`http://${web}`, 'failed'], exposed);
  await write({ Kind: 'mesh', AllowEnablingPermissiveMutualTLS: true });
  await webDefaults({ MutualTLSMode: 'permissive' });
  await expectFrom('plain', [`http://${web}`, `${web}:${main}`], exposed);
  await expectFrom(client, ...eachPortOf(web));

  await webDefaults();
  await expectFrom('plain', [`http://${web}`, 'failed'], exposed);
  await expectFrom(client, ...eachPortOf(web));
});

test('permissive mode admits a plain caller to a tcp name, whose meshed callers keep the main port', async () => {
  await write({ Kind: 'mesh', AllowEnablingPermissiveMutualTLS: true });
  await write({ Kind: 'service-defaults', Name: queue, MutualTLSMode: 'permissive' });
  for (const from of ['plain', client]) await expectFrom(from, [`http://${queue}`, `${queue}:${main}`]);

  await consul.ok('DELETE', `/v1/config/service-defaults/${queue}`);
  await expectFrom('plain', [`http://${queue}`, 'failed']);
  await expectFrom(client, ...eachPortOf(queue));
});

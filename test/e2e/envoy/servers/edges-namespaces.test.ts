import { expect, test } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { openLaptop } from '../../diagnosis/laptop.ts';
import { type Call, failedHosts, makeCalls, serving } from '../../edges/app.ts';
import { applyAndSync, edgesAsJson, gainsBetween, resource, runEdges } from '../../edges/mesh.ts';
import { RELEASE_NAMESPACE } from '../../harness/installation.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers } from '../../harness/servers.ts';
import { createTestNamespace, PATIENCE } from '../../harness/test-namespace.ts';

const { cluster, image } = await ownCluster({ nodeCount: 1 });

const EVERY_NAME = { name: '*', namespace: '*' };
const ALLOW_ALL = JSON.stringify({
  ...resource('ServiceIntentions', 'all', { destination: EVERY_NAME, sources: [{ ...EVERY_NAME, action: 'allow' }] }),
  metadata: { name: 'all', namespace: RELEASE_NAMESPACE },
});

test('with namespaces on, the printed intentions replace a wildcard, and keep two services of one name apart', async () => {
  const values = { global: { enableConsulNamespaces: true }, server: { replicas: 1 }, connectInject: { replicas: 1 } };
  await installServers(cluster, image, values);
  await applyAndSync(cluster, ALLOW_ALL);
  const [staging, prod] = [await createTestNamespace(cluster), await createTestNamespace(cluster)];
  const app = { container: serving('tcp') };
  const [web, prodDb] = await Promise.all([
    staging.startPod('web', app),
    prod.startPod('db', app),
    staging.startPod('db', app),
  ]);
  const calls: Call[] = [
    { protocol: 'tcp', host: 'db', times: 2 },
    { protocol: 'tcp', host: `db.${prod.name}`, times: 3 },
  ];
  const seen = async () => failedHosts(await makeCalls(staging, web, calls));
  await eventually(async () => expect(await seen()).toEqual([]), PATIENCE);

  const laptop = await openLaptop(cluster);
  const before = await edgesAsJson(laptop, '-A');
  await seen();
  expect(gainsBetween(before, await edgesAsJson(laptop, '-A'))).toEqual({
    [`web--${staging.name}>db--${staging.name}`]: [0, 2, 0],
    [`web--${staging.name}>db--${prod.name}`]: [0, 3, 0],
  });
  const table = (await runEdges(laptop, '-n', staging.name)).stdout;
  expect(table).toMatch(/^web +db +consul/m);
  expect(table).toMatch(new RegExp(`^web +db\\.${prod.name} +consul`, 'm'));

  const { stdout, stderr } = await runEdges(laptop, '--intentions', '-A', '-o', 'json');
  expect(stderr).toContain('wildcard: * => *');
  const unseen = async () =>
    failedHosts(await makeCalls(prod, prodDb, [{ protocol: 'tcp', host: `db.${staging.name}` }]));
  await eventually(async () => expect(await unseen()).toEqual([]), PATIENCE);
  await applyAndSync(cluster, stdout);
  await cluster.kubectl(['delete', '--filename=-'], ALLOW_ALL);
  await eventually(async () => expect(await unseen()).toHaveLength(1), PATIENCE);
  expect(await seen()).toEqual([]);
}, 900_000);

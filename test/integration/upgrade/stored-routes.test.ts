import { copyFile } from 'node:fs/promises';
import { expect, it } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { serviceNamed } from '../../support/injection.ts';
import { type Cluster, shareServers } from '../controller/fixture.ts';

const newCluster = shareServers();

const runPod = (c: Cluster, podName: string, app: string, options: object = {}) =>
  c.runPod(podName, { app, annotations: {}, args: [], labels: { app }, ...options });
const routesPath = (c: Cluster) => `${c.home}/configmaps?labelSelector=consul-injector/route`;
const addressNode = (c: Cluster) => `service-addresses-virtual-${c.id.slice(0, 8)}`;

async function sweep(c: Cluster, ...args: string[]) {
  const env = { KUBECONFIG: c.kubeconfig, CONSUL_HTTP_ADDR: c.consul.url, CONSUL_HTTP_TOKEN: c.consul.token! };
  return runCli(['sweep', ...args], { env });
}

/** A name with a second Service, and so with an address entry. */
async function withAddressEntry(c: Cluster) {
  const name = `shop-${c.id.slice(0, 8)}`;
  await c.createService(name, { app: name });
  await c.createService('alias', { app: name });
  const pod = await runPod(c, 'shop-1', name);
  const controller = await c.startController();
  await c.becomes(pod, 'passing');
  await eventually(async () => expect(await c.idsOn(addressNode(c))).toHaveLength(1));
  return { pod, controller };
}

it('keeps a name in its namespace when the leader changes while its only pod is being replaced', async (test) => {
  const [c, other] = [await newCluster(test), await newCluster(test)];
  // The controller must see the pods of both namespaces.
  await copyFile(await c.cp.kubeconfigWith(await c.cp.accountToken('default', 'injector'), c.namespace), c.kubeconfig);
  const name = `shop-${c.id.slice(0, 8)}`;
  await c.createService('site', { app: name });
  const replaced = await runPod(c, 'shop-1', name);
  const first = await c.startController();
  await eventually(async () => expect(await c.gate(replaced)).toBe('True'));
  await c.removePod(replaced);
  await c.becomes(replaced);
  await first.stop();

  // A fresh choice would be this Service, as it is named like the name.
  await other.cp.ok('POST', `${other.home}/services`, serviceNamed(name, { selector: { app: name } }));
  const rival = await runPod(other, 'rival', name, { clusterId: c.id });
  await c.startController();
  expect((await other.eventOf(rival, 'RegistrationRefused')).message).toContain(`belongs to namespace ${c.namespace}`);
  await c.becomes(await runPod(c, 'shop-2', name), 'passing');
  expect([await c.health(rival), await other.gate(rival)]).toEqual([[], undefined]);
});

it('a route that outlived a rollback gives way to the home that the pods have had since', async (test) => {
  const c = await newCluster(test);
  const name = `shop-${c.id.slice(0, 8)}`;
  for (const role of ['site', 'editor']) await c.createService(role, { role });
  const [site, editor] = await Promise.all(
    ['site', 'editor'].map((role) => runPod(c, role, name, { labels: { role } })),
  );
  const first = await c.startController();
  await eventually(async () => expect([await c.gate(site), await c.gate(editor)]).toEqual(['True', 'True']));
  await first.stop();
  const [map] = (await c.cp.ok('GET', routesPath(c))).items;
  const route = JSON.parse(map.data.route);
  const home = { ...route.home, name: 'editor', selector: { role: 'editor' }, isEstablished: true };
  await c.cp.ok('PATCH', `${c.home}/configmaps/${map.metadata.name}`, {
    data: { route: JSON.stringify({ ...route, home }) },
  });

  await (await c.startController()).swept();
  expect([await c.health(site), await c.health(editor)]).toEqual([
    ['passing', 'passing'],
    ['critical', 'critical'],
  ]);
});

it('sweep removes address entries and their node only once their routes are gone', async (test) => {
  const c = await newCluster(test);
  const { pod, controller } = await withAddressEntry(c);
  const entries = await c.idsOn(addressNode(c));
  await controller.swept();
  await controller.stop();
  for (const args of [[], ['--remove-empty-nodes']])
    expect(await sweep(c, ...args)).toMatchObject({ status: 0, stdout: 'Removed 0 instances, 0 tokens, 0 nodes.\n' });

  await c.removePod(pod);
  await c.cp.ok('DELETE', routesPath(c));
  await sweep(c);
  expect(await c.idsOn(addressNode(c))).toEqual(entries);
  expect((await sweep(c, '--remove-empty-nodes')).stdout).toContain('whose route is gone');
  expect(await c.nodes()).toEqual([]);
});

it('the empty node of address entries is no orphan, as an entry may be written to it at any time', async (test) => {
  const c = await newCluster(test);
  const { controller } = await withAddressEntry(c);
  await c.cp.ok('DELETE', `${c.home}/services/alias`);
  await eventually(async () => expect(await c.idsOn(addressNode(c))).toEqual([]));
  await controller.swept();
  expect((await sweep(c)).stdout).toBe('Removed 0 instances, 0 tokens, 0 nodes.\n');
  expect((await c.nodes()).map(({ Node }) => Node)).toContain(addressNode(c));
});

it('a retired cluster leaves no address entry or node, and takes none of another cluster', async (test) => {
  const [retired, c] = [await newCluster(test), await newCluster(test)];
  for (const each of [retired, c]) await (await withAddressEntry(each)).controller.stop();
  expect(await sweep(c, '--retire-cluster', retired.id, '--yes')).toMatchObject({ status: 0, stderr: '' });
  expect(await retired.nodes()).toEqual([]);
  expect(await c.idsOn(addressNode(c))).toHaveLength(1);
});

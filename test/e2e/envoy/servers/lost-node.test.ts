// Each test goes on from the one before.
import { expect, test } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { entriesAs, type MeshConsul, NO_ENTRIES } from '../../harness/mesh-consul.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers, openServers, serverPods } from '../../harness/servers.ts';
import { startWrites } from '../../harness/steady-writes.ts';
import { createTestNamespace, PATIENCE } from '../../harness/test-namespace.ts';
import { account, pod, service } from '../../harness/workloads.ts';
import { placedOn } from '../../servers/call-between-nodes.ts';
import { storeData } from '../../servers/stored-data.ts';

const { cluster, nodes, image } = await ownCluster();
const namespace = await createTestNamespace(cluster);

const NODES = ['node', 'node-2', 'node-3'];

let consul: MeshConsul;
let expectDataKept: () => Promise<void>;

/** The pod of `api` on each node is named after the node. */
const apiOn = (node: string) => namespace.getPod(node);

const untilAnsweredFrom = (expected: string[]) =>
  eventually(async () => {
    const counts = await namespace.exec(await namespace.getPod('web'), 'app', 'count', 'http://api/', '15');
    expect(Object.keys(JSON.parse(counts)).sort()).toEqual(expected);
  }, PATIENCE);

/** The first node cannot be lost. Of the others, that of Consul's leader is the greater loss. */
async function nodeToLose(): Promise<string> {
  const leader = await consul.ok('GET', '/v1/status/leader');
  const servers = (await serverPods(cluster)).filter(({ spec }) => spec.nodeName !== 'node');
  return (servers.find(({ status }) => leader.startsWith(`${status.podIP}:`)) ?? servers[0]).spec.nodeName;
}

test('calls reach the pods of all three nodes', async () => {
  await installServers(cluster, image, { controller: { sweepInterval: '10s' } });
  consul = await openServers(cluster);
  expectDataKept = await storeData(cluster, consul);
  await consul.setIntention('web', 'api', 'allow');
  const replicas = NODES.map((node) => {
    const replica = pod('api', placedOn(node));
    return { ...replica, metadata: { ...replica.metadata, name: node } };
  });
  await namespace.apply(account('api'), service('api'), ...replicas);
  await namespace.startPod('web', placedOn('node'));
  await untilAnsweredFrom(NODES);
});

test('the pods of a node that is cut off leave rotation, and return with it, as does its server', async () => {
  const node = await nodeToLose();
  const reconnect = await nodes.cutOff(node);
  try {
    await consul.untilEntries(await apiOn(node), entriesAs('api', 'critical'));
  } finally {
    await reconnect();
  }
  await consul.untilEntries(await apiOn(node), entriesAs('api'));
  await Promise.all([expectDataKept(), untilAnsweredFrom(NODES)]);
});

test("a lost node loses no data, and its pods' instances and tokens go", async () => {
  const node = await nodeToLose();
  const lost = await apiOn(node);
  const remaining = NODES.filter((name) => name !== node);
  const inCatalog = async () =>
    (await consul.ok('GET', '/v1/catalog/nodes')).some(({ Node }) => Node.startsWith(`${node}-virtual`));
  expect(await inCatalog()).toBe(true);

  const writes = startWrites(consul);
  try {
    await nodes.lose(node);
    // A cloud's controller deletes the Node of a machine that is gone, and brings another.
    await cluster.kubectl(['delete', 'node', node]);
    await Promise.all([nodes.add('node-4'), consul.untilEntries(lost, NO_ENTRIES)]);
    await Promise.all([expectDataKept(), untilAnsweredFrom(remaining)]);
  } finally {
    expect.soft((await writes.stop()).lostKeys).toEqual([]);
  }

  for (const name of remaining) expect(await consul.entriesOf(await apiOn(name))).toEqual(entriesAs('api'));
  expect((await serverPods(cluster)).map(({ spec }) => spec.nodeName)).toContain('node-4');
  await eventually(async () => expect(await inCatalog()).toBe(false), PATIENCE);
});

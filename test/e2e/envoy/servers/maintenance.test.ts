import { expect, test } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { upgradeMesh } from '../../harness/installation.ts';
import type { MeshConsul } from '../../harness/mesh-consul.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers, openServers, serverPods, untilServersReady } from '../../harness/servers.ts';
import { startWrites } from '../../harness/steady-writes.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';
import { CONSUL_IMAGE, nameOf } from '../../harness/test-images.ts';
import { account, deployment, service } from '../../harness/workloads.ts';
import { authoriseCallBetweenNodes } from '../../servers/call-between-nodes.ts';

const { cluster, image } = await ownCluster();

let consul: MeshConsul;
let call: Awaited<ReturnType<typeof authoriseCallBetweenNodes>>;

/** Runs `work`, which must replace every server, under steady writes to Consul and steady calls in the mesh. */
async function expectUndisturbedBy(url: string, work: () => Promise<void>) {
  const before = (await untilServersReady(cluster)).map(({ metadata }) => metadata.uid);
  const load = await call.namespace.startLoad(call.caller, url);
  const writes = startWrites(consul);
  try {
    await work();
    const after = await untilServersReady(cluster);
    expect(after.filter(({ metadata }) => before.includes(metadata.uid))).toEqual([]);
  } finally {
    const [{ written, failures, lostKeys, fewestVoters }] = await Promise.all([writes.stop(), load.stop()]);
    console.log(`${written} writes, ${load.answeredBy.length} calls, and at least ${fewestVoters} voters`);
    expect
      .soft({ failures, lostKeys, failedCalls: load.failures })
      .toEqual({ failures: [], lostKeys: [], failedCalls: [] });
    expect.soft(fewestVoters).toBeGreaterThanOrEqual(2);
  }
}

test('an install that names no bootstrap Secret serves a call between two nodes', async () => {
  await installServers(cluster, image);
  consul = await openServers(cluster);
  call = await authoriseCallBetweenNodes(cluster, consul);
  expect(call.caller.spec.nodeName).not.toBe(call.callee.spec.nodeName);
});

test('a rolling upgrade keeps two voters, and fails no write and no call', async () => {
  const next = nameOf({ ...CONSUL_IMAGE, tag: 'next' });
  await cluster.runOnEveryNode(['ctr', '--namespace=k8s.io', 'images', 'tag', nameOf(CONSUL_IMAGE), next]);

  await expectUndisturbedBy(call.url, () => upgradeMesh(cluster, { global: { image: next } }));

  expect((await serverPods(cluster)).map(({ spec }) => spec.containers[0].image)).toEqual([next, next, next]);
});

test('draining each node in turn keeps two voters, and fails no write and no call', async () => {
  const { namespace, caller, callee } = call;
  // Each drain takes a server, and can take pods that are being called. Only the two pods of the first test stay.
  const evicted = `app notin (${caller.metadata.name},${callee.metadata.name})`;
  const url = 'http://shop/';
  await consul.setIntention(caller.metadata.name, 'shop', 'allow');
  await namespace.apply(account('shop'), service('shop'), deployment('shop', 2));
  await namespace.kubectl('create', 'poddisruptionbudget', 'shop', '--selector=app=shop', '--max-unavailable=1');
  await namespace.untilRolledOut('shop');
  await eventually(() => namespace.call(caller, url), PATIENCE);

  await expectUndisturbedBy(url, async () => {
    for (const node of ['node', 'node-2', 'node-3']) {
      // Nothing but the disruption budget holds this drain back until the last node's server has returned.
      await cluster.kubectl(['drain', node, '--delete-emptydir-data', `--pod-selector=${evicted}`, '--timeout=3m']);
      await cluster.kubectl(['uncordon', node]);
    }
  });
});

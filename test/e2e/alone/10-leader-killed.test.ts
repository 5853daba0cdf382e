import { eventually } from '../../support/eventually.ts';
import { signalContainer } from '../harness/consul-faults.ts';
import { cluster, test } from '../harness/fixtures.ts';
import { leaderPod } from '../harness/installation.ts';
import { NO_ENTRIES } from '../harness/mesh-consul.ts';
import { restartUnderLoad } from '../harness/rollout.ts';

/** With SIGKILL, so that it keeps the Lease and nobody leads until that runs out. */
async function killLeader() {
  const leader = await eventually(() => leaderPod(cluster));
  await signalContainer(cluster, leader, leader.spec.containers[0].name, 'SIGKILL');
}

test('a rolling restart fails no request when the leader is killed halfway', async ({
  namespace,
  consul,
  expect,
  annotate,
}) => {
  const { oldPods, failures, answered } = await restartUnderLoad(namespace, consul, {
    replicas: 3,
    halfway: killLeader,
  });
  await annotate(`${answered} requests answered`);
  expect(failures).toEqual([]);
  for (const pod of oldPods) await consul.untilEntries(pod, NO_ENTRIES);
});

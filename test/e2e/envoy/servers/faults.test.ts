// The seeded fault run, which test/e2e/README.md describes.
import { expect, test } from 'vitest';
import { diceFor } from '../../../support/dice.ts';
import { eventually } from '../../../support/eventually.ts';
import { deleteWorkloads, keptOfRun, NOTHING } from '../../faults/leftovers.ts';
import { dealFaults, FAULT_NAMES, playRound } from '../../faults/rounds.ts';
import { type Run, startRun } from '../../faults/run.ts';
import { untilServersWell } from '../../faults/server-faults.ts';
import { describeCalls } from '../../faults/verdict.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers, openServers } from '../../harness/servers.ts';
import { createTestNamespace, PATIENCE } from '../../harness/test-namespace.ts';

const SEED = process.env.E2E_FAULT_SEED || '1';
const LIFETIMES = Number(process.env.E2E_FAULT_LIFETIMES || 0);
const REPLICAS = Number(process.env.E2E_FAULT_REPLICAS || 1);
const ROLLOUTS = Number(process.env.E2E_FAULT_ROLLOUTS || 2);
const ONLY = process.env.E2E_FAULT_ONLY || '';

const faults = FAULT_NAMES.filter((name) => new RegExp(ONLY).test(name));
if (faults.length === 0) throw new Error(`E2E_FAULT_ONLY matches none of: ${FAULT_NAMES.join(', ')}`);

/** All nodes share the machine's few cores, on which a request is a share. A server that starves loses elections. */
const VALUES = {
  nodeAgent: { enabled: true },
  server: { resources: { requests: { cpu: '500m' } } },
  connectInject: { resources: { requests: { cpu: '300m' } } },
  controller: { sweepInterval: '20s' },
};

const { cluster, nodes, image } = await ownCluster();

async function report(run: Run, round: number, began: number) {
  const { misrouted, failed } = run.judge();
  const wrongs = `${misrouted.length} calls misrouted, ${failed.length} failed with no excuse`;
  run.say(`after round ${round}: ${run.pods.lifetimes()} pod lifetimes, ${wrongs}`);
  const latest = [...misrouted, ...failed].filter((call) => call.ended >= began).sort((a, b) => a.began - b.began);
  if (latest.length > 0) console.log([...describeCalls(latest), await run.explain(latest[0])].join('\n'));
}

test(`under faults, calls reach the right workload, apps stay up and nothing is left: seed ${SEED}`, {
  timeout: 1_200_000 + LIFETIMES * 20_000,
}, async () => {
  const settings = Object.entries({ SEED, LIFETIMES, REPLICAS, ROLLOUTS, ONLY });
  console.log(settings.map(([name, value]) => `E2E_FAULT_${name}='${value}'`).join(' '));
  await installServers(cluster, image, VALUES);
  const [consul, namespace] = await Promise.all([openServers(cluster), createTestNamespace(cluster)]);
  const [run] = await Promise.all([
    startRun({ cluster, nodes, namespace, consul }, REPLICAS),
    untilServersWell({ cluster, consul }),
  ]);

  const dice = diceFor(SEED);
  const dealer = dice.split('faults');
  const hands = dealFaults(faults, dealer);
  const leastRounds = hands.length;
  const struck: Record<string, number> = {};
  for (let round = 1; round <= leastRounds || run.pods.lifetimes() < LIFETIMES; round++) {
    if (hands.length === 0) hands.push(...dealFaults(faults, dealer));
    const [hand, began] = [hands.shift(), Date.now()];
    await playRound(run, ROLLOUTS, hand, dice.split(`round ${round}`)).finally(() => report(run, round, began));
    for (const fault of hand) struck[fault] = (struck[fault] ?? 0) + 1;
  }
  await run.untilServed();
  // Otherwise finding none of them below would prove nothing.
  for (const [kind, found] of Object.entries(await keptOfRun(run))) expect(found, kind).not.toEqual([]);

  await deleteWorkloads(run);
  const { misrouted, failed, excused, untouched } = run.judge();
  console.log({ lifetimes: run.pods.lifetimes(), struck, calls: run.log.calls.length, untouched, excused });
  expect.soft(describeCalls(misrouted), 'calls that the wrong workload answered').toEqual([]);
  expect.soft(describeCalls(failed), 'failed calls that no fault touched').toEqual([]);
  expect.soft(run.log.incomplete, 'callers whose calls were not all judged').toEqual([]);
  expect.soft([...run.pods.restarted], 'containers that were restarted').toEqual([]);
  await eventually(async () => expect(await keptOfRun(run), 'left behind').toEqual(NOTHING), PATIENCE);
});

// The seeded fault run, which test/e2e/README.md describes.
import { diceFor } from '../../../support/dice.ts';
import { eventually } from '../../../support/eventually.ts';
import { rememberConsulImage } from '../../faults/kills.ts';
import { deleteWorkloads, keptOfRun, NOTHING } from '../../faults/leftovers.ts';
import { dealFaults, MIN_ROUNDS, playRound } from '../../faults/rounds.ts';
import { startRun } from '../../faults/run.ts';
import { describeCalls } from '../../faults/verdict.ts';
import { cluster, test } from '../../harness/fixtures.ts';
import { upgradeMesh } from '../../harness/installation.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';

const SEED = process.env.E2E_FAULT_SEED || '1';
const LIFETIMES = Number(process.env.E2E_FAULT_LIFETIMES || 0);
const REPLICAS = Number(process.env.E2E_FAULT_REPLICAS || 1);
const ROLLOUTS = Number(process.env.E2E_FAULT_ROLLOUTS || 2);

test(`under faults, calls reach the right workload, apps stay up and nothing is left: seed ${SEED}`, {
  timeout: 600_000 + LIFETIMES * 20_000,
}, async ({ namespace, consul, expect, onTestFinished }) => {
  const settings = Object.entries({ SEED, LIFETIMES, REPLICAS, ROLLOUTS });
  console.log(settings.map(([name, value]) => `E2E_FAULT_${name}=${value}`).join(' '));
  const restoreConsul = await rememberConsulImage(cluster, consul);
  onTestFinished(() => restoreConsul().finally(() => upgradeMesh(cluster)), 2 * PATIENCE.timeout);
  await upgradeMesh(cluster, { nodeAgent: { enabled: true } });
  const run = await startRun(cluster, namespace, consul, REPLICAS);

  const dice = diceFor(SEED);
  const hands = dealFaults(dice.split('faults'));
  const struck: Record<string, number> = {};
  for (let round = 1; round <= MIN_ROUNDS || run.pods.lifetimes() < LIFETIMES; round++) {
    const faults = hands.next().value;
    const began = Date.now();
    await playRound(run, ROLLOUTS, faults, dice.split(`round ${round}`));
    for (const fault of faults) struck[fault] = (struck[fault] ?? 0) + 1;
    const { misrouted, failed } = run.judge();
    const wrongs = `${misrouted.length} calls misrouted, ${failed.length} failed with no excuse`;
    run.say(`after round ${round}: ${run.pods.lifetimes()} pod lifetimes, ${wrongs}`);
    for (const line of describeCalls([...misrouted, ...failed].filter((call) => call.ended >= began))) run.say(line);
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
  expect.soft([...run.pods.restartedApps], 'pods whose app was restarted').toEqual([]);
  await eventually(async () => expect(await keptOfRun(run), 'left behind').toEqual(NOTHING), PATIENCE);
});

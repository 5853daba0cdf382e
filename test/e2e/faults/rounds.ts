import type { Dice } from '../../support/dice.ts';
import { eventually } from '../../support/eventually.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { CHANGES } from './changes.ts';
import { KILLS } from './kills.ts';
import type { Life } from './pod-history.ts';
import type { Run } from './run.ts';
import { SERVER_FAULTS } from './server-faults.ts';
import { WORKLOADS } from './workloads.ts';

const OTHER_FAULTS = { ...CHANGES, ...KILLS };
const FAULTS: Record<string, (run: Run, dice: Dice) => Promise<unknown>> = { ...OTHER_FAULTS, ...SERVER_FAULTS };
export const FAULT_NAMES = Object.keys(FAULTS);
/** Other faults could not reach their victims on a node that has gone. */
const STRIKES_ALONE = 'lose a node';

/** A fault strikes when the first pod of the round's rollout reaches one of these stages. */
const MOMENTS = {
  'a new pod is created': 'created',
  "a new pod's app starts": 'appStarted',
  'an old pod begins to leave': 'leaving',
} satisfies Record<string, keyof Life>;

/**
 * The faults of some rounds, in which each of `faults` strikes once. The first round is a plain rollout. Each later one
 * has one fault of the servers, as two would take their quorum, and its share of the others.
 */
export function dealFaults(faults: string[], dice: Dice): string[][] {
  const deck = dice.shuffled(faults);
  const hands = deck.filter((fault) => fault in SERVER_FAULTS).map((fault) => [fault]);
  if (hands.every(([fault]) => fault === STRIKES_ALONE)) hands.push([]);
  const shared = hands.filter(([fault]) => fault !== STRIKES_ALONE);
  deck.filter((fault) => fault in OTHER_FAULTS).forEach((fault, index) => shared[index % shared.length].push(fault));
  return [[], ...hands];
}

/** Rolls `rollouts` workloads at once, again and again until the faults are over. Resolves when the last rollout is. */
export async function playRound(run: Run, rollouts: number, faults: string[], dice: Dice) {
  const { namespace, cluster } = run;
  const began = Date.now();
  const called = dice.pick(WORKLOADS.filter((workload) => workload !== 'caller'));
  const rolled = [...new Set([called, ...dice.shuffled(WORKLOADS)])].slice(0, rollouts);
  let isStriking = true;
  run.say(`roll ${rolled.join(', ')}`);

  async function roll(workload: string) {
    const name = namespace.unique(workload);
    const old = run.pods.lives().filter((life) => life.workload === workload);
    const template = { metadata: { annotations: { 'e2e.test/rolled': `${Date.now()}` } } };
    await cluster.ok('PATCH', `/apis/apps/v1/namespaces/${namespace.name}/deployments/${name}`, { spec: { template } });
    // An old pod leaves only once its replacement is ready.
    await eventually(() => {
      if (!old.every(({ gone }) => gone)) throw new Error(`${workload} still has an old pod`);
    }, PATIENCE);
    // The callers are rolled once: new ones would pick a working server, and so hide those that are stuck.
    if (isStriking && workload !== 'caller') await roll(workload);
  }

  async function strike(fault: string, own: Dice) {
    const [moment, stage] = own.pick(Object.entries(MOMENTS));
    const requireMoment = () => {
      if (!run.pods.lives().some((life) => life[stage] >= began)) throw new Error(`still waiting until ${moment}`);
    };
    await eventually(requireMoment, { ...PATIENCE, interval: 50 });
    run.say(`${fault}, as ${moment}`);
    await FAULTS[fault](run, own);
    run.say(`over: ${fault}`);
  }

  const rolling = Promise.allSettled(rolled.map(roll));
  const struck = await Promise.allSettled(faults.map((fault) => strike(fault, dice.split(fault))));
  isStriking = false;
  for (const outcome of [...struck, ...(await rolling)]) if (outcome.status === 'rejected') throw outcome.reason;
}

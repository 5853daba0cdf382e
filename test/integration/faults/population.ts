import { eventually } from '../../support/eventually.ts';
import type { Cluster } from '../controller/fixture.ts';
import type { Dice } from '../../support/dice.ts';

const NODES = 3;
const NEWCOMER_SEAT = 100;
const STAGE_MS = 700;
/** Longer than any run, so that a terminating pod counts as alive until it is removed. */
const GRACE_SECONDS = 86_400;

type Stage = 'pending' | 'unready' | 'ready' | 'terminating' | 'finished' | 'gone';

export interface Life {
  pod: any;
  /** Set just before the API server is told, so that no correct deletion can come first. */
  stage: Stage;
  token?: string;
}

export const isLive = ({ stage }: Life) => stage !== 'finished' && stage !== 'gone';

export type Population = Awaited<ReturnType<typeof startPopulation>>;

/** Plays the kubelets, and knows the truth about every pod. */
export async function startPopulation(c: Cluster) {
  const lives = new Map<string, Life>();
  const seated = new Map<number, Life>();
  const nodes = Array.from({ length: NODES }, (_, n) => `${c.namespace}-${n}`);
  for (const name of nodes) await c.cp.ok('POST', '/api/v1/nodes', { metadata: { name } });
  let born = 0;
  let ended = 0;

  const moves = {
    unready: (pod) => c.report(pod, { ready: false, initialised: pod.hasLoggedIn }),
    ready: (pod) => c.report(pod, { ready: true }),
    terminating: c.terminatePod,
    finished: (pod) => c.setStatus(pod, { phase: 'Succeeded' }),
    gone: c.removePod,
  };
  async function move(life: Life, stage: keyof typeof moves) {
    life.stage = stage;
    await moves[stage]({ ...life.pod, hasLoggedIn: life.token !== undefined });
    if (stage === 'gone') ended += 1;
  }

  /** Ends the seat's last pod, and creates another. */
  async function succeed(seat: number, dice: Dice) {
    const last = seated.get(seat);
    if (last) await move(last, 'gone');
    const number = ++born;
    // Even seats are a StatefulSet's, whose pods come back under the same name.
    const [app, name] = seat % 2 === 0 ? ['db', `db-${seat}`] : ['web', `web-${number}`];
    const spec = { terminationGracePeriodSeconds: GRACE_SECONDS };
    const created = await c.createPod(name, { app, node: dice.pick(nodes), spec });
    const life: Life = { pod: { ...created, ip: `10.244.${number >> 8}.${number & 255}` }, stage: 'pending' };
    lives.set(created.metadata.uid, life);
    seated.set(seat, life);
    return life;
  }

  async function logIn(life: Life) {
    life.token = await eventually(() => c.login(life.pod), { timeout: 120_000, interval: 300 });
  }

  /** Takes the seat's next pod some or all of the way through its life. */
  async function replace(seat: number, dice: Dice) {
    const life = await succeed(seat, dice);
    const start = dice.shuffled([() => logIn(life), () => move(life, 'unready')]);
    const changes = ['ready', 'unready', 'ready', 'unready'].slice(0, 1 + dice.below(4));
    const ending = dice.pick([[], ['terminating'], ['finished'], ['terminating', 'finished']]);
    const steps = [...start, ...[...changes, ...ending].map((stage) => () => move(life, stage as keyof typeof moves))];
    for (const step of dice.below(4) === 0 ? steps.slice(0, dice.below(steps.length)) : steps) {
      await step();
      await dice.linger(STAGE_MS);
    }
  }

  /** A pod that logs in at once, and lives until the next call replaces it. */
  const newcomer = (dice: Dice) => succeed(NEWCOMER_SEAT, dice).then(logIn);

  return { lives, nodes, replace, newcomer, lifetimes: () => ended };
}

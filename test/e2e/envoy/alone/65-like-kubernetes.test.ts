// The seeded comparison with Kubernetes, which test/e2e/README.md describes.
import { diceFor } from '../../../support/dice.ts';
import { eventually } from '../../../support/eventually.ts';
import { KILLS } from '../../faults/kills.ts';
import { describeCalls, timeOf } from '../../faults/verdict.ts';
import { cluster, test } from '../../harness/fixtures.ts';
import { storedRoutes } from '../../harness/stored-routes.ts';
import { createTestNamespace, PATIENCE } from '../../harness/test-namespace.ts';
import { changesFrom } from '../../like-kubernetes/changes.ts';
import { judgeCalls, requireAnswers, type State } from '../../like-kubernetes/comparison.ts';
import { describePlan, plannedAnswers, randomScenario, type Scenario } from '../../like-kubernetes/scenario.ts';
import { meshResources, plansOnlyIn, startSide } from '../../like-kubernetes/side.ts';

const SEEDS = (process.env.E2E_COMPARE_SEEDS || '1').split(',');
const PODS = Number(process.env.E2E_COMPARE_PODS || 5);
const SERVICES = Number(process.env.E2E_COMPARE_SERVICES || 5);
const CHANGES = Number(process.env.E2E_COMPARE_CHANGES || 10);

const CHANGES_A_LEADER = 10;
/** Good calls in a row that show a change to have arrived. Fewer could all miss a pod that should no longer answer. */
const CALLS_TO_SETTLE = 10;
const CALLS_WHEN_SETTLED = 4;

const say = (what: string) => console.log(`${timeOf(Date.now())} ${what}`);

test.for(SEEDS)(
  'the same pods and ports answer with and without the mesh, through changes and a new leader: seed %s',
  { timeout: 600_000 + CHANGES * 60_000 },
  async (seed, { namespace, expect, onTestFinished }) => {
    const dice = diceFor(seed);
    let scenario = randomScenario(dice.split('scenario'), { pods: PODS, services: SERVICES });
    say(['start with', ...plansOnlyIn(scenario).map(describePlan)].join('\n  '));
    const plainNamespace = await createTestNamespace(cluster);
    onTestFinished(() => cluster.ok('DELETE', `/api/v1/namespaces/${plainNamespace.name}`));
    await namespace.apply(...meshResources(namespace, scenario));
    const sides = await Promise.all([
      startSide(cluster, plainNamespace, scenario, false),
      startSide(cluster, namespace, scenario, true),
    ]);
    const [plain, meshed] = sides;
    const states: State[] = [];
    const accounts = new Map<string, string>();
    /** Later calls may belong to a change that never settled. */
    let judgedUntil = 0;

    /** Waits until the mesh answers as Kubernetes does, and then for more calls, of which none may differ. */
    async function settle(next: Scenario, from: number) {
      const planned = plannedAnswers(next);
      for (const { name, account } of next.pods) accounts.set(name, account);
      for (const side of sides) side.call(Object.keys(planned));
      const since = Date.now();
      const answers = await eventually(() => requireAnswers(plain, planned, since, CALLS_TO_SETTLE), PATIENCE);
      await eventually(() => requireAnswers(meshed, answers, since, CALLS_TO_SETTLE), { interval: 500 });
      const settled = Date.now();
      if (states.length > 0) states.at(-1).until = settled;
      states.push({ answers, from: states.length > 0 ? from : settled, until: Infinity });
      await eventually(() => requireAnswers(meshed, answers, settled, CALLS_WHEN_SETTLED), PATIENCE);
      judgedUntil = Date.now();
    }

    try {
      await settle(scenario, Date.now());
      const changes = changesFrom(scenario, dice.split('changes'));
      for (let count = 1; count <= CHANGES; count++) {
        const { change, next } = changes.next().value;
        const killsLeader = count % CHANGES_A_LEADER === 3;
        const [plan] = [...plansOnlyIn(next, scenario), ...plansOnlyIn(scenario, next)];
        say(`${change}${killsLeader ? ', and kill the leader' : ''}: ${describePlan(plan)}`);
        const from = Date.now();
        await Promise.all([
          ...sides.map((side) => side.change(scenario, next)),
          killsLeader && KILLS['kill the leader']({ cluster }),
        ]);
        await settle(next, from);
        scenario = next;
      }
    } catch (error) {
      const routes = (await storedRoutes(cluster)).filter(({ name }) => name.endsWith(namespace.unique('')));
      say(`the stored routes: ${JSON.stringify(routes)}`);
      throw error;
    } finally {
      await Promise.all(sides.map((side) => side.stop()));
      const judged = meshed.calls.filter(({ began, ended }) => began >= states[0]?.from && ended < judgedUntil);
      const { misrouted, early, failed, disturbed } = judgeCalls(judged, states, accounts);
      say(`${judged.length} calls in the mesh, ${judged.filter(({ error }) => error).length} unanswered`);
      for (const [kind, calls] of Object.entries({ misrouted, early, failed, disturbed })) {
        say([`${calls.length} ${kind}`, ...describeCalls(calls)].join('\n  '));
      }
      expect.soft(describeCalls(misrouted), 'answers that Kubernetes never gave').toEqual([]);
      expect.soft(describeCalls(failed), 'calls that failed between changes').toEqual([]);
    }
  },
);

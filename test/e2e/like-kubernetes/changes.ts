import { isDeepStrictEqual } from 'node:util';
import type { Dice } from '../../support/dice.ts';
import { randomLabels, randomPod, randomPorts, randomSelector, randomService, type Scenario } from './scenario.ts';

const withService = (scenario: Scenario, dice: Dice, change: (service: Scenario['services'][number]) => object) => {
  const chosen = dice.pick(scenario.services);
  return { services: scenario.services.map((each) => (each === chosen ? { ...each, ...change(each) } : each)) };
};

/** Each touches one object. `id` is new in each call. */
const CHANGES: Record<string, (scenario: Scenario, dice: Dice, id: string) => Partial<Scenario>> = {
  'change a selector': (scenario, dice) =>
    withService(scenario, dice, () => ({ selector: randomSelector(dice, scenario.pods) })),
  "change a Service's ports": (scenario, dice) =>
    withService(scenario, dice, ({ isHeadless }) => ({ ports: randomPorts(dice, isHeadless) })),
  'add a Service': ({ services, pods }, dice, id) => ({
    services: [...services, randomService(dice, `service-${id}`, pods, dice.below(4) === 0)],
  }),
  'delete a Service': ({ services }, dice) => ({ services: services.toSpliced(dice.below(services.length), 1) }),
  'relabel a pod': ({ pods }, dice) => {
    const chosen = dice.pick(pods);
    return { pods: pods.map((pod) => (pod === chosen ? { ...pod, labels: randomLabels(dice, pod.account) } : pod)) };
  },
  'add a pod': ({ pods, accounts }, dice, id) => ({
    pods: [...pods, randomPod(dice, `pod-${id}`, dice.pick(accounts))],
  }),
  // The first pod of each account makes calls, and so it stays.
  'delete a pod': ({ pods, accounts }, dice) => {
    const chosen = dice.pick(pods.slice(accounts.length));
    return { pods: pods.filter((pod) => pod !== chosen) };
  },
};

const DECK = [...Object.keys(CHANGES), 'change a selector', 'change a selector', "change a Service's ports"];

/** Scenarios without end, each one change from the last. Every kind of change is dealt before the deck is used again. */
export function* changesFrom(scenario: Scenario, dice: Dice): Generator<{ change: string; next: Scenario }, never> {
  for (let id = 0; ; ) {
    for (const change of dice.shuffled(DECK)) {
      const next = { ...scenario, ...CHANGES[change](scenario, dice, `${id++}`) };
      if (isDeepStrictEqual(next, scenario) || next.services.length === 0) continue;
      scenario = next;
      yield { change, next };
    }
  }
}

// Random pods and Services. A Service selects the pods of one account at a time, as the mesh cannot serve more.
import type { Dice } from '../../support/dice.ts';

/** Every pod listens on all of these. */
export const PORTS = [8080, 9090, 9091];
const PORT_NAMES = ['web', 'admin'];
const SERVICE_PORTS = [80, 81, 9090];
const LABELS = { version: ['v1', 'v2'], tier: ['front', 'back'] };
const PODS_AN_ACCOUNT = 3;

export interface PodPlan {
  name: string;
  account: string;
  labels: Record<string, string>;
  ports: { name?: string; containerPort: number }[];
}

export interface ServicePlan {
  name: string;
  isHeadless: boolean;
  selector: Record<string, string>;
  ports: { port: number; targetPort: number | string }[];
}

export interface Scenario {
  accounts: string[];
  pods: PodPlan[];
  services: ServicePlan[];
}

export const isHttp = (account: string) => account.startsWith('http');

export const randomLabels = (dice: Dice, account: string) => ({
  account,
  ...Object.fromEntries(Object.entries(LABELS).map(([key, values]) => [key, dice.pick(values)])),
});

/** Pods give one name to different ports, and some lack the second name. */
export function randomPod(dice: Dice, name: string, account: string): PodPlan {
  const names = PORT_NAMES.slice(0, dice.pick([1, 2, 2, 2]));
  const numbers = dice.below(3) === 0 ? dice.shuffled(PORTS) : PORTS;
  const ports = numbers.map((containerPort, position) => ({ name: names[position], containerPort }));
  return { name, account, labels: randomLabels(dice, account), ports: dice.shuffled(ports) };
}

/** Selects some pod, by its account and up to two more of its labels. */
export function randomSelector(dice: Dice, pods: PodPlan[]) {
  const { labels } = dice.pick(pods);
  const keys = ['account', ...dice.shuffled(Object.keys(LABELS)).slice(0, dice.pick([0, 0, 1, 1, 2]))];
  return Object.fromEntries(keys.map((key) => [key, labels[key]]));
}

export function randomPorts(dice: Dice, isHeadless: boolean): ServicePlan['ports'] {
  const count = dice.pick([1, 1, 2, 2, 3]);
  // Callers of a headless Service dial the pod's own port.
  if (isHeadless) return PORTS.slice(0, count).map((port) => ({ port, targetPort: port }));
  return SERVICE_PORTS.slice(0, count).map((port) => ({
    port,
    targetPort: dice.pick([PORTS[0], ...PORTS, ...PORT_NAMES]),
  }));
}

export function randomService(dice: Dice, name: string, pods: PodPlan[], isHeadless: boolean): ServicePlan {
  return { name, isHeadless, selector: randomSelector(dice, pods), ports: randomPorts(dice, isHeadless) };
}

export function randomScenario(dice: Dice, size: { pods: number; services: number }): Scenario {
  const length = Math.max(2, Math.ceil(size.pods / PODS_AN_ACCOUNT));
  const protocols = dice.shuffled(['tcp', 'http']);
  const accounts = Array.from({ length }, (_, n) => `${protocols[n % 2]}${n}`);
  const pods = Array.from({ length: size.pods }, (_, n) => randomPod(dice, `pod${n}`, accounts[n % length]));
  const services = Array.from({ length: size.services }, (_, n) => {
    // Each account has a Service, which may be named like it.
    const account = accounts[n];
    if (!account) return randomService(dice, `service${n}`, pods, n % 4 === 3);
    const own = pods.filter((pod) => pod.account === account);
    return randomService(dice, dice.pick([account, `service${n}`]), own, false);
  });
  return { accounts, pods, services };
}

/** By `service:port`, each `pod:port` that should answer. It only tells when Kubernetes has caught up with a change. */
export function plannedAnswers({ pods, services }: Scenario): Record<string, string[]> {
  const entries = services.flatMap(({ name, selector, ports }) => {
    const selected = pods.filter(({ labels }) => Object.keys(selector).every((key) => labels[key] === selector[key]));
    return ports.map(({ port, targetPort }) => {
      const answers = selected.flatMap((pod) =>
        pod.ports
          .filter((each) => each.name === targetPort || each.containerPort === targetPort)
          .map(({ containerPort }) => `${pod.name}:${containerPort}`),
      );
      return [`${name}:${port}`, answers.sort()];
    });
  });
  return Object.fromEntries(entries);
}

export function describePlan(plan: PodPlan | ServicePlan) {
  if ('labels' in plan) {
    const ports = plan.ports.map(({ name, containerPort }) => (name ? `${name}=${containerPort}` : containerPort));
    return `Pod ${plan.name} is ${Object.values(plan.labels).join()} with ${ports.join()}`;
  }
  const ports = plan.ports.map(({ port, targetPort }) => `${port}->${targetPort}`);
  return `${plan.isHeadless ? 'Headless ' : ''}Service ${plan.name} selects ${Object.values(plan.selector).join()} at ${ports.join()}`;
}

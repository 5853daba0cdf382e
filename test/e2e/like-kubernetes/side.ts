import { isDeepStrictEqual } from 'node:util';
import { resource } from '../../support/config-entries.ts';
import type { Call } from '../faults/verdict.ts';
import { listeningOn, podOf } from '../harness/answers.ts';
import type { Cluster } from '../harness/cluster.ts';
import type { TestNamespace } from '../harness/test-namespace.ts';
import { account, service } from '../harness/workloads.ts';
import { startCaller } from './caller.ts';
import { isHttp, PORTS, type PodPlan, type Scenario, type ServicePlan } from './scenario.ts';

/** No Service selects it. */
const CLIENT: PodPlan = { name: 'client', account: 'client', labels: {}, ports: [{ containerPort: PORTS[0] }] };

export type Side = Awaited<ReturnType<typeof startSide>>;

/** All that the meshed side gets besides the manifests: intentions, and the protocol of its HTTP names. */
export function meshResources({ unique }: TestNamespace, { accounts }: Scenario) {
  const sources = [CLIENT.account, ...accounts].map((name) => ({ name: unique(name), action: 'allow' }));
  return [
    ...accounts.filter(isHttp).map((name) => resource('ServiceDefaults', unique(name), { protocol: 'http' })),
    ...accounts.map(unique).map((name) => resource('ServiceIntentions', name, { destination: { name }, sources })),
  ];
}

/** The Services and pods of `scenario` that `other` lacks, or has in another form. */
export function plansOnlyIn(scenario: Scenario, other?: Scenario) {
  const plansOf = (each?: Scenario) => (each ? [...each.services, ...each.pods] : []);
  return plansOf(scenario).filter((plan) => !plansOf(other).some((each) => isDeepStrictEqual(each, plan)));
}

/** Runs the scenario in one namespace. The client makes calls, and so does the first pod of each account. */
export async function startSide(cluster: Cluster, namespace: TestNamespace, first: Scenario, isMeshed: boolean) {
  const { unique } = namespace;

  function manifestOf(plan: PodPlan | ServicePlan) {
    if ('selector' in plan) {
      const ports = plan.ports.map((each) => ({ name: `port-${each.port}`, ...each }));
      return service(unique(plan.name), {
        selector: plan.selector,
        ports,
        ...(plan.isHeadless && { clusterIP: 'None' }),
      });
    }
    return podOf(unique(plan.account), plan.name, {
      labels: plan.labels,
      annotations: {
        'consul.hashicorp.com/connect-inject': `${isMeshed}`,
        // On a busy node a request is a share of the CPU. An Envoy that starves takes seconds to apply a change.
        'consul.hashicorp.com/sidecar-proxy-cpu-request': '50m',
      },
      container: { ...listeningOn(...PORTS), ports: plan.ports },
    });
  }

  async function apply(plans: (PodPlan | ServicePlan)[]) {
    await namespace.apply(...plans.map(manifestOf));
    await Promise.all(plans.filter((plan) => 'labels' in plan).map(({ name }) => namespace.untilReady(name)));
  }

  /** A running pod cannot be applied again, as injection has changed its spec. */
  const relabel = ({ name, labels }: PodPlan) =>
    cluster.ok('PATCH', `/api/v1/namespaces/${namespace.name}/pods/${name}`, { metadata: { labels } });

  await namespace.apply(...[CLIENT.account, ...first.accounts].map((name) => account(unique(name))));
  await apply([...plansOnlyIn(first), CLIENT]);
  const calls: Call[] = [];
  const callers = [CLIENT, ...first.pods.slice(0, first.accounts.length)].map(({ name }) => name);
  const running = callers.map((name) => startCaller(cluster, namespace.name, name, calls));

  return {
    callers,
    calls,
    /** From now on the callers call these, each a `service:port`. */
    call(targets: string[]) {
      const hosts = Object.fromEntries(targets.map((target) => [target, target.replace(/^[^:]+/, unique)]));
      for (const caller of running) caller.call(hosts);
    },
    async change(before: Scenario, after: Scenario) {
      const changed = plansOnlyIn(after, before);
      for (const plan of changed) {
        const isRelabelled = 'labels' in plan && before.pods.some(({ name }) => name === plan.name);
        await (isRelabelled ? relabel(plan) : apply([plan]));
      }
      for (const plan of plansOnlyIn(before, after)) {
        if (changed.some(({ name }) => name === plan.name)) continue;
        const { kind, metadata } = manifestOf(plan);
        await namespace.kubectl('delete', kind, metadata.name);
      }
    },
    stop: () => Promise.all(running.map((caller) => caller.stop())),
  };
}

import assert from 'node:assert/strict';
import type { BenchCase, Figure } from '../case.ts';
import { type App, appsOf, SEED, SMALL } from '../commands/apps.ts';
import { type Cost, costOf, costOfStart, growthFigures, type Run } from '../commands/cost.ts';
import { REQUESTS } from '../commands/kubelet.ts';
import { type Mesh, startMesh } from '../commands/mesh.ts';
import { insistOnCurrentConsul, step } from '../controller/test-bed.ts';

/** The commands that read a cluster or Consul, each with a check of its answer. */
function runsIn({ cp, consul, counts }: Mesh, apps: App[]): Record<string, Run> {
  const [caller, callee] = apps;
  const onCluster = (...args: string[]) => [...args, `--kubeconfig=${cp.kubeconfig}`];
  const inNamespace = (...args: string[]) => onCluster(...args, `--namespace=${caller.namespace}`, '--output=json');
  const workloadChecks = ['refused-workloads', 'upstreams', 'held-pods', 'stale-proxies', 'orphans'];
  const calls = apps.flatMap(({ name, callees, deployment }) =>
    callees.map((to) => `${name} ${to} ${REQUESTS * deployment.spec.replicas}`),
  );
  return {
    'edges -A': {
      args: onCluster('edges', '-A', '--output=json'),
      check(stdout) {
        const rows = JSON.parse(stdout).map(({ from, to, requests }) => `${from} ${to} ${requests}`);
        assert.deepEqual(new Set(rows), new Set(calls));
      },
    },
    'edges -A --intentions': {
      args: onCluster('edges', '-A', '--intentions'),
      check: (stdout) =>
        assert.equal(stdout.match(/^kind: /gm)?.length, new Set(apps.flatMap(({ callees }) => callees)).size),
    },
    'status -A': {
      args: onCluster('status', '-A'),
      check: (stdout) => assert.equal(stdout.match(/^team-\d+ +deployment.*default-allow$/gm)?.length, apps.length),
    },
    doctor: {
      args: onCluster('doctor', '--skip=agent-tokens'),
      check: (stdout) => workloadChecks.forEach((id) => assert.match(stdout, new RegExp(`^ok +${id}:`, 'm'))),
    },
    trace: {
      args: inNamespace('trace', `deployment/${caller.name}`, callee.name),
      check: (stdout) => assert.equal(JSON.parse(stdout).steps.find(({ id }) => id === 'intention').status, 'pass'),
    },
    'explain, of a live workload': {
      args: inNamespace('explain', `deployment/${caller.name}`),
      check: (stdout) => assert.match(stdout, /"injected": true/),
    },
    export: {
      args: ['export', `--consul-address=${consul.url}`],
      check: (stdout) => assert.equal(stdout.match(/^kind: /gm)?.length, counts.resources),
    },
  };
}

async function measure(mesh: Mesh): Promise<Figure[]> {
  const apps = appsOf(10 * SMALL);
  const costs = new Map<string, Cost[]>();
  for (const [from, to] of [
    [0, SMALL],
    [SMALL, apps.length],
  ]) {
    await mesh.add(apps.slice(from, to));
    step(`timing the commands on ${to} apps with ${mesh.counts.pods} pods, seed ${SEED}`);
    for (const [command, run] of Object.entries(runsIn(mesh, apps.slice(0, to)))) {
      costs.set(command, [...(costs.get(command) ?? []), await costOf(run)]);
    }
  }
  const start = await costOfStart();
  return [...costs].flatMap(([command, [small, large]]) => growthFigures(command, small, large, start));
}

export default {
  name: 'commands',
  onRequest: true,
  async run() {
    insistOnCurrentConsul();
    const mesh = await startMesh();
    return measure(mesh).finally(() => mesh.stop());
  },
} satisfies BenchCase;

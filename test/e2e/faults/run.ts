import { eventually } from '../../support/eventually.ts';
import type { Cluster } from '../harness/cluster.ts';
import type { MeshConsul } from '../harness/mesh-consul.ts';
import type { Nodes } from '../harness/nodes.ts';
import { PATIENCE, type TestNamespace } from '../harness/test-namespace.ts';
import { openCallLog } from './call-log.ts';
import { resourcesAt } from './config-entries.ts';
import { collectEvidence } from './evidence.ts';
import { watchPods } from './pod-history.ts';
import { type Call, type Excuse, judgeCalls, type Selection, timeOf } from './verdict.ts';
import { applyWorkloads, FIRST_TARGETS, shortName, WORKLOADS } from './workloads.ts';

interface Stage {
  cluster: Cluster;
  nodes: Nodes;
  namespace: TestNamespace;
  consul: MeshConsul;
}

export type Run = Awaited<ReturnType<typeof startRun>>;

/** Starts the workloads, and resolves once their calls arrive. Holds what the run has done and seen since. */
export async function startRun({ cluster, nodes, namespace, consul }: Stage, replicas: number) {
  const evidence = collectEvidence(cluster, namespace.name);
  const log = openCallLog(cluster, namespace.name);
  const pods = await watchPods(cluster, namespace.name, ({ name, workload }) => {
    void evidence.follow(name);
    if (workload === 'caller') void log.follow(name);
  });
  /** The workload that each Service selects now. */
  const targets: Record<string, string> = { ...FIRST_TARGETS };
  const selections = Object.entries(targets).map(
    ([service, workload]): Selection => ({ service, workload, from: 0, until: Infinity }),
  );
  const excuses: Excuse[] = [];
  let revision = 0;
  let applying: Promise<unknown> = Promise.resolve();

  /** Lets these calls fail, from now unless it says otherwise, until the result's `until` is set. */
  function excuse(fields: Omit<Excuse, 'from' | 'until'> & { from?: number }) {
    excuses.push({ from: Date.now(), until: Infinity, ...fields });
    return excuses.at(-1);
  }

  /** Waits until the callers, or one of them, get their answers from the right workload. Gives the time. */
  async function untilServed(concerns: (service: string) => boolean = () => true, caller?: string) {
    const since = Date.now();
    const isRight = ({ service, answeredBy = '' }: Call) => shortName(answeredBy) === targets[service];
    await eventually(() => {
      for (const service of Object.keys(targets)) {
        if (concerns(service)) log.requireGood(service, since, isRight, caller);
      }
    }, PATIENCE);
    return Date.now();
  }

  /** Applies the next revision of the resources, and waits until every caller's proxy has it. Gives the time. */
  async function editEntries() {
    const wanted = ++revision;
    // A killed injector's pod can still be sent the review of a resource.
    const apply = () => eventually(() => namespace.apply(...resourcesAt(namespace, wanted)), PATIENCE);
    await (applying = applying.then(apply));
    await eventually(() => log.requireGood('api', 0, (call) => call.revision >= wanted), PATIENCE);
    return Date.now();
  }

  const setUp = excuse({ reason: 'the run is being set up' });
  await namespace.apply(...resourcesAt(namespace, revision));
  await applyWorkloads(namespace, replicas);
  await Promise.all(WORKLOADS.map((workload) => namespace.untilRolledOut(namespace.unique(workload))));
  setUp.until = await untilServed();

  return {
    cluster,
    nodes,
    namespace,
    consul,
    log,
    pods,
    targets,
    selections,
    excuses,
    excuse,
    untilServed,
    editEntries,
    say: (what: string) => console.log(`${timeOf(Date.now())} ${what}`),
    explain: (call: Call) => evidence.around(call, pods.lives()),
    judge: () => judgeCalls(log.calls, selections, excuses),
  };
}

// What a team does to its Services and config entries in an ordinary week.
import type { Run } from './run.ts';
import { serviceTo } from './workloads.ts';

/** Turns the Service to the other of two workloads. Until the callers have followed, either may answer, or neither. */
async function switchService(run: Run, service: string, workloads: [string, string]) {
  const workload = workloads.find((each) => each !== run.targets[service]);
  const old = run.selections.findLast((each) => each.service === service);
  const excuse = run.excuse({ reason: 'its Service is being switched', service });
  run.selections.push({ service, workload, from: excuse.from, until: Infinity });
  run.targets[service] = workload;
  await run.namespace.apply(serviceTo(run.namespace, service, workload));
  old.until = excuse.until = await run.untilServed((each) => each === service);
}

export const CHANGES = {
  /** Between two sides of one name. The preview always selects green, and none of its calls may fail. */
  'switch between blue and green': (run: Run) => switchService(run, 'shop', ['blue', 'green']),

  /** The Service's address passes from one name in Consul to another. */
  'switch between two names': (run: Run) => switchService(run, 'front', ['web', 'api']),

  'edit the config entries': (run: Run) => run.editEntries(),
};

import { eventually } from '../../support/eventually.ts';
import type { MeshConsul } from './mesh-consul.ts';
import { PATIENCE, type TestNamespace } from './test-namespace.ts';
import { account, deployment, service } from './workloads.ts';

/** The built-in proxy drops a connection unless it reaches its app in a second, so these pods must not starve. */
const WELL_FED = {
  annotations: { 'consul.hashicorp.com/sidecar-proxy-cpu-request': '50m' },
  container: { resources: { requests: { cpu: '20m' } } },
};

const namesOf = (pods: any[]): string[] => pods.map(({ metadata }) => metadata.name);

/**
 * Restarts a meshed Deployment while a client calls it. `halfway` runs once the first old pod is leaving.
 * Every old pod answers before the restart and every new one after it, so the load spans all of it.
 */
export async function restartUnderLoad(
  namespace: TestNamespace,
  consul: MeshConsul,
  { replicas, halfway }: { replicas: number; halfway?: () => Promise<unknown> },
) {
  const [server, client] = [namespace.unique('server'), namespace.unique('client')];
  await consul.setIntention(client, server, 'allow');
  await namespace.apply(account(server), service(server), deployment(server, replicas, WELL_FED));
  const [oldPods, caller] = await Promise.all([
    namespace.untilRolledOut(server),
    namespace.startPod(client, { ...WELL_FED, upstream: server }),
  ]);
  await eventually(() => namespace.call(caller), PATIENCE);

  const load = await namespace.startLoad(caller);
  const untilAnsweredBy = (pods: any[]) =>
    eventually(() => {
      const silent = namesOf(pods).filter((name) => !load.answeredBy.includes(name));
      if (silent.length > 0) throw new Error(`${silent.join(', ')} answered no call`);
    }, PATIENCE);
  try {
    await untilAnsweredBy(oldPods);
    await namespace.kubectl('rollout', 'restart', `deployment/${server}`);
    if (halfway) {
      await eventually(async () => {
        const staying = (await namespace.podsOf(server)).filter(({ metadata }) => !metadata.deletionTimestamp);
        if (namesOf(oldPods).every((name) => namesOf(staying).includes(name))) throw new Error('no pod is leaving');
      }, PATIENCE);
      await halfway();
    }
    await untilAnsweredBy(await namespace.untilRolledOut(server));
  } finally {
    await load.stop();
  }
  return { oldPods, failures: load.failures, answered: load.answeredBy.length };
}

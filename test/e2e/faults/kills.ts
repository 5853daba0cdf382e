// Each kill is a SIGKILL, and resolves once the mesh has recovered. It excuses only the calls that it says.
import { randomUUID } from 'node:crypto';
import type { Dice } from '../../support/dice.ts';
import { eventually } from '../../support/eventually.ts';
import type { Cluster } from '../harness/cluster.ts';
import { signalContainer } from '../harness/consul-faults.ts';
import { leaderPod, RELEASE_NAMESPACE } from '../harness/installation.ts';
import type { MeshConsul } from '../harness/mesh-consul.ts';
import { releasePods, untilReplicasReplaced, untilSwept } from '../harness/operator.ts';
import { containerStatus, isTrue, PATIENCE } from '../harness/test-namespace.ts';
import { untilAgentReady } from '../node-agent/agent.ts';
import type { Run } from './run.ts';
import { WORKLOADS } from './workloads.ts';

const PROXY = 'consul-dataplane';

const pathOf = ({ metadata }: any) => `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods/${metadata.name}`;

/** The pod is then replaced, as the kubelet would keep a container that is killed often down for minutes. */
async function killAndReplace(cluster: Cluster, pod: any) {
  await signalContainer(cluster, pod, pod.spec.containers[0].name, 'SIGKILL');
  await cluster.ok('DELETE', pathOf(pod));
}

/** Kills Consul, and waits until it has started from that image with its data, and has a leader. Gives the time. */
async function restartConsul(cluster: Cluster, consul: MeshConsul, pod: any, image: string) {
  // A frozen Consul cannot act on the SIGTERM that the new image brings.
  await signalContainer(cluster, pod, 'consul', 'SIGSTOP');
  await cluster.ok('PATCH', pathOf(pod), { spec: { containers: [{ name: 'consul', image }] } });
  await signalContainer(cluster, pod, 'consul', 'SIGKILL');
  await eventually(() => consul.ok('GET', '/v1/catalog/nodes?consistent'), { ...PATIENCE, interval: 100 });
  const back = Date.now();
  await eventually(async () => {
    const { containerID, ready } = containerStatus(await cluster.ok('GET', pathOf(pod)), 'consul');
    if (!ready || containerID === containerStatus(pod, 'consul').containerID) throw new Error('Consul is not ready');
  }, PATIENCE);
  return back;
}

/** Gives what takes Consul's pod back to the image that it has now. */
export async function rememberConsulImage(cluster: Cluster, consul: MeshConsul) {
  const [{ spec }] = await releasePods(cluster, 'consul');
  const [{ image }] = spec.containers;
  return async () => {
    const [pod] = await releasePods(cluster, 'consul');
    if (pod.spec.containers[0].image !== image) await restartConsul(cluster, consul, pod, image);
  };
}

export const KILLS = {
  /** Excuses nothing. Nobody leads until the Lease runs out. */
  async 'kill the leader'({ cluster }: Pick<Run, 'cluster'>) {
    const killed = await eventually(() => leaderPod(cluster), PATIENCE);
    await killAndReplace(cluster, killed);
    // A call for the metrics of a pod that has gone would hang.
    await eventually(async () => {
      if ((await leaderPod(cluster)).metadata.uid === killed.metadata.uid) throw new Error('no other pod leads');
    }, PATIENCE);
    await untilReplicasReplaced(cluster);
    await untilSwept(cluster);
  },

  /** Excuses nothing. */
  async 'kill the node agent'({ cluster }: Run) {
    const agent = await untilAgentReady(cluster);
    await killAndReplace(cluster, agent);
    await untilAgentReady(cluster, agent);
  },

  /**
   * Nobody can tell the callers of a pod that leaves while Consul is down. So this excuses the calls to that pod's
   * workload, until the callers hear from Consul again.
   */
  async 'kill Consul'(run: Run) {
    const { cluster } = run;
    const [pod] = await releasePods(cluster, 'consul');
    // The kubelet's back-off starts afresh for an image of another name.
    const [{ image }] = pod.spec.containers;
    const alias = image.replace(/[^:]+$/, randomUUID());
    await cluster.run(['ctr', '--namespace=k8s.io', 'images', 'tag', image, alias]);
    const killed = Date.now();
    const back = await restartConsul(cluster, run.consul, pod, alias);
    run.say(`Consul was down for ${back - killed} ms`);
    const excuses = run.pods
      .lives()
      .filter(({ workload, leaving, gone = Infinity }) => workload !== 'caller' && leaving < back && gone > killed)
      .map(({ workload, leaving }) =>
        run.excuse({ reason: 'a pod left while Consul was down', workload, from: Math.max(killed, leaving) }),
      );
    const heard = await run.editEntries();
    for (const excuse of excuses) excuse.until = heard;
  },

  /** Excuses the calls from that pod, or to its workload, until it is ready or gone and those calls arrive again. */
  async 'kill a proxy'(run: Run, dice: Dice) {
    const [workload, place] = [dice.pick(WORKLOADS), dice.below(2 ** 16)];
    const victim = await eventually(() => {
      const ready = run.pods
        .lives()
        .filter((life) => life.workload === workload && !life.leaving && isTrue(life.pod, 'Ready'));
      if (ready.length === 0) throw new Error(`${workload} has no ready pod`);
      return ready[place % ready.length];
    }, PATIENCE);
    const caller = workload === 'caller' ? victim.name : undefined;
    const excuse = run.excuse({ reason: 'a proxy was killed', ...(caller ? { caller } : { workload }) });
    const { restartCount } = containerStatus(victim.pod, PROXY);
    run.say(`the proxy is that of ${victim.name}`);
    await signalContainer(run.cluster, victim.pod, PROXY, 'SIGKILL');
    await eventually(() => {
      if (victim.gone) return;
      const isBack = containerStatus(victim.pod, PROXY).restartCount > restartCount && isTrue(victim.pod, 'Ready');
      if (!isBack) throw new Error(`the proxy of ${victim.name} is not back`);
    }, PATIENCE);
    excuse.until = await run.untilServed((service) => !!caller || run.targets[service] === workload, caller);
  },
};

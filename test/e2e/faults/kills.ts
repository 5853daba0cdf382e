// Each kill is a SIGKILL, and resolves once the mesh has recovered. It excuses only the calls that it says.
import { LIFECYCLE_CONTAINER } from '../../../src/mesh/pods/contract.ts';
import type { Dice } from '../../support/dice.ts';
import { eventually } from '../../support/eventually.ts';
import type { Cluster } from '../harness/cluster.ts';
import { signalContainer } from '../harness/consul-faults.ts';
import { leaderPod, RELEASE_NAMESPACE } from '../harness/installation.ts';
import { untilReplicasReplaced, untilSwept } from '../harness/operator.ts';
import { containerId, containerStatus, isTrue, PATIENCE } from '../harness/test-namespace.ts';
import { agentPods } from '../node-agent/agent.ts';
import type { Run } from './run.ts';
import { WORKLOADS } from './workloads.ts';

const PROXY = 'consul-dataplane';

/** The pod is then replaced, as the kubelet would keep a container that is killed often down for minutes. */
export async function killAndReplace(cluster: Cluster, pod: any) {
  await signalContainer(cluster, pod, pod.spec.containers[0].name, 'SIGKILL');
  await cluster.ok('DELETE', `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods/${pod.metadata.name}?gracePeriodSeconds=1`);
}

/** Kills it from its node. `kubectl exec` would use up the container's share of the CPU just before it needs it. */
async function killResidentProcess(cluster: Cluster, pod: any) {
  const onNode = (...command: string[]) => cluster.runOn(pod.spec.nodeName, command);
  const id = containerId(pod, LIFECYCLE_CONTAINER);
  const pids = (await onNode('ctr', '--namespace=k8s.io', 'tasks', 'ps', id)).match(/^\d+/gm);
  const found = await onNode(
    'sh',
    '-c',
    'grep -l pod.cjs "$@"; true',
    'sh',
    ...pids.map((pid) => `/proc/${pid}/cmdline`),
  );
  const [pid] = /\d+/.exec(found);
  await onNode('sh', '-c', `kill -KILL ${pid}`);
}

function readyPodOf(run: Run, workload: string, dice: Dice) {
  const place = dice.below(2 ** 16);
  return eventually(() => {
    const ready = run.pods
      .lives()
      .filter((life) => life.workload === workload && !life.leaving && isTrue(life.pod, 'Ready'));
    if (ready.length === 0) throw new Error(`${workload} has no ready pod`);
    return ready[place % ready.length];
  }, PATIENCE);
}

export const KILLS = {
  /** The injector's. Excuses nothing. Nobody leads until the Lease runs out. */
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
  async 'kill a node agent'({ cluster }: Run, dice: Dice) {
    const killed = dice.pick(await agentPods(cluster));
    await killAndReplace(cluster, killed);
    await eventually(async () => {
      const agent = (await agentPods(cluster)).find(({ spec }) => spec.nodeName === killed.spec.nodeName);
      if (agent?.metadata.uid === killed.metadata.uid || !isTrue(agent, 'Ready'))
        throw new Error('no new agent is ready');
    }, PATIENCE);
  },

  /** Excuses the calls from that pod, or to its workload, until it is ready or gone and those calls arrive again. */
  async 'kill a proxy'(run: Run, dice: Dice) {
    const workload = dice.pick(WORKLOADS);
    const victim = await readyPodOf(run, workload, dice);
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

  /**
   * In a caller and in a pod that it calls. The caller's DNS passes through that process, so its calls are excused
   * until they arrive again. No call to the other pod is.
   */
  async 'crash the lifecycle process'(run: Run, dice: Dice) {
    const callee = dice.pick(WORKLOADS.filter((workload) => workload !== 'caller'));
    const crash = ({ name, pod }) => {
      run.say(`the lifecycle process is that of ${name}`);
      return killResidentProcess(run.cluster, pod);
    };
    await crash(await readyPodOf(run, callee, dice));
    const caller = await readyPodOf(run, 'caller', dice);
    const excuse = run.excuse({ reason: 'its lifecycle process crashed', caller: caller.name });
    await crash(caller);
    excuse.until = await run.untilServed(undefined, caller.name);
    // The caller's proxy hears from Consul through the new process.
    await run.editEntries();
  },
};

import type { Cluster } from '../../e2e/harness/cluster.ts';
import { containerId } from '../../e2e/harness/test-namespace.ts';
import { pidOf } from '../../e2e/node-agent/agent.ts';

const MIB = 2 ** 20;
/** A process may end between the listing and the reading. */
const PSS_OF = 'for pid; do grep --no-messages ^Pss: "/proc/$pid/smaps_rollup" || true; done';

async function pidsIn(cluster: Cluster, pod: object, container: string) {
  return (await cluster.run(['ctr', '--namespace=k8s.io', 'tasks', 'ps', containerId(pod, container)])).match(/^\d+/gm);
}

/** The proportional set size of all processes in a running container, in MiB. */
export async function containerMib(cluster: Cluster, pod: object, container: string) {
  const sizes = await cluster.run(['sh', '-c', PSS_OF, 'sh', ...(await pidsIn(cluster, pod, container))]);
  return sizes.match(/\d+/g).reduce((sum, kib) => sum + Number(kib) / 1024, 0);
}

/** Reads a running container's cgroup, from which the kubelet takes its figures, but only every ten seconds or more. */
export async function cgroupUsage(cluster: Cluster, pod: object, container: string) {
  // The container sees its own cgroup at the root. Version 1 comes first.
  const root = `/proc/${await pidOf(cluster, pod, container)}/root/sys/fs/cgroup`;
  const script = 'cat "$0/$1" 2>/dev/null || cat "$0/$2"';
  const read = (v1: string, v2: string) => cluster.run(['sh', '-c', script, root, v1, v2]);
  const used = Number(await read('memory/memory.usage_in_bytes', 'memory.current'));
  const inactive = Number(/^inactive_file (\d+)/m.exec(await read('memory/memory.stat', 'memory.stat'))[1]);
  const cpu = await read('cpuacct/cpuacct.usage', 'cpu.stat');
  const microseconds = /^usage_usec (\d+)/m.exec(cpu)?.[1];
  return {
    workingSetMib: (used - inactive) / MIB,
    peakMib: Number(await read('memory/memory.max_usage_in_bytes', 'memory.peak')) / MIB,
    cpuMs: microseconds ? Number(microseconds) / 1e3 : Number(cpu) / 1e6,
    at: performance.now(),
  };
}

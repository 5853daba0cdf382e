import { POD_CIDR } from './addresses.ts';
import type { Cluster } from './cluster.ts';

/** Silently drops what pods, or the one pod at `from`, send to an IP address. The nodes and the tests still reach it. */
export async function blackHole(cluster: Cluster, { from = POD_CIDR, to }: { from?: string; to: string }) {
  // The raw table sees a Service's address before kube-proxy rewrites it.
  const iptables = (...args: string[]) => cluster.runOnEveryNode(['iptables', '--wait', '--table=raw', ...args]);
  const rule = ['PREROUTING', '-s', from, '-d', to, '-j', 'DROP'];
  await iptables('--insert', ...rule);
  let lifted: Promise<void>;
  return { lift: () => (lifted ??= iptables('--delete', ...rule).then(() => {})) };
}

import { onTestFinished } from 'vitest';
import { cluster } from '../harness/fixtures.ts';
import type { TestNamespace } from '../harness/test-namespace.ts';

const iptables = (verb: string, rule: string) => cluster.run(['iptables', '--wait', verb, ...rule.split(' ')]);

/**
 * The cluster's network plugin ignores NetworkPolicies. Until the test ends, rules on the node drop the connections to
 * the present pods that the look-alikes' policies do not admit.
 */
export async function enforceNetworkPolicies(namespace: TestNamespace) {
  const list = async (...args: string[]) => JSON.parse(await namespace.kubectl('get', ...args, '--output=json')).items;
  for (const { spec } of await list('networkpolicies')) {
    const selector = Object.entries(spec.podSelector.matchLabels).map((pair) => pair.join('='));
    const admitted = spec.ingress[0].ports.map(({ port }) => port).join();
    for (const { status } of await list('pods', `--selector=${selector.join()}`)) {
      const rule = `FORWARD -d ${status.podIP} -p tcp --syn -m multiport ! --dports ${admitted} -j DROP`;
      await iptables('--insert', rule);
      onTestFinished(() => iptables('--delete', rule));
    }
  }
}

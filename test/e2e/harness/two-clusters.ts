// Two clusters, each with its own Consul, that reach each other's mesh gateways and nothing else.
import { eventually } from '../../support/eventually.ts';
import type { Cluster } from './cluster.ts';
import { run } from './command.ts';
import { RELEASE_NAMESPACE } from './installation.ts';
import { installServers } from './servers.ts';
import { PATIENCE } from './test-namespace.ts';

const CABLE = 'wan';
const MESH_GATEWAY_SERVICE = `/api/v1/namespaces/${RELEASE_NAMESPACE}/services/consul-mesh-gateway`;

/** The addresses exist only in the two clusters' network namespaces. */
const endOfCable = (side: number) => `10.251.0.${side + 1}`;
export const loadBalancerIp = (side: number) => `10.252.0.${side + 1}`;

/**
 * Joins the first nodes of two clusters by a cable. Both use the same addresses for nodes, pods and Services, so the
 * only route over it is to the other side's load balancer, and what crosses is masqueraded.
 */
export async function linkClusters(...clusters: [Cluster, Cluster]) {
  const pids = clusters.map((cluster) => cluster.pidOf('node'));
  const inNetwork = (side: number, ...command: string[]) =>
    run(['nsenter', `--target=${pids[side]}`, '--net', ...command]);
  await inNetwork(0, 'ip', 'link', 'add', CABLE, 'type', 'veth', 'peer', 'name', CABLE, 'netns', pids[1]);
  for (const side of [0, 1]) {
    await inNetwork(side, 'ip', 'address', 'add', `${endOfCable(side)}/30`, 'dev', CABLE);
    await inNetwork(side, 'ip', 'link', 'set', CABLE, 'up');
  }
  for (const side of [0, 1]) {
    await inNetwork(side, 'ip', 'route', 'add', loadBalancerIp(1 - side), 'via', endOfCable(1 - side));
    await inNetwork(side, 'iptables', '--wait', '-t', 'nat', '-A', 'POSTROUTING', '-o', CABLE, '-j', 'MASQUERADE');
  }
}

/** Installs one server, one injector and one mesh gateway with `values` over them, and plays the cloud's load balancer. */
export async function installPeer(cluster: Cluster, image: object, side: 0 | 1, values: Record<string, any>) {
  const status = { loadBalancer: { ingress: [{ ip: loadBalancerIp(side) }] } };
  await Promise.all([
    installServers(cluster, image, {
      ...values,
      server: { replicas: 1, ...values.server },
      connectInject: { replicas: 1, ...values.connectInject },
    }),
    eventually(() => cluster.ok('PATCH', `${MESH_GATEWAY_SERVICE}/status`, { status }), PATIENCE),
  ]);
}

import { eventually } from '../../support/eventually.ts';
import type { Cluster } from './cluster.ts';
import { RELEASE, RELEASE_NAMESPACE, requireRolledOut } from './installation.ts';
import type { startLoad } from './load.ts';
import { PATIENCE } from './test-namespace.ts';

/** Small requests, so that one small node has room for a gateway's old and new pods. */
export const SMALL_GATEWAY = { resources: { requests: { cpu: '20m', memory: '40Mi' } } };

/** The name of a gateway's Deployment, Service and account in the harness's release. */
export const gatewayObjectName = (name: string) => `${RELEASE}-consul-${name}`;

/** Terminating ones included. `name` is the gateway's in Consul. */
export async function gatewayPods(cluster: Cluster, name: string): Promise<any[]> {
  const path = `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods?labelSelector=consul-injector/gateway=${name}`;
  return (await cluster.ok('GET', path)).items;
}

async function deploymentOf(cluster: Cluster, name: string) {
  const { items } = await cluster.ok('GET', `/apis/apps/v1/namespaces/${RELEASE_NAMESPACE}/deployments`);
  const found = items.find(({ spec }) => spec.template.metadata.labels['consul-injector/gateway'] === name);
  if (!found) throw new Error(`there is no gateway ${name}`);
  return found;
}

/** Waits until the gateway's pods are all new and ready and the old ones are gone, and gives the pods. */
export const untilGatewayRolledOut = (cluster: Cluster, name: string) =>
  eventually(async () => {
    const deployment = await deploymentOf(cluster, name);
    requireRolledOut(deployment);
    const pods = await gatewayPods(cluster, name);
    if (pods.length !== deployment.spec.replicas) throw new Error(`gateway ${name} still has ${pods.length} pods`);
    return pods;
  }, PATIENCE);

/**
 * Restarts a gateway under a load that passes through it, and stops the load. Calls are answered before the first new
 * pod is made and after the last old one has gone, so the load spans all of it.
 */
export async function rollGatewayUnderLoad(
  cluster: Cluster,
  name: string,
  load: Awaited<ReturnType<typeof startLoad>>,
) {
  const untilMoreAnswers = async () => {
    const wanted = load.answeredBy.length + 10;
    await eventually(() => {
      if (load.answeredBy.length < wanted) throw new Error(`no calls are answered: ${load.failures.at(-1)}`);
    }, PATIENCE);
  };
  try {
    const oldPods = await untilGatewayRolledOut(cluster, name);
    await untilMoreAnswers();
    const { metadata } = await deploymentOf(cluster, name);
    await cluster.kubectl(['rollout', 'restart', `--namespace=${RELEASE_NAMESPACE}`, `deployment/${metadata.name}`]);
    const newPods = await untilGatewayRolledOut(cluster, name);
    if (newPods.some((pod) => oldPods.some((old) => old.metadata.uid === pod.metadata.uid)))
      throw new Error(`gateway ${name} kept an old pod`);
    await untilMoreAnswers();
    // The lists go on growing until the load has stopped.
    return { oldPods, newPods, failures: load.failures, answeredBy: load.answeredBy };
  } finally {
    await load.stop();
  }
}

import { randomUUID } from 'node:crypto';
import { gateOf } from '../../../src/mesh/pods/gate.ts';
import { eventually } from '../../support/eventually.ts';
import { programPath } from '../../support/programs.ts';
import type { Cluster, KubeObject } from './cluster.ts';
import { requireRolledOut } from './installation.ts';
import { startLoad } from './load.ts';
import { account, pod, service, UPSTREAM_URL, type WorkloadOptions } from './workloads.ts';

/** Generous, since dozens of pods may be starting on two cores. */
export const PATIENCE = { timeout: 180_000, interval: 500 };

export type Pod = { metadata: { name: string; uid: string } };

export type TestNamespace = Awaited<ReturnType<typeof createTestNamespace>>;

export async function createTestNamespace(cluster: Cluster, labels: Record<string, string> = {}, fixedName?: string) {
  const id = randomUUID().slice(0, 6);
  const name = fixedName ?? `test-${id}`;
  const podsPath = `/api/v1/namespaces/${name}/pods`;
  await cluster.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });

  /** Applies the objects here, in order, and gives the last as stored. */
  async function apply(...objects: KubeObject[]) {
    let stored: any;
    for (const object of objects) {
      stored = await cluster.apply({ ...object, metadata: { ...object.metadata, namespace: name } });
    }
    return stored;
  }

  const kubectl = (...args: string[]) => cluster.kubectl([`--namespace=${name}`, ...args]);
  const getPod = (podName: string) => cluster.ok('GET', `${podsPath}/${podName}`);
  /** The pods labelled `app`, terminating ones included. */
  const podsOf = async (app: string): Promise<any[]> =>
    (await cluster.ok('GET', `${podsPath}?labelSelector=app=${app}`)).items;
  const exec = ({ metadata }: Pod, ...command: string[]) =>
    kubectl('exec', metadata.name, '--container=app', '--', ...command);

  const untilReady = (podName: string) =>
    eventually(async () => {
      const found = await getPod(podName);
      const ready = condition(found, 'Ready');
      if (ready?.status !== 'True') throw new Error(`pod ${podName} is not ready: ${ready?.message}`);
      requireInRotation(found);
      return found;
    }, PATIENCE);

  /** Resolves once the watch is open. `seen` then gives the pod at the first change that `wanted` accepts. */
  async function watchPod(podName: string, wanted: (type: string, pod: any) => boolean) {
    const changes = await cluster.stream(
      `${podsPath}?watch=true&resourceVersion=0&fieldSelector=metadata.name=${podName}`,
    );
    const first = async () => {
      for await (const line of changes) {
        const { type, object } = JSON.parse(line);
        if (type === 'ERROR') throw new Error(`watching pod ${podName}: ${object.message}`);
        if (wanted(type, object)) return object;
      }
      throw new Error(`the watch on pod ${podName} ended early`);
    };
    return { seen: first() };
  }

  return {
    name,
    /** Consul has one namespace for all tests, so each service needs a name of its own. */
    unique: (prefix: string) => `${prefix}-${id}`,
    apply,
    kubectl,
    getPod,
    podsOf,
    untilReady,
    watchPod,
    exec,

    /** Starts one meshed pod, with its account and Service, and gives it once it is ready. */
    startPod: async (podName: string, options?: WorkloadOptions) => {
      await apply(account(podName), service(podName), pod(podName, options));
      return untilReady(podName);
    },

    /** Waits until the Deployment's pods are all new and ready and the old ones are gone, and gives the pods. */
    untilRolledOut: (deployment: string) =>
      eventually(async () => {
        const found = await cluster.ok('GET', `/apis/apps/v1/namespaces/${name}/deployments/${deployment}`);
        requireRolledOut(found);
        const pods = await podsOf(deployment);
        if (pods.length !== found.spec.replicas) throw new Error(`${deployment} still has ${pods.length} pods`);
        pods.forEach(requireInRotation);
        return pods;
      }, PATIENCE),

    /** One HTTP call from the pod's app. Gives the name of the pod that answered. */
    call: async (from: Pod, url = UPSTREAM_URL) => (await exec(from, 'app', 'get', url)).trim(),

    /** Ten calls a second from the pod's app, none of them retried. */
    startLoad({ metadata }: Pod, url = UPSTREAM_URL) {
      const command = ['exec', '--stdin', `--namespace=${name}`, metadata.name, '--container=app', '--'];
      return startLoad(cluster.onNode([programPath('kubectl'), ...command, 'app', 'load', url]));
    },

    /** Follows a running container's log, which goes with its pod. `whole` resolves when the container ends. */
    async followLog({ metadata }: Pod, container: string, { timestamps = false } = {}) {
      const query = `container=${container}&follow=true&timestamps=${timestamps}`;
      const lines = await cluster.stream(`${podsPath}/${metadata.name}/log?${query}`);
      const collect = async () => {
        let log = '';
        for await (const line of lines) log += `${line}\n`;
        return log;
      };
      return { whole: collect() };
    },

    /** Deletes the pod and waits until it is gone. Gives its last state, with each container's exit status. */
    async deletePod({ metadata }: Pod, options: { gracePeriodSeconds?: number } = {}) {
      const { seen } = await watchPod(metadata.name, (type) => type === 'DELETED');
      const [last] = await Promise.all([seen, cluster.ok('DELETE', `${podsPath}/${metadata.name}`, options)]);
      return last;
    },
  };
}

const condition = ({ status }, name: string) => status.conditions?.find(({ type }) => type === name);

/** A pod whose gate opened early turns Ready a moment before its checks pass in Consul. */
function requireInRotation(found: any) {
  if (gateOf(found) === 'early') throw new Error(`pod ${found.metadata.name} is not in rotation yet`);
}

export const isTrue = (found: any, name: string) => condition(found, name)?.status === 'True';

export function containerStatus({ status }, container: string) {
  return [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])].find(
    ({ name }) => name === container,
  );
}

/** The id by which the node's containerd knows a container. */
export const containerId = (pod: any, container: string): string =>
  containerStatus(pod, container).containerID.replace('containerd://', '');

/** Of each container that has ended, in the pod's order. */
export function exitStatuses({ status }): number[] {
  const ended = [...status.initContainerStatuses, ...status.containerStatuses].filter(({ state }) => state.terminated);
  return ended.map(({ state }) => state.terminated.exitCode);
}

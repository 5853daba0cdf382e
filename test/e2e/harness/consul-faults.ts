import { randomUUID } from 'node:crypto';
import { eventually } from '../../support/eventually.ts';
import { PAUSE_IMAGE } from './addresses.ts';
import type { Cluster } from './cluster.ts';
import { CONSUL_SERVICE, RELEASE_NAMESPACE } from './installation.ts';
import type { MeshConsul } from './mesh-consul.ts';
import { containerId, containerStatus, PATIENCE } from './test-namespace.ts';

const POD_NAME = `${CONSUL_SERVICE}-0`;
const POD = `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods/${POD_NAME}`;
const CONFIG = `/api/v1/namespaces/${RELEASE_NAMESPACE}/configmaps/${CONSUL_SERVICE}`;

/** Signals all of a container's processes from its node. From inside, PID 1 cannot be stopped or killed. */
export async function signalContainer(cluster: Cluster, pod: any, container: string, signal: NodeJS.Signals) {
  const id = containerId(pod, container);
  await cluster.runOn(pod.spec.nodeName, [
    'ctr',
    '--namespace=k8s.io',
    'tasks',
    'kill',
    '--all',
    `--signal=${signal}`,
    id,
  ]);
}

const signalConsul = async (cluster: Cluster, signal: NodeJS.Signals) =>
  signalContainer(cluster, await cluster.ok('GET', POD), 'consul', signal);

const untilConsul = (cluster: Cluster, holds: (status: any) => boolean) =>
  eventually(async () => {
    const status = containerStatus(await cluster.ok('GET', POD), 'consul');
    if (!holds(status)) throw new Error(`Consul's container is ${JSON.stringify(status.state)}`);
  }, PATIENCE);

/** Consul's connections stay open, and it answers nothing. Gives what ends that. */
export async function freezeConsul(cluster: Cluster) {
  await signalConsul(cluster, 'SIGSTOP');
  return async () => {
    await signalConsul(cluster, 'SIGCONT');
    await untilConsul(cluster, ({ ready }) => ready);
  };
}

/**
 * Closes Consul's ports: an image that lacks the program keeps it down, with its pod and data. Returns a function that
 * starts it again and waits until its container is ready or, given `consul`, just until its API answers.
 */
export async function stopConsul(cluster: Cluster, consul?: MeshConsul) {
  const setImage = (image: string) => cluster.ok('PATCH', POD, { spec: { containers: [{ name: 'consul', image }] } });
  const [{ image }] = (await cluster.ok('GET', POD)).spec.containers;
  await setImage(PAUSE_IMAGE);
  await untilConsul(cluster, ({ state }) => !state.running);
  return async () => {
    await setImage(image);
    if (consul) await eventually(() => consul.ok('GET', '/v1/acl/tokens'), PATIENCE);
    else await untilConsul(cluster, ({ ready }) => ready);
  };
}

/** Consul refuses connections to one port, also on its pod's loopback, and resets the open ones. Gives what ends that. */
export async function closeConsulPort(cluster: Cluster, port: number) {
  const id = containerId(await cluster.ok('GET', POD), 'consul');
  const tasks = await cluster.run(['ctr', '--namespace=k8s.io', 'tasks', 'list']);
  const [, pid] = new RegExp(`^${id} +(\\d+)`, 'm').exec(tasks);
  const rule = ['INPUT', '-p', 'tcp', '--dport', String(port), '-j', 'REJECT', '--reject-with', 'tcp-reset'];
  // A port-forward that is refused over IPv4 tries IPv6.
  async function iptables(action: string) {
    for (const program of ['iptables', 'ip6tables']) {
      await cluster.run(['nsenter', `--target=${pid}`, '--net', program, action, ...rule]);
    }
  }
  await iptables('--insert');
  let opened: Promise<void>;
  return () => (opened ??= iptables('--delete'));
}

async function storeConfig(cluster: Cluster, text: string) {
  const { metadata } = await cluster.ok('PATCH', CONFIG, { data: { 'server.json': text } });
  // Helm would refuse a later upgrade that changes a field which this patch has come to own.
  const managedFields = metadata.managedFields.filter(({ manager }) => manager === 'helm');
  await cluster.ok('PATCH', CONFIG, { metadata: { managedFields } });
}

/** Replaces Consul's configuration, and has Consul reload it until `check` passes. */
async function reconfigure(cluster: Cluster, text: string, check: () => Promise<unknown>) {
  await storeConfig(cluster, text);
  await eventually(async () => {
    // A change to the pod makes the kubelet refresh the ConfigMap's volume.
    await cluster.ok('PATCH', POD, { metadata: { annotations: { 'e2e.test/refresh': randomUUID() } } });
    await signalConsul(cluster, 'SIGHUP');
    await check();
  }, PATIENCE);
}

/** Gives Consul a recursor, and gives what takes it away. `expectRecursion` throws until Consul is in that state. */
export async function addRecursor(cluster: Cluster, server: string, expectRecursion: (on: boolean) => Promise<void>) {
  const original = (await cluster.ok('GET', CONFIG)).data['server.json'];
  const changed = JSON.stringify({ ...JSON.parse(original), recursors: [server] });
  await reconfigure(cluster, changed, () => expectRecursion(true));
  return () => reconfigure(cluster, original, () => expectRecursion(false));
}

/** Has Consul refuse every write for its rate, as when another writer uses up the limit. */
export async function exhaustWriteLimit(cluster: Cluster, consul: MeshConsul) {
  async function mount(config: string) {
    await storeConfig(cluster, config);
    await eventually(async () => {
      // A change to the pod makes the kubelet refresh its volumes.
      await cluster.ok('PATCH', POD, { metadata: { annotations: { 'e2e.test/refreshed': `${Date.now()}` } } });
      const read = ['exec', `--namespace=${RELEASE_NAMESPACE}`, POD_NAME, '--', 'cat', '/consul/config/server.json'];
      if ((await cluster.kubectl(read)) !== config) throw new Error('the pod still has the earlier configuration');
    }, PATIENCE);
  }
  const reload = () => consul.ok('PUT', '/v1/agent/reload');
  const original: string = (await cluster.ok('GET', CONFIG)).data['server.json'];
  const limits = { request_limits: { mode: 'enforcing', write_rate: 0.001 } };
  await mount(JSON.stringify({ ...JSON.parse(original), limits }));
  await reload();
  // The original is put in place now, so that lifting the limit takes only a moment.
  await mount(original);
  return { lift: reload };
}

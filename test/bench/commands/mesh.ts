import pLimit from 'p-limit';
import { collectionPath, installCrds } from '../../support/config-entries.ts';
import { startConsul } from '../../support/consul.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import { installChart } from '../../support/installation.ts';
import { scrape } from '../../support/scrape.ts';
import { until } from '../controller/test-bed.ts';
import type { App } from './apps.ts';
import { startKubelet } from './kubelet.ts';

const IN_FLIGHT = 8;
const PODS_PER_NODE = 50;
const HASH = '7d9c6b5f48';

export type Mesh = Awaited<ReturnType<typeof startMesh>>;

/** A real API server, Consul and `serve`. No pod runs, so each one's status is written for it. */
export async function startMesh() {
  const [cp, consul] = await Promise.all([startControlPlane(), startConsul()]);
  await installCrds(cp);
  const installation = await installChart(cp, { consul });
  const counts = { pods: 0, resources: 0 };
  const namespaces = new Set<string>();
  const calleesByPod = new Map<string, string[]>();
  const kubelet = await startKubelet((pod) => calleesByPod.get(pod));

  async function addPod({ name, namespace, callees, deployment }: App, uid: string, replica: number) {
    const n = counts.pods++;
    const nodeName = `node-${Math.floor(n / PODS_PER_NODE)}`;
    if (n % PODS_PER_NODE === 0)
      await cp.ok('POST', '/api/v1/nodes', { metadata: { name: nodeName }, status: kubelet.nodeStatus });
    const { metadata, spec } = deployment.spec.template;
    const pods = `/api/v1/namespaces/${namespace}/pods`;
    const pod = await cp.ok('POST', pods, {
      metadata: {
        ...metadata,
        name: `${name}-${HASH}-${replica}`,
        labels: { ...metadata.labels, 'pod-template-hash': HASH },
        ownerReferences: [
          { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: `${name}-${HASH}`, uid, controller: true },
        ],
      },
      spec: { ...spec, nodeName },
    });
    calleesByPod.set(pod.metadata.name, callees);
    const ready = ({ name: container, image }) => ({
      name: container,
      image,
      imageID: '',
      restartCount: 0,
      ready: true,
    });
    await cp.ok('PATCH', `${pods}/${pod.metadata.name}/status`, {
      status: {
        phase: 'Running',
        podIP: `10.244.${Math.floor(n / 250)}.${1 + (n % 250)}`,
        conditions: ['ContainersReady', 'Ready'].map((type) => ({ type, status: 'True' })),
        initContainerStatuses: pod.spec.initContainers.map(ready),
        containerStatuses: pod.spec.containers.map(ready),
      },
    });
  }

  async function addApp(app: App) {
    const { namespace, account, service, deployment, resources } = app;
    await cp.ok('POST', `/api/v1/namespaces/${namespace}/serviceaccounts`, account);
    await cp.ok('POST', `/api/v1/namespaces/${namespace}/services`, service);
    const { metadata } = await cp.ok('POST', `/apis/apps/v1/namespaces/${namespace}/deployments`, deployment);
    for (let replica = 0; replica < deployment.spec.replicas; replica++) await addPod(app, metadata.uid, replica);
    for (const object of resources) await cp.ok('POST', collectionPath(object, namespace), object);
    counts.resources += resources.length;
  }

  return {
    cp,
    consul,
    counts,
    /** Resolves once the controller has nothing left to do for them. */
    async add(apps: App[]) {
      for (const { namespace } of apps) {
        if (!namespaces.has(namespace)) namespaces.add(await cp.createNamespace(namespace));
      }
      await pLimit(IN_FLIGHT).map(apps, addApp);
      const isRegistered = async ({ name, deployment }: App) =>
        (await consul.ok('GET', `/v1/health/connect/${name}?passing`)).length === deployment.spec.replicas;
      for (const app of apps) await until(`${app.name} is in rotation`, () => isRegistered(app));
      await until('the resources are synced', async () => {
        const metric = await scrape(installation.replicas[0].opsUrl);
        return metric('config_entries') === counts.resources && metric('config_entries_not_synced') === 0;
      });
    },
    async stop() {
      await Promise.all([installation.stop(), consul.stop()]);
      await cp.stop();
      kubelet.stop();
    },
  };
}

import { afterAll, afterEach, inject } from 'vitest';
import { NODES } from './addresses.ts';
import { type Cluster, openCluster } from './cluster.ts';
import { startCluster } from './cluster-process.ts';
import { describeNamespace } from './diagnostics.ts';
import { loadInjectorImage } from './injector-image.ts';
import { manageNodes, type Nodes } from './nodes.ts';
import { loadTestImages } from './test-images.ts';
import { provideVolumes } from './volumes.ts';

/**
 * An empty cluster for the tests of one file in envoy/servers/, which awaits this at its top level. It has volumes and
 * all images. `image` is the chart's value for ours. A failed test prints every namespace's pods, events and logs.
 */
export async function ownCluster({ nodeCount = 3 } = {}) {
  const { folder, stop } = await startCluster({ nodeGracePeriod: '30s' });
  const cluster = openCluster(folder);
  let nodes: Nodes;
  afterEach(async ({ task }) => {
    if (task.result?.state === 'fail') console.error(`${task.name}\n${await describeCluster(cluster)}`);
  });
  afterAll(async () => {
    await nodes?.stopAll();
    await stop();
  });
  const [image] = await Promise.all([
    loadInjectorImage(cluster, inject('injectorImageId')),
    loadTestImages(cluster),
    provideVolumes(cluster),
  ]);
  nodes = await manageNodes(cluster);
  await Promise.all(NODES.slice(1, nodeCount).map(({ name }) => nodes.add(name)));
  return { cluster, nodes, image };
}

async function describeCluster(cluster: Cluster) {
  const { items } = await cluster.ok('GET', '/api/v1/pods');
  const namespaces = new Set<string>(items.map(({ metadata }) => metadata.namespace));
  const sections = await Promise.all([
    cluster.kubectl(['get', 'nodes,persistentvolumeclaims', '--all-namespaces']),
    ...[...namespaces].map((namespace) => describeNamespace(cluster, namespace).catch(String)),
  ]);
  return sections.join('\n');
}

import { join } from 'node:path';
import { eventually } from '../../support/eventually.ts';
import { FIRST_NODE, nodeNamed } from './addresses.ts';
import type { Cluster } from './cluster.ts';
import { nodeFolder, writeNodeFiles } from './cluster-files.ts';
import { startNode } from './cluster-process.ts';
import { run } from './command.ts';
import { isTrue, PATIENCE } from './test-namespace.ts';

export type Nodes = Awaited<ReturnType<typeof manageNodes>>;

/** Adds nodes to a cluster that has run no pod yet. Each starts with the images that the first node has now. */
export async function manageNodes(cluster: Cluster) {
  const images = join(cluster.folder, 'images');
  await copyImageStore(join(cluster.folder, 'containerd'), images);
  const running = new Map<string, { stop: () => Promise<void> }>();

  const ip = (node: string, ...args: string[]) =>
    run(['nsenter', `--target=${cluster.pidOf(node)}`, '--net', 'ip', ...args]);

  /** A node's cable to the first node's bridge has the node's name at both ends. */
  async function plugIn(name: string) {
    const farEnd = ['peer', 'name', name, 'netns', cluster.pidOf(name)];
    await ip(FIRST_NODE.name, 'link', 'add', name, 'type', 'veth', ...farEnd);
    for (const end of [name, FIRST_NODE.name]) await ip(end, 'link', 'set', name, 'master', 'nodes', 'up');
  }

  function setCable(name: string, state: 'up' | 'down') {
    if (!running.has(name)) throw new Error(`Only a node that was added can be cut off or lost, and ${name} is none.`);
    return ip(FIRST_NODE.name, 'link', 'set', name, state);
  }

  return {
    /** Starts a node, and waits until it is Ready. */
    async add(name: string) {
      const [node, folder] = [nodeNamed(name), nodeFolder(cluster.folder, name)];
      await writeNodeFiles(cluster.folder, node);
      await copyImageStore(images, join(folder, 'containerd'));
      running.set(name, await startNode(folder, node, { connect: () => plugIn(name) }));
      await eventually(async () => {
        if (!isTrue(await cluster.ok('GET', `/api/v1/nodes/${name}`), 'Ready')) throw new Error(`${name} is not Ready`);
      }, PATIENCE);
    },

    /** The node and its pods run on, but reach nothing else and cannot be reached. Gives what ends that. */
    async cutOff(name: string) {
      await setCable(name, 'down');
      return () => setCable(name, 'up');
    },

    /** The node goes for good, with no goodbye: no hook runs and no connection is closed. Its Node object stays. */
    async lose(name: string) {
      await setCable(name, 'down');
      // Its sockets can keep its end of the cable for minutes, in which the name could not be added again.
      await ip(FIRST_NODE.name, 'link', 'delete', name);
      await running.get(name).stop();
      running.delete(name);
    },

    stopAll: () => Promise.all([...running.values()].map((node) => node.stop())),
  };
}

/** Layers never change, so nodes share them as hard links. Only containerd's databases need copies. */
async function copyImageStore(from: string, to: string) {
  await run(['cp', '--archive', '--link', from, to]);
  for (const database of [
    'io.containerd.metadata.v1.bolt/meta.db',
    'io.containerd.snapshotter.v1.overlayfs/metadata.db',
  ]) {
    await run(['cp', '--remove-destination', join(from, database), join(to, database)]);
  }
}

// docs/tasks/peering.md, followed in two clusters. The benchmark of gateways uses it too.
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import { blocksOf } from '../../support/guide-blocks.ts';
import { programPath } from '../../support/programs.ts';
import { kubeconfigOutside } from '../diagnosis/laptop.ts';
import type { Cluster } from '../harness/cluster.ts';
import { run } from '../harness/command.ts';
import { SMALL_GATEWAY } from '../harness/gateways.ts';
import { yamlBlocksOf } from '../harness/guides.ts';
import { installPeer, linkClusters } from '../harness/two-clusters.ts';

export interface Side {
  cluster: Cluster;
  /** The chart's value for our image. */
  image: object;
}

export type Reader = Awaited<ReturnType<typeof openReader>>;

/** Links two empty clusters, and installs the chart in both with the guide's values. */
export async function installBoth(east: Side, west: Side, { westHasNamespaces = false } = {}) {
  await linkClusters(east.cluster, west.cluster);
  const { global, meshGateway } = parse(yamlBlocksOf('tasks/peering.md')[0]);
  const values = (enableConsulNamespaces: boolean) => ({
    global: { ...global, enableConsulNamespaces },
    meshGateway: { ...meshGateway, ...SMALL_GATEWAY },
  });
  await Promise.all([
    installPeer(east.cluster, east.image, 0, values(false)),
    installPeer(west.cluster, west.image, 1, values(westHasNamespaces)),
  ]);
}

/** A shell outside both clusters, with `kubectl` and the contexts `east` and `west`. `edit` changes each block first. */
export async function openReader(east: Cluster, west: Cluster, edit = (block: string) => block) {
  const home = join(east.folder, 'reader');
  await mkdir(home);
  await symlink(programPath('kubectl'), join(home, 'kubectl'));
  const config = { apiVersion: 'v1', kind: 'Config', clusters: [], users: [], contexts: [], 'current-context': 'west' };
  for (const [name, cluster] of Object.entries({ east, west })) {
    const { clusters, users } = await kubeconfigOutside(cluster);
    config.clusters.push({ ...clusters[0], name });
    config.users.push({ ...users[0], name });
    config.contexts.push({ name, context: { cluster: name, user: name } });
  }
  const env = { PATH: `${home}:${process.env.PATH}`, HOME: home, KUBECONFIG: join(home, 'kubeconfig') };
  await writeFile(env.KUBECONFIG, JSON.stringify(config), { mode: 0o600 });
  const shell = (script: string) => run(['bash', '-eo', 'pipefail', '-c', script], { env });
  return {
    kubeconfig: env.KUBECONFIG,
    shell,
    /** Runs the commands under the headings that begin so. */
    async follow(...headings: string[]) {
      for (const heading of headings) {
        for (const block of await blocksOf('sh', 'tasks/peering.md', heading)) await shell(edit(block));
      }
    },
  };
}

import { afterAll, afterEach, test as base, inject } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { type Cluster, openCluster } from './cluster.ts';
import { describeNamespace } from './diagnostics.ts';
import { type MeshConsul, openConsul } from './mesh-consul.ts';
import { createTestNamespace, PATIENCE, type TestNamespace } from './test-namespace.ts';

export const cluster: Cluster = openCluster(inject('clusterFolder'));

interface Fixtures {
  consul: MeshConsul;
  /** The test's own namespace. If the test fails, its pods, events and logs are printed. */
  namespace: TestNamespace;
  /** For a file to change, with `test.override`. */
  namespaceLabels: Record<string, string>;
}

export const test = base.extend<Fixtures>({
  namespaceLabels: {},
  // oxlint-disable-next-line no-empty-pattern -- Vitest reads a fixture's needs from this pattern.
  consul: async ({}, use) => use(await openConsul(cluster)),
  namespace: async ({ task, namespaceLabels }, use) => {
    const namespace = await createTestNamespace(cluster, namespaceLabels);
    await use(namespace);
    const failed = task.result?.state === 'fail';
    if (failed) console.error(`${task.name}\n${await describeNamespace(cluster, namespace.name)}`);
    await discard(namespace, failed);
  },
});

/** One namespace for all the tests of a file, which awaits this at its top level. */
export async function fileNamespace(labels?: Record<string, string>) {
  const namespace = await createTestNamespace(cluster, labels);
  const report = async (what: string) => console.error(`${what}\n${await describeNamespace(cluster, namespace.name)}`);
  let [ran, failed] = [false, false];
  afterEach(async ({ task }) => {
    ran = true;
    if (task.result?.state !== 'fail') return;
    failed = true;
    await report(task.name);
  });
  afterAll(async () => {
    if (!ran) await report('No test ran.');
    await discard(namespace, failed || !ran);
  });
  return namespace;
}

/** For a file that runs alone and uses fixed names: an earlier file's namespace owns its names until it has gone. */
export const untilDiscardedNamespacesAreGone = () =>
  eventually(async () => {
    const { items } = await cluster.ok('GET', '/api/v1/namespaces?fieldSelector=status.phase=Terminating');
    if (items.length > 0) throw new Error(`namespace ${items[0].metadata.name} is still being deleted`);
  }, PATIENCE);

/** In a kept cluster, a failed test's namespace stays to be looked at. */
async function discard({ name }: TestNamespace, failed: boolean) {
  if (!(failed && process.env.E2E_CLUSTER)) await cluster.ok('DELETE', `/api/v1/namespaces/${name}`);
}

import { parse } from 'yaml';
import { eventually } from '../../../support/eventually.ts';
import { NODE_IP } from '../../harness/addresses.ts';
import { allFrom, answersAt, CALLS, settledAnswersAt } from '../../harness/answers.ts';
import { cluster, test } from '../../harness/fixtures.ts';
import { yamlBlocksOf } from '../../harness/guides.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';
import { APP_PORT, account, pod, service } from '../../harness/workloads.ts';

const DATABASE_PORT = 5432;

test("calls outside the mesh pass through, until the guide's Mesh allows only those that a pod lists", async ({
  namespace,
  expect,
}) => {
  const [mesh, exclusions] = yamlBlocksOf('tasks/outside-the-mesh.md');
  const ports = [80, DATABASE_PORT].map((port) => ({ name: `port-${port}`, port, targetPort: APP_PORT }));
  const plain = pod('plain', {
    annotations: { 'consul.hashicorp.com/connect-inject': 'false' },
  });
  // The node's own address stands for a host outside the cluster.
  const { spec } = await namespace.apply(account('plain'), plain, service('plain', { type: 'NodePort', ports }));
  const [ordinary, listing] = await Promise.all([
    namespace.startPod(namespace.unique('ordinary')),
    namespace.startPod(namespace.unique('listing'), { annotations: parse(exclusions.replace('192.0.2.10', NODE_IP)) }),
    namespace.untilReady('plain'),
  ]);
  const [listed, unlisted] = [[`${NODE_IP}:${spec.ports[0].nodePort}`, `plain:${DATABASE_PORT}`], 'plain'] as const;
  for (const host of [...listed, unlisted]) {
    expect(await settledAnswersAt(namespace, ordinary, host)).toEqual(allFrom('plain'));
  }

  const kubectl = (verb: string) => cluster.kubectl([verb, `--namespace=${namespace.name}`, '--filename=-'], mesh);
  const untilRefused = (from, host: string) =>
    eventually(async () => expect(await answersAt(namespace, from, host)).toEqual({ failed: CALLS }), PATIENCE);
  await kubectl('apply');
  try {
    await Promise.all([untilRefused(listing, unlisted), ...listed.map((host) => untilRefused(ordinary, host))]);
    for (const host of listed) expect(await answersAt(namespace, listing, host)).toEqual(allFrom('plain'));
  } finally {
    await kubectl('delete');
  }
  expect(await settledAnswersAt(namespace, ordinary, unlisted)).toEqual(allFrom('plain'));
});

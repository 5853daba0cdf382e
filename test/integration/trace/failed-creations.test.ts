// Pods that we admit and the API server refuses, as their account is missing. Kubernetes's own controllers try to make them.
import { afterAll, beforeAll, expect, it } from 'vitest';
import { status } from '../../../src/cli/commands/status.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { startHttpProxy } from '../../support/fault-proxy.ts';
import { runInProcess } from '../../support/in-process.ts';
import { podWith } from '../../support/injection.ts';
import { type Installation, installChart } from '../../support/installation.ts';
import { examine, findingsOf } from '../doctor/fixture.ts';

const REFUSAL = /^a new pod would be refused: .*serviceaccount "\w+" not found/;

let cluster: ControlPlane;
let installation: Installation;

const pathOf = (kind: string) =>
  `/apis/${kind.endsWith('Job') ? 'batch' : 'apps'}/v1/namespaces/shop/${kind.toLowerCase()}s`;

function add(kind: string, name: string, { annotations, ownerReferences }: any = {}) {
  const labels = { app: name };
  const pod = podWith(annotations, {
    serviceAccountName: name.replace(/-\d$/, ''),
    restartPolicy: kind.endsWith('Job') ? 'Never' : 'Always',
  });
  const template = { metadata: { labels, annotations: pod.metadata.annotations }, spec: pod.spec };
  const specs = { Job: { template }, CronJob: { schedule: '0 3 * * *', jobTemplate: { spec: { template } } } };
  const spec = specs[kind] ?? {
    selector: { matchLabels: labels },
    template,
    ...(kind === 'StatefulSet' && { replicas: 2 }),
  };
  return cluster.ok('POST', pathOf(kind), { metadata: { name, ownerReferences }, spec });
}

const untilRefused = ({ metadata }) =>
  eventually(async () => {
    const selector = `involvedObject.uid=${metadata.uid},reason=FailedCreate`;
    expect((await cluster.ok('GET', `/api/v1/events?fieldSelector=${selector}`)).items).not.toEqual([]);
  });

async function refused(kubeconfig = cluster.kubeconfig) {
  const { stdout, stderr } = await runInProcess(status, ['-n=shop', '-o=json', `--kubeconfig=${kubeconfig}`]);
  return {
    stderr,
    ...Object.fromEntries(
      JSON.parse(stdout)
        .filter(({ restart }) => restart === 'refused')
        .map((row) => [row.name, row.restartReason]),
    ),
  };
}
const only = (name: string) => ({ stderr: '', [name]: expect.stringMatching(REFUSAL) });
const NONE = { stderr: '' };

beforeAll(async () => {
  cluster = await startControlPlane({ controllers: ['statefulset', 'daemonset', 'job'] });
  installation = await installChart(cluster, { values: { controller: { paused: true } } });
  await cluster.createNamespace('shop');
  await cluster.ok('POST', '/api/v1/nodes', { metadata: { name: 'node-a' } });
  await cluster.ok('PATCH', '/api/v1/nodes/node-a', { spec: { taints: null } });
});

afterAll(async () => {
  await installation?.stop();
  await cluster?.stop();
});

// No pod turns ready, so the StatefulSet goes on lacking its second one.
it.for(['StatefulSet', 'DaemonSet', 'Job'])('a %s is listed from its Event, until a pod is made', async (kind) => {
  const name = kind.toLowerCase();
  await untilRefused(await add(kind, name));
  expect(await refused()).toEqual(only(name));
  await cluster.createAccount('shop', name);
  await eventually(async () => expect(await refused()).toEqual(NONE));
});

it("a CronJob is listed, and fails doctor, from its last Job's Event", async () => {
  const { apiVersion, kind, metadata } = await add('CronJob', 'report');
  const ownerReferences = [{ apiVersion, kind, name: 'report', uid: metadata.uid, controller: true }];
  await untilRefused(await add('Job', 'report-1', { ownerReferences }));
  expect(await refused()).toEqual(only('report'));
  const report = await examine([`--kubeconfig=${cluster.kubeconfig}`, '--check=refused-workloads']);
  expect(findingsOf(report['refused-workloads'])).toEqual([
    expect.stringMatching(/^error: new pods of cronjob\/report in namespace shop are refused: .*"report" not found/),
  ]);
  await cluster.createAccount('shop', 'report');
  await eventually(async () => expect(await refused()).toEqual(NONE));
});

it('a workload outside the mesh is not listed', async () => {
  await untilRefused(await add('StatefulSet', 'plain', { annotations: { 'connect-inject': 'false' } }));
  expect(await refused()).toEqual(NONE);
});

it('with no right to list Events, status says so and still lists what the injector refuses', async ({
  onTestFinished,
}) => {
  await add('StatefulSet', 'typo', { annotations: { 'connect-service-upstreams': 'db' } });
  const proxy = await startHttpProxy(cluster.url, cluster.caPem);
  onTestFinished(() => proxy.stop());
  proxy.fault = ({ path }) => (path.endsWith('/events') ? { status: 403 } : undefined);
  expect(await refused(await cluster.kubeconfigWith(cluster.token, 'shop', proxy.url))).toEqual({
    stderr: expect.stringContaining('could not check for workloads whose pods are refused'),
    typo: expect.stringContaining('"db" has no port'),
  });
});

// A second mesh with its own Consul, kept by `helm template | kubectl apply` alone. The tests follow its life in order.
import { readFile } from 'node:fs/promises';
import { afterAll, beforeAll, expect } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { eventually } from '../../support/eventually.ts';
import { tryAdmission } from '../harness/admission-load.ts';
import { type KubeObject, pathOf } from '../harness/cluster.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import { CHART, OTHER_RELEASE_LABEL, RELEASE, untilInjecting, valuesFile } from '../harness/installation.ts';
import { containerStatus, PATIENCE } from '../harness/test-namespace.ts';
import { account, pod } from '../harness/workloads.ts';

const NAME = 'applied-consul-injector';
const home = await fileNamespace();
const apps = await fileNamespace({ [OTHER_RELEASE_LABEL]: NAME });
const web = apps.unique('web');

function render(controller: object = {}) {
  const values = {
    controller,
    devConsul: { tls: { secretName: '' } },
    connectInject: {
      replicas: 1,
      namespaceSelector: { matchExpressions: [{ key: OTHER_RELEASE_LABEL, operator: 'In', values: [NAME] }] },
      // Each controller sees the other mesh's pods, and would miss their tokens under a method of the same name.
      overrideAuthMethodName: NAME,
    },
  };
  const layers = [`--values=${valuesFile(cluster)}`, '--values=-'];
  return cluster.helm(['template', NAME, CHART, `--namespace=${home.name}`, ...layers], JSON.stringify(values));
}

const renderObjects = async (): Promise<KubeObject[]> => parseAllDocuments(await render()).map((each) => each.toJS());
const apply = async (controller?: object) => cluster.kubectl(['apply', '--filename=-'], await render(controller));
const homePods = async (selector = ''): Promise<any[]> =>
  (await cluster.ok('GET', `/api/v1/namespaces/${home.name}/pods?labelSelector=${selector}`)).items;
const replicas = () => homePods('app.kubernetes.io/component=injector');

const untilReplicas = (count: number) => eventually(async () => expect(await replicas()).toHaveLength(count), PATIENCE);

/** By object, what would differ after any write. The Lease is renewed all the time, so its term stands for it. */
async function versions(rendered: KubeObject[]) {
  const items = await Promise.all(rendered.map((object) => cluster.ok('GET', pathOf(object))));
  const stored = items.map(({ kind, metadata, spec }) => [
    `${kind}/${metadata.name}`,
    kind === 'Lease' ? [spec.holderIdentity, spec.acquireTime] : metadata.resourceVersion,
  ]);
  const pods = (await homePods()).map(({ metadata, status }) => [
    `Pod/${metadata.name}`,
    status.containerStatuses[0].containerID,
  ]);
  return Object.fromEntries([...stored, ...pods]);
}

beforeAll(async () => {
  await apply({ paused: true });
  await untilInjecting(cluster, apps.name);
  await home.kubectl('wait', 'job', '--all', '--for=condition=Complete', `--timeout=${PATIENCE.timeout}ms`);
});

afterAll(async () => {
  await cluster.kubectl(['delete', '--filename=-', '--ignore-not-found', '--wait=false'], await render());
  await untilReplicas(0);
});

test('a paused controller admits a pod, which waits in init until an apply lifts the pause', async () => {
  await apps.apply(account(web), pod(web, { annotations: { 'consul.hashicorp.com/connect-service': web } }));
  const log = () => apps.kubectl('logs', web, '--container=consul-connect-inject-init');
  // Nobody owns the name yet, so Consul refuses the login.
  await eventually(async () => expect(await log()).toContain('Permission denied'), PATIENCE);
  const [{ status }] = await replicas();
  const { body: metrics } = await cluster.get(`http://${status.podIP}:9444/metrics`);
  expect(metrics).toMatch(/^consul_injector_leader 1$/m);
  expect(metrics).toMatch(/^consul_injector_controller_paused 1$/m);
  expect(metrics).not.toMatch(/^consul_injector_consul_writes_total\S* [1-9]/m);
  expect(containerStatus(await apps.getPod(web), 'consul-connect-inject-init').state).toHaveProperty('running');

  await apply();
  await apps.untilReady(web);
});

test('applying the same again writes to no object and restarts nothing', async () => {
  const objects = await renderObjects();
  await untilReplicas(1);
  // The status of the Deployment and its budget settles a moment after the old replica has gone.
  const before = await eventually(async () => {
    const [first, second] = [await versions(objects), await versions(objects)];
    expect(second).toEqual(first);
    return second;
  }, PATIENCE);
  expect(Object.keys(before)).toContain(`MutatingWebhookConfiguration/${NAME}`);

  await apply();
  await apply();
  expect(await versions(objects)).toEqual(before);
  expect((await tryAdmission(cluster, apps.name, web)).spec.initContainers).toHaveLength(3);
});

test('with no replica up, the documented patch lets pods start, and applying the webhook closes it again', async () => {
  const page = await readFile(new URL('../../../docs/tasks/recovery.md', import.meta.url), 'utf8');
  const [, patch] = new RegExp(`kubectl patch mutatingwebhookconfiguration ${RELEASE} -p '([^']+)'`).exec(page);
  await apps.kubectl('delete', 'pod', web, '--grace-period=1', '--wait=false');
  await home.kubectl('scale', `deployment/${NAME}`, '--replicas=0');
  await untilReplicas(0);
  const admit = () => tryAdmission(cluster, apps.name, web);
  await expect(admit()).rejects.toThrow('failed calling webhook');

  await cluster.kubectl(['patch', 'mutatingwebhookconfiguration', NAME, '-p', patch]);
  expect((await eventually(admit, PATIENCE)).spec.initContainers).toBeUndefined();

  const webhook = (await renderObjects()).find(({ kind }) => kind === 'MutatingWebhookConfiguration');
  await cluster.kubectl(['apply', '--filename=-'], JSON.stringify(webhook));
  await eventually(() => expect(admit()).rejects.toThrow('failed calling webhook'), PATIENCE);
});

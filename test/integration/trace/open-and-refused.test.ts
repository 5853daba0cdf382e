// What stands open, is refused or matches nothing. The controller runs, and the tests write the pods' status.
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { doctor } from '../../../src/cli/commands/doctor.ts';
import { status } from '../../../src/cli/commands/status.ts';
import { trace } from '../../../src/cli/commands/trace.ts';
import { collectionPath, installCrds, resource, resourcePath } from '../../support/config-entries.ts';
import { type Consul, consulVersion, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { freePort } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';
import { startHttpProxy } from '../../support/fault-proxy.ts';
import { runInProcess } from '../../support/in-process.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { type Installation, installChart } from '../../support/installation.ts';
import { examine, findingsOf } from '../doctor/fixture.ts';

const IS_CURRENT = (await consulVersion()).atLeast(1, 16);
const SHOP = '/api/v1/namespaces/shop';
const BAD_UPSTREAM = { 'connect-service-upstreams': 'db' };
/** The controller looks at a resource's names every 30 s. */
const NEXT_LOOK = { timeout: 60_000 };

let cluster: ControlPlane;
let consul: Consul;
let installation: Installation;
/** Has the chart's roles for diagnosis, and no other right. */
let kubeconfig: string;
let podCount = 0;

async function create(path: string, object: any) {
  const { body, headers } = await cluster.request('POST', path, object);
  expect(body.message).toBeUndefined();
  onTestFinished(async () => {
    await cluster.ok('DELETE', `${path}/${object.metadata.name}?propagationPolicy=Background`);
    await eventually(async () =>
      expect((await cluster.request('GET', `${path}/${object.metadata.name}`)).status).toBe(404),
    );
  });
  return String(headers.warning ?? '').replaceAll('\\"', '"');
}

const apply = (object) => create(collectionPath(object, 'shop'), object);
const intentions = (name: string, ...sources: object[]) =>
  resource('ServiceIntentions', name === '*' ? 'all' : name, { destination: { name }, sources });

async function runService(name: string, annotations = {}, labels = {}) {
  await cluster.ok('POST', `${SHOP}/services`, serviceNamed(name, { selector: { app: name } }));
  const pod = podWith(annotations, { nodeName: 'node-a' }, { name, labels: { app: name, ...labels } });
  await cluster.ok('POST', `${SHOP}/pods`, pod);
  const conditions = ['ContainersReady', 'Ready'].map((type) => ({ type, status: 'True' }));
  await cluster.ok('PATCH', `${SHOP}/pods/${name}/status`, {
    status: { phase: 'Running', podIP: `10.244.0.${++podCount}`, conditions },
  });
  await eventually(async () => expect(await consul.ok('GET', `/v1/health/connect/${name}?passing`)).toHaveLength(1));
}

function templateOf(name: string, annotations: Record<string, string>, spec = {}) {
  const { metadata, spec: podSpec } = podWith(annotations, spec, { labels: { app: name } });
  return { metadata: { labels: metadata.labels, annotations: metadata.annotations }, spec: podSpec };
}

const addDeployment = (name: string, annotations = {}, { namespace = 'shop', replicas = 1 } = {}) =>
  create(`/apis/apps/v1/namespaces/${namespace}/deployments`, {
    metadata: { name },
    spec: { replicas, selector: { matchLabels: { app: name } }, template: templateOf(name, annotations) },
  });

const addCronJob = (name: string, annotations = {}) =>
  create('/apis/batch/v1/namespaces/shop/cronjobs', {
    metadata: { name },
    spec: {
      schedule: '0 3 * * *',
      jobTemplate: { spec: { template: templateOf(name, annotations, { restartPolicy: 'Never' }) } },
    },
  });

async function printed(command, ...args: string[]) {
  const { stdout, stderr } = await runInProcess(command, ['-n=shop', `--kubeconfig=${kubeconfig}`, ...args]);
  expect(stderr).toBe('');
  return stdout;
}

const rows = async (...args: string[]) =>
  Object.fromEntries<any>(JSON.parse(await printed(status, '-o=json', ...args)).map((row) => [row.name, row]));
const openCodes = async (name: string, ...args: string[]) => (await rows(...args))[name].open.map(({ code }) => code);
const findings = async (id: string) => findingsOf((await examine([`--kubeconfig=${kubeconfig}`, `--check=${id}`]))[id]);

async function conditionsOf(object) {
  const { status: found } = await cluster.ok('GET', resourcePath(object, 'shop'));
  return Object.fromEntries<any>((found?.conditions ?? []).map((condition) => [condition.type, condition]));
}
const synced = (object) =>
  eventually(async () => {
    const conditions = await conditionsOf(object);
    expect(conditions.Synced).toMatchObject({ status: 'True' });
    return conditions;
  });

beforeAll(async () => {
  [cluster, consul] = await Promise.all([startControlPlane(), startConsul()]);
  await installCrds(cluster);
  installation = await installChart(cluster, { consul });
  for (const namespace of ['shop', 'other']) {
    await cluster.createNamespace(namespace);
    await cluster.createAccount(namespace, 'web');
  }
  for (const [kind, place] of [
    ['Role', 'namespaces/consul-injector/rolebindings'],
    ['ClusterRole', 'clusterrolebindings'],
  ]) {
    await cluster.ok('POST', `/apis/rbac.authorization.k8s.io/v1/${place}`, {
      metadata: { name: 'oncall' },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name: 'consul-injector-diagnosis' },
      subjects: [{ kind: 'ServiceAccount', name: 'web', namespace: 'other' }],
    });
  }
  kubeconfig = await cluster.kubeconfigFor('other', 'web');
  await Promise.all([
    runService('orders', { 'service-meta-track': 'stable' }, { version: 'v1' }),
    runService('db', { 'transparent-proxy-exclude-inbound-ports': '5432,9000-9010' }),
    runService('legacy', { 'transparent-proxy': 'false' }),
  ]);
});

afterAll(async () => {
  await Promise.all([installation?.stop(), consul?.stop()]);
  await cluster?.stop();
});

describe('status shows as open', () => {
  it('the ports that a user excluded, a pod with no redirection, and default allow', async () => {
    expect(await openCodes('orders')).toEqual(['default-allow']);
    expect(await openCodes('legacy')).toEqual(['not-redirected', 'default-allow']);
    const text = await printed(status);
    expect(text).toMatch(/^pod\/db .* excluded-ports,default-allow$/m);
    expect(text).toContain('pod/db: anyone can connect to ports 5432, 9000-9010, with no mTLS or intentions');
    expect(text).toContain('pod/db, pod/legacy, pod/orders: the default is to allow');
  });

  it('a name that another namespace may run', async () => {
    const share = (value: string | null) =>
      cluster.ok('PATCH', `${SHOP}/services/orders`, {
        metadata: { annotations: { 'consul-injector/share-with': value } },
      });
    await share('other');
    await eventually(async () =>
      expect(await printed(status)).toContain('pod/orders: besides shop, namespace other can run pods'),
    );
    await share(null);
    await eventually(async () => expect(await openCodes('orders')).toEqual(['default-allow']));
  });

  it.skipIf(!IS_CURRENT)('a permissive service, also where no resource makes it so', async () => {
    await consul.ok('PUT', '/v1/config', { Kind: 'mesh', AllowEnablingPermissiveMutualTLS: true });
    await consul.ok('PUT', '/v1/config', { Kind: 'service-defaults', Name: 'db', MutualTLSMode: 'permissive' });
    onTestFinished(() => consul.ok('DELETE', '/v1/config/service-defaults/db'));
    expect(await openCodes('db')).toContain('permissive');
    expect(await openCodes('orders')).not.toContain('permissive');
  });

  it('each wildcard intention that decides for it, and no default that one overrules', async () => {
    for (const [SourceName, DestinationName, Action] of [
      ['*', '*', 'deny'],
      ['prometheus', '*', 'allow'],
      ['*', 'orders', 'allow'],
      ['prometheus', 'db', 'deny'],
    ]) {
      const { ID } = await consul.ok('POST', '/v1/connect/intentions', {
        SourceName,
        DestinationName,
        Action,
        SourceType: 'consul',
      });
      onTestFinished(() => consul.ok('DELETE', `/v1/connect/intentions/${ID}`));
    }
    const { orders, db, legacy } = await rows();
    expect(orders.open).toEqual([{ code: 'wildcard', message: 'the intention * => orders lets any service call it' }]);
    expect(legacy.open.slice(1)).toEqual([
      { code: 'wildcard', message: 'the intention prometheus => * lets prometheus call it' },
    ]);
    expect(db.open.map(({ code }) => code)).toEqual(['excluded-ports']);
  });

  it('what Kubernetes tells, and that the rest is unknown, while Consul does not answer', async () => {
    expect(await openCodes('db', `--consul-address=http://127.0.0.1:${await freePort()}`)).toEqual([
      'excluded-ports',
      'unknown',
    ]);
  });
});

describe('a workload whose pods are refused', () => {
  it('is listed by status and fails doctor, until its template is mended', async () => {
    await addDeployment('checkout', BAD_UPSTREAM);
    await addDeployment('resting', BAD_UPSTREAM, { replicas: 0 });
    await addDeployment('outside', { ...BAD_UPSTREAM, 'connect-inject': 'false' });
    await addCronJob('report', BAD_UPSTREAM);
    const found = await rows();
    expect(Object.keys(found).sort()).toEqual(['checkout', 'db', 'legacy', 'orders', 'report', 'resting']);
    expect(found.report).toMatchObject({ kind: 'CronJob', pods: 0, restart: 'refused' });
    expect(await printed(status, 'deploy/checkout')).toMatch(
      /^deployment\/checkout: a new pod would be refused: .*"db" has no port/m,
    );
    expect(await findings('refused-workloads')).toEqual([
      expect.stringMatching(
        /^error: new pods of deployment\/checkout in namespace shop are refused: .*"db" has no port/,
      ),
      expect.stringMatching(/^info: new pods of deployment\/resting /),
      expect.stringMatching(/^error: new pods of cronjob\/report /),
    ]);

    await cluster.ok('PATCH', '/apis/apps/v1/namespaces/shop/deployments/checkout', {
      spec: { template: templateOf('checkout', { 'connect-service-upstreams': 'db:5432' }) },
    });
    expect(await rows()).not.toHaveProperty('checkout');
  });

  it("is found if it has taken another namespace's name, or if the API server refuses what we admit", async () => {
    await addDeployment('copy', {}, { namespace: 'other' });
    const path = '/apis/apps/v1/namespaces/other/deployments/copy';
    const failure = {
      type: 'ReplicaFailure',
      status: 'True',
      reason: 'FailedCreate',
      message: 'exceeded quota: small',
    };
    await cluster.ok('PATCH', `${path}/status`, { status: { conditions: [failure] } });
    expect((await rows('-A')).copy.restartReason).toContain('exceeded quota: small');
    await cluster.ok('PATCH', path, { spec: { template: templateOf('copy', { 'connect-service': 'orders' }) } });
    expect((await rows('-A')).copy.restartReason).toContain('the name "orders" belongs to namespace shop');
  });
});

describe('a resource about what nothing has', () => {
  it.skipIf(!IS_CURRENT)('gives the near miss at apply, in its status, in status and in doctor', async () => {
    const misspelt = intentions('ordres', { name: 'legacy', action: 'allow' });
    const message = 'no pod or instance has the name "ordres"; did you mean "orders"?';
    expect(await apply(misspelt)).toContain(message);
    expect((await synced(misspelt)).Unmatched).toMatchObject({ status: 'True', reason: 'NearMiss', message });
    expect(await printed(status)).toContain(`serviceintentions/ordres: ${message}`);
    expect(await findings('config-entries')).toEqual([
      `warning: ServiceIntentions shop/ordres is synced, but ${message}`,
    ]);
  });

  it.skipIf(!IS_CURRENT)(
    'draws no warning where the name may be yet to come, and is silent once it has',
    async () => {
      const early = intentions('orders', { name: 'mainframe', action: 'allow' }, { name: 'db', action: 'allow' });
      expect(await apply(early)).toBe('');
      expect((await synced(early)).Unmatched).toMatchObject({ reason: 'NothingYet' });
      expect(await findings('config-entries')).toEqual([
        'info: 1 resource(s) are about what nothing has yet, such as ServiceIntentions shop/orders: no pod or instance has the name "mainframe" yet',
      ]);
      await consul.ok('PUT', '/v1/catalog/register', {
        Node: 'machine',
        Address: '127.0.0.1',
        Service: { Service: 'mainframe' },
      });
      await eventually(async () => expect(Object.keys(await conditionsOf(early))).toEqual(['Synced']), NEXT_LOOK);
    },
    90_000,
  );

  it('names each subset that no instance is in, and what the instances have instead', async () => {
    const subsets = {
      current: { filter: 'Service.Meta.version == v1' },
      next: { filter: 'Service.Meta.version == v2' },
      stable: { filter: 'Service.Meta.trak == stable' },
      near: { filter: 'Service.Meta.region == east' },
    };
    const resolver = resource('ServiceResolver', 'orders', { defaultSubset: 'next', subsets });
    await apply(resolver);
    const { message } = (await synced(resolver)).Unmatched;
    expect(message).toContain('subset "stable": none has the meta key "trak"; did you mean "track"?');
    expect(message).toContain('subset "next", so the calls that go to it fail: the instances have version "v1"');
    expect(message).toContain('subset "near": none has the meta key "region"; annotate its pods');
    expect(message).not.toContain('"current"');

    const redirect = resource('ServiceResolver', 'old', { redirect: { service: 'orders', serviceSubset: 'curent' } });
    await apply(redirect);
    await eventually(async () =>
      expect((await conditionsOf(redirect)).Synced?.message).toContain(
        'has no subset "curent"; did you mean "current"?',
      ),
    );
  });
});

describe('trace, from a workload with no live pod', () => {
  const traced = async (from: string, to: string) =>
    Object.fromEntries<any>(JSON.parse(await printed(trace, from, to, '-o=json')).steps.map((step) => [step.id, step]));

  it('follows the call of the pod that a CronJob would get', async () => {
    await addCronJob('report', { 'connect-service': 'report', 'connect-service-upstreams': 'orders:1234' });
    for (const to of ['localhost:1234', ...(IS_CURRENT ? ['db'] : [])]) {
      const { caller, destination, intention, route, instances } = await traced('cronjob/report', to);
      expect(caller.message).toBe('cronjob/report has no live pod, and its next one would be in the mesh as report');
      for (const step of [caller, destination, intention, route, instances])
        expect(step, `${to}: ${step.message}`).toMatchObject({ status: 'pass' });
    }
    const denial = { SourceName: 'report', DestinationName: 'orders', Action: 'deny', SourceType: 'consul' };
    const { ID } = await consul.ok('POST', '/v1/connect/intentions', denial);
    onTestFinished(() => consul.ok('DELETE', `/v1/connect/intentions/${ID}`));
    expect((await traced('cronjob/report', 'localhost:1234')).intention).toMatchObject({
      status: 'fail',
      message: 'the intention report => orders denies the call',
    });
  });

  it('stops at the caller if that pod would be refused', async () => {
    await addDeployment('checkout', BAD_UPSTREAM);
    expect((await traced('deploy/checkout', 'orders')).caller).toMatchObject({
      status: 'fail',
      message: expect.stringMatching(/its next one would be refused: .*"db" has no port/),
    });
  });
});

it('doctor lists the injected pods, the Services and the workloads once for all its checks', async () => {
  const proxy = await startHttpProxy(cluster.url, cluster.caPem);
  onTestFinished(() => proxy.stop());
  const lists: string[] = [];
  proxy.fault = ({ path, query }) => void lists.push(`${path}?${query.get('labelSelector') ?? ''}`);
  const throughProxy = await cluster.kubeconfigWith(cluster.token, 'consul-injector', proxy.url);
  // What is judged an orphan must be read after Consul is, so that check asks anew.
  await runInProcess(doctor, [`--kubeconfig=${throughProxy}`, '--skip=agent-tokens', '--skip=orphans']);
  const injected = '/api/v1/pods?consul.hashicorp.com/connect-inject-status=injected';
  for (const list of [injected, '/api/v1/services?', '/api/v1/namespaces?', '/apis/apps/v1/deployments?']) {
    expect(lists.filter((each) => each === list)).toEqual([list]);
  }
});

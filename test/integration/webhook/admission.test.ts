import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { freePort } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';
import { startTcpProxy } from '../../support/fault-proxy.ts';
import { podWith, reviewOf, serviceNamed } from '../../support/injection.ts';
import { type Installation, installChart } from '../../support/installation.ts';
import { rawRequest } from '../../support/raw-request.ts';
import { denseReview, outcomeOf, startCappedWebhook } from '../../support/review-limits.ts';

const OURS = ['consul-lifecycle', 'consul-dataplane', 'consul-connect-inject-init'];
let dir: string;
let cp: ControlPlane;
let installation: Installation;

const tokenFor = async (account: string, audience = 'consul-injector') => {
  const path = `/api/v1/namespaces/callers/serviceaccounts/${account}/token`;
  return (await cp.ok('POST', path, { spec: { audiences: [audience] } })).status.token;
};

// The API server proves who it is with a token throughout, so each test here also shows that path.
beforeAll(async () => {
  dir = await mkdtemp(join(tmpdir(), 'admission-'));
  const write = (name, content) => writeFile(join(dir, name), JSON.stringify(content));
  await write('callers', {
    apiVersion: 'v1',
    kind: 'Config',
    users: [{ name: '*', user: { tokenFile: join(dir, 'token') } }],
  });
  const configuration = {
    apiVersion: 'apiserver.config.k8s.io/v1',
    kind: 'WebhookAdmissionConfiguration',
    kubeConfigFile: join(dir, 'callers'),
  };
  await write('admission', {
    apiVersion: 'apiserver.config.k8s.io/v1',
    kind: 'AdmissionConfiguration',
    plugins: [{ name: 'MutatingAdmissionWebhook', configuration }],
  });
  cp = await startControlPlane({
    apiServerArgs: [`--admission-control-config-file=${join(dir, 'admission')}`],
    controllers: ['deployment', 'replicaset', 'resourcequota'],
  });
  await cp.createNamespace('callers');
  await cp.createAccount('callers', 'api-server');
  await writeFile(join(dir, 'token'), await tokenFor('api-server'));
  const extraArgs = ['--caller-subject=system:serviceaccount:callers:api-server'];
  installation = await installChart(cp, { values: { connectInject: { extraArgs } } });
});
afterAll(async () => {
  await installation?.stop();
  await cp?.stop();
  await rm(dir, { recursive: true });
});

async function namespaceWith(labels?) {
  const namespace = await cp.createNamespace(undefined, labels);
  await cp.createAccount(namespace, 'web');
  return namespace;
}
const create = (namespace, pod, query = '') => cp.request('POST', `/api/v1/namespaces/${namespace}/pods${query}`, pod);
const apply = (namespace, ...items) =>
  cp.kubectl(['apply', `--namespace=${namespace}`, '--filename=-'], { apiVersion: 'v1', kind: 'List', items });
const recordOf = (pod) => JSON.parse(pod.metadata.annotations['consul-injector/record']);
const initNames = (pod) => pod.spec.initContainers?.map(({ name }) => name);
const deploymentOf = ({ metadata: { labels, annotations }, spec }) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: { selector: { matchLabels: labels }, template: { metadata: { labels, annotations }, spec } },
});

describe.concurrent('through a real API server, under the chart', () => {
  it('kubectl apply gives a pod with the three containers and the hook', async () => {
    const namespace = await namespaceWith();
    expect(await apply(namespace, serviceNamed('front'), podWith())).toMatchObject({ status: 0, stderr: '' });

    const { stdout } = await cp.kubectl(['describe', 'pod', 'web-1', `--namespace=${namespace}`]);
    expect(stdout).toMatch(new RegExp(`Init Containers:\n${OURS.map((name) => `  ${name}:\n`).join('.*')}`, 's'));
    expect(stdout).toMatch(/PRESTOP_TIMEOUT: +10s\n.*PRESTOP_ATTEMPT_TIMEOUT: +2s\n.*PRESTOP_RETRIES: +5\n/);
    expect(stdout).toMatch(/PRESTOP_HOOK: +consul-injector-pod pre-stop\n/);
    const pod = await cp.ok('GET', `/api/v1/namespaces/${namespace}/pods/web-1`);
    expect(pod.spec.initContainers[0].lifecycle).toEqual({
      preStop: { exec: { command: ['consul-injector-pod', 'pre-stop'] } },
    });
    // The Service was made a moment before, so the cache may not have had it.
    expect(recordOf(pod)).toMatchObject({ cluster: cp.clusterId, services: [{ name: 'front', port: 8080 }] });
  });

  it('a malformed annotation is refused with the fix', async () => {
    const { status, stderr } = await apply(await namespaceWith(), podWith({ 'connect-service-upstreams': 'db' }));
    expect([status, stderr]).toEqual([
      1,
      expect.stringContaining('connect-service-upstreams: "db" has no port; write name:port, such as db:5432'),
    ]);
  });

  it("a namespace's label opts its pods in", async () => {
    const plain = podWith({}, {}, { annotations: {} });
    expect(initNames((await create(await namespaceWith({ 'consul-injector/inject': 'true' }), plain)).body)).toEqual(
      OURS,
    );
    expect(initNames((await create(await namespaceWith(), plain)).body)).toBeUndefined();
  });

  it('a pod restored into another namespace has no duplicates and nothing of the old one', async () => {
    const [from, to] = [await namespaceWith(), await namespaceWith()];
    const probed = {
      containers: [
        {
          name: 'app',
          image: 'web',
          livenessProbe: { tcpSocket: { port: 80 } },
          readinessProbe: { httpGet: { path: '/up', port: 80 } },
        },
      ],
    };
    const original = podWith(
      { 'connect-service-upstreams': 'db:5432' },
      { ...probed, automountServiceAccountToken: false },
    );
    await cp.ok('POST', `/api/v1/namespaces/${from}/services`, serviceNamed('old-name'));
    const { metadata, spec } = (await create(from, original)).body;
    const restored = (
      await create(to, {
        metadata: { name: 'restored', labels: metadata.labels, annotations: metadata.annotations },
        spec,
      })
    ).body;
    expect(JSON.stringify(spec)).toMatch('old-name');
    expect(restored.spec).toEqual((await create(to, original)).body.spec);
    expect(JSON.stringify(restored.spec)).not.toMatch(new RegExp(`old-name|${from}`));
  });

  it('Pod Security restricted admits a compliant pod without redirection, and with it the denial names the way out', async () => {
    const namespace = await namespaceWith({ 'pod-security.kubernetes.io/enforce': 'restricted' });
    const securityContext = {
      runAsNonRoot: true,
      allowPrivilegeEscalation: false,
      capabilities: { drop: ['ALL'] },
      seccompProfile: { type: 'RuntimeDefault' },
    };
    const spec = { containers: [{ name: 'app', image: 'web', securityContext }] };
    expect((await create(namespace, podWith({}, spec))).body.message).toMatch(
      /transparent-proxy: redirection needs NET_ADMIN.*set this to "false"/,
    );
    expect(initNames((await create(namespace, podWith({ 'transparent-proxy': 'false' }, spec))).body)).toEqual(OURS);
  });

  it('a quota on requests admits the pod, and one on limits does once they are set', async () => {
    const namespace = await namespaceWith();
    const addQuota = async (name, hard) => {
      const quotas = `/api/v1/namespaces/${namespace}/resourcequotas`;
      await cp.ok('POST', quotas, { metadata: { name }, spec: { hard } });
      await eventually(async () => expect((await cp.ok('GET', `${quotas}/${name}`)).status.used).toBeDefined());
    };
    const spec = {
      containers: [
        { name: 'app', image: 'web', resources: { requests: { cpu: '1m' }, limits: { cpu: '1', memory: '1Gi' } } },
      ],
    };
    const tryWith = async (annotations) => (await create(namespace, podWith(annotations, spec), '?dryRun=All')).body;
    await addQuota('requests', { 'requests.cpu': '10', 'requests.memory': '10Gi' });
    await eventually(async () => expect(initNames(await tryWith({}))).toEqual(OURS));
    await addQuota('limits', { 'limits.cpu': '10', 'limits.memory': '10Gi' });
    await eventually(async () => expect((await tryWith({})).message).toContain('must specify limits.cpu'));
    const limits = {
      'sidecar-proxy-cpu-limit': '1',
      'sidecar-proxy-memory-limit': '1Gi',
      'consul-injector/init-cpu-limit': '1',
      'consul-injector/lifecycle-cpu-limit': '1',
    };
    expect(initNames(await tryWith(limits))).toEqual(OURS);
  });

  it('the lifecycle container alone has a token where the app is to have none', async () => {
    const { spec } = (await create(await namespaceWith(), podWith({}, { automountServiceAccountToken: false }))).body;
    const tokens = spec.volumes.filter(({ projected }) =>
      projected?.sources.some((source) => source.serviceAccountToken),
    );
    const holders = [...spec.initContainers, ...spec.containers].filter(({ volumeMounts }) =>
      volumeMounts?.some(({ name }) => name === tokens[0].name),
    );
    expect([tokens.length, holders.map(({ name }) => name)]).toEqual([1, ['consul-lifecycle']]);
  });

  it('a skipped pod is explained by a warning, also on its Deployment, by a metric, and by an Event unless it is a dry run', async () => {
    const namespace = await namespaceWith();
    const ownerReferences = [
      {
        apiVersion: 'batch/v1',
        kind: 'Job',
        name: 'dry',
        uid: 'f0000000-0000-4000-8000-000000000000',
        controller: true,
      },
    ];
    const dryRun = await create(
      namespace,
      podWith({}, { os: { name: 'windows' } }, { ownerReferences }),
      '?dryRun=All',
    );
    expect([dryRun.status, initNames(dryRun.body), dryRun.headers.warning]).toEqual([
      201,
      undefined,
      expect.stringContaining('not injected: it runs on Windows'),
    ]);

    const { stderr } = await apply(namespace, deploymentOf(podWith({}, { hostNetwork: true })));
    expect(stderr).toMatch(/Warning: Deployment\/\S+: the pod is not injected: it uses hostNetwork/);
    // Events are written in order, so one for the dry run would be there by now.
    const events = await eventually(async () => {
      const { items } = await cp.ok('GET', `/api/v1/namespaces/${namespace}/events?fieldSelector=reason=NotInjected`);
      expect(items).not.toEqual([]);
      return items;
    });
    expect(events).toMatchObject([
      { type: 'Warning', involvedObject: { kind: 'ReplicaSet' }, message: expect.stringContaining('hostNetwork') },
    ]);
    const metrics = await (await fetch(`${installation.replicas[0].opsUrl}/metrics`)).text();
    expect(metrics).toMatch(/admissions_total\{kind="pod",outcome="skipped",reason="host-network"\} [1-9]/);
  });

  it('a Deployment whose pods will be refused is admitted with that warning', async () => {
    const { status, stderr } = await apply(
      await namespaceWith(),
      deploymentOf(podWith({ 'connect-service-port': 'htpp' })),
    );
    expect([status, stderr]).toEqual([
      0,
      expect.stringContaining(
        'its pods will be refused: consul.hashicorp.com/connect-service-port: "htpp" is not a port',
      ),
    ]);
  });

  it('an opt-in on a workload and not on its template is warned of, for a CronJob and a Rollout too', async () => {
    const namespace = await namespaceWith();
    const versions = [
      {
        name: 'v1alpha1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ];
    await cp.ok('POST', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
      metadata: { name: 'rollouts.argoproj.io' },
      spec: { group: 'argoproj.io', scope: 'Namespaced', names: { kind: 'Rollout', plural: 'rollouts' }, versions },
    });
    const { annotations } = podWith({ 'connect-service': 'misplaced' }).metadata;
    const workloadsWith = (misplaced, placed) => {
      const metadata = { name: 'web', annotations: misplaced };
      const { spec } = deploymentOf(podWith({}, {}, { annotations: placed }));
      const template = { ...spec.template, spec: { ...spec.template.spec, restartPolicy: 'Never' } };
      const jobTemplate = { metadata: { annotations: misplaced }, spec: { template } };
      return [
        ['apps/v1', 'deployments', { metadata, spec }],
        ['batch/v1', 'cronjobs', { metadata: { name: 'web' }, spec: { schedule: '@daily', jobTemplate } }],
        ['argoproj.io/v1alpha1', 'rollouts', { apiVersion: 'argoproj.io/v1alpha1', kind: 'Rollout', metadata, spec }],
      ];
    };
    const answerTo = async ([group, resource, body]: any[]) => {
      const path = `/apis/${group}/namespaces/${namespace}/${resource}?dryRun=All`;
      const { status, headers } = await cp.request('POST', path, body);
      return [status, headers.warning];
    };
    const warned = [201, expect.stringContaining('move it to the annotations of the pod template')];
    for (const workload of workloadsWith(annotations, {})) {
      await eventually(async () => expect(await answerTo(workload)).toEqual(warned));
    }
    for (const moved of workloadsWith({}, annotations)) expect(await answerTo(moved)).toEqual([201, undefined]);
  });

  it("a namespace's label with an unknown value is named", async () => {
    const namespace = await namespaceWith({ 'consul-injector/inject': 'yes' });
    const { body, headers } = await create(namespace, podWith({}, {}, { annotations: {} }));
    expect([initNames(body), headers.warning]).toEqual([undefined, expect.stringMatching(/is ignored: .*yes/)]);
  });

  it.each([
    [{ type: 'Container', min: { cpu: '100m', memory: '200Mi' } }],
    [
      { type: 'Container', max: { cpu: '200m', memory: '128Mi' }, min: { cpu: '20m' } },
      { cpu: '100m', memory: '100Mi' },
    ],
    [{ type: 'Container', default: { cpu: '20m', memory: '100Mi' } }],
    [{ type: 'Container', maxLimitRequestRatio: { cpu: '1500m', memory: '1100m' } }],
    [{ type: 'Pod', max: { cpu: '230m', memory: '300Mi' } }],
    [{ type: 'Pod', maxLimitRequestRatio: { memory: '1' } }],
  ])(
    'a pod is injected and admitted under the LimitRange %j',
    async (entry, limits = { cpu: '200m', memory: '256Mi' }) => {
      const namespace = await namespaceWith();
      const limitRange = { metadata: { name: 'bounds' }, spec: { limits: [entry] } };
      await cp.ok('POST', `/api/v1/namespaces/${namespace}/limitranges`, limitRange);
      const pod = podWith({}, { containers: [{ name: 'app', image: 'web', resources: { limits } }] });
      const resourcesIn = async (name) => {
        const { status, body } = await create(name, pod, '?dryRun=All');
        expect([status, initNames({ spec: {}, ...body })], body.message).toEqual([201, OURS]);
        return body.spec.initContainers.map(({ resources }) => resources);
      };
      const unbounded = await resourcesIn(await namespaceWith());
      await eventually(async () => expect(await resourcesIn(namespace)).not.toEqual(unbounded));
    },
  );

  it.each([
    [[], {}],
    [['--keep-labels'], {}],
    [['--keep-annotations'], {}],
    [['--keep-annotations', '--keep-labels', '--keep-liveness'], {}],
    [['--keep-init-containers=false'], { 'consul-injector/inject': 'true' }],
  ])(
    'kubectl debug --copy-to %j gives a pod that needs none of our containers and is never Ready',
    async (flags, labels) => {
      const namespace = await namespaceWith(labels);
      const containers = [{ name: 'app', image: 'web', livenessProbe: { tcpSocket: { port: 80 } } }];
      const created = await create(namespace, podWith({ 'connect-service': 'web' }, { containers }));
      expect(created.body.spec.containers[0].livenessProbe.httpGet).toBeDefined();
      const debug = [
        'debug',
        'web-1',
        `--namespace=${namespace}`,
        '--copy-to=copy',
        '--image=shell',
        '--profile=general',
      ];
      expect(await cp.kubectl([...debug, ...flags])).toMatchObject({
        status: 0,
        stderr: expect.stringContaining('it is a copy of an injected pod'),
      });
      const copy = await cp.ok('GET', `/api/v1/namespaces/${namespace}/pods/copy`);
      expect([initNames(copy), copy.spec.containers[0].livenessProbe?.httpGet]).toEqual([undefined, undefined]);
      expect(copy.spec.readinessGates).toEqual([{ conditionType: 'consul-injector/registered' }]);
      expect(copy.metadata.annotations).not.toHaveProperty(['consul-injector/record']);
    },
  );

  it('any other caller is turned away', async () => {
    const { webhooks } = await cp.ok('GET', installation.webhookPath);
    const statusWith = async (token?: string) => {
      const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) };
      return (
        await rawRequest('POST', installation.url, {
          ca: atob(webhooks[0].clientConfig.caBundle),
          headers,
          body: reviewOf(podWith()),
        })
      ).status;
    };
    const [good, otherSubject] = [await tokenFor('api-server'), await tokenFor('default')];
    const forged = [...good.split('.').slice(0, 2), otherSubject.split('.')[2]].join('.');
    const tokens = [good, undefined, 'junk', forged, await tokenFor('api-server', 'another'), otherSubject];
    expect(await Promise.all(tokens.map(statusWith))).toEqual([200, 401, 401, 401, 401, 403]);
  });
});

it('an injector is not ready until it may read LimitRanges', async ({ onTestFinished }) => {
  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  const rules = installation
    .chart()
    .find('ClusterRole', 'consul-injector')
    .rules.map((rule) => ({ ...rule, resources: rule.resources?.filter((name) => name !== 'limitranges') }));
  await cp.createAccount('callers', 'narrow');
  await cp.ok('POST', `${rbac}/clusterroles`, { metadata: { name: 'narrow' }, rules });
  await cp.ok('POST', `${rbac}/clusterrolebindings`, {
    metadata: { name: 'narrow' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'narrow' },
    subjects: [{ kind: 'ServiceAccount', namespace: 'callers', name: 'narrow' }],
  });
  const webhook = await startCappedWebhook([
    `--kubeconfig=${await cp.kubeconfigFor('callers', 'narrow')}`,
    `--consul-address=http://127.0.0.1:${await freePort()}`,
  ]);
  onTestFinished(async () => {
    await webhook.stop();
  });
  const readiness = async () => (await fetch(`${webhook.opsUrl}/readyz`)).status;
  // By its third refusal, the other kinds have long been listed.
  await eventually(() => expect(webhook.output.stdout.match(/limitranges is forbidden/g)?.length).toBeGreaterThan(2));
  expect(await readiness()).toBe(503);
  await cp.grant('callers', 'narrow', [{ apiGroups: [''], resources: ['limitranges'], verbs: ['list', 'watch'] }]);
  await eventually(async () => expect(await readiness()).toBe(200));
});

it('dense reviews that wait for a stalled API server are refused before they fill the heap', async ({
  onTestFinished,
}) => {
  const link = await startTcpProxy(cp.url);
  const webhook = await startCappedWebhook([
    `--kubeconfig=${await cp.kubeconfigWith(cp.token, 'default', link.url)}`,
    `--consul-address=http://127.0.0.1:${await freePort()}`,
  ]);
  onTestFinished(async () => {
    link.stop();
    await webhook.stop();
  });
  await eventually(async () => expect((await fetch(`${webhook.opsUrl}/readyz`)).status).toBe(200));
  const review = denseReview(499_000);
  link.set('stall');
  const answers = Array.from({ length: 20 }, () => webhook.review(review).then(outcomeOf));
  await Promise.any(answers.map(async (answer) => expect(await answer).toMatch(/^429 too many reviews are waiting/)));
  link.set('open');
  await Promise.all(answers);
  expect(outcomeOf(await webhook.review(review))).toBe('injected');
});

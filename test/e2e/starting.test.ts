import { eventually } from '../support/eventually.ts';
import { cluster, test } from './harness/fixtures.ts';
import { entriesAs, NO_ENTRIES } from './harness/mesh-consul.ts';
import { containerStatus, PATIENCE } from './harness/test-namespace.ts';
import { APP_PORT, account, pod, podTemplate, service } from './harness/workloads.ts';

const SHIPPED_LIMIT = '150Mi';

/** A StatefulSet as charts of identity servers have it: two Services select it, and neither bears its name. */
function identityServer(name: string, headlessLabels: object) {
  const selector = { 'app.kubernetes.io/name': 'identity', 'app.kubernetes.io/instance': name };
  const ports = [
    { name: 'http', containerPort: APP_PORT },
    { name: 'management', containerPort: 9000 },
  ];
  const template = podTemplate(name, { container: { ports }, spec: { securityContext: { fsGroup: 1000 } } });
  template.metadata.labels = selector;
  const headless = service(`${name}-headless`, { selector, clusterIP: 'None' });
  return [
    account(name),
    { ...headless, metadata: { ...headless.metadata, labels: headlessLabels } },
    service(`${name}-http`, {
      selector,
      ports: ports.map((port) => ({ name: port.name, port: port.containerPort, targetPort: port.name })),
    }),
    {
      apiVersion: 'apps/v1',
      kind: 'StatefulSet',
      metadata: { name },
      spec: { serviceName: headless.metadata.name, selector: { matchLabels: selector }, template },
    },
  ];
}

test.concurrent.for([
  ['with', { 'consul.hashicorp.com/service-ignore': 'true' }],
  ['without', {}],
] as const)(
  'a pod that two Services select starts under one name, %s service-ignore',
  async ([, labels], { namespace, consul, expect }) => {
    const [name, clientName] = [namespace.unique('identity'), namespace.unique('client')];
    await consul.setIntention(clientName, name, 'allow');
    await namespace.apply(...identityServer(name, labels));
    const [server, client] = await Promise.all([
      namespace.untilReady(`${name}-0`),
      namespace.startPod(clientName, { upstream: name }),
    ]);

    expect(containerStatus(server, 'consul-connect-inject-init').restartCount).toBe(0);
    expect(await consul.entriesOf(server)).toEqual(entriesAs(name));
    expect(await eventually(() => namespace.call(client), PATIENCE)).toBe(`${name}-0`);
  },
);

test.concurrent('kubectl describe says why init cannot reach Consul, and what to check', async ({
  namespace,
  expect,
}) => {
  const name = namespace.unique('web');
  const withoutDns = { dnsPolicy: 'None', dnsConfig: { nameservers: ['127.0.0.1'] } };
  await namespace.apply(
    account(name),
    pod(name, { annotations: { 'consul-injector/init-timeout': '3s' }, spec: withoutDns }),
  );
  await eventually(
    async () =>
      expect(containerStatus(await namespace.getPod(name), 'consul-connect-inject-init')?.restartCount).toBeGreaterThan(
        0,
      ),
    PATIENCE,
  );

  const description = await namespace.kubectl('describe', 'pod', name);
  expect(description).toMatch(/Could not reach Consul within 3s: .*consul-injector-consul\.consul\.svc/);
  expect(description).toContain('NetworkPolicy keeps this pod from them or from DNS');
  // The proxy has started with none of its files, and waits for them.
  const [, proxy] = (await namespace.getPod(name)).status.initContainerStatuses;
  expect(proxy).toMatchObject({ restartCount: 0, ready: false, state: { running: expect.anything() } });
});

test.concurrent('init and the hook work within the shipped memory limits', async ({
  namespace,
  consul,
  expect,
  annotate,
}) => {
  const started = await namespace.startPod(namespace.unique('web'));
  const { name } = started.metadata;
  for (const container of ['consul-lifecycle', 'consul-connect-inject-init']) {
    expect(started.spec.initContainers.find((each) => each.name === container).resources.limits.memory).toBe(
      SHIPPED_LIMIT,
    );
    expect(containerStatus(started, container).restartCount).toBe(0);
  }
  const workingSet = await eventually(async () => {
    const { pods } = await cluster.ok('GET', '/api/v1/nodes/node/proxy/stats/summary?only_cpu_and_memory=true');
    const { containers } = pods.find(({ podRef }) => podRef.uid === started.metadata.uid);
    const { workingSetBytes, availableBytes } = containers.find(
      (container) => container.name === 'consul-lifecycle',
    ).memory;
    expect(workingSetBytes).toBeGreaterThan(0);
    // Together they are the limit that is in force.
    expect(`${(workingSetBytes + availableBytes) / 2 ** 20}Mi`).toBe(SHIPPED_LIMIT);
    return workingSetBytes;
  }, PATIENCE);
  await annotate(`the working set of ${name}'s idle lifecycle container is ${Math.round(workingSet / 1024)} KiB`);

  const log = await namespace.followLog(started, 'consul-lifecycle');
  const ended = await namespace.deletePod(started);
  expect(containerStatus(ended, 'consul-lifecycle').state.terminated.reason).toBe('Completed');
  expect(await log.whole).toContain('deregistered');
  await consul.untilEntries(started, NO_ENTRIES);
});

test.concurrent('this node enforces such a limit', async ({ namespace, expect }) => {
  const container = {
    command: ['dd', 'if=/dev/zero', 'of=/dev/null', 'bs=160M', 'count=1'],
    resources: { limits: { memory: SHIPPED_LIMIT } },
  };
  const annotations = { 'consul.hashicorp.com/connect-inject': 'false' };
  await namespace.apply(account('hog'), pod('hog', { annotations, container, spec: { restartPolicy: 'Never' } }));
  await eventually(
    async () => expect(containerStatus(await namespace.getPod('hog'), 'app').state).toHaveProperty('terminated'),
    PATIENCE,
  );
  expect(containerStatus(await namespace.getPod('hog'), 'app').state.terminated.exitCode).toBe(137);
});

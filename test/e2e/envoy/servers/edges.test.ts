// Follows docs/tasks/edges.md and docs/tasks/dashboard.md, in a mesh of ten services on default allow. Each test goes on from the one before.
import { beforeAll, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { edges } from '../../../../src/cli/commands/edges.ts';
import { status as statusCommand } from '../../../../src/cli/commands/status.ts';
import { eventually } from '../../../support/eventually.ts';
import { type Laptop, laptopWithRoles, openLaptop } from '../../diagnosis/laptop.ts';
import { type Call, failedHosts, makeCalls, type Protocol, serving } from '../../edges/app.ts';
import { applyAndSync, edgesAsJson, gainsBetween, resource, runEdges } from '../../edges/mesh.ts';
import { PROMETHEUS, PROMETHEUS_URL, startPrometheus } from '../../edges/prometheus.ts';
import { podOf } from '../../harness/answers.ts';
import { yamlBlocksOf } from '../../harness/guides.ts';
import { CHART, RELEASE, RELEASE_NAMESPACE, upgradeMesh, valuesFile } from '../../harness/installation.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { installServers, openServers, untilServersReady } from '../../harness/servers.ts';
import { createTestNamespace, PATIENCE, type TestNamespace } from '../../harness/test-namespace.ts';
import { APP_PORT, account, service } from '../../harness/workloads.ts';

const { cluster, image } = await ownCluster({ nodeCount: 1 });

const VALUES = {
  server: { replicas: 1, extraConfig: JSON.stringify({ default_intention_policy: 'allow' }) },
  connectInject: { replicas: 1, metrics: { defaultEnabled: true } },
  monitoring: { dashboard: { enabled: true } },
  ui: { metrics: { enabled: true, baseURL: PROMETHEUS_URL } },
};
const PROTOCOLS: Record<string, Protocol> = {
  front: 'http',
  orders: 'http',
  mail: 'http',
  search: 'http',
  stock: 'http',
  backup: 'http',
  pay: 'grpc',
  db: 'tcp',
  cache: 'tcp',
  audit: 'tcp',
};
/** The pods whose names are not their services', with their further labels. */
const REPLICAS = {
  orders: { 'orders-1': { version: 'v1' }, 'orders-2': { 'app.kubernetes.io/version': 'v2' } },
  // A pod named `db` would take that host name for its own address.
  db: { 'db-1': {} },
  mail: { 'mail-1': {}, 'mail-2': { track: 'canary' } },
};
const subset = (version: string) => ({ filter: `Service.Meta.version == ${version}` });
const ROUTING = [
  resource('ServiceResolver', 'orders', { subsets: { v1: subset('v1'), v2: subset('v2') } }),
  resource('ServiceSplitter', 'orders', {
    splits: ['v1', 'v2'].map((serviceSubset) => ({ weight: 50, serviceSubset })),
  }),
  resource('ServiceResolver', 'stock', { failover: { '*': { service: 'backup' } } }),
  // `shop` has no pods.
  resource('ServiceSplitter', 'shop', { splits: [{ weight: 100, service: 'search' }] }),
];
const PRESENT_SOURCES = ['db', 'audit', 'nightly'].map((name) => ({ name, action: 'allow' }));
const BY_PATH = { name: 'orders', permissions: [{ action: 'allow', http: { pathExact: '/public' } }] };

const BY_CONSUL: Call[] = [
  { protocol: 'tcp', host: 'db', times: 3 },
  { protocol: 'http', host: 'mail', times: 4 },
  { protocol: 'grpc', host: 'pay', times: 5 },
  { protocol: 'http', host: 'orders', times: 6 },
  { protocol: 'http', host: 'shop', times: 2 },
  { protocol: 'http', host: 'stock', times: 1 },
];
const BY_KUBERNETES: Call[] = [
  { protocol: 'tcp', host: 'cache-direct', port: APP_PORT, times: 2 },
  { protocol: 'http', host: 'mail-canary', times: 3 },
  { protocol: 'grpc', host: 'pay-direct', port: APP_PORT, times: 4 },
];
const OUTSIDE: Call = { protocol: 'http', ...PROMETHEUS, path: '/-/ready', times: 2 };
const TRAFFIC: Record<string, Call[]> = {
  front: [...BY_CONSUL, ...BY_KUBERNETES, OUTSIDE],
  'orders-1': [{ protocol: 'tcp', host: 'audit', times: 2 }],
  'db-1': [{ protocol: 'tcp', host: 'db', times: 3 }, OUTSIDE],
};
const FAILING: Call[] = [
  { protocol: 'http', host: 'mail', path: '/Fail', times: 2 },
  { protocol: 'grpc', host: 'pay', path: '/shop.v1.Shop/Fail' },
];

let namespace: TestNamespace;
let laptop: Laptop;
let prometheus: Awaited<ReturnType<typeof startPrometheus>>;
const pods: Record<string, any> = {};

const call = (from: string, calls: Call[]) => makeCalls(namespace, pods[from], calls);
const runTraffic = async () => (await Promise.all(Object.entries(TRAFFIC).map((each) => call(...each)))).flat();
const readEdges = (...args: string[]) => edgesAsJson(laptop, '-n', namespace.name, ...args);
const objectsIn = (text: string) => parseAllDocuments(text).map((document) => document.toJS());

async function openTo(name: string): Promise<string[]> {
  const rows = JSON.parse((await laptop(statusCommand, '-n', namespace.name, '-o', 'json')).stdout);
  return rows.find((row) => row.service === name).open.map(({ message }) => message);
}

async function gainsFrom(calls: () => Promise<unknown>) {
  const before = await readEdges();
  await calls();
  return gainsBetween(before, await readEdges());
}

/** Runs `body` while calls go on. Gives the hosts of those that failed. */
async function duringTraffic(body: () => Promise<unknown>, traffic = runTraffic) {
  const [failed, state] = [[] as string[], { isOver: false }];
  async function keepCalling() {
    while (!state.isOver) failed.push(...failedHosts(await traffic()));
  }
  await Promise.all([body().finally(() => (state.isOver = true)), keepCalling()]);
  return failed;
}

beforeAll(async () => {
  await installServers(cluster, image, VALUES);
  const operatorValues = '--set=monitoring.podMonitor.enabled=true,monitoring.serviceMonitor.enabled=true';
  const place = [RELEASE, CHART, `--namespace=${RELEASE_NAMESPACE}`, `--values=${valuesFile(cluster)}`];
  const rendered = objectsIn(await cluster.helm(['template', ...place, operatorValues]));
  prometheus = await startPrometheus(
    cluster,
    rendered.filter((object) => object?.kind.endsWith('Monitor')),
  );

  namespace = await createTestNamespace(cluster);
  laptop = await laptopWithRoles(cluster, namespace, 'viewer', ['ClusterRole', 'Role']);
  const selecting = (name: string, more = {}) => ({ selector: { name, ...more } });
  for (const [name, protocol] of Object.entries({ ...PROTOCOLS, shop: 'http' })) {
    await namespace.apply(resource('ServiceDefaults', name, { protocol }), service(name, selecting(name)));
  }
  await namespace.apply(
    ...ROUTING,
    resource('ServiceIntentions', 'db', { destination: { name: 'db' }, sources: PRESENT_SOURCES }),
    service('mail-canary', selecting('mail', { track: 'canary' })),
    ...['cache', 'pay'].map((name) => service(`${name}-direct`, { ...selecting(name), clusterIP: 'None' })),
  );
  for (const [name, protocol] of Object.entries(PROTOCOLS)) {
    await namespace.apply(account(name));
    for (const [podName, labels] of Object.entries<object>(REPLICAS[name] ?? { [name]: {} })) {
      pods[podName] = await namespace.apply(
        podOf(name, podName, { labels: { name, ...labels }, container: serving(protocol) }),
      );
    }
  }
  for (const podName of Object.keys(pods)) await namespace.untilReady(podName);
  await eventually(async () => expect(failedHosts(await runTraffic())).toEqual([]), PATIENCE);
}, 900_000);

test('the counts are the calls that were made, routed by Consul and by Kubernetes', async () => {
  expect.soft(await gainsFrom(() => call('front', [...BY_CONSUL, ...FAILING]))).toEqual({
    'front>db': [0, 3, 0],
    'front>mail': [6, 0, 2],
    'front>pay': [6, 0, 1],
    'front>orders': [6, 0, 0],
    'front>search': [2, 0, 0],
    'front>stock': [1, 0, 0],
  });
  expect.soft(await gainsFrom(() => call('front', [...BY_KUBERNETES, OUTSIDE]))).toEqual({
    'front>cache': [0, 2, 0],
    'front>mail': [0, 3, 0],
    'front>pay': [0, 4, 0],
    'front>(outside)': [0, 2, 0],
  });
  expect
    .soft(await gainsFrom(() => call('db-1', TRAFFIC['db-1'])))
    .toEqual({ 'db>db': [0, 3, 0], 'db>(outside)': [0, 2, 0] });

  const { stdout } = await runEdges(laptop, '-A');
  console.log(stdout);
  expect(stdout).toMatch(/^front +mail +consul,kubernetes +\d+ +\d+ +[\d.]+% +0% +<?\d+m?s/m);
  expect(await readEdges('-l', 'name in (orders)')).toMatchObject([{ from: 'orders', to: 'audit' }]);
  expect(await edgesAsJson(laptop, '-n', 'default')).toEqual([]);
});

test("subsets follow the pods' version labels with no restart, and are counted apart", async () => {
  const subsetsNow = async () => (await readEdges()).find(({ to }) => to === 'orders').subsets;
  const before = await subsetsNow();
  const answers = (await call('front', [{ protocol: 'http', host: 'orders', times: 40 }])).map(([, pod]) => pod);
  const after = await subsetsNow();
  expect(new Set(answers)).toEqual(new Set(['orders-1', 'orders-2']));
  expect(after.v2.requests - (before.v2?.requests ?? 0)).toBe(answers.filter((pod) => pod === 'orders-2').length);

  await namespace.kubectl('label', 'pod', 'orders-1', 'version=v2', '--overwrite');
  await namespace.kubectl('label', 'pod', 'orders-2', 'version=v1');
  await eventually(async () => {
    const earlier = await subsetsNow();
    const [[, pod]] = await call('front', [{ protocol: 'http', host: 'orders' }]);
    expect([pod, (await subsetsNow()).v2.requests - earlier.v2.requests]).toEqual(['orders-1', 1]);
    expect(failedHosts(await call('front', [{ protocol: 'http', host: 'orders', times: 20 }]))).toEqual([]);
  }, PATIENCE);
});

test('--watch gives calls a second, until it is interrupted', async () => {
  const interrupt = new AbortController();
  const rounds: any[][] = [];
  const stdout = { write: (line: string) => rounds.push(JSON.parse(line)) };
  const watching = {
    ...edges,
    run: (flags, terminal) => edges.run(flags, { ...terminal, stdout, signal: interrupt.signal }, []),
  };
  const ended = laptop(watching, '-n', namespace.name, '-l', 'name=front', '--watch', '--interval=1s', '-o', 'json');
  const rates = () => rounds.map((round) => round.find(({ to }) => to === 'db').connections);
  try {
    await eventually(() => expect(rates()).toContain(0), PATIENCE);
    await call('front', [{ protocol: 'tcp', host: 'db', times: 20 }]);
    const seen = rounds.length;
    await eventually(() => expect(rates().slice(seen + 1)).toContain(0), PATIENCE);
  } finally {
    interrupt.abort();
  }
  expect((await ended).status).toBe(0);
  expect(Math.max(...rates())).toBeGreaterThan(0);
});

test('pods that cannot be read are named, and the status says so', async () => {
  await namespace.apply(account('lister'));
  await cluster.kubectl([
    'create',
    'clusterrole',
    'lister',
    '--verb=get,list',
    '--resource=pods,namespaces,deployments',
  ]);
  await cluster.kubectl([
    'create',
    'clusterrolebinding',
    'lister',
    '--clusterrole=lister',
    `--serviceaccount=${namespace.name}:lister`,
  ]);
  const lister = await openLaptop(cluster, {}, (await namespace.kubectl('create', 'token', 'lister')).trim());
  const { status, stdout, stderr } = await lister(edges, '-n', namespace.name, '-l', 'name=mail');
  expect([status, stdout]).toEqual([1, '']);
  expect(stderr).toMatch(/could not read pods \S+\/mail-1, \S+\/mail-2: .*pods\/portforward/);
});

test('with the printed intentions, default deny fails no call that was seen, and refuses one that was not', async () => {
  const { stdout, stderr } = await runEdges(laptop, '--intentions', '-A');
  console.log(stderr);
  const printed = objectsIn(stdout);
  expect.soft(new Set(printed.map(({ metadata }) => metadata.namespace))).toEqual(new Set([namespace.name]));
  expect(
    Object.fromEntries(printed.map(({ metadata, spec }) => [metadata.name, spec.sources.map(({ name }) => name)])),
  ).toEqual({
    ...Object.fromEntries(
      ['backup', 'cache', 'mail', 'orders', 'pay', 'search', 'shop', 'stock'].map((name) => [name, ['front']]),
    ),
    audit: ['orders'],
    db: ['db', 'audit', 'nightly', 'front'],
  });
  expect.soft(stderr.match(/(unused|unknown): \S+ => \w+/g)).toEqual(['unknown: nightly => db', 'unused: audit => db']);

  const unseen = async () => failedHosts(await call('front', [{ protocol: 'tcp', host: 'audit' }]));
  expect(await unseen()).toEqual([]);
  expect(await openTo('audit')).toEqual([expect.stringContaining('the default is to allow, so any service')]);
  const [denyAll, { server }] = ['action: deny', 'default_intention_policy'].map((text) =>
    parse(yamlBlocksOf('tasks/edges.md').find((block) => block.includes(text))),
  );
  denyAll.metadata.namespace = RELEASE_NAMESPACE;
  const toBackup = async (path: string) =>
    failedHosts(await call('orders-1', [{ protocol: 'http', host: 'backup', path }]));
  const failed = await duringTraffic(async () => {
    await applyAndSync(cluster, stdout);
    await applyAndSync(cluster, JSON.stringify(denyAll));
    await eventually(async () => expect(await unseen()).toEqual(['audit']), PATIENCE);
    expect(await openTo('audit')).toEqual([]);

    // `* => *` does not decide a request that matches no permission. Only the servers' default does.
    const added = { op: 'add', path: '/spec/sources/-', value: BY_PATH };
    await namespace.kubectl('patch', 'serviceintentions', 'backup', '--type=json', '-p', JSON.stringify([added]));
    await eventually(async () => expect(await toBackup('/private')).toEqual([]), PATIENCE);
    expect(await openTo('backup')).toEqual([
      expect.stringContaining('matches no permission of the intention orders => backup is let in'),
    ]);

    await upgradeMesh(cluster, { ...VALUES, server: { ...VALUES.server, ...server } });
    await untilServersReady(cluster);
    await eventually(async () => expect(await toBackup('/private')).toEqual(['backup']), PATIENCE);
    await cluster.kubectl(['delete', '--filename=-'], JSON.stringify(denyAll));
  });
  expect([await toBackup('/public'), await unseen(), await openTo('backup')]).toEqual([[], ['audit'], []]);
  expect([...failed, ...failedHosts(await runTraffic())]).toEqual([]);
  printed.find(({ metadata }) => metadata.name === 'backup').spec.sources.push(BY_PATH);
  expect(objectsIn((await runEdges(laptop, '--intentions', '-A')).stdout), 'a second run').toEqual(printed);
}, 900_000);

test('calls that fail over are allowed, and are counted under the target that took them', async () => {
  const toStock: Call[] = [{ protocol: 'http', host: 'stock', times: 3 }];
  await namespace.deletePod(pods.stock);
  await eventually(async () => expect(failedHosts(await call('front', toStock))).toEqual([]), PATIENCE);
  expect(await gainsFrom(() => call('front', toStock))).toEqual({ 'front>backup': [3, 0, 0] });
});

test("each query of the dashboard returns data, and Consul's UI reaches the same Prometheus", async () => {
  const found = await cluster.ok(
    'GET',
    `/api/v1/namespaces/${RELEASE_NAMESPACE}/configmaps?labelSelector=grafana_dashboard=1`,
  );
  const { panels, templating } = JSON.parse(found.items[0].data['consul-injector.json']);
  const variables = templating.list.filter(({ type }) => type === 'query');
  const filledIn = (query: string) =>
    query
      .replaceAll('$__rate_interval', '15m')
      .replace(/\$([a-z]+)/g, (_, name) => variables.find((each) => each.name === name).allValue);
  const queries: string[] = panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => filledIn(expr)));
  expect(queries.length).toBeGreaterThan(20);

  // One panel needs connections that fail, and one an admission.
  await namespace.apply(resource('ServiceResolver', 'audit', { defaultSubset: 'v9', subsets: { v9: subset('v9') } }));
  await eventually(
    async () => {
      await Promise.all([runTraffic(), call('front', FAILING)]);
      await cluster.ok('POST', `/api/v1/namespaces/${namespace.name}/pods?dryRun=All`, podOf('front', 'trial'));
      const empty = [];
      for (const query of queries) {
        const { result } = await prometheus.ask('query', { query });
        if (!result.some(({ value }) => Number.isFinite(Number(value[1])))) empty.push(query);
      }
      expect(empty, empty.join('\n')).toEqual([]);
    },
    { timeout: 120_000, interval: 5000 },
  );
  for (const { query } of variables) {
    const [, series, label] = /^label_values\((.+), (\w+)\)$/.exec(filledIn(query));
    expect(await prometheus.ask(`label/${label}/values`, { 'match[]': series }), query).not.toEqual([]);
  }

  const consul = await openServers(cluster);
  const query = encodeURIComponent('envoy_server_live{consul_source_service="front"}');
  expect(
    (await consul.ok('GET', `/v1/internal/ui/metrics-proxy/api/v1/query?query=${query}`)).data.result,
  ).toHaveLength(1);
});

import { expect } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { installPrograms, programPath } from '../../../support/programs.ts';
import { bookinfo } from '../../apps/bookinfo.ts';
import { expectCallsToArrive, podsOfCalls } from '../../apps/calling.ts';
import { postgresqlChart, rabbitmqChart, redisChart } from '../../apps/charts.ts';
import { enforceNetworkPolicies } from '../../apps/enforcing-policies.ts';
import { install, podsIn, untilAllReady, warningsOnApplying } from '../../apps/installing.ts';
import { type LookAlike, workload } from '../../apps/look-alike.ts';
import { microservicesDemo, server } from '../../apps/microservices-demo.ts';
import { NODE_IP, REGISTRY } from '../../harness/addresses.ts';
import { cluster, test } from '../../harness/fixtures.ts';
import { loadImage } from '../../harness/program-image.ts';
import { PATIENCE, type TestNamespace } from '../../harness/test-namespace.ts';
import { account, service } from '../../harness/workloads.ts';

test.override({ namespaceLabels: { 'consul-injector/inject': 'true' } });

/** Each warning must match one of the patterns, and each pattern a warning. */
function expectWarnings(warnings: string[], patterns: RegExp[]) {
  const unexpected = warnings.filter((warning) => !patterns.some((pattern) => pattern.test(warning)));
  const missing = patterns.filter((pattern) => !warnings.some((warning) => pattern.test(warning)));
  expect.soft({ unexpected, missing }).toEqual({ unexpected: [], missing: [] });
}

/** Every call arrives, and `apply` gives just these warnings, both at first and once the app runs. */
async function expectToWork(namespace: TestNamespace, app: LookAlike, warnings: RegExp[]) {
  expectWarnings(await install(namespace, app), warnings);
  await podsOfCalls(namespace, app.calls);
  await enforceNetworkPolicies(namespace);
  await expectCallsToArrive(namespace, app.calls);
  expectWarnings(await warningsOnApplying(namespace, app.objects), warnings);
}

test('a real Redis replicates within one name, and a client reaches each side', async ({ namespace }) => {
  const image = `${REGISTRY}/redis:1`;
  await installPrograms(['redis-server', 'redis-cli']);
  const programs = { 'redis-server': programPath('redis-server'), 'redis-cli': programPath('redis-cli') };
  await loadImage(cluster, image, { programs, busybox: true, config: { User: '1000', WorkingDir: '/tmp' } });
  const start = `[ $HOSTNAME = cache-0 ] || follow="--replicaof cache-0.cache-peers 6379"
    exec redis-server --protected-mode no --repl-diskless-sync-delay 0 $follow`;
  const ports = [{ port: 6379, targetPort: 'redis' }];
  const objects = [
    account('cache'),
    service('cache-peers', { clusterIP: 'None', selector: { app: 'cache' }, ports }),
    service('cache', { ports }),
    service('cache-primary', { selector: { 'statefulset.kubernetes.io/pod-name': 'cache-0' }, ports }),
    workload({
      name: 'cache',
      account: 'cache',
      labels: { app: 'cache' },
      serviceName: 'cache-peers',
      replicas: 2,
      ports: [{ name: 'redis', containerPort: 6379 }],
      probe: { exec: { command: ['redis-cli', 'ping'] } },
      container: { image, command: ['sh', '-c', start] },
    }),
    account('cache-client'),
    workload({ name: 'cache-client', account: 'cache-client', labels: { app: 'cache-client' }, container: { image } }),
  ];
  expectWarnings(await install(namespace, { objects, intentions: { cache: ['cache', 'cache-client'] } }), []);
  const pods = await untilAllReady(namespace, ['cache-0', 'cache-1', 'cache-client']);
  const redis = async (host: string, ...command: string[]) =>
    (await namespace.exec(pods['cache-client'], 'timeout', '10', 'redis-cli', '-h', host, ...command)).trim();
  const soon = (check: () => Promise<void>) => eventually(check, PATIENCE);

  await soon(async () => expect(await redis('cache-1.cache-peers', 'info')).toContain('master_link_status:up'));
  await soon(async () => expect(await redis('cache-primary', 'set', 'written-in', namespace.name)).toBe('OK'));
  await soon(async () => expect(await redis('cache-1.cache-peers', 'get', 'written-in')).toBe(namespace.name));
  expect(await redis('cache-0.cache-peers', 'info')).toMatch(/role:master\s+connected_slaves:1/);

  const roles = new Set<string>();
  await soon(async () => {
    roles.add((await redis('cache', 'role')).split('\n')[0]);
    expect(roles).toEqual(new Set(['master', 'slave']));
  });
  expect(await redis('cache', 'get', 'written-in')).toBe(namespace.name);
  expectWarnings(await warningsOnApplying(namespace, objects), []);
});

test("Bookinfo works, and only Prometheus's scrape from outside the mesh is warned of", async ({ namespace }) => {
  await expectToWork(namespace, bookinfo, [/send scrapes to port 9080, .* refuses callers from outside the mesh/]);
  const { 'productpage-v1': page } = await untilAllReady(namespace, ['productpage-v1']);
  await expect(cluster.get(`http://${page.status.podIP}:9080/metrics`)).rejects.toThrow(/ECONNRESET|hang up/);
});

test.for([
  ['Redis', redisChart],
  ['PostgreSQL', postgresqlChart],
  ['RabbitMQ', rabbitmqChart],
] as const)('the %s chart works under its NetworkPolicies', async ([, chart], { namespace }) => {
  // The charts make no such calls.
  const onlyCallsToTheName = /as a listed upstream or at \S+\.virtual\.consul fail .* calls to its Services .* arrive/;
  await expectToWork(namespace, chart, [onlyCallsToTheName]);
});

test('microservices-demo works, but for its load balancer and the account `default`, which are warned of', async ({
  namespace,
}) => {
  const { calls } = microservicesDemo;
  const warnings = [
    /LoadBalancer Service frontend-external leads to port 8080, .* refuses callers from outside the mesh/,
    /redis-cart.* runs as service account "default"/,
  ];
  const toRedis = calls.filter(({ url }) => url.includes('redis-cart'));
  const others = calls.filter((call) => !toRedis.includes(call));
  await expectToWork(namespace, { ...microservicesDemo, calls: others }, warnings);

  const { spec } = await cluster.ok('GET', `/api/v1/namespaces/${namespace.name}/services/frontend-external`);
  await expect(cluster.get(`http://${NODE_IP}:${spec.ports[0].nodePort}/`)).rejects.toThrow(/ECONNRESET|hang up/);
  expect(await namespace.podsOf('redis-cart')).toEqual([]);

  expectWarnings(await warningsOnApplying(namespace, server('redis-cart').toReversed()), []);
  await expectCallsToArrive(namespace, toRedis);
  const restarted = (await podsIn(namespace)).filter(({ status }) => status.containerStatuses[0].restartCount > 0);
  expect(restarted.map(({ metadata }) => metadata.name)).toEqual([]);
});

import { readFile } from 'node:fs/promises';
import { beforeAll, describe, expect } from 'vitest';
import { parseObjects } from '../../support/chart.ts';
import { conditionOf, entryPath, resource, resourcePath } from '../../support/config-entries.ts';
import { eventually } from '../../support/eventually.ts';
import { APP_IMAGE } from '../harness/addresses.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { APP_PORT } from '../harness/workloads.ts';

/** Answers with its pod's name. Under /flaky, two requests in three fail. */
const FLAKY_SERVER = `let count = 0;
process.on('SIGTERM', () => process.exit(0));
http.createServer((request, response) => {
  response.statusCode = request.url.startsWith('/flaky') && ++count % 3 ? 503 : 200;
  response.end(os.hostname());
}).listen(${APP_PORT})`;
/** Makes calls one after another, and prints how many gave each answer or status. */
const TALLY = `(async ([url, calls]) => {
  const tally = {};
  while (calls-- > 0) {
    const response = await fetch(url);
    const answer = await response.text().then((text) => (response.ok ? text : response.status));
    tally[answer] = (tally[answer] ?? 0) + 1;
  }
  console.log(JSON.stringify(tally));
})(process.argv.slice(1))`;

const namespace = await fileNamespace({ 'consul.hashicorp.com/transparent-proxy': 'true' });
const [shop, canary, primary] = ['shop', 'canary', 'primary'].map(namespace.unique);
let client: any;

const example = async (name: string) => parseObjects(await readFile(`manifests/examples/${name}.yaml`, 'utf8'));
const pathOf = (object) => resourcePath(object, namespace.name);
const allowClient = (name: string, source: object = { action: 'allow' }) =>
  resource('ServiceIntentions', name, { destination: { name }, sources: [{ name: 'client', ...source }] });
const answers = (url: string, calls: number, expected: object) =>
  eventually(async () => {
    const tally = JSON.parse(await namespace.exec(client, 'node', '-e', TALLY, url, String(calls)));
    expect(tally).toEqual(expected);
  }, PATIENCE);

async function sync(...objects: any[]) {
  const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
  await cluster.kubectl(['apply', `--namespace=${namespace.name}`, '--filename=-'], list);
  for (const object of objects) {
    await eventually(
      async () => expect(conditionOf(await cluster.ok('GET', pathOf(object)))).toMatchObject({ status: 'True' }),
      PATIENCE,
    );
  }
}

/** The cluster has no registry, so the tests' app runs in place of the example's busybox. */
async function startExample(name: string) {
  const objects = await example(name);
  const { spec } = objects.find(({ kind }) => kind === 'Deployment');
  spec.replicas = 1;
  Object.assign(spec.template.spec.containers[0], {
    name: 'app',
    image: APP_IMAGE,
    command: undefined,
    resources: { requests: { cpu: '10m' } },
  });
  await namespace.apply(...objects);
  return (await namespace.untilRolledOut(name))[0];
}

beforeAll(async () => {
  const readinessProbe = { httpGet: { port: APP_PORT }, periodSeconds: 1, timeoutSeconds: 30 };
  [client] = await Promise.all([
    startExample('client'),
    startExample('server'),
    namespace.startPod(shop, { container: { command: ['node', '-e', FLAKY_SERVER], readinessProbe } }),
    namespace.startPod(canary),
    namespace.startPod(primary),
  ]);
  await sync(
    ...[shop, canary].flatMap((name) => [allowClient(name), resource('ServiceDefaults', name, { protocol: 'http' })]),
  );
});

describe.concurrent('resources alone', () => {
  test("the examples' call is denied, allowed by intentions.yaml, and denied again once that is deleted", async () => {
    const [url] = /http:\/\/[\w.:]+\//.exec(JSON.stringify(await example('client')))!;
    const isDenied = () => expect(namespace.call(client, url)).rejects.toThrow(/ECONNRESET|socket hang up/);
    const [intentions] = await example('intentions');
    await eventually(isDenied, PATIENCE);
    await sync(intentions);
    expect(await eventually(() => namespace.call(client, url), PATIENCE)).toMatch(/^server-/);
    await cluster.ok('DELETE', pathOf(intentions));
    await eventually(isDenied, PATIENCE);
  });

  test('a resolver fails over when the last instance goes', async () => {
    await sync(
      allowClient(primary),
      resource('ServiceResolver', primary, { failover: { '*': { targets: [{ service: canary }] } } }),
      resource('ServiceDefaults', primary, { protocol: 'http' }),
    );
    await answers(`http://${primary}/`, 10, { [primary]: 10 });
    await namespace.deletePod({ metadata: { name: primary, uid: '' } });
    await answers(`http://${primary}/`, 10, { [canary]: 10 });
  });

  describe.sequential('for one service', () => {
    test('an intention allows some paths and denies the rest', async () => {
      const permissions = ['/cart', '/flaky'].map((pathPrefix) => ({ action: 'allow', http: { pathPrefix } }));
      await sync(allowClient(shop, { permissions }));
      await answers(`http://${shop}/admin`, 3, { 403: 3 });
      await answers(`http://${shop}/cart`, 3, { [shop]: 3 });
    });

    test("a router's retries hide failures", async () => {
      await answers(`http://${shop}/flaky`, 9, { [shop]: 3, 503: 6 });
      const destination = { numRetries: 2, retryOnStatusCodes: [503] };
      await sync(
        resource('ServiceRouter', shop, { routes: [{ match: { http: { pathPrefix: '/flaky' } }, destination }] }),
      );
      await answers(`http://${shop}/flaky`, 9, { [shop]: 9 });
    });

    test('a splitter sends a tenth of the requests to another service', async () => {
      await sync(resource('ServiceSplitter', shop, { splits: [{ weight: 90 }, { weight: 10, service: canary }] }));
      const about = (mean: number) => expect.toSatisfy((count: number) => Math.abs(count - mean) <= 20);
      await answers(`http://${shop}/cart`, 500, { [shop]: about(450), [canary]: about(50) });
    });
  });
});

// Last, as no resource is synced for the moment in which the Lease is held. The test plays consul-k8s.
test('no call fails while an intention passes from consul-k8s to us', async ({ consul }) => {
  const intentions = allowClient(canary);
  const url = `http://${canary}/`;
  await answers(url, 1, { [canary]: 1 });
  const load = await namespace.startLoad(client, url);
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace.name}/leases`;
  const spec = {
    holderIdentity: 'consul-k8s',
    leaseDurationSeconds: 90,
    renewTime: new Date().toISOString().replace('Z', '000Z'),
  };
  await cluster.ok('POST', leases, { metadata: { name: 'consul-controller-lock' }, spec });
  await eventually(async () => expect(await namespace.kubectl('get', 'events')).toContain('StandingBy'), PATIENCE);
  const Meta = { 'external-source': 'kubernetes', 'consul.hashicorp.com/source-datacenter': 'dc1' };
  await consul.ok('PUT', '/v1/config', {
    Kind: 'service-intentions',
    Name: canary,
    Sources: intentions.spec.sources,
    Meta,
  });
  await cluster.ok(
    'PATCH',
    `${pathOf(intentions)}/status`,
    { status: { entry: null, observedGeneration: null } },
    'merge-patch+json',
  );
  await cluster.ok('PATCH', `${leases}/consul-controller-lock`, { spec: { leaseDurationSeconds: 1 } });

  await eventually(
    async () => expect((await consul.ok('GET', entryPath(intentions))).Meta).toHaveProperty('k8s-cluster-id'),
    PATIENCE,
  );
  const goal = load.answeredBy.length + 20;
  await eventually(() => expect(load.answeredBy.length).toBeGreaterThan(goal), PATIENCE);
  await load.stop();
  expect(load.failures).toEqual([]);
});

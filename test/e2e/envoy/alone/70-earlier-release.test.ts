// The steps of docs/tasks/operations.md. The same workloads, and one caller, live through all of this.
import { afterAll, beforeAll, describe, expect } from 'vitest';
import { eventually } from '../../../support/eventually.ts';
import { listeningOn, podOf } from '../../harness/answers.ts';
import { cluster, fileNamespace, test } from '../../harness/fixtures.ts';
import { installRelease, RELEASE, RELEASE_NAMESPACE, upgradeMesh } from '../../harness/installation.ts';
import { type MeshConsul, openConsul } from '../../harness/mesh-consul.ts';
import { inRelease, untilReplicasReplaced, untilSwept } from '../../harness/operator.ts';
import { PATIENCE, type Pod } from '../../harness/test-namespace.ts';
import { account, APP_PORT, deployment, service } from '../../harness/workloads.ts';
import { startCalls, untilListenerHas, type Way } from '../../upgrade/callers.ts';
import { commandLine } from '../../upgrade/command-line.ts';
import { hasReleasedCommit, loadRelease, RELEASED_COMMIT } from '../../upgrade/released.ts';

const VALUES = { controller: { sweepInterval: '5s' } };
const SIDE = { 'rollouts-pod-template-hash': 'blue' };
const SOON = { timeout: 60_000, interval: 1000 };

const isThere = await hasReleasedCommit();
const namespace = await fileNamespace();
const [web, broker, shop, db, client] = ['web', 'broker', 'shop', 'db', 'client'].map(namespace.unique);
/** Each Service, with the name whose pods must answer at it. */
const CALLEES = {
  [web]: web,
  'web-alias': web,
  'web-preview': web,
  [broker]: broker,
  [shop]: shop,
  'shop-alias': shop,
  'shop-preview': shop,
  [db]: db,
};
/** With all of these, no entry can be added that would make Consul compile the chain of `shop` again. */
const ENTRIES = [
  { Kind: 'proxy-defaults', Name: 'global' },
  { Kind: 'service-defaults', Name: shop, Protocol: 'http' },
  { Kind: 'service-resolver', Name: shop, ConnectTimeout: '7s' },
  { Kind: 'service-splitter', Name: shop, Splits: [{ Weight: 100 }] },
  {
    Kind: 'service-router',
    Name: shop,
    Routes: [{ Match: { HTTP: { PathPrefix: '/slow' } }, Destination: { RequestTimeout: '30s' } }],
  },
];

let consul: MeshConsul;
let released: Awaited<ReturnType<typeof loadRelease>>;
let releasedRevision: string;
let ownResolvers: object[];
const ips: Record<string, string> = {};
const callers: Pod[] = [];
const hostOf = (name: string) => (name === db ? `${ips[db]}:${APP_PORT}` : ips[name]);

/** The way in which callers reach each address: these Services directly, and the headless pod too. */
const ways = (...direct: string[]): Record<string, Way> =>
  Object.fromEntries(
    Object.entries(ips).map(([name, ip]) => [ip, [...direct, db].includes(name) ? 'direct' : 'virtual']),
  );
const PREVIEWS = ['web-preview', 'shop-preview'];

async function untilCallersHave(expected: Record<string, Way>) {
  const rejected = await Promise.all(callers.map((caller) => untilListenerHas(namespace, caller, expected, SOON)));
  return `listeners rejected so far, by caller: ${rejected.join(', ')}`;
}

/** A new caller's first call to each Service must succeed, as soon as it is ready. */
async function startCaller() {
  const name = `caller-${callers.length}`;
  await namespace.apply(podOf(client, name));
  const caller = await namespace.untilReady(name);
  callers.push(caller);
  const script = 'for host; do app get "http://$host/where" 2>&1; done; true';
  const answers = await namespace.exec(caller, 'sh', '-c', script, 'sh', ...Object.keys(CALLEES).map(hostOf));
  expect(answers.trim().split('\n')).toEqual(
    Object.values(CALLEES).map((callee) => expect.stringMatching(`^${callee}.*:${APP_PORT}$`)),
  );
}

/** The first caller calls every Service all through `work`. No call may fail, or be answered by another pod or port. */
async function underCalls(work: () => Promise<string>) {
  const names = new Map(Object.keys(CALLEES).map((name) => [hostOf(name), name]));
  const calls = await startCalls(cluster, namespace, callers[0], [...names.keys()]);
  const note = await work().finally(() => calls.stop());
  const isRight = ([host, answer]: string[]) =>
    answer.startsWith(CALLEES[names.get(host)!]) && answer.endsWith(`:${APP_PORT}`);
  const answers = calls.answeredBy.map((line) => line.split(' '));
  expect(
    { failures: calls.failures, wrong: answers.filter((answer) => !isRight(answer)) },
    JSON.stringify(ips),
  ).toEqual({ failures: [], wrong: [] });
  expect(new Set(answers.map(([host]) => host)).size).toBe(names.size);
  return `${answers.length} calls; ${note}`;
}

const manualIps = async () =>
  (await Promise.all([web, broker, shop].map((name) => consul.ok('GET', `/v1/discovery-chain/${name}`)))).flatMap(
    ({ Chain }) => Chain.ManualVirtualIPs ?? [],
  );
const resolvers = async () =>
  (await consul.ok('GET', '/v1/config/service-resolver'))
    .filter(({ Name }) => [web, broker, shop].some((name) => Name.startsWith(name)))
    .map((entry) => ({ ...entry, CreateIndex: undefined, ModifyIndex: undefined, Hash: undefined }));
const addressEntries = async () => (await consul.instances()).filter(({ ID }) => ID.includes('-address-'));

/** A new caller starts when the new leader does. */
async function upgrade(...direct: string[]) {
  await installRelease(cluster, RELEASE, VALUES);
  await Promise.all([startCaller(), eventually(async () => expect(await manualIps()).toEqual([]), SOON)]);
  await eventually(async () => expect(await resolvers()).toEqual(ownResolvers), SOON);
  return untilCallersHave(ways(...direct));
}

async function rollBack() {
  await cluster.helm(['rollback', RELEASE, releasedRevision, `--namespace=${RELEASE_NAMESPACE}`]);
  await untilReplicasReplaced(cluster);
  await untilSwept(cluster);
  expect(await addressEntries()).toEqual([]);
}

describe.skipIf(!isThere)(`beside the release ${RELEASED_COMMIT}, which a shallow clone lacks`, () => {
  beforeAll(async () => {
    [released, consul] = await Promise.all([loadRelease(cluster), openConsul(cluster)]);
    await installRelease(cluster, RELEASE, { ...VALUES, image: released.image }, released.chart);
    const status = await cluster.helm(['status', RELEASE, `--namespace=${RELEASE_NAMESPACE}`, '--output=json']);
    releasedRevision = String(JSON.parse(status).version);
    for (const entry of ENTRIES) await consul.ok('PUT', '/v1/config', entry);
    ownResolvers = await resolvers();
    for (const name of [web, broker, shop, db]) await consul.setIntention(client, name, 'allow');

    const ports = [APP_PORT, 9090].map((targetPort, index) => ({
      name: `port-${index}`,
      port: 80 + index,
      targetPort,
    }));
    const services = [web, shop].flatMap((name) => {
      const [prefix] = name.split('-');
      const selector = { app: name };
      return [
        service(name),
        service(`${prefix}-alias`, { selector }),
        service(`${prefix}-preview`, { selector: { ...selector, ...SIDE } }),
      ];
    });
    for (const each of [...services, service(broker, { ports })])
      ips[each.metadata.name] = (await namespace.apply(each)).spec.clusterIP;
    await namespace.apply(...[web, broker, shop, db, client].map(account), service(db, { clusterIP: 'None' }));
    await namespace.apply(podOf(web, web, { labels: SIDE }), podOf(shop, shop, { labels: SIDE }), podOf(db, db));
    await namespace.apply(deployment(broker, 1, { container: listeningOn(APP_PORT, 9090) }));
    const [{ status: headless }] = await Promise.all([
      ...[db, web, shop].map(namespace.untilReady),
      namespace.untilRolledOut(broker),
    ]);
    ips[db] = headless.podIP;
    await eventually(async () => expect(await manualIps()).toHaveLength(7), PATIENCE);
    await startCaller();
    await untilCallersHave(ways());
  });

  afterAll(async () => {
    for (const { Kind, Name } of ENTRIES.toReversed()) await consul.ok('DELETE', `/v1/config/${Kind}/${Name}`);
    await upgradeMesh(cluster);
    await released.remove();
  });

  test('an upgrade fails no call, and leaves no manual virtual IP', async ({ annotate }) => {
    await annotate(await underCalls(() => upgrade(...PREVIEWS)));
  });

  test('a restart gives each port of a Service its own calls, and fails none', async ({ annotate }) => {
    const note = await underCalls(async () => {
      await namespace.kubectl('rollout', 'restart', `deployment/${broker}`);
      await namespace.untilRolledOut(broker);
      return untilCallersHave(ways(...PREVIEWS, broker));
    });
    expect(await namespace.call(callers[0], `http://${broker}:81/where`)).toMatch(/:9090$/);
    await annotate(note);
  });

  test('a rollback fails no call', async ({ annotate }) => {
    const run = await commandLine(cluster, consul);
    await expect(run('sweep', '--before-rollback')).rejects.toThrow('pause the controller');
    const note = await underCalls(async () => {
      await installRelease(cluster, RELEASE, { ...VALUES, controller: { paused: true } });
      const routes = await inRelease(cluster, 'get', 'configmaps', '-l', 'consul-injector/route', '--output=json');
      await inRelease(cluster, 'delete', 'configmaps', '-l', 'consul-injector/route');
      expect(await run('sweep', '--before-rollback')).toContain('Handed back 5 address(es).');
      await rollBack();
      await startCaller();
      // The next test meets the routes that a rollback without these steps would have left.
      for (const {
        metadata: { name, namespace: home, labels },
        ...route
      } of JSON.parse(routes).items)
        await cluster.apply({ ...route, metadata: { name, namespace: home, labels } });
      return untilCallersHave(ways());
    });
    await annotate(note);
  });

  test('a second upgrade fails no call, though it finds the routes of the first', async ({ annotate }) => {
    await annotate(await underCalls(() => upgrade(...PREVIEWS, broker)));
  });
});

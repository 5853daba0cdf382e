// Each test goes on from the one before. `east` has flat names, and `west` has namespaces on.
import { expect, test } from 'vitest';
import { doctor } from '../../../../src/cli/commands/doctor.ts';
import { edges } from '../../../../src/cli/commands/edges.ts';
import { trace } from '../../../../src/cli/commands/trace.ts';
import { resource } from '../../../support/config-entries.ts';
import { eventually } from '../../../support/eventually.ts';
import { runInProcess } from '../../../support/in-process.ts';
import { gatewayPods, rollGatewayUnderLoad, untilGatewayRolledOut } from '../../harness/gateways.ts';
import { ownCluster } from '../../harness/own-cluster.ts';
import { openServers } from '../../harness/servers.ts';
import { signalContainer } from '../../harness/consul-faults.ts';
import { createTestNamespace, PATIENCE, type Pod, type TestNamespace } from '../../harness/test-namespace.ts';
import { loadBalancerIp } from '../../harness/two-clusters.ts';
import { account, deployment, service } from '../../harness/workloads.ts';
import { installBoth, openReader, type Reader } from '../../peering/guide.ts';

const [east, west] = await Promise.all([ownCluster({ nodeCount: 1 }), ownCluster({ nodeCount: 1 })]);

const GATEWAY = 'mesh-gateway';
const SOON = { timeout: 60_000, interval: 1000 };
const UNREADY_FILE = '/dev/shm/unready';
const [AT_SERVICE, AT_UPSTREAM, FAILS_OVER] = ['http://api-east', 'http://127.0.0.1:1234', 'http://api'];
const BACK_OVER_HTTP = 'http://web--shop.virtual.west.consul';

let reader: Reader;
let [eastShop, westShop]: TestNamespace[] = [];
let [api, web]: Pod[] = [];

const laptop = (command, ...args: string[]) => runInProcess(command, args, { KUBECONFIG: reader.kubeconfig });
const kubectl = (context: string, args: string) => reader.shell(`kubectl --context ${context} ${args}`);
const untilState = (context: string, object: string, state: string) =>
  kubectl(context, `-n consul wait --for=jsonpath={.status.state}=${state} --timeout=90s ${object}`);

/** A call, and the same as `trace` is asked about it. */
const fromWeb = (url: string) => ({
  url,
  from: () => web,
  to: () => api,
  shop: () => westShop,
  contexts: ['west', 'east'],
});
const fromApi = (url: string) => ({
  url,
  from: () => api,
  to: () => web,
  shop: () => eastShop,
  contexts: ['east', 'west'],
});
type Call = ReturnType<typeof fromWeb>;

const arrives = ({ shop, from, to, url }: Call) =>
  shop()
    .exec(from(), 'timeout', '5', 'wget', '-qO-', url)
    .then(
      (answer) => answer === to().metadata.name,
      () => false,
    );

async function traced({ from, url, contexts: [own, peer] }: Call, withPeer = true) {
  const contexts = [`--context=${own}`, ...(withPeer ? [`--peer-context=${peer}`] : [])];
  const { stdout, stderr } = await laptop(trace, from().metadata.name, url, '-n', 'shop', '-o', 'json', ...contexts);
  if (stderr) throw new Error(stderr);
  return JSON.parse(stdout);
}

/** Waits until the real call arrives and `trace` says so. Gives what it says. */
const works = (call: Call) =>
  eventually(async () => {
    const [isAnswered, result] = [await arrives(call), await traced(call)];
    expect([isAnswered, result.arrives], JSON.stringify(result)).toEqual([true, true]);
    return result.steps.map(({ message }) => message).join('\n');
  }, SOON);

/** Waits until the real call fails and `trace` stops it at that step. Gives the remedy. */
const stopsAt = (call: Call, id: string, says: RegExp, withPeer = true): Promise<string> =>
  eventually(async () => {
    const [isAnswered, result] = [await arrives(call), await traced(call, withPeer)];
    const stop = result.steps.find(({ status }) => status === 'fail');
    expect({ isAnswered, stop }, JSON.stringify(result)).toMatchObject({
      isAnswered: false,
      stop: { id, message: expect.stringMatching(says) },
    });
    return stop.remedy;
  }, SOON);

test('two clusters are peered by kubectl alone, and a call crosses to an ordinary Service', async () => {
  await installBoth(east, west, { westHasNamespaces: true });
  // The guide's table of names: only the peer has namespaces on.
  reader = await openReader(east.cluster, west.cluster, (block) =>
    block.replace('web, peer: west', 'web--shop, peer: west'),
  );
  [eastShop, westShop] = await Promise.all([east, west].map(({ cluster }) => createTestNamespace(cluster, {}, 'shop')));
  const readinessProbe = {
    exec: { command: ['test', '!', '-e', UNREADY_FILE] },
    periodSeconds: 2,
    timeoutSeconds: 30,
    failureThreshold: 1,
  };
  [api, web] = await Promise.all([
    eastShop.startPod('api', { container: { readinessProbe } }),
    westShop.startPod('web', { upstream: 'api.svc.east.peer' }),
    westShop.apply(account('api'), service('api'), deployment('api', 1)),
    reader.follow('1.', '2.', 'Copy the token', '3.', '4.'),
  ]);
  await eventually(async () => expect(await westShop.call(web, AT_SERVICE)).toBe('api'), SOON);

  const { PeerServerAddresses } = await (await openServers(west.cluster)).ok('GET', '/v1/peering/east');
  expect(PeerServerAddresses).toEqual([`${loadBalancerIp(0)}:443`]);
  await untilState('east', 'peeringacceptor/west', 'ACTIVE');
  const { stdout } = await laptop(doctor, '--context=west', '--check=peering', '--output=json');
  expect(JSON.parse(stdout).checks[0]).toMatchObject({ status: 'passed', findings: [] });
}, 480_000);

test('calls go the other way too, to a name with a namespace that speaks HTTP', async () => {
  await westShop.apply(
    resource('ServiceDefaults', 'web', { protocol: 'http' }),
    resource('ServiceIntentions', 'web', {
      destination: { name: 'web' },
      sources: [{ name: 'api', peer: 'east', action: 'allow' }],
    }),
  );
  const services = [{ name: 'web', namespace: 'shop', consumers: [{ peer: 'east' }] }];
  await west.cluster.ok(
    'POST',
    '/apis/consul.hashicorp.com/v1alpha1/namespaces/consul/exportedservices',
    resource('ExportedServices', 'default', { services }),
  );
  const resolver = (name: string) =>
    resource('ServiceResolver', 'web-west', { redirect: { service: name, peer: 'west' } });
  await eastShop.apply(
    service('web-west', { selector: undefined }),
    resource('ServiceIntentions', 'web-west', {
      destination: { name: 'web-west' },
      sources: [{ name: 'api', action: 'allow' }],
    }),
    resolver('web'),
  );
  await works(fromApi(BACK_OVER_HTTP));
  expect(await stopsAt(fromApi('http://web-west'), 'route', /does not export web/)).toContain('It exports web--shop.');
  await eastShop.apply(resolver('web--shop'));
  await works(fromApi('http://web-west'));
});

test('rolling both mesh gateways under steady calls in both directions fails none', async () => {
  const loads = await Promise.all([westShop.startLoad(web, AT_SERVICE), eastShop.startLoad(api, BACK_OVER_HTTP)]);
  try {
    // Each load passes both gateways, so neither stops before both have rolled.
    const rolls = [east, west].map(({ cluster }, side) =>
      rollGatewayUnderLoad(cluster, GATEWAY, { ...loads[side], stop: async () => {} }),
    );
    await Promise.all(rolls);
  } finally {
    await Promise.all(loads.map((load) => load.stop()));
  }
  console.log(
    `calls answered while the gateways rolled: ${loads.map(({ answeredBy }) => answeredBy.length).join(' and ')}`,
  );
  expect(loads.map(({ failures }) => failures)).toEqual([[], []]);
});

test('calls fail over to the peer when the local pods are gone', async () => {
  const [local] = await westShop.untilRolledOut('api');
  await reader.follow('5.');
  await works({ ...fromWeb(FAILS_OVER), to: () => local });
  await westShop.kubectl('scale', 'deployment/api', '--replicas=0');
  await eventually(async () => expect(await westShop.podsOf('api')).toEqual([]), PATIENCE);
  expect(await works(fromWeb(FAILS_OVER))).toContain('by failover');

  const { stdout } = await laptop(edges, '--context=west', '-A', '-o', 'json');
  expect.soft(stdout).toMatch(/"peer": ?"east"/);
  console.log(stdout);
});

test('trace agrees with calls that arrive, and alone says what only the peer knows', async () => {
  expect(await works(fromWeb(AT_SERVICE))).toContain(`dials the peer east at ${loadBalancerIp(0)}:443`);
  expect(await works(fromWeb(AT_UPSTREAM))).toContain('the intention web--shop of the peer west => api allows');
  const { arrives: verdict, steps } = await traced(fromWeb(AT_SERVICE), false);
  expect([verdict, steps.find(({ id }) => id === 'intention').remedy]).toEqual([
    null,
    expect.stringContaining('--peer-context'),
  ]);
});

test.for([
  ['the peer', 'east', 'api', /no intention allows web--shop of the peer west/],
  ['this cluster', 'west', 'api-east', /no intention allows web.shop to call api-east/],
] as const)('trace finds a missing intention of %s, and its manifest mends it', async ([, context, name, says]) => {
  await kubectl(context, `-n shop delete serviceintentions ${name}`);
  const manifest = await stopsAt(fromWeb(AT_SERVICE), 'intention', says);
  await { east, west }[context].cluster.kubectl(['apply', '-f', '-'], manifest);
  await works(fromWeb(AT_SERVICE));
});

test('trace finds that the service is not exported', async () => {
  await kubectl('east', '-n consul delete exportedservices default');
  expect(await stopsAt(fromWeb(AT_UPSTREAM), 'route', /does not export api/, false)).toContain('ExportedServices');
  await reader.follow('3.');
  await works(fromWeb(AT_UPSTREAM));
});

test("trace finds that the peer's pods are unready, which the caller's proxy does not see", async () => {
  await eastShop.exec(api, 'touch', UNREADY_FILE);
  expect(await stopsAt(fromWeb(AT_SERVICE), 'instances', /0 of 1 instances/, false)).toContain('Make its pods ready');
  await eastShop.exec(api, 'rm', UNREADY_FILE);
  await works(fromWeb(AT_SERVICE));
});

test('calls and the peering recover after a gateway is killed', async () => {
  const [killed] = await gatewayPods(east.cluster, GATEWAY);
  await signalContainer(east.cluster, killed, 'consul-dataplane', 'SIGKILL');
  // No other takes its place at first, so that the outage can be looked at.
  await kubectl('east', '-n consul scale deployment/consul-mesh-gateway --replicas=0');
  await kubectl('east', `-n consul delete pod ${killed.metadata.name} --force --ignore-not-found`);
  await untilState('west', 'peeringdialer/east', 'FAILING');
  expect(await stopsAt(fromWeb(AT_SERVICE), 'route', /no mesh gateway/)).toContain('scaled to zero');
  await kubectl('east', '-n consul scale deployment/consul-mesh-gateway --replicas=1');
  await untilGatewayRolledOut(east.cluster, GATEWAY);
  await untilState('west', 'peeringdialer/east', 'ACTIVE');
  await works(fromWeb(AT_SERVICE));
});

test('calls recover after the peering is made again', async () => {
  await kubectl('east', '-n consul delete peeringacceptor west');
  await untilState('west', 'peeringdialer/east', 'TERMINATED');
  expect(await stopsAt(fromWeb(AT_SERVICE), 'route', /is TERMINATED/)).toContain('peering-version');
  await reader.follow('2.', 'Peer again', 'Copy the token');
  for (const call of [fromWeb(AT_SERVICE), fromWeb(FAILS_OVER), fromApi(BACK_OVER_HTTP)]) await works(call);
});

test("without mode: local a caller dials the peer's gateway itself, and doctor says what that costs", async () => {
  await kubectl('east', '-n consul delete proxydefaults global');
  await eventually(
    async () => expect(await works(fromApi(BACK_OVER_HTTP))).toContain('the proxy of pod api dials'),
    SOON,
  );
  expect((await laptop(doctor, '--context=east', '--check=peering')).stdout).toContain('mode: local');
});

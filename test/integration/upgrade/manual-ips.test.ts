import { describe, expect, it, type TestContext } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { serviceNamed } from '../../support/injection.ts';
import { type Cluster, NEVER, shareServers } from '../controller/fixture.ts';
import { ASSIGN_PATH, CHAIN_PATH, virtualIpLists } from '../controller/virtual-ip-lists.ts';

const newCluster = shareServers();

const SIDE = { 'rollouts-pod-template-hash': 'blue' };
const OWN_ENTRIES = {
  none: () => [],
  defaults: () => [{ Kind: 'service-defaults', Protocol: 'http' }],
  all: () => [
    { Kind: 'service-defaults', Protocol: 'http' },
    { Kind: 'service-resolver', ConnectTimeout: '7s', Subsets: { v1: { OnlyPassing: true } }, Meta: { team: 'a' } },
    { Kind: 'service-splitter', Splits: [{ Weight: 100 }] },
    { Kind: 'service-router', Routes: [{ Match: { HTTP: { PathPrefix: '/a' } }, Destination: { NumRetries: 2 } }] },
  ],
};

async function setUp(test: TestContext) {
  const c = await newCluster(test);
  test.skip(!c.consul.atLeast(1, 16), 'Consul has had manual virtual IPs since 1.16');
  const name = `shop-${c.id.slice(0, 8)}`;
  const assign = async (Service: string, ip: string) =>
    expect(await c.consul.ok('PUT', ASSIGN_PATH, { Service, ManualVIPs: [ip] })).toMatchObject({ Found: true });
  return { c, name, lists: virtualIpLists(c), assign };
}

const runPod = (c: Cluster, app: string) => c.runPod(app, { app, annotations: {}, args: [], labels: { app, ...SIDE } });

/** Every config entry whose name begins so, without its indexes. */
async function entriesOf({ consul }: Cluster, name: string) {
  const kinds = ['defaults', 'resolver', 'splitter', 'router'];
  const all = await Promise.all(kinds.map((kind) => consul.ok('GET', `/v1/config/service-${kind}`)));
  return all
    .flat()
    .filter(({ Name }) => Name.startsWith(name))
    .map((entry) => ({ ...entry, ModifyIndex: undefined }));
}

/** Follows the name's chain with blocking queries, as a running proxy does. Gives the manual IPs that it last heard of. */
async function runningProxy({ consul }: Cluster, name: string, test: TestContext) {
  const stopping = new AbortController();
  test.onTestFinished(() => stopping.abort());
  let heard: string[] = [];
  const ask = async (index: string | null) => {
    const url = `${consul.url}${CHAIN_PATH}${name}?index=${index}&wait=10m`;
    const answer = await fetch(url, { headers: { 'x-consul-token': consul.token! }, signal: stopping.signal });
    heard = ((await answer.json()) as any).Chain.ManualVirtualIPs ?? [];
    return answer.headers.get('x-consul-index');
  };
  const follow = async (index: string | null): Promise<never> => follow(await ask(index));
  follow(await ask('0')).catch(() => {});
  return () => heard;
}

const proxiesOf = async ({ consul }: Cluster, name: string) => consul.ok('GET', `/v1/catalog/connect/${name}`);
const directIps = async (c: Cluster, name: string) =>
  (await proxiesOf(c, name))
    .filter((each) => each.ServiceProxy.TransparentProxy?.DialedDirectly)
    .map((each) => each.ServiceAddress);
const virtualIps = async (c: Cluster, name: string) =>
  (await proxiesOf(c, name)).flatMap((each) => each.ServiceTaggedAddresses?.virtual?.Address ?? []);

/** A registered pod, and a preview Service that an earlier release has made a manual virtual IP. No controller runs. */
async function withManualPreview(test: TestContext, entries: object[]) {
  const { c, name, lists, assign } = await setUp(test);
  for (const entry of entries) await c.consul.ok('PUT', '/v1/config', { ...entry, Name: name });
  await c.createService(name, { app: name });
  const pod = await runPod(c, name);
  const first = await c.startController();
  await c.becomes(pod, 'passing');
  await first.stop();
  const { clusterIP } = (await c.createService('preview', { app: name, ...SIDE })).spec;
  await assign(name, clusterIP);
  const heard = await runningProxy(c, name, test);
  expect(heard()).toEqual([clusterIP]);
  const before = await entriesOf(c, name);
  const untilDone = () =>
    eventually(async () =>
      expect({ direct: await directIps(c, name), heard: heard(), entries: await entriesOf(c, name) }).toEqual({
        direct: [clusterIP],
        heard: [],
        entries: before,
      }),
    );
  return { c, name, lists, untilDone };
}

/** Lets a controller change a list of manual virtual IPs, and stops it at its next call about a config entry. */
async function stopAfterUnassigning(c: Cluster, lists: ReturnType<typeof virtualIpLists>) {
  let [hasUnassigned, isStuck] = [false, false];
  lists.fault = ({ path }) => {
    hasUnassigned ||= path === ASSIGN_PATH;
    if (!hasUnassigned || !/^\/v1\/config\/service-resolver\/./.test(path)) return undefined;
    isStuck = true;
    return new Promise(() => {});
  };
  const leader = await c.startController();
  await eventually(() => expect(isStuck).toBe(true));
  await leader.stop();
  lists.fault = () => undefined;
}

// One at a time, as any write of a config entry may wake another test's watch.
describe.for(['none', 'defaults', 'all'] as const)('a name whose config entries are: %s', (which) => {
  it('turns its manual virtual IP direct once running proxies have forgotten it, and its entries stay', async (test) => {
    const { c, untilDone } = await withManualPreview(test, OWN_ENTRIES[which]());
    await c.startController({ sweepInterval: NEVER });
    await untilDone();
  });

  it('has that finished by the next leader, if one stops half-way', async (test) => {
    const { c, name, lists, untilDone } = await withManualPreview(test, OWN_ENTRIES[which]());
    await stopAfterUnassigning(c, lists);
    expect([await lists.of(name), await directIps(c, name)]).toEqual([[], []]);
    await c.startController({ sweepInterval: NEVER });
    await untilDone();
  });
});

it('a sweep withdraws a manual virtual IP that consul-k8s makes of a direct address', async (test) => {
  const { c, name, lists, assign } = await setUp(test);
  await c.createService(name, { app: name });
  const { clusterIP } = (await c.createService('preview', { app: name, ...SIDE })).spec;
  await runPod(c, name);
  await c.startController();
  await eventually(async () => expect(await directIps(c, name)).toEqual([clusterIP]));
  await assign(name, clusterIP);
  await eventually(async () => expect([await lists.of(name), await directIps(c, name)]).toEqual([[], [clusterIP]]));
});

it('sweep --before-rollback hands back a preview of the live side, and not one of held pods', async (test) => {
  const { c, name, lists } = await setUp(test);
  await c.createService(name, { app: name });
  const live = await runPod(c, name);
  const held = await c.runPod('green', { app: name, annotations: {}, args: [], labels: { side: 'green' } });
  const preview = async (service: string, selector: object, { ip, metadata: { uid } }) => {
    const { spec } = await c.createService(service, selector);
    await c.cp.ok('POST', `/apis/discovery.k8s.io/v1/namespaces/${c.namespace}/endpointslices`, {
      metadata: { name: service, labels: { 'kubernetes.io/service-name': service } },
      addressType: 'IPv4',
      endpoints: [{ addresses: [ip], targetRef: { uid } }],
      ports: [{ port: 8080 }],
    });
    return spec.clusterIP;
  };
  const [blue, green] = [await preview('blue', SIDE, live), await preview('green', { side: 'green' }, held)];
  const controller = await c.startController();
  await eventually(async () => expect(await directIps(c, name)).toHaveLength(2));
  await c.becomes(live, 'passing');
  // Beside a held pod, the main Service's address begins as an address entry too, which would be handed back.
  await eventually(async () => {
    const entries = (await proxiesOf(c, name)).filter(({ Node }) => Node.startsWith('service-addresses-virtual'));
    expect([entries.length, (await virtualIps(c, name)).length > 0]).toEqual([2, true]);
  });
  await controller.stop();

  await c.cp.grant('default', 'operator', [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] }]);
  const KUBECONFIG = await c.cp.kubeconfigWith(
    await c.cp.accountToken('default', 'operator'),
    'default',
    c.kubeProxy.url,
  );
  const env = { KUBECONFIG, CONSUL_HTTP_ADDR: c.consul.url, CONSUL_HTTP_TOKEN: c.consul.token! };
  const sweep = (...args: string[]) => runCli(['sweep', '--before-rollback', ...args], { env });
  expect(await sweep()).toMatchObject({ status: 1, stderr: expect.stringContaining('pause the controller') });
  for (const { metadata } of (await c.cp.ok('GET', '/api/v1/configmaps?labelSelector=consul-injector/route')).items)
    await c.cp.ok('DELETE', `/api/v1/namespaces/${metadata.namespace}/configmaps/${metadata.name}`);
  expect(await sweep('--dry-run')).toMatchObject({
    stderr: '',
    stdout: expect.stringContaining(`would make ${blue} `),
  });
  expect(await lists.of(name)).toEqual([]);
  const heard = await runningProxy(c, name, test);
  expect(await sweep()).toMatchObject({ status: 0, stderr: '' });
  const handedBack = [...new Set<string>([blue, ...(await virtualIps(c, name))])].sort();
  expect(handedBack).toHaveLength(2);
  await eventually(async () => expect([heard().toSorted(), await directIps(c, name)]).toEqual([handedBack, [green]]));
});

describe('a name with no pods', () => {
  it('loses a manual virtual IP that leads nowhere', async (test) => {
    const { c, name, assign } = await setUp(test);
    await c.consul.ok('PUT', '/v1/config', {
      Kind: 'service-intentions',
      Name: name,
      Sources: [{ Name: 'web', Action: 'allow' }],
    });
    await assign(name, '10.0.99.9');
    const heard = await runningProxy(c, name, test);
    expect(heard()).toEqual(['10.0.99.9']);
    await c.startController();
    await eventually(async () => expect([heard(), await entriesOf(c, name)]).toEqual([[], []]));
  });

  it.for([false, true])(
    'keeps one with a failover until another name needs it (a leader stops half-way: %s)',
    async (stops, test) => {
      const { c, name, lists, assign } = await setUp(test);
      const newcomer = `new-${name}`;
      await c.consul.ok('PUT', '/v1/config', {
        Kind: 'service-resolver',
        Name: name,
        Failover: { '*': { Targets: [{ Service: 'spare' }] } },
      });
      const { clusterIP } = (
        await c.cp.ok('POST', `${c.home}/services`, serviceNamed(newcomer, { selector: { app: newcomer } }))
      ).spec;
      await assign(name, clusterIP);
      const [heard, before] = [await runningProxy(c, name, test), await entriesOf(c, name)];
      const first = await c.startController();
      await first.swept();
      await first.stop();
      expect(await lists.of(name)).toEqual([clusterIP]);

      await runPod(c, newcomer);
      if (stops) {
        await stopAfterUnassigning(c, lists);
        expect(await virtualIps(c, newcomer)).toEqual([]);
      }
      await c.startController({ sweepInterval: NEVER });
      await eventually(async () => expect(await virtualIps(c, newcomer)).toEqual([clusterIP]));
      expect([heard(), await entriesOf(c, name)]).toEqual([[], before]);
    },
  );
});

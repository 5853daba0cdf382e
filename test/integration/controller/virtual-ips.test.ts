import { expect, it } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { serviceNamed } from '../../support/injection.ts';
import { type Cluster, NEVER, shareServers } from './fixture.ts';
import { ASSIGN_PATH, answerWith, CHAIN_PATH, virtualIpLists } from './virtual-ip-lists.ts';

const newCluster = shareServers();

/** A redirected pod of the account `name`, that a Service with the selector `role: name` puts in rotation. */
const runPod = (c: Cluster, name: string) =>
  c.runPod(name, { app: name, annotations: {}, args: [], labels: { role: name } });

/** The paths that each finished sweep has read. */
function readsBySweep({ consulProxy }: Cluster) {
  const sweeps: string[][] = [];
  for (const { method, path } of consulProxy.calls) {
    if (path === '/v1/catalog/nodes') sweeps.push([]);
    if (method === 'GET' && !path.startsWith('/v1/status/')) sweeps.at(-1)?.push(path);
  }
  return sweeps.slice(0, -1);
}

const listsReadByLastTwoSweeps = (c: Cluster) =>
  readsBySweep(c)
    .slice(-2)
    .map((paths) => paths.filter((path) => path.startsWith(CHAIN_PATH)).length);

it.concurrent.for(['deleted', 'reused'])(
  "Consul's list of a name's virtual IPs is written only when it differs, and loses one that is %s",
  async (name, test) => {
    const c = await newCluster(test);
    const lists = virtualIpLists(c);
    let swapping: Promise<undefined> | undefined;
    lists.fault = () => swapping;
    // Consul keeps the list of a name that has no instance only while the name has a config entry.
    await c.consul.ok('PUT', '/v1/config', { Kind: 'service-resolver', Name: name });
    const { clusterIP } = (await c.createService(name, { app: name })).spec;
    const pod = await c.runPod('vip-1', { app: name, args: [] });
    const controller = await c.startController();
    await eventually(async () => expect(await lists.of(name)).toEqual([clusterIP]));
    await c.removePod(pod);
    await c.becomes(pod);
    await controller.swept();
    await controller.swept();
    expect(await lists.of(name)).toEqual([clusterIP]);
    expect(c.consulProxy.writes().filter(({ path }) => path === ASSIGN_PATH)).toHaveLength(1);
    const swap = async () => {
      await c.cp.ok('DELETE', `${c.home}/services/${name}`);
      if (name === 'reused') {
        await eventually(() => c.cp.ok('POST', `${c.home}/services`, serviceNamed('other', { clusterIP })));
      }
      return undefined;
    };
    await (swapping = swap());
    await eventually(async () => expect(await lists.of(name)).toEqual([]));
    await eventually(async () =>
      expect(await controller.metric('consul_writes_total', { operation: 'refresh-callers' })).toBe(1),
    );
  },
);

it.concurrent('a name keeps its IPv4 virtual IP where Consul refuses IPv6 ones, and has both where it does not', async (test) => {
  const c = await newCluster(test);
  const lists = virtualIpLists(c);
  let takesIpv6 = false;
  let skewMs = 0;
  // The API server of the tests has no IPv6 range, and no one Consul both refuses and takes such an address.
  const services = [
    ['both', '10.0.99.1'],
    ['both-v6', 'fd00::1'],
  ].map(([name, clusterIP]) => ({
    metadata: { namespace: c.namespace, name, uid: name, resourceVersion: '1' },
    spec: { ...serviceNamed(name).spec, selector: { role: 'both' }, clusterIP },
  }));
  c.kubeProxy.fault = ({ path, query }) => {
    if (path !== '/api/v1/services') return undefined;
    return `${query}`.includes('watch')
      ? new Promise(() => {})
      : answerWith({ metadata: { resourceVersion: '1' }, items: services });
  };
  lists.fault = ({ path, body }) =>
    path === ASSIGN_PATH && !takesIpv6 && body.includes('::') ? answerWith('not a valid IPv4 address', 500) : undefined;
  await runPod(c, 'both');
  await c.startController({ skewMs: () => skewMs });
  await eventually(async () => expect(await lists.of('both')).toEqual(['10.0.99.1']));
  const [first] = c.consulProxy.writes().filter(({ path }) => path === ASSIGN_PATH);
  expect(JSON.parse(first.body).ManualVIPs).toEqual(['10.0.99.1', 'fd00::1']);
  takesIpv6 = true;
  skewMs = 11 * 60_000;
  await eventually(async () => expect(await lists.of('both')).toEqual(['10.0.99.1', 'fd00::1']));
});

it("an idle sweep reads 50 names' virtual IPs, and comes round to a list that was changed in Consul", async (test) => {
  const c = await newCluster(test);
  const lists = virtualIpLists(c);
  const names = Array.from({ length: 60 }, (_, n) => `many-${n}`);
  const addresses = await Promise.all(
    names.map(async (name) => {
      const { spec } = await c.createService(name, { role: name });
      await runPod(c, name);
      return [spec.clusterIP];
    }),
  );
  const untilEachIsListed = () =>
    eventually(async () => expect(await Promise.all(names.map((name) => lists.of(name)))).toEqual(addresses));
  const controller = await c.startController();
  await untilEachIsListed();
  await controller.swept();
  await controller.swept();
  await eventually(() => expect(listsReadByLastTwoSweeps(c)).toEqual([50, 50]));
  // Beside those: the servers' version, the nodes, the tokens, and two reads for the one node.
  expect(readsBySweep(c).at(-1)).toHaveLength(50 + 5);

  await Promise.all(names.map((name) => lists.clear(name)));
  await untilEachIsListed();
});

it("a sweep's duration includes its reads of virtual IPs", async (test) => {
  const c = await newCluster(test);
  const lists = virtualIpLists(c);
  await c.createService('slow', { role: 'slow' });
  await runPod(c, 'slow');
  let skewMs = 0;
  const controller = await c.startController({ skewMs: () => skewMs });
  await eventually(async () => expect(await lists.of('slow')).toHaveLength(1));
  await controller.swept();
  lists.fault = ({ path }) => {
    if (path.startsWith(CHAIN_PATH)) skewMs += NEVER;
    return undefined;
  };
  await eventually(async () => expect(await controller.metric('sweep_duration_seconds')).toBeGreaterThan(3600));
});

it('an idle sweep reads the virtual IPs once for a name whose addresses Consul sorts in another way', async (test) => {
  const c = await newCluster(test);
  const lists = virtualIpLists(c);
  for (const name of ['sorted', 'z', 'a']) await c.createService(name, { role: 'sorted' });
  await runPod(c, 'sorted');
  const controller = await c.startController();
  await eventually(async () => expect(await lists.of('sorted')).toHaveLength(3));
  await controller.swept();
  await eventually(() => expect(listsReadByLastTwoSweeps(c)).toEqual([1, 1]));
});

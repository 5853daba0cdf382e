import { describe, expect, it } from 'vitest';
import { startConsul } from '../../support/consul.ts';
import { routingConditionOf } from '../../../src/mesh/pods/routing-condition.ts';
import { eventually } from '../../support/eventually.ts';
import { type Cluster, NEVER, shareServers } from './fixture.ts';

const newCluster = shareServers();
const RECORD = 'consul-injector/record';

const renamed = (record: string, ...names: string[]) =>
  JSON.stringify({ ...JSON.parse(record), services: names.map((name) => ({ name, port: 8080 })) });
const forge =
  (...names: string[]) =>
  ({ metadata: { annotations } }) => {
    annotations[RECORD] = renamed(annotations[RECORD], ...names);
  };
const virtualOf = async (c: Cluster, pod) =>
  (await c.instances(pod)).map(({ TaggedAddresses }) => TaggedAddresses?.virtual?.Address);

describe.concurrent('a pod in the catalog', () => {
  it('is followed from its start to its end, with five writes and no sweep', async (test) => {
    const c = await newCluster(test);
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    const pod = await c.createPod('web-1');
    await c.report(pod);
    await c.becomes(pod, 'critical');
    expect(await c.instances(pod)).toMatchObject([
      { Service: 'web', Address: pod.ip, Port: 8080, Meta: { 'k8s-cluster-id': c.id, 'pod-name': 'web-1' } },
      { Kind: 'connect-proxy', Port: 20000, Proxy: { DestinationServiceName: 'web', LocalServicePort: 8080 } },
    ]);
    await eventually(async () => expect(await c.gate(pod)).toBe('True'));
    const takesCalls = async () => routingConditionOf(await c.readPod(pod))?.status;
    expect(await takesCalls(), 'an early gate does not say that the pod is in rotation').toBeUndefined();
    expect((await c.eventOf(pod, 'Registered')).message).toBe('Registered in Consul as web');

    const token = await c.login(pod);
    await c.report(pod, { ready: true });
    await eventually(async () => expect(await takesCalls()).toBe('True'));
    expect(await c.health(pod)).toEqual(['passing', 'passing']);

    await c.terminatePod(pod);
    await c.becomes(pod, 'critical');
    expect(await c.tokens()).toEqual([token]);

    await c.removePod(pod);
    await c.becomes(pod);
    await eventually(async () => expect(await c.tokens()).toEqual([]));
    expect(c.consulProxy.writes().map(({ path }) => path)).toEqual([
      ...Array(4).fill('/v1/catalog/register'),
      '/v1/txn',
      `/v1/acl/token/${token}`,
    ]);
  });

  it('costs no write while idle, nor when the controller restarts', async (test) => {
    const c = await newCluster(test);
    await c.createService('web', { app: 'web' });
    const annotations = {
      'connect-service-upstreams': 'db:1234,cache:1235:dc2,prepared_query:geo:1236',
      'service-tags': 'b,a,$POD_NAME',
      'service-meta-zone': 'z',
      'service-meta-10': 'ten',
      'proxy-config-map': '{"z":1,"a":{"y":[1.5,{"b":true}],"x":""},"protocol":"http"}',
      'enable-metrics': 'true',
    };
    const probe = { httpGet: { path: '/ok', port: 8080 } };
    const containers = [{ name: 'app', image: 'web', ports: [{ containerPort: 8080 }], readinessProbe: probe }];
    const pods = [
      await c.runPod('web-1', { annotations, args: [], spec: { containers } }),
      await c.runPod('portless', { app: 'job', spec: { containers: [{ name: 'app', image: 'job' }] } }),
    ];
    for (const pod of pods) await c.login(pod);
    const nodeMeta: [string, string][] = [['team', 'shop']];
    const first = await c.startController({ nodeMeta });
    for (const pod of pods) await eventually(async () => expect(await c.gate(pod)).toBe('True'));
    await first.swept();
    expect((await c.instances(pods[0]))[1].Proxy.Upstreams).toHaveLength(3);
    expect(c.consulProxy.writes()).toHaveLength(4);
    // A role for each of the two names, and the one that says that they are there.
    await eventually(() => expect(c.roleWrites()).toHaveLength(3));
    await first.swept();
    await first.stop();

    c.consulProxy.calls.length = 0;
    c.kubeProxy.calls.length = 0;
    const second = await c.startController({ nodeMeta });
    await second.swept();
    await second.swept();
    expect([c.consulProxy.writes(), c.roleWrites()]).toEqual([[], []]);
    expect(c.kubeProxy.writes().filter(({ path }) => !path.includes('/events'))).toEqual([]);
    expect([await second.metric('pods'), await second.metric('pods_not_registered')]).toEqual([2, 0]);
  });

  it('leaves when its Job finishes, though the Pod remains', async (test) => {
    const c = await newCluster(test);
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    const pod = await c.runPod('migrate', { annotations: {} });
    await c.login(pod);
    await eventually(async () => expect(await c.gate(pod)).toBe('True'));
    expect((await c.instances(pod))[0]).toMatchObject({
      Meta: { 'outbound-only': 'true' },
      check: { Status: 'critical' },
    });
    await c.setStatus(pod, { phase: 'Succeeded' });
    await c.eventOf(pod, 'Deregistered');
    await c.eventOf(pod, 'TokenDeleted');
    expect([await c.instances(pod), await c.tokens()]).toEqual([[], []]);
  });

  it('turns critical when its node is lost, and goes two minutes after its grace period', async (test) => {
    const c = await newCluster(test);
    let skewMs = 0;
    const controller = await c.startController({ skewMs: () => skewMs });
    const pod = await c.runPod('web-1', { spec: { terminationGracePeriodSeconds: 600 } });
    await c.becomes(pod, 'passing');
    await c.setStatus(pod, { conditions: [{ type: 'Ready', status: 'False' }] });
    await c.becomes(pod, 'critical');
    await c.terminatePod(pod);
    skewMs = 600_000;
    await controller.swept();
    expect(await c.health(pod)).toHaveLength(2);
    skewMs = 730_000;
    await c.becomes(pod);
  });

  it('is not registered anew once it is terminating', async (test) => {
    const c = await newCluster(test);
    const controller = await c.startController();
    const pod = await c.runPod('web-1', { spec: { terminationGracePeriodSeconds: 600 } });
    await c.becomes(pod, 'passing');
    await c.terminatePod(pod);
    await c.becomes(pod, 'critical');
    await c.consul.ok('PUT', '/v1/catalog/deregister', { Node: c.nodeOf(pod) });
    await controller.swept();
    expect(await c.instances(pod)).toEqual([]);
  });

  it('is removed although our registration arrives after its end', async (test) => {
    const c = await newCluster(test);
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    let release = () => {};
    const released = new Promise<undefined>((resolve) => (release = () => resolve(undefined)));
    c.consulProxy.fault = ({ method }) => (method === 'PUT' ? released : undefined);
    const pod = await c.runPod('web-1');
    await eventually(() => expect(c.consulProxy.writes()).toHaveLength(1));
    await c.removePod(pod);
    release();
    await eventually(() => expect(c.consulProxy.writes().at(-1)?.path).toBe('/v1/txn'));
    await c.becomes(pod);
  });

  it('stays out of rotation while its hook runs with no deletion, and returns when its sandbox restarts', async (test) => {
    const c = await newCluster(test);
    const pod = await c.runPod('web-1', { spec: { terminationGracePeriodSeconds: 600 } });
    const sweeping = await c.startController();
    await c.becomes(pod, 'passing');
    const Output = `Pod "${c.namespace}/web-1" is terminating`;
    const Checks = (await c.instances(pod)).map(({ check: { CheckID, Name, ServiceID } }) => {
      return { CheckID, Name, ServiceID, Status: 'critical', Output };
    });
    await c.consul.ok('PUT', '/v1/catalog/register', { Node: c.nodeOf(pod), SkipNodeUpdate: true, Checks });
    await sweeping.swept();
    expect(await c.health(pod)).toEqual(['critical', 'critical']);
    await sweeping.stop();

    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    for (const { ServiceID } of Checks) {
      await c.consul.ok('PUT', '/v1/catalog/deregister', { Node: c.nodeOf(pod), ServiceID });
    }
    await c.report(pod, { ready: true, restarts: 1 });
    await c.becomes(pod, 'passing');
  });

  it("gets its Node's locality where Consul knows the field, and the node meta of the flags", async (test) => {
    const c = await newCluster(test);
    const labels = { 'topology.kubernetes.io/region': 'eu', 'topology.kubernetes.io/zone': 'eu-1' };
    await c.cp.ok('POST', '/api/v1/nodes', { metadata: { name: c.namespace, labels } });
    const pod = await c.runPod('web-1', { node: c.namespace });
    const first = await c.startController({ nodeMeta: [['team', 'shop']] });
    await c.becomes(pod, 'passing');
    expect(await c.nodes()).toMatchObject([{ Address: '192.0.2.1', Meta: { team: 'shop', 'synthetic-node': 'true' } }]);
    await first.stop();

    const second = await c.startController({ nodeMeta: [['rack', '7']] });
    await second.swept(0);
    const [{ Meta }] = await c.nodes();
    expect([Meta.team, Meta.rack]).toEqual([undefined, '7']);

    const newer = { status: 200, body: JSON.stringify([{ ServiceID: 'consul', ServiceMeta: { version: '1.21.0' } }]) };
    c.consulProxy.fault = ({ path }) => (path === '/v1/catalog/service/consul' ? newer : undefined);
    const localities = () => c.consulProxy.writes().map(({ body }) => JSON.parse(body).Service?.Locality);
    await eventually(() => expect(localities()).toContainEqual({ Region: 'eu', Zone: 'eu-1' }));
  });

  it('is registered with ACLs off, and warned when a Service of another name comes late', async (test) => {
    const consul = await startConsul();
    test.onTestFinished(() => consul.stop());
    const c = await newCluster(test, consul);
    const controller = await c.startController();
    const pod = await c.runPod('web-1', { annotations: {} });
    await c.becomes(pod, 'critical');
    await c.createService('shop', { app: 'web' });
    await c.becomes(pod, 'passing');
    expect((await c.eventOf(pod, 'ServiceNameDiffers')).message).toMatch(/named web before Service shop/);
    await controller.swept();
    expect(c.consulProxy.calls.filter(({ path }) => path.includes('/acl/'))).toEqual([]);
  });
});

describe.concurrent('a forged record', () => {
  it.for([
    ['another service', ['billing'], /service "billing", but its service account is "web"/],
    ['a proxy', ['web', 'db-sidecar-proxy'], /"db-sidecar-proxy", a name that is kept/],
    ['default', ['default'], /"default", which no pod may be/],
    ['a second service with no account', ['web', 'billing'], /"billing", but its namespace has no service acc/],
  ] as const)('that names %s is refused', async ([, names, message], test) => {
    const c = await newCluster(test);
    const controller = await c.startController();
    const pod = await c.runPod('web-1', { tamper: forge(...names) });
    expect(await c.eventOf(pod, 'RegistrationRefused')).toMatchObject({
      type: 'Warning',
      message: expect.stringMatching(message),
    });
    await controller.swept();
    expect([c.consulProxy.writes(), await c.gate(pod)]).toEqual([[], undefined]);
    expect(await controller.metric('pods_not_registered')).toBe(1);
  });

  it("that names Consul's servers is refused with ACLs off too", async (test) => {
    const consul = await startConsul();
    test.onTestFinished(() => consul.stop());
    const c = await newCluster(test, consul);
    await c.startController();
    const pod = await c.runPod('web-1', { tamper: forge('consul') });
    expect((await c.eventOf(pod, 'RegistrationRefused')).message).toMatch(/"consul", a name that is kept/);
    expect(c.consulProxy.writes()).toEqual([]);
  });

  it('is no bar to a second service whose account exists', async (test) => {
    const c = await newCluster(test);
    await c.cp.createAccount(c.namespace, 'admin');
    await c.startController();
    const pod = await c.runPod('web-1', { tamper: forge('web', 'admin') });
    await eventually(async () => expect(await c.health(pod)).toEqual(Array(4).fill('passing')));
  });

  it.for([
    ['renamed', (record: string) => ({ annotations: { [RECORD]: renamed(record, 'billing') } })],
    ['damaged', () => ({ annotations: { [RECORD]: '{' } })],
    ['removed with the label', () => ({ annotations: { [RECORD]: null }, labels: null })],
  ] as const)('%s in a running pod changes no entry, and health still follows', async ([, edit], test) => {
    const c = await newCluster(test);
    await c.startController();
    const pod = await c.runPod('web-1');
    const token = await c.login(pod);
    await c.becomes(pod, 'passing');
    await c.patchPod(pod, { metadata: edit(pod.metadata.annotations[RECORD]) });
    await c.eventOf(pod, 'RegistrationRefused');
    await c.report(pod, { initialised: true });
    await c.becomes(pod, 'critical');
    expect([(await c.instances(pod))[0].Service, await c.tokens()]).toEqual(['web', [token]]);
    await c.removePod(pod);
    await c.becomes(pod);
  });
});

describe.concurrent('as Services change', () => {
  it('a blue-green switch keeps the name, the instances and the token', async (test) => {
    const c = await newCluster(test);
    await c.createService('blue', { app: 'web' });
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    const pod = await c.runPod('web-1', { annotations: {} });
    const token = await c.login(pod);
    await c.becomes(pod, 'passing');
    const identify = async () =>
      (await c.instances(pod)).map(({ ID, Service, CreateIndex }) => [ID, Service, CreateIndex]);
    const before = await identify();
    await c.createService('green', { app: 'web' });
    await c.cp.ok('DELETE', `${c.home}/services/blue`);
    await eventually(async () => expect((await c.instances(pod))[1].Meta['k8s-service-name']).toBe('green'));
    expect([await identify(), await c.tokens(), await c.health(pod)]).toEqual([
      before,
      [token],
      ['passing', 'passing'],
    ]);
  });

  it('a ClusterIP passes from name to name, and is never the address of two', async (test) => {
    const c = await newCluster(test);
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    const spec = { terminationGracePeriodSeconds: 600 };
    const [blue, leaving, green, shop] = [
      await c.runPod('blue-1', { app: 'blue', args: [] }),
      await c.runPod('blue-2', { app: 'blue', args: [], spec }),
      await c.runPod('green-1', { app: 'green', args: [] }),
      await c.runPod('shop-1', { app: 'shop', args: [] }),
    ];
    const select = (pod, live: string | null) => c.patchPod(pod, { metadata: { labels: { live } } });
    await Promise.all([select(blue, 'yes'), select(leaving, 'yes')]);
    const { clusterIP: ip } = (await c.createService('shop', { live: 'yes' })).spec;
    const has = (pod, address?: string) =>
      eventually(async () => expect(await virtualOf(c, pod)).toEqual([address, address]));
    await Promise.all([has(blue, ip), has(leaving, ip)]);

    await select(green, 'yes');
    expect((await c.eventOf(green, 'AddressTaken')).message).toMatch(/leads to blue, not to green/);
    await c.terminatePod(leaving);
    await select(blue, null);
    await Promise.all([has(green, ip), has(blue), has(leaving)]);
    expect(await c.health(leaving)).toEqual(['critical', 'critical']);

    await select(shop, 'yes');
    await Promise.all([has(shop, ip), has(green)]);
    await c.cp.ok('DELETE', `${c.home}/services/shop`);
    await has(shop);

    const holders = new Map<string, string>();
    for (const { Service } of c.consulProxy.writes().map(({ body }) => JSON.parse(body))) {
      if (Service?.TaggedAddresses?.virtual) holders.set(Service.ID, Service.Service.replace('-sidecar-proxy', ''));
      else holders.delete(Service?.ID);
      expect(new Set(holders.values()).size).toBeLessThan(2);
    }
  });
});

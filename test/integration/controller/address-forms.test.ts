import { describe, expect, it } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import type { ProxiedCall } from '../../support/fault-proxy.ts';
import { endpoint, setEndpoints, slicesIn } from '../../support/services.ts';
import { formOf, type History, isCatalogWrite, readCatalog, recordCatalog } from './catalog-history.ts';
import { type Cluster, NEVER, shareServers } from './fixture.ts';
import {
  expectSettled,
  isRouteWrite,
  NOT_STICKY,
  runMeshed,
  STICKY,
  storedRoutes,
  twoReplicas,
  untilSettled,
} from './routes.ts';

const newCluster = shareServers();

const PODS_TO_DIRECT = ['pods', 'pods-and-entry', 'entry', 'direct'];
const DIRECT_TO_PODS = PODS_TO_DIRECT.toReversed();

/** A controller that acts only on events. */
async function startRecorded(c: Cluster, options: object = {}) {
  const history = await recordCatalog(c);
  const controller = await c.startController({ sweepInterval: NEVER, ...options });
  await controller.swept(0);
  return { history, controller };
}

const writeEntry = (c: Cluster, Kind: string, Name: string, fields: object) =>
  c.consul.ok('PUT', '/v1/config', { Kind, Name, ...fields });

describe.concurrent('an address', () => {
  it('goes from the pods to a direct entry and back, with a way to it after every write', async (test) => {
    const c = await newCluster(test);
    const { service } = await twoReplicas(c, 'cart');
    const { history } = await startRecorded(c);
    await c.patchService('cart', STICKY);
    await untilSettled(c, 'cart', { cart: 'direct' });
    await c.patchService('cart', NOT_STICKY);
    await untilSettled(c, 'cart', { cart: 'pods' });
    expect(await history.forms(service)).toEqual(['absent', ...PODS_TO_DIRECT, ...DIRECT_TO_PODS.slice(1)]);
    expect(await history.reached(service)).toEqual(['cart-1', 'cart-2']);
  });

  it('of a second Service is an entry, turns direct and back, and leaves with its Service', async (test) => {
    const c = await newCluster(test);
    await twoReplicas(c, 'mail');
    const { history } = await startRecorded(c);
    c.consulProxy.calls.length = 0;
    const second = await c.createService('second', { app: 'mail' });
    await untilSettled(c, 'mail', { mail: 'pods', second: 'entry' });
    await c.patchService('second', STICKY);
    await untilSettled(c, 'mail', { mail: 'pods', second: 'direct' });
    await c.patchService('second', NOT_STICKY);
    await untilSettled(c, 'mail', { mail: 'pods', second: 'entry' });
    await c.deleteService('second');
    await untilSettled(c, 'mail', { mail: 'pods' });
    expect(await history.forms(second)).toEqual(['absent', 'entry', 'direct', 'entry', 'absent']);
    expect(await history.reached(second)).toEqual(['mail-1', 'mail-2']);
    expect(c.consulProxy.writes().filter((call) => !isCatalogWrite(call))).toEqual([]);
  });

  it('turns direct only once every pod can tell its ports apart', async (test) => {
    const c = await newCluster(test);
    const { service, pods } = await twoReplicas(c, 'queue');
    const { history } = await startRecorded(c);
    const listeners = async () =>
      Promise.all(pods.map(async (pod) => !!(await c.instances(pod))[1].Proxy.Config?.envoy_public_listener_json));
    expect(await listeners()).toEqual([false, false]);
    let atEntry: boolean[] | undefined;
    history.fault = async ({ body }) => {
      if (body.includes(`"Address":"${service.spec.clusterIP}","Port":20000`)) atEntry ??= await listeners();
      return undefined;
    };
    await c.patchService('queue', {
      ports: [80, 5672].map((port) => ({ name: `p${port}`, port, targetPort: port === 80 ? 8080 : port })),
    });
    await untilSettled(c, 'queue', { queue: 'direct' });
    expect([await history.forms(service), atEntry]).toEqual([
      ['absent', ...PODS_TO_DIRECT],
      [true, true],
    ]);
  });

  it('stays virtual while one pod cannot be written, and turns back if its Service does meanwhile', async (test) => {
    const c = await newCluster(test);
    const { service, pods } = await twoReplicas(c, 'feed');
    const { history } = await startRecorded(c);
    history.fault = ({ body }) =>
      body.includes(pods[0].metadata.uid) ? { status: 500, body: 'disk fault' } : undefined;
    await c.patchService('feed', STICKY);
    await c.eventOf(pods[0], 'ConsulUpdateFailed');
    expect((await storedRoutes(c)).feed).toMatchObject({ phase: 'Changing' });
    await c.patchService('feed', NOT_STICKY);
    history.fault = () => undefined;
    await untilSettled(c, 'feed', { feed: 'pods' });
    const forms = await history.forms(service);
    expect(forms.slice(1).filter((form) => !['pods', 'pods-and-entry', 'entry'].includes(form))).toEqual([]);
  });

  it('is not held up by a pod that is terminating', async (test) => {
    const c = await newCluster(test);
    const { service, pods } = await twoReplicas(c, 'chat');
    const { history } = await startRecorded(c);
    await c.terminatePod(pods[0]);
    await c.becomes(pods[0], 'critical');
    await c.patchService('chat', STICKY);
    await untilSettled(c, 'chat', { chat: 'direct' });
    expect([await history.forms(service), await c.health(pods[0])]).toEqual([
      ['absent', ...PODS_TO_DIRECT],
      ['critical', 'critical'],
    ]);
  });

  it('moves onto the pods when its Service becomes the home', async (test) => {
    const c = await newCluster(test);
    let skewMs = 0;
    await twoReplicas(c, 'docs');
    const second = await c.createService('second', { app: 'docs' });
    const { history } = await startRecorded(c, { sweepInterval: 500, skewMs: () => skewMs });
    await untilSettled(c, 'docs', { docs: 'pods', second: 'entry' });
    await c.deleteService('docs');
    await untilSettled(c, 'docs', { second: 'entry' });
    skewMs = 61_000;
    await untilSettled(c, 'docs', { second: 'pods' });
    expect(await history.forms(second)).toEqual(['absent', 'entry', 'pods-and-entry', 'pods']);
  });

  it("follows the name's config entries: a failover keeps it virtual", async (test) => {
    const c = await newCluster(test);
    const { service } = await twoReplicas(c, 'bank', STICKY);
    const { history } = await startRecorded(c);
    await untilSettled(c, 'bank', { bank: 'direct' });
    await writeEntry(c, 'service-resolver', 'bank', { Failover: { '*': { Service: 'spare' } } });
    await untilSettled(c, 'bank', { bank: 'pods' });
    expect((await storedRoutes(c)).bank.settings.chain).toBe('several-targets');
    await c.consul.ok('DELETE', '/v1/config/service-resolver/bank');
    await untilSettled(c, 'bank', { bank: 'direct' });
    expect(await history.forms(service)).toEqual(['absent', ...DIRECT_TO_PODS, ...PODS_TO_DIRECT.slice(1)]);
  });

  it("is virtual while its Service's EndpointSlice has a pod outside the mesh", async (test) => {
    const c = await newCluster(test);
    const { service, pods } = await twoReplicas(c, 'mixed', STICKY);
    const endpointOf = ({ ip, metadata: { name, uid } }) =>
      endpoint(ip, true, { targetRef: { kind: 'Pod', name, uid } });
    const spec = { containers: [{ name: 'app', image: 'mixed' }] };
    const plain = await c.cp.ok('POST', `${c.home}/pods`, {
      metadata: { name: 'plain', labels: { app: 'mixed' } },
      spec,
    });
    await c.cp.ok('POST', slicesIn(c.namespace), {
      metadata: { name: 'mixed', labels: { 'kubernetes.io/service-name': 'mixed' } },
      addressType: 'IPv4',
      ports: [{ port: 8080 }],
      endpoints: pods.map(endpointOf),
    });
    const { history } = await startRecorded(c);
    await untilSettled(c, 'mixed', { mixed: 'direct' });
    await setEndpoints(c.cp, c.namespace, 'mixed', [...pods, { ...plain, ip: '10.244.9.9' }].map(endpointOf));
    await untilSettled(c, 'mixed', { mixed: 'pods' });
    await setEndpoints(c.cp, c.namespace, 'mixed', pods.map(endpointOf));
    await untilSettled(c, 'mixed', { mixed: 'direct' });
    expect(await history.forms(service)).toEqual(['absent', ...DIRECT_TO_PODS, ...PODS_TO_DIRECT.slice(1)]);
  });

  it('of each family is served for a dual-stack Service', async (test) => {
    const c = await newCluster(test);
    const { service } = await twoReplicas(c, 'both', { ipFamilyPolicy: 'RequireDualStack' });
    const [, second] = service.spec.clusterIPs;
    expect(second).toMatch(/^fd00:/);
    const { history } = await startRecorded(c);
    await untilSettled(c, 'both', { both: ['pods', 'entry'] });
    await c.patchService('both', STICKY);
    await untilSettled(c, 'both', { both: ['direct', 'direct'] });
    await c.patchService('both', { ipFamilyPolicy: 'SingleStack' });
    await untilSettled(c, 'both', { both: 'direct' });
    expect([await history.forms(service), await history.forms(service, second)]).toEqual([
      ['absent', ...PODS_TO_DIRECT],
      ['absent', 'entry', 'direct', 'absent'],
    ]);
  });
});

describe.concurrent('a Service with no pods', () => {
  it('leads to the resolver of its name, for as long as that exists', async (test) => {
    const c = await newCluster(test);
    const service = await c.createService('alias');
    const { history } = await startRecorded(c);
    expect(await storedRoutes(c)).toEqual({});
    await writeEntry(c, 'service-resolver', 'alias', { Redirect: { Service: 'elsewhere' } });
    await untilSettled(c, 'alias', { alias: 'entry' });
    await c.consul.ok('DELETE', '/v1/config/service-resolver/alias');
    await eventually(async () => expect([await readCatalog(c), await storedRoutes(c)]).toEqual([[], {}]));
    expect([await history.names(service), await history.reached(service)]).toEqual([['', 'alias', ''], []]);
  });

  it('keeps its address for a failover as its last pod goes, and as the next comes', async (test) => {
    const c = await newCluster(test);
    await writeEntry(c, 'service-resolver', 'main', { Failover: { '*': { Service: 'spare' } } });
    const service = await c.createService('main', { app: 'main' });
    const pod = await runMeshed(c, 'main-1', 'main');
    const { history } = await startRecorded(c);
    await c.terminatePod(pod);
    await untilSettled(c, 'main', { main: 'entry' });
    await c.removePod(pod);
    await c.becomes(pod);
    await runMeshed(c, 'main-2', 'main');
    await untilSettled(c, 'main', { main: 'pods' });
    expect(await history.names(service)).toEqual(['', 'main']);
  });
});

describe.concurrent('a Service whose pods move to another name', () => {
  const cases = [
    { form: 'pods', spec: {} },
    { form: 'direct', spec: STICKY },
  ];

  it.for(cases)('leads to the old name until the new one has a ready pod: $form', async ({ form, spec }, test) => {
    const c = await newCluster(test);
    const [before, after] = [`old-${form}`, `new-${form}`];
    const labels = { app: 'moved' };
    const service = await c.createService('moved', labels, spec);
    const old = await runMeshed(c, 'old-1', before, labels);
    const { history } = await startRecorded(c);
    await untilSettled(c, before, { moved: form });
    const next = await c.createPod('new-1', { app: after, annotations: {}, args: [], labels });
    await c.report(next, { ready: false });
    await c.eventOf(next, 'AddressTaken');
    await expectSettled(c, before, { moved: form });
    expect(await c.health(old)).toEqual(['passing', 'passing']);

    await c.report(next, { ready: true });
    await eventually(async () => expect(await c.gate(next)).toBe('True'));
    await c.terminatePod(old);
    await Promise.all([untilSettled(c, after, { moved: form }), untilSettled(c, before, {})]);
    expect(await history.names(service)).toEqual(['', before, '', after]);
    expect(await history.forms(service)).not.toContain('VIRTUAL AND DIRECT');
  });
});

/** Starts leaders until `check` passes. Each makes one write to the catalog or a route, and stops before it hears back. */
async function oneWriteEach(c: Cluster, history: History, check: () => Promise<unknown>) {
  for (let leaders = 0; leaders < 40; leaders++) {
    if (
      await check().then(
        () => true,
        () => false,
      )
    )
      return leaders;
    let written: Promise<unknown> | undefined;
    const last =
      (isWrite: typeof isRouteWrite, write: (call: ProxiedCall) => Promise<unknown>) => (call: ProxiedCall) => {
        if (!isWrite(call)) return undefined;
        written ??= write(call);
        return 'hang' as const;
      };
    history.fault = last(isCatalogWrite, history.write);
    c.kubeProxy.fault = last(isRouteWrite, ({ method, path, body }) => c.cp.ok(method, path, JSON.parse(body)));
    const leader = await c.startController({ sweepInterval: NEVER });
    await eventually(() => written ?? check());
    await leader.stop();
  }
  throw new Error('the change does not end');
}

describe.concurrent('leaders that each stop after one write', () => {
  it.for([
    { before: NOT_STICKY, after: STICKY, forms: PODS_TO_DIRECT, to: 'direct' },
    { before: STICKY, after: NOT_STICKY, forms: DIRECT_TO_PODS, to: 'pods' },
  ])('take an address through every form to $to', async ({ before, after, forms, to }, test) => {
    const c = await newCluster(test);
    const name = `relay-${to}`;
    const service = await c.createService(name, { app: name }, before);
    await runMeshed(c, 'relay-1', name);
    const { history, controller } = await startRecorded(c);
    await controller.stop();
    await c.patchService(name, after);
    expect(await oneWriteEach(c, history, () => expectSettled(c, name, { [name]: to }))).toBeGreaterThanOrEqual(8);
    expect(await history.forms(service)).toEqual(['absent', ...forms]);
  });

  it('hand an address to another name', async (test) => {
    const c = await newCluster(test);
    const service = await c.createService('baton', { app: 'giver' });
    await Promise.all([runMeshed(c, 'giver-1', 'giver'), runMeshed(c, 'taker-1', 'taker')]);
    const { history, controller } = await startRecorded(c);
    await controller.stop();
    await c.patchService('baton', { selector: { app: 'taker' } });
    await oneWriteEach(c, history, () => expectSettled(c, 'taker', { baton: 'pods' }));
    expect(await history.names(service)).toEqual(['', 'giver', '', 'taker']);
  });

  it("give a new Service's entry to callers only once the pods can tell its port", async (test) => {
    const c = await newCluster(test);
    const { pods } = await twoReplicas(c, 'stats');
    const { history, controller } = await startRecorded(c);
    await controller.stop();
    const scraped = await c.createService('scraped', { app: 'stats' }, { ports: [{ port: 9090 }] });
    await oneWriteEach(c, history, async () =>
      expect(formOf(await readCatalog(c), scraped.spec.clusterIP)).toBe('direct'),
    );
    for (const pod of pods) expect((await c.instances(pod))[1].Proxy.Config?.envoy_public_listener_json).toBeDefined();
  });
});

import { describe, expect, it, type TestContext } from 'vitest';
import { startConsul } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import { formOf, type History, readCatalog, recordCatalog } from './catalog-history.ts';
import { type Cluster, NEVER, shareServers } from './fixture.ts';
import { expectSettled, NOT_STICKY, runMeshed, STICKY, storedRoutes, twoReplicas, untilSettled } from './routes.ts';

const newCluster = shareServers();

/** Makes the change just before a sweep reads the catalog, so that the sweep sees all of it. */
const beforeSweep = (history: History, change: () => Promise<unknown>, thenFault: History['fault'] = () => undefined) =>
  new Promise((resolve) => {
    history.fault = async ({ path }) => {
      if (path !== '/v1/catalog/nodes') return undefined;
      history.fault = thenFault;
      resolve(await history.restart(change));
      return undefined;
    };
  });

/** A name with an address in each form that lasts. */
async function everyForm(c: Cluster, name: string) {
  const { service } = await twoReplicas(c, name);
  const second = await c.createService(`${name}-second`, { app: name });
  const sticky = await c.createService(`${name}-sticky`, { app: name }, STICKY);
  const forms = { [name]: 'pods', [`${name}-second`]: 'entry', [`${name}-sticky`]: 'direct' };
  return { services: [service, second, sticky], forms };
}

describe.concurrent('one sweep', () => {
  it('restores every form of address to a wiped catalog, and changes no route', async (test) => {
    const c = await newCluster(test);
    const { services, forms } = await everyForm(c, 'wiped');
    const history = await recordCatalog(c);
    const controller = await c.startController();
    await untilSettled(c, 'wiped', forms);
    await controller.swept();
    const routes = await storedRoutes(c);
    await beforeSweep(history, async () => {
      for (const { Node } of await c.nodes()) await c.consul.ok('PUT', '/v1/catalog/deregister', { Node });
    });
    await controller.swept();
    await expectSettled(c, 'wiped', forms);
    expect(await Promise.all(services.map((service) => history.forms(service)))).toEqual(
      Object.values(forms).map((form) => ['absent', form]),
    );
    expect(await storedRoutes(c)).toEqual(routes);
  });

  it('makes an entry critical again that has lost its check', async (test) => {
    const c = await newCluster(test);
    const { forms } = await everyForm(c, 'checked');
    const controller = await c.startController();
    await untilSettled(c, 'checked', forms);
    const Node = `service-addresses-virtual-${c.id.slice(0, 8)}`;
    for (const { CheckID } of await c.consul.ok('GET', `/v1/health/node/${Node}`)) {
      await c.consul.ok('PUT', '/v1/catalog/deregister', { Node, CheckID });
    }
    await controller.swept();
    expect((await readCatalog(c)).filter(({ pod }) => !pod)).toMatchObject([
      { isPassing: false },
      { isPassing: false },
    ]);
  });
});

describe.concurrent('a restored snapshot', () => {
  /** Takes a snapshot with this spec of the Service, and restores it once `change` has settled. */
  async function restoredAfter(
    test: TestContext,
    spec: object,
    change: (c: Cluster) => Promise<unknown>,
    fault?: History['fault'],
  ) {
    const consul = await startConsul({ acls: true });
    test.onTestFinished(() => consul.stop());
    const c = await newCluster(test, consul);
    const { service } = await twoReplicas(c, 'web', spec);
    await runMeshed(c, 'other-1', 'other');
    const history = await recordCatalog(c);
    const controller = await c.startController();
    await controller.swept(0);
    const headers = { 'x-consul-token': consul.token };
    const snapshot = await (await fetch(`${consul.url}/v1/snapshot`, { headers })).arrayBuffer();
    await change(c);
    await controller.swept();
    await beforeSweep(history, () => consul.ok('PUT', '/v1/snapshot', Buffer.from(snapshot)), fault);
    return { c, service, history };
  }

  it('that has a direct address on the pods is mended in steps', async (test) => {
    const { c, service, history } = await restoredAfter(test, {}, async (each) => {
      await each.patchService('web', STICKY);
      await untilSettled(each, 'web', { web: 'direct' });
    });
    await untilSettled(c, 'web', { web: 'direct' });
    expect(await history.forms(service)).toEqual(['pods', 'pods-and-entry', 'entry', 'direct']);
  });

  it("that has the pods' address as a direct entry is mended in steps", async (test) => {
    const { c, service, history } = await restoredAfter(test, STICKY, async (each) => {
      await each.patchService('web', NOT_STICKY);
      await untilSettled(each, 'web', { web: 'pods' });
    });
    await untilSettled(c, 'web', { web: 'pods' });
    expect(await history.forms(service)).toEqual(['direct', 'entry', 'pods-and-entry', 'pods']);
  });

  it('that has an address under its earlier name never has it under both', async (test) => {
    async function turn(c: Cluster) {
      await c.patchService('web', { selector: { app: 'other' } });
      await untilSettled(c, 'other', { web: 'pods' });
    }
    let refusals = 0;
    const slowDown = ({ body }) =>
      body.includes('"web-1"') && refusals++ < 6 ? { status: 500, body: 'slow' } : undefined;
    const { c, service, history } = await restoredAfter(test, {}, turn, slowDown);
    await Promise.all([untilSettled(c, 'other', { web: 'pods' }), untilSettled(c, 'web', {})]);
    expect(await history.names(service)).toEqual(['web', '', 'other']);
  });
});

describe.concurrent('one pod whose writes', () => {
  const faults = { fail: { status: 500, body: 'disk fault' }, hang: 'hang' } as const;
  const cases = Object.keys(faults).flatMap((fault) => ['a running', 'a new'].map((leader) => ({ fault, leader })));

  it.for(cases)('$fault delays no other name under $leader leader', async ({ fault, leader }, test) => {
    const c = await newCluster(test);
    const [stuck, free, fresh] = ['stuck', 'free', 'fresh'].map((name) => `${name}-${c.namespace}`);
    const { service, pods } = await twoReplicas(c, stuck);
    const other = await twoReplicas(c, free);
    const first = await c.startController({ sweepInterval: NEVER });
    await first.swept(0);
    if (leader === 'a new') await first.stop();
    c.consulProxy.fault = ({ body }) => (body.includes(pods[0].metadata.uid) ? faults[fault] : undefined);
    await c.patchService(stuck, STICKY);
    await c.report(other.pods[0], { ready: false, initialised: true });
    const added = await runMeshed(c, 'added', fresh, undefined, { annotations: { 'connect-service': fresh } });
    if (leader === 'a new') await c.startController({ sweepInterval: NEVER });
    await eventually(async () => expect((await storedRoutes(c))[stuck].addresses[0].form).toBe('entry'));

    await Promise.all([c.becomes(added, 'passing'), c.becomes(other.pods[0], 'critical')]);
    await c.patchService(free, STICKY);
    await untilSettled(c, free, { [free]: 'direct' });
    expect(formOf(await readCatalog(c), service.spec.clusterIP)).toBe('pods-and-entry');
  });
});

it("a new direct entry waits for a pod that cannot be given the listener for the entry's port", async (test) => {
  const c = await newCluster(test);
  const { pods } = await twoReplicas(c, 'meter');
  const controller = await c.startController();
  await controller.swept(0);
  c.consulProxy.fault = ({ body }) =>
    body.includes(pods[0].metadata.uid) ? { status: 500, body: 'fault' } : undefined;
  const scraped = await c.createService('scraped', { app: 'meter' }, { ports: [{ port: 9090 }] });
  await c.eventOf(pods[0], 'ConsulUpdateFailed');
  await controller.swept();
  expect(formOf(await readCatalog(c), scraped.spec.clusterIP), "its calls would reach the pod's main port").toBe(
    'absent',
  );
  c.consulProxy.fault = () => undefined;
  await untilSettled(c, 'meter', { meter: 'pods', scraped: 'direct' });
});

describe('with nothing to do', () => {
  const isWatch = ({ path, query }) =>
    /^\/v1\/(status|config)\//.test(path) || query.has('watch') || path.includes('/leases');

  it('a leader and its successor write nothing to Consul or Kubernetes', async (test) => {
    const c = await newCluster(test);
    const { forms } = await everyForm(c, 'idle');
    await c.createService(
      'idle-ports',
      { app: 'idle' },
      { ports: [{ port: 9090 }], ipFamilyPolicy: 'RequireDualStack' },
    );
    await c.createService('idle-peers', { app: 'idle' }, { clusterIP: 'None' });
    await c.consul.ok('PUT', '/v1/config', { Kind: 'service-resolver', Name: 'alias', Redirect: { Service: 'idle' } });
    await c.createService('alias');
    const pods = (await c.cp.ok('GET', `${c.home}/pods`)).items;
    for (const pod of pods) await c.login(pod);
    const first = await c.startController();
    await untilSettled(c, 'idle', { ...forms, 'idle-ports': ['direct', 'direct'] });
    await untilSettled(c, 'alias', { alias: 'entry' });
    for (const pod of pods) await eventually(async () => expect(await c.gate(pod)).toBe('True'));
    await first.swept();

    c.consulProxy.calls.length = 0;
    c.kubeProxy.calls.length = 0;
    await first.swept();
    await first.stop();
    const second = await c.startController();
    await second.swept();
    await second.swept();
    expect(c.consulProxy.writes()).toEqual([]);
    expect(c.kubeProxy.writes().filter(({ path }) => !path.includes('/events'))).toEqual([]);
    const kinds = new Set(c.consulProxy.calls.filter(({ query }) => query.has('index')).map(({ path }) => path));
    expect(kinds.size, 'a blocking query for each kind of entry that Consul knows').toBe(
      c.consul.atLeast(1, 9) ? 6 : 5,
    );
  });

  it("a sweep's calls do not grow with the names, and it asks about 50 names with direct addresses", async (test) => {
    const c = await newCluster(test);
    let count = 0;
    const addNames = (more: number, spec: object) =>
      Promise.all(
        Array.from({ length: more }, async () => {
          const name = `many-${count++}`;
          await c.createService(name, { app: name });
          await c.createService(`${name}-second`, { app: name }, spec);
          const pod = await runMeshed(c, name, name);
          await c.login(pod);
          await eventually(async () => expect(await c.gate(pod)).toBe('True'), { interval: 1000 });
        }),
      );
    const readsAtSweep: number[][] = [];
    // The roles are listed at an interval of their own, so a list may fall on either side of a sweep's start.
    const readsOf = ({ calls }) =>
      calls.filter((call) => call.method === 'GET' && !isWatch(call) && call.path !== '/v1/acl/roles').length;
    c.consulProxy.fault = ({ path }) => {
      if (path === '/v1/catalog/nodes') readsAtSweep.push([c.consulProxy, c.kubeProxy].map(readsOf));
      return undefined;
    };
    const controller = await c.startController();
    async function callsOfSweep() {
      await eventually(async () => expect((await readCatalog(c)).filter(({ pod }) => !pod)).toHaveLength(count));
      for (let n = 0; n < 3; n++) await controller.swept();
      const [before, after] = readsAtSweep.slice(-2);
      return { consul: after[0] - before[0], kubernetes: after[1] - before[1] };
    }
    await addNames(2, {});
    const few = await callsOfSweep();
    await addNames(10, {});
    expect(await callsOfSweep()).toEqual(few);
    await addNames(55, STICKY);
    const callsOfAudit = c.consul.atLeast(1, 16) ? 2 : 1;
    // The Services now take a second page.
    expect(await callsOfSweep()).toEqual({ consul: few.consul + 50 * callsOfAudit, kubernetes: few.kubernetes + 1 });
  });
});

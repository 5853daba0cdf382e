import { describe, expect, it } from 'vitest';
import { addressNodeName } from '../../../src/mesh/catalog/address-entries.ts';
import { eventually } from '../../support/eventually.ts';
import { isCatalogWrite, readCatalog, recordCatalog } from './catalog-history.ts';
import { type Cluster, GATE, NEVER, shareServers } from './fixture.ts';
import {
  expectSettled,
  isRouteWrite,
  NOT_STICKY,
  routePath,
  runMeshed,
  STICKY,
  storedRoutes,
  twoReplicas,
  untilSettled,
} from './routes.ts';

const newCluster = shareServers();

const catalogWrites = (c: Cluster) => c.consulProxy.writes().filter(isCatalogWrite);

describe.concurrent('a stored route', () => {
  it('has the owner, the home, the port, the settings and the addresses, and goes with the last pod and the account', async (test) => {
    const c = await newCluster(test);
    let skewMs = 0;
    await c.consul.ok('PUT', '/v1/config', { Kind: 'service-defaults', Name: 'shop', Protocol: 'http' });
    const { service, pods } = await twoReplicas(c, 'shop');
    const sticky = await c.createService('sticky', { app: 'shop' }, STICKY);
    await c.startController({ skewMs: () => skewMs });
    await untilSettled(c, 'shop', { shop: 'pods', sticky: 'direct' });
    const { namespace } = c;
    const ports = [{ port: 80, targetPort: 'http' }];
    expect(await storedRoutes(c)).toEqual({
      shop: {
        v: 1,
        name: 'shop',
        owner: { namespace, service: 'shop' },
        home: { namespace, name: 'shop', selector: { app: 'shop' }, ports, isEstablished: true },
        ports: [8080],
        settings: { isHttp: true, isPermissive: false, chain: 'plain', callsItself: false },
        addresses: [
          { ip: service.spec.clusterIP, namespace, service: 'shop', port: 80, form: 'pods' },
          { ip: sticky.spec.clusterIP, namespace, service: 'sticky', port: 80, form: 'direct' },
        ],
        phase: 'Settled',
      },
    });

    for (const pod of pods) await c.removePod(pod);
    await untilSettled(c, 'shop', {});
    expect((await storedRoutes(c)).shop.home).toMatchObject({ name: 'shop', vacantSince: expect.any(Number) });
    skewMs = 61_000;
    await eventually(async () => expect((await storedRoutes(c)).shop.home).toBeUndefined());
    await c.deleteAccount('shop');
    await eventually(async () => expect(await storedRoutes(c)).toEqual({}));
    expect(await c.idsOn(addressNodeName(c.id))).toEqual([]);
  });

  const mishaps = {
    damaged: (c: Cluster, path: string) => c.cp.ok('PATCH', path, { data: { route: '{"v":1,"na' } }),
    deleted: (c: Cluster, path: string) => c.cp.ok('DELETE', path),
    unlabelled: (c: Cluster, path: string) =>
      c.cp.ok('PATCH', path, { metadata: { labels: { 'consul-injector/route': null } } }),
  };
  const cases = Object.keys(mishaps).flatMap((mishap) => ['a', 'no'].map((leader) => ({ mishap, leader })));

  it.for(cases)('that is $mishap under $leader leader comes back, and the catalog stays', async (each, test) => {
    const c = await newCluster(test);
    const name = `${each.mishap}-${each.leader}`;
    await c.createService('site', { role: 'site' });
    await c.createService('second', { role: 'site' });
    const site = await runMeshed(c, 'site-1', name, { role: 'site' });
    const first = await c.startController({ sweepInterval: NEVER });
    await eventually(async () => expect(await c.gate(site)).toBe('True'));
    // A fresh choice would make this the home.
    await c.createService(name, { role: 'editor' });
    const editor = await runMeshed(c, 'editor-1', name, { role: 'editor' });
    const forms = { site: 'pods', second: 'direct', [name]: 'direct' };
    await untilSettled(c, name, forms);
    await eventually(async () => expect(await c.gate(editor)).toBe('True'));
    const { home } = (await storedRoutes(c))[name];

    if (each.leader === 'no') await first.stop();
    c.consulProxy.calls.length = 0;
    await mishaps[each.mishap](c, routePath(c, name));
    if (each.leader === 'no') await (await c.startController({ sweepInterval: NEVER })).swept(0);
    await untilSettled(c, name, forms);
    expect([(await storedRoutes(c))[name].home, catalogWrites(c)]).toEqual([home, []]);
  });

  it('that is lost while its address must leave a direct entry still moves it in steps', async (test) => {
    const c = await newCluster(test);
    const { service } = await twoReplicas(c, 'lost', STICKY);
    const first = await c.startController();
    await untilSettled(c, 'lost', { lost: 'direct' });
    await first.stop();
    await c.cp.ok('DELETE', routePath(c, 'lost'));
    await c.patchService('lost', NOT_STICKY);
    const history = await recordCatalog(c);
    await c.startController();
    await untilSettled(c, 'lost', { lost: 'pods' });
    expect(await history.forms(service)).toEqual(['direct', 'entry', 'pods-and-entry', 'pods']);
  });

  it("that is lost while its entry's address must go to another name gives it up first", async (test) => {
    const c = await newCluster(test);
    const service = await c.createService('turned', { app: 'loser' }, STICKY);
    await Promise.all([runMeshed(c, 'loser-1', 'loser'), runMeshed(c, 'winner-1', 'winner')]);
    const first = await c.startController();
    await untilSettled(c, 'loser', { turned: 'direct' });
    await first.stop();
    await c.cp.ok('DELETE', routePath(c, 'loser'));
    await c.patchService('turned', { selector: { app: 'winner' } });
    const history = await recordCatalog(c);
    const refusals = () => c.consulProxy.calls.filter(({ path }) => path === '/v1/txn').length;
    history.fault = ({ path }) =>
      path === '/v1/txn' && refusals() < 5 ? { status: 500, body: 'disk fault' } : undefined;
    await c.startController();
    await untilSettled(c, 'winner', { turned: 'direct' });
    expect(await history.names(service)).toEqual(['loser', '', 'winner']);
  });
});

describe.concurrent('while routes cannot be stored', () => {
  const message = 'exceeded quota: count/configmaps';
  const refuseRoutes = (c: Cluster) => {
    const body = JSON.stringify({ kind: 'Status', code: 403, reason: 'Forbidden', message });
    c.kubeProxy.fault = (call) => (isRouteWrite(call) ? { status: 403, body } : undefined);
  };

  it('an address keeps its form and its Service says why, and pods still come and go', async (test) => {
    const c = await newCluster(test);
    const { service, pods } = await twoReplicas(c, 'full');
    const history = await recordCatalog(c);
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    refuseRoutes(c);
    await c.patchService('full', STICKY);
    expect((await c.eventOf(service, 'AddressUnclaimed')).message).toContain(message);
    await Promise.all([c.report(pods[0], { ready: false, initialised: true }), c.removePod(pods[1])]);
    const added = await runMeshed(c, 'full-3', 'full');
    await Promise.all([c.becomes(pods[0], 'critical'), c.becomes(pods[1]), c.becomes(added, 'passing')]);
    expect(await history.forms(service)).toEqual(['absent', 'pods']);
    c.kubeProxy.fault = () => undefined;
    await untilSettled(c, 'full', { full: 'direct' });
  });

  it("a new name's pod waits and is told why, though it has no Service", async (test) => {
    const c = await newCluster(test);
    await (await c.startController({ sweepInterval: NEVER })).swept(0);
    refuseRoutes(c);
    const pod = await runMeshed(c, 'client-1', 'client');
    await eventually(async () => expect(JSON.stringify(await c.events(pod))).toContain(message), { timeout: 30_000 });
    expect([await c.health(pod), await c.gate(pod)]).toEqual([[], undefined]);
    c.kubeProxy.fault = () => undefined;
    await eventually(async () => expect(await c.gate(pod)).toBe('True'));
  });

  it('a change whose every answer is lost still ends, in steps', async (test) => {
    const c = await newCluster(test);
    const history = await recordCatalog(c);
    c.kubeProxy.fault = (call) => (isRouteWrite(call) ? 'lose-reply' : undefined);
    const { service } = await twoReplicas(c, 'deaf');
    await c.startController({ sweepInterval: NEVER });
    await untilSettled(c, 'deaf', { deaf: 'pods' });
    await c.patchService('deaf', STICKY);
    await untilSettled(c, 'deaf', { deaf: 'direct' });
    expect(await history.forms(service)).toEqual(['absent', 'pods', 'pods-and-entry', 'entry', 'direct']);
  });
});

/** A ready pod behind its home, with the conditions and instances that the release before stored routes gave it. */
async function releasedPod(c: Cluster, podName: string, name: string, services: any[]) {
  const tamper = ({ metadata: { annotations } }) => {
    const record = JSON.parse(annotations['consul-injector/record']);
    annotations['consul-injector/record'] = JSON.stringify({ ...record, routesPorts: undefined });
  };
  const pod = await runMeshed(c, podName, name, { app: name }, { tamper });
  const home = services[0].metadata.name;
  const message = `${name}: in rotation behind its home, Service ${home}`;
  const takesCalls = { type: 'consul-injector/takes-calls', status: 'True', reason: 'InRotation', message };
  await c.setStatus(pod, { conditions: [{ type: GATE, status: 'True' }, takesCalls] });
  const NodeMeta = { 'synthetic-node': 'true', 'managed-by': 'consul-injector', 'k8s-cluster-id': c.id };
  const { uid } = pod.metadata;
  const tagged = services.map(({ metadata, spec }, n) => [
    n === 0 ? 'virtual' : `virtual-${metadata.name}`,
    { Address: spec.clusterIP, Port: 80 },
  ]);
  const app = {
    ID: `${podName}-${name}-${uid.slice(0, 8)}`,
    Service: name,
    Address: pod.ip,
    Port: 8080,
    Meta: { ...NodeMeta, 'k8s-namespace': c.namespace, 'pod-name': podName, 'pod-uid': uid, 'k8s-service-name': home },
    TaggedAddresses: Object.fromEntries(tagged),
  };
  const Proxy = {
    DestinationServiceName: name,
    DestinationServiceID: app.ID,
    LocalServiceAddress: '127.0.0.1',
    LocalServicePort: 8080,
    ...(c.consul.atLeast(1, 10) && { Mode: 'transparent' }),
  };
  const proxy = { ID: `${app.ID}-sidecar-proxy`, Service: `${name}-sidecar-proxy`, Kind: 'connect-proxy', Port: 20000 };
  for (const Service of [app, { ...app, ...proxy, Proxy }]) {
    const Check = {
      CheckID: `${c.namespace}/${Service.ID}`,
      Name: 'Kubernetes Readiness Check',
      ServiceID: Service.ID,
      Status: 'passing',
      Output: 'Kubernetes health checks passing',
    };
    await c.consul.ok('PUT', '/v1/catalog/register', {
      Node: c.nodeOf(pod),
      Address: '192.0.2.1',
      NodeMeta,
      Service,
      Check,
    });
  }
  return pod;
}

describe.concurrent('after a release that stored no routes', () => {
  it("a route starts from the pods' conditions and instances, and no pod is written", async (test) => {
    const c = await newCluster(test);
    const site = await c.createService('site', { app: 'wiki' });
    await Promise.all(['wiki-1', 'wiki-2'].map((pod) => releasedPod(c, pod, 'wiki', [site])));
    // A fresh choice would make this the home.
    await c.createService('wiki', { app: 'wiki' });
    const history = await recordCatalog(c);
    const controller = await c.startController();
    await controller.swept(0);
    await controller.swept();
    await expectSettled(c, 'wiki', { site: 'pods', wiki: 'entry' });
    expect((await storedRoutes(c)).wiki.home).toMatchObject({ name: 'site', isEstablished: true });
    expect(catalogWrites(c).map(({ body }) => JSON.parse(body).Node)).toEqual([
      expect.stringMatching(/^service-addresses/),
    ]);
    expect(c.kubeProxy.writes().filter(({ path }) => path.endsWith('/status'))).toEqual([]);
    expect(await history.forms(site)).toEqual(['pods']);
  });

  it("a second Service's address moves to an entry, with one write of each instance", async (test) => {
    const c = await newCluster(test);
    const services = [await c.createService('blog', { app: 'blog' }), await c.createService('second', { app: 'blog' })];
    const pod = await releasedPod(c, 'blog-1', 'blog', services);
    const history = await recordCatalog(c);
    const controller = await c.startController();
    await untilSettled(c, 'blog', { blog: 'pods', second: 'entry' });
    await controller.swept();
    expect(Object.keys((await c.instances(pod))[1].TaggedAddresses)).not.toContain('virtual-second');
    expect([catalogWrites(c).length, await history.forms(services[0])]).toEqual([3, ['pods']]);
  });

  it('an address whose Service went meanwhile is withdrawn', async (test) => {
    const c = await newCluster(test);
    const pod = await releasedPod(c, 'news-1', 'news', [await c.createService('news', { app: 'news' })]);
    await c.deleteService('news');
    await c.startController({ sweepInterval: NEVER });
    await untilSettled(c, 'news', {});
    expect([await readCatalog(c), await c.gate(pod)]).toMatchObject([
      [{ virtual: undefined, isPassing: true }],
      'True',
    ]);
  });

  it('a refresh of callers that fails holds up no other address, and keeps no pod out of rotation', async (test) => {
    const c = await newCluster(test);
    test.skip(!c.consul.atLeast(1, 16), 'Consul before 1.16 has no manual virtual IPs');
    const services = [await c.createService('post', { app: 'post' }), await c.createService('gone', { app: 'post' })];
    await releasedPod(c, 'post-1', 'post', services);
    await c.deleteService('gone');
    await c.createService('canary', { track: 'canary' });
    c.consulProxy.fault = ({ path }) => (path === '/v1/config' ? { status: 500, body: 'disk fault' } : undefined);
    const pod = await runMeshed(c, 'post-2', 'post', { app: 'post', track: 'canary' });
    await c.startController({ sweepInterval: NEVER });
    await c.becomes(pod, 'passing');
    await eventually(async () => {
      const { phase, addresses } = (await storedRoutes(c)).post;
      const forms = Object.fromEntries(addresses.map(({ service, form, from }) => [service, [form, from].join('')]));
      expect([phase, forms]).toEqual(['Changing', { post: 'pods', canary: 'direct', '': '' }]);
    });
    c.consulProxy.fault = () => undefined;
    await untilSettled(c, 'post', { post: 'pods', canary: 'direct' });
  });
});

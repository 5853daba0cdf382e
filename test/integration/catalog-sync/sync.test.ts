import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { doctor } from '../../../src/cli/commands/doctor.ts';
import { status } from '../../../src/cli/commands/status.ts';
import { sweep } from '../../../src/cli/commands/sweep.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import type { ProxiedCall } from '../../support/fault-proxy.ts';
import { installChart } from '../../support/installation.ts';
import { scrape } from '../../support/scrape.ts';
import {
  consulAnnotations,
  createService,
  endpoint,
  servicesIn,
  setEndpoints,
  slicesIn,
} from '../../support/services.ts';
import { OWN, soon, startSync, type Sync } from './fixture.ts';

let sync: Sync;

beforeAll(async () => {
  sync = await startSync();
  await sync.cp.createNamespace('shop');
  // The servers' own name is the first to get a Service.
  await soon(async () => expect(await externalNames()).toHaveProperty('consul'));
});
afterEach(() => {
  sync.consulProxy.fault = sync.kubeProxy.fault = () => undefined;
});
afterAll(() => sync?.stop());

const create = (name: string, options?: Parameters<typeof createService>[3]) =>
  createService(sync.cp, 'shop', name, options);
const annotate = (name: string, annotations: Record<string, string | null>) =>
  sync.cp.ok('PATCH', `${servicesIn('shop')}/${name}`, { metadata: { annotations: consulAnnotations(annotations) } });
const warns = (name: string, pattern: RegExp, namespace = 'shop') =>
  soon(async () => expect(await sync.warnings(namespace, name)).toMatch(pattern));

async function externalNames(): Promise<Record<string, string>> {
  const { items } = await sync.cp.ok('GET', `${servicesIn(OWN)}?labelSelector=consul%3Dtrue`);
  return Object.fromEntries(items.map(({ metadata, spec }) => [metadata.name, spec.externalName]));
}

/** What Consul's DNS gives for a name: its addresses, and its ports. */
async function resolve(name: string) {
  const [addresses, records] = [
    await sync.dns.resolve4(`${name}.service.consul`),
    await sync.dns.resolveSrv(`${name}.service.consul`),
  ];
  return { addresses: addresses.sort(), ports: [...new Set(records.map(({ port }) => port))] };
}

/** Waits until `proxy` has answered three more calls with a fault, so the controller has had time to do harm. */
async function strike(proxy: Sync['consulProxy'], fault: (call: ProxiedCall) => any) {
  let count = 0;
  proxy.fault = (call) => {
    const outcome = fault(call);
    if (outcome) count++;
    return outcome;
  };
  proxy.cut();
  await soon(() => expect(count).toBeGreaterThanOrEqual(3));
}

/** Holds the leader's reading of Consul during `work`, so that only a watch can bring a change, and nothing is put back. */
async function withoutResync(work: () => Promise<void>) {
  let release: (value: undefined) => void;
  const held = new Promise<undefined>((resolve) => (release = resolve));
  let isHolding = false;
  sync.consulProxy.fault = ({ path }) => {
    if (path !== '/v1/catalog/nodes') return undefined;
    isHolding = true;
    return held;
  };
  try {
    await soon(() => expect(isHolding).toBe(true));
    await work();
  } finally {
    release(undefined);
  }
}

describe('a Service in Consul', () => {
  it('has its pods for instances if it is a ClusterIP or headless, with the names, tags and meta of consul-k8s', async () => {
    const pod = { targetRef: { kind: 'Pod', name: 'web-1' }, nodeName: 'node-a', zone: 'east' };
    await create('web', { endpoints: [endpoint('10.1.0.1', true, pod), endpoint('10.1.0.2', false)] });
    await create('db', { spec: { clusterIP: 'None' }, endpoints: [endpoint('10.1.0.3')] });
    await sync.has('web-shop', '10.1.0.1:8080 passing', '10.1.0.2:8080 critical');
    await sync.has('db-shop', '10.1.0.3:8080 passing');
    expect(await resolve('k8s.web-shop')).toEqual({ addresses: ['10.1.0.1'], ports: [8080] });
    expect(await resolve('db-shop')).toEqual({ addresses: ['10.1.0.3'], ports: [8080] });
    expect((await sync.entries('web-shop')).find(({ Service }) => Service.Address === '10.1.0.1')).toMatchObject({
      Node: { Node: 'k8s-sync', Meta: { 'external-source': 'kubernetes' } },
      Service: {
        Tags: ['k8s'],
        Meta: {
          'external-source': 'kubernetes',
          'external-k8s-ns': 'shop',
          'external-k8s-ref-kind': 'Pod',
          'external-k8s-ref-name': 'web-1',
          'external-k8s-node-name': 'node-a',
          'external-k8s-topology-zone': 'east',
          'port-http': '80',
        },
      },
      Checks: [{ Name: 'Kubernetes Readiness Check', Type: 'kubernetes-readiness' }],
    });
  });

  it("has its Nodes' addresses if it is a NodePort, and follows them", async () => {
    const internal = (address: string) => ({ type: 'InternalIP', address });
    const addNode = (name: string, addresses: object[]) =>
      sync.cp.ok('POST', '/api/v1/nodes', { metadata: { name }, status: { addresses } });
    await addNode('node-a', [internal('10.0.0.1'), { type: 'ExternalIP', address: '192.0.2.10' }]);
    await addNode('node-b', [internal('10.0.0.2')]);
    await create('node', {
      spec: { type: 'NodePort', ports: [{ name: 'http', port: 80, nodePort: 30080 }] },
      endpoints: [
        endpoint('10.1.1.1', true, { nodeName: 'node-a' }),
        endpoint('10.1.1.2', true, { nodeName: 'node-b' }),
      ],
    });
    await sync.has('node-shop', '10.0.0.2:30080 passing', '192.0.2.10:30080 passing');
    expect(await resolve('node-shop')).toEqual({ addresses: ['10.0.0.2', '192.0.2.10'], ports: [30080] });
    await sync.cp.ok('PATCH', '/api/v1/nodes/node-b/status', { status: { addresses: [internal('10.0.0.3')] } });
    await sync.has('node-shop', '10.0.0.3:30080 passing', '192.0.2.10:30080 passing');
  });

  it("has its load balancer's addresses, its external IPs or its Ingress's host", async () => {
    const endpoints = [endpoint('10.1.2.1')];
    await create('lb', { spec: { type: 'LoadBalancer' }, endpoints, annotations: { 'service-weight': '7' } });
    const ingress = [{ ip: '192.0.2.20' }];
    await sync.cp.ok('PATCH', `${servicesIn('shop')}/lb/status`, { status: { loadBalancer: { ingress } } });
    await create('fixed', { spec: { externalIPs: ['192.0.2.30'] }, endpoints });
    await create('site', { endpoints });
    const paths = [{ path: '/', pathType: 'Prefix', backend: { service: { name: 'site', port: { number: 80 } } } }];
    await sync.cp.ok('POST', '/apis/networking.k8s.io/v1/namespaces/shop/ingresses', {
      metadata: { name: 'site' },
      spec: { tls: [{ hosts: ['shop.example.com'] }], rules: [{ host: 'shop.example.com', http: { paths } }] },
    });
    await sync.has('lb-shop', '192.0.2.20:80');
    await sync.has('fixed-shop', '192.0.2.30:80');
    await sync.has('site-shop', 'shop.example.com:443 passing');
    expect(await resolve('lb-shop')).toEqual({ addresses: ['192.0.2.20'], ports: [80] });
    expect(await resolve('fixed-shop')).toEqual({ addresses: ['192.0.2.30'], ports: [80] });
    expect(await sync.dns.resolveSrv('lb-shop.service.consul')).toMatchObject([{ weight: 7 }]);
    expect(await sync.dns.resolveSrv('site-shop.service.consul')).toMatchObject([
      { name: 'shop.example.com', port: 443 },
    ]);
  });

  it('has the name, default port, tags and meta of its annotations, and all its ports where the servers know them', async () => {
    const ports = [
      { name: 'http', port: 80 },
      { name: 'grpc', port: 90 },
    ];
    await create('api', {
      spec: { ports },
      slicePorts: ports.map(({ name, port }) => ({ name, port: port + 8000 })),
      endpoints: [endpoint('10.1.3.1')],
      annotations: {
        'service-name': ' orders ',
        'service-port': 'grpc',
        'service-tags': 'v1,a\\,b',
        'service-meta-team': '"x"',
      },
    });
    await sync.has('orders', '10.1.3.1:8090 passing');
    expect(await resolve('v1.orders')).toEqual({ addresses: ['10.1.3.1'], ports: [8090] });
    const [{ Service }] = await sync.entries('orders');
    expect(Service).toMatchObject({ Tags: ['k8s', 'v1', 'a,b'], Meta: { team: '"x"', 'port-grpc': '90' } });
    const named = [
      { Name: 'grpc', Port: 8090, Default: true },
      { Name: 'http', Port: 8080 },
    ];
    if (sync.consul.atLeast(1, 22)) expect(Service.Ports).toMatchObject(named);
    else expect(Service.Ports).toBeUndefined();
  });

  it('follows a change of its default port, and is then left alone', async () => {
    await annotate('api', { 'service-port': 'http' });
    await sync.has('orders', '10.1.3.1:8080 passing');
    const writes = sync.recordWrites();
    await sync.resyncs(2);
    expect(writes()).toEqual([]);
  });

  it('keeps its instances when only the case of its name changes, which Consul ignores', async () => {
    const [old] = await sync.entries('orders');
    await withoutResync(async () => {
      await annotate('api', { 'service-name': 'Orders' });
      await soon(async () => {
        const entries = await sync.entries('orders');
        expect(entries).toMatchObject([{ Service: { Service: 'Orders' } }]);
        // Otherwise the removal of the old id is still to come, and takes the new instance with it.
        expect(entries[0].Service.ID.toLowerCase()).not.toBe(old.Service.ID);
      });
    });
  });

  it('shows a change of readiness in DNS within a second', async () => {
    await create('quick', { endpoints: [endpoint('10.1.4.8'), endpoint('10.1.4.9')] });
    await sync.has('quick-shop', '10.1.4.8:8080 passing', '10.1.4.9:8080 passing');
    const delays: number[] = [];
    await withoutResync(async () => {
      for (const isReady of [false, true, false, true, false]) {
        const startedAt = performance.now();
        await setEndpoints(sync.cp, 'shop', 'quick', [endpoint('10.1.4.8', isReady), endpoint('10.1.4.9')]);
        await soon(async () => expect((await resolve('quick-shop')).addresses.includes('10.1.4.8')).toBe(isReady));
        delays.push(performance.now() - startedAt);
      }
    });
    // The median, as a busy machine can stall any one change. The benchmark reports the longest.
    expect(delays.toSorted((a, b) => a - b)[2]).toBeLessThan(1000);
  });

  it('follows a change of readiness with one write, and goes with its Service', async () => {
    await create('flip', { endpoints: [endpoint('10.1.4.1'), endpoint('10.1.4.2')] });
    await sync.has('flip-shop', '10.1.4.1:8080 passing', '10.1.4.2:8080 passing');
    const writes = sync.recordWrites();
    await setEndpoints(sync.cp, 'shop', 'flip', [endpoint('10.1.4.1', false), endpoint('10.1.4.2')]);
    await sync.has('flip-shop', '10.1.4.1:8080 critical', '10.1.4.2:8080 passing');
    await sync.resyncs();
    expect(writes()).toEqual(['PUT /v1/catalog/register 10.1.4.1']);
    await sync.cp.ok('DELETE', `${servicesIn('shop')}/flip`);
    await sync.has('flip-shop');
  });

  it('is put back when someone removes it, and is removed even if the reply to its registration was lost', async () => {
    await sync.consul.ok('PUT', '/v1/catalog/deregister', {
      Node: 'k8s-sync',
      ServiceID: (await sync.entries('db-shop'))[0].Service.ID,
    });
    await sync.has('db-shop', '10.1.0.3:8080 passing');
    sync.consulProxy.fault = ({ body, path }) =>
      body.includes('lost-shop') && path.endsWith('/register') ? 'lose-reply' : undefined;
    await create('lost', { endpoints: [endpoint('10.1.5.1')] });
    await warns('lost', /Warning SyncFailed: cannot sync/);
    await sync.has('lost-shop', '10.1.5.1:8080 passing');
    await annotate('lost', { 'service-sync': 'false' });
    await sync.has('lost-shop');
  });

  it('keeps its name and follows its endpoints while an annotation is bad, and says so', async () => {
    await create('typo', { endpoints: [endpoint('10.1.6.1')], annotations: { 'service-name': 'kept' } });
    await sync.has('kept', '10.1.6.1:8080 passing');
    await annotate('typo', { 'service-name': 'a/b', 'service-port': 'htp' });
    await warns('typo', /Warning InvalidAnnotation: .*service-name: "a\/b" is not a Consul name/);
    await warns('typo', /Warning InvalidAnnotation: .*service-port: "htp" is neither/);
    await setEndpoints(sync.cp, 'shop', 'typo', [endpoint('10.1.6.2')]);
    await sync.has('kept', '10.1.6.2:8080 passing');
    expect(await sync.metric('sync_problems')).toBe(1);
    expect((await sync.exec(doctor)).stdout).toContain(
      'catalog sync of Service shop/typo: consul.hashicorp.com/service-name',
    );
    await sync.cp.ok('DELETE', `${servicesIn('shop')}/typo`);
    await sync.has('kept');
  });

  it('stays out of a name that is in the mesh, whichever came first', async () => {
    const proxyOf = (name: string) => ({
      Service: `${name}-sidecar-proxy`,
      Kind: 'connect-proxy',
      Port: 20000,
      Proxy: { DestinationServiceName: name },
    });
    await sync.register(proxyOf('first-shop'));
    await create('first', { endpoints: [endpoint('10.1.7.1')] });
    await create('second', { endpoints: [endpoint('10.1.7.2')] });
    await warns('first', /Warning NameConflict: the name "first-shop" is in the mesh/);
    await sync.has('second-shop', '10.1.7.2:8080 passing');
    expect(sync.consulProxy.writes().filter(({ body }) => body.includes('first-shop'))).toEqual([]);
    await sync.register(proxyOf('second-shop'));
    await sync.has('second-shop');
    expect((await sync.run(status, '--synced', '--namespace=shop')).stdout).toMatch(
      /^shop\/second: the name "second-shop" is in the mesh/m,
    );
    for (const name of ['first', 'second']) await sync.deregister(`${name}-shop-sidecar-proxy`);
    await sync.has('first-shop', '10.1.7.1:8080 passing');
    await sync.has('second-shop', '10.1.7.2:8080 passing');
  });
});

describe("a service of Consul's in Kubernetes", () => {
  it('is an ExternalName Service that goes with it; proxies, bad names and synced names get none', async () => {
    const proxy = { Kind: 'connect-proxy', Port: 20000, Proxy: { DestinationServiceName: 'Billing' } };
    for (const Service of ['has_underscore', '1st', 'x'.repeat(64)]) await sync.register({ Service });
    for (const Service of ['billing-sidecar-proxy', 'billing-envoy']) await sync.register({ Service, ...proxy });
    for (const Service of ['Billing', 'legacy']) await sync.register({ Service, Port: 80 });
    const staying = { consul: 'consul.service.consul', legacy: 'legacy.service.consul' };
    await soon(async () => expect(await externalNames()).toEqual({ ...staying, billing: 'billing.service.consul' }));
    await sync.resyncs();
    expect(Object.keys(await sync.consul.ok('GET', '/v1/catalog/services'))).not.toContain(`billing-${OWN}`);
    await sync.deregister('Billing');
    await soon(async () => expect(await externalNames()).toEqual(staying));
  });

  it('never takes over a Service that is not ours', async () => {
    const path = `${servicesIn(OWN)}/mail`;
    const spec = { type: 'ExternalName', externalName: 'mail.example.com' };
    const before = await sync.cp.ok('POST', servicesIn(OWN), { metadata: { name: 'mail' }, spec });
    await sync.register({ Service: 'mail' });
    await warns('mail', /Warning NameConflict: Consul's service mail is not synced/, OWN);
    await sync.deregister('mail');
    await soon(async () => expect(await sync.metric('sync_problems')).toBe(0));
    expect(await sync.cp.ok('GET', path)).toEqual(before);
  });
});

describe('nothing is lost', () => {
  it('or written by a resync, a change of leader or a restart', async () => {
    const writes = sync.recordWrites();
    await sync.start();
    await sync.resyncs();
    await sync.stopReplica();
    await sync.resyncs();
    await sync.stopReplica();
    await sync.start();
    await sync.resyncs();
    expect(await sync.metric('sync_instances')).toBeGreaterThan(9);
    expect(writes()).toEqual([]);
  });

  it('when a list of Kubernetes fails after its first page, or the cache lacks what the API server has', async () => {
    const writes = sync.recordWrites();
    const json = (body: object) => ({ status: 200, body: JSON.stringify(body) });
    const isSliceList = ({ path, query }: ProxiedCall) => path.endsWith('/v1/endpointslices') && !query.has('watch');
    await sync.stopReplica();
    const struck = strike(sync.kubeProxy, (call) => {
      if (!isSliceList(call)) return undefined;
      return call.query.has('continue')
        ? { status: 500 }
        : json({ items: [], metadata: { resourceVersion: '1', continue: 'next' } });
    });
    await sync.start();
    await struck;
    expect(writes()).toEqual([]);
    // This list looks whole and is empty, so the cache has every endpoint gone.
    const { metadata } = await sync.cp.ok('GET', slicesIn('shop'));
    const confirmations = () => sync.kubeProxy.calls.filter(({ path }) => path === `${servicesIn('shop')}/web`).length;
    const confirmed = confirmations();
    sync.kubeProxy.fault = (call) => (isSliceList(call) ? json({ items: [], metadata }) : undefined);
    await soon(() => expect(confirmations()).toBeGreaterThan(confirmed + 2));
    sync.kubeProxy.fault = () => undefined;
    await sync.resyncs();
    await sync.has('site-shop', 'shop.example.com:443 passing');
    // The instance of the Ingress, which has the health of its endpoints, turned critical and passing again.
    expect(writes().filter((call) => call !== 'PUT /v1/catalog/register shop.example.com')).toEqual([]);
  });

  it("when Consul's lists fail, or its ACLs hide a service", async () => {
    const writes = sync.recordWrites();
    await strike(sync.consulProxy, ({ method }) => (method === 'GET' ? { status: 500, body: 'rpc error' } : undefined));
    sync.consulProxy.fault = () => undefined;
    await sync.resyncs();
    const listed = await sync.consul.ok('GET', '/v1/acl/policies');
    const policy = await sync.consul.ok(
      'GET',
      `/v1/acl/policy/${listed.find(({ Name }) => Name.endsWith('-controller')).ID}`,
    );
    const setRules = (Rules: string) => sync.consul.ok('PUT', `/v1/acl/policy/${policy.ID}`, { ...policy, Rules });
    onTestFinished(() => setRules(policy.Rules));
    await setRules(`${policy.Rules}\nservice "legacy" { policy = "deny" }`);
    let Port = 0;
    await soon(async () => {
      // Only a change to the catalog ends a blocking query, and one that has begun may keep the old policy.
      await sync.register({ Service: 'wake_up', Port: ++Port });
      expect(sync.logs()).toMatch(/"key":"legacy","error":"Consul's ACLs hide part/);
    });
    // The right comes back between an empty answer and the question whether ACLs hid it. Newer servers say so at once.
    if (!sync.consul.atLeast(1, 11)) {
      let isRestored = false;
      sync.consulProxy.fault = async ({ path, body }) => {
        if (!path.endsWith('/acl/authorize') || !body.includes('"legacy"')) return undefined;
        await setRules(policy.Rules);
        isRestored = true;
        return undefined;
      };
      await soon(() => expect(isRestored).toBe(true));
      await sync.resyncs(2);
    }
    expect(await externalNames()).toHaveProperty('legacy');
    expect(writes()).toEqual([]);
  });
});

describe('the commands', () => {
  it("find nothing wrong from the injector's pod, with the rights that the chart and acl-init give", async () => {
    const { checks } = JSON.parse((await sync.exec(doctor, '--output=json')).stdout);
    // What sync leaves out by its rules is named, and fails no check.
    const named = checks.find(({ id }) => id === 'catalog-sync').findings.splice(0);
    expect(named.filter(({ severity }) => severity !== 'info')).toEqual([]);
    expect(named.map(({ message }) => message).join('\n')).toMatch(/"1st" gets no Service.*"has_underscore" gets no/s);
    expect(checks.filter((check) => check.status !== 'not-applicable')).toMatchObject(
      ['kubernetes-version', 'consul-pods', 'consul-servers', 'catalog-sync'].map((id) => ({
        id,
        status: 'passed',
        findings: [],
      })),
    );
    expect((await sync.exec(status, '--synced', '--namespace=shop')).stdout).toMatch(/^shop\/web +web-shop +1\/2$/m);
  });

  it('take over from consul-k8s by the steps of the guide, and no name is ever empty', async () => {
    await sync.stopReplica();
    await create('old', { endpoints: [endpoint('10.1.8.1')] });
    const Meta = { 'external-source': 'kubernetes', 'external-k8s-ns': 'shop' };
    for (const [Service, Address] of [
      ['old-shop', '10.1.8.1'],
      ['old-shop', '10.1.8.9'],
      ['unknown-shop', '10.1.8.2'],
    ]) {
      const instance = { ID: `${Service}-${Address}`, Service, Address, Port: 8080, Tags: ['k8s'], Meta };
      await sync.consul.ok('PUT', '/v1/catalog/register', {
        Node: 'k8s-sync',
        SkipNodeUpdate: true,
        Service: instance,
      });
    }
    await sync.register({ Service: 'ledger' });
    const mirrored = await sync.cp.ok('POST', servicesIn(OWN), {
      metadata: {
        name: 'ledger',
        labels: { consul: 'true' },
        annotations: consulAnnotations({ 'service-sync': 'false' }),
      },
      spec: { type: 'ExternalName', externalName: 'ledger.service.consul' },
    });
    const takeOver = () => sync.run(sweep, '--consul-k8s-sync=k8s-sync');
    expect((await takeOver()).stdout).toMatch(/leaving "old-shop".*Removed 0 instances/s);
    expect((await sync.run(status, '--synced', '--all-namespaces')).stdout).toContain(
      'shop/old: its instances in Consul are out of date',
    );

    const labelled = await sync.cp.kubectl([
      '-n',
      OWN,
      'label',
      'service',
      '-l',
      'consul=true',
      'consul-injector/synced=true',
    ]);
    expect(labelled.status).toBe(0);
    const writes = sync.recordWrites();
    await sync.start();
    await sync.has('old-shop', '10.1.8.1:8080', '10.1.8.1:8080 passing', '10.1.8.9:8080');
    expect((await sync.exec(doctor)).stdout).toContain('has 3 instance(s) from the sync of consul-k8s');
    expect((await takeOver()).stdout).toMatch(/leaving "unknown-shop".*Removed 2 instances/s);
    expect(await sync.instances('old-shop')).toEqual(['10.1.8.1:8080 passing']);
    expect(await sync.instances('unknown-shop')).toHaveLength(1);
    // Our instance was written once and never removed, and it was there before the old ones went.
    expect(writes()).toEqual(['PUT /v1/catalog/register 10.1.8.1']);
    expect((await sync.cp.ok('GET', `${servicesIn(OWN)}/ledger`)).metadata.uid).toBe(mirrored.metadata.uid);
    await sync.deregister('ledger');
    await soon(async () => expect(await externalNames()).not.toHaveProperty('ledger'));
    await sync.consul.ok('PUT', '/v1/catalog/deregister', { Node: 'k8s-sync', ServiceID: 'unknown-shop-10.1.8.2' });
  });
});

describe('a second cluster with the same Service, tag and node, and a mesh', () => {
  it("leaves ours alone, keeps its own through its mesh's sweeps, and is retired without ours", async () => {
    const cp = await startControlPlane();
    onTestFinished(() => cp.stop());
    const values = {
      acls: { enabled: true, init: { expectServers: 1 } },
      controller: { sweepInterval: '300ms' },
      syncCatalog: { enabled: true, consulWriteInterval: '300ms', k8sAllowNamespaces: ['shop'] },
    };
    const other = await installChart(cp, { values, consul: sync.consul });
    onTestFinished(() => other.stop().then(() => {}));
    const metric = async (name: string) => (await scrape(other.replicas[0].opsUrl))(name);
    const ours = await sync.entries('db-shop');
    const writes = sync.recordWrites();
    await cp.createNamespace('shop');
    await createService(cp, 'shop', 'db', { endpoints: [endpoint('10.1.0.3'), endpoint('10.1.0.4')] });
    await sync.has('db-shop', '10.1.0.3:8080 passing', '10.1.0.3:8080 passing', '10.1.0.4:8080 passing');
    await setEndpoints(cp, 'shop', 'db', [endpoint('10.1.0.4')]);
    await sync.has('db-shop', '10.1.0.3:8080 passing', '10.1.0.4:8080 passing');

    // An injected pod claims its name before Consul has heard of it.
    await cp.createAccount('shop', 'cart-shop');
    await cp.ok('POST', '/api/v1/namespaces/shop/pods', {
      metadata: {
        name: 'cart',
        annotations: consulAnnotations({ 'connect-inject': 'true', 'connect-service': 'cart-shop' }),
      },
      spec: {
        serviceAccountName: 'cart-shop',
        containers: [{ name: 'app', image: 'app', ports: [{ containerPort: 80 }] }],
      },
    });
    await soon(async () => expect(await metric('pods')).toBe(1));
    await createService(cp, 'shop', 'cart', { endpoints: [endpoint('10.1.9.1')] });
    await soon(async () => expect(await metric('sync_problems')).toBe(1));

    const since = Date.now() / 1000;
    await soon(async () => expect(await metric('last_sweep_success_timestamp_seconds')).toBeGreaterThan(since + 1));
    expect((await sync.run(sweep, '--remove-empty-nodes')).stdout).toContain('Removed 0 instances');
    // Two instances registered and one removed, and an ExternalName Service each for consul and legacy.
    expect(await metric('sync_writes_total')).toBe(5);
    expect(writes()).toEqual([]);

    await other.stopReplicas();
    expect((await sync.run(sweep, `--retire-cluster=${cp.clusterId}`, '--yes')).stdout).toContain(
      'Removed 1 instance, 0 tokens, 0 nodes',
    );
    expect(await sync.entries('db-shop')).toEqual(ours);
  });
});

describe('uninstalling', () => {
  it('removes the instances, their node and the ExternalName Services, and nothing else', async () => {
    await sync.stopReplica();
    expect((await sync.run(sweep, '--remove-synced', '--dry-run')).stdout).toContain(
      `would remove ExternalName Service ${OWN}/legacy`,
    );
    expect(await externalNames()).toHaveProperty('legacy');
    expect(await sync.run(sweep, '--remove-synced')).toMatchObject({ status: 0, stderr: '' });
    expect((await sync.consul.ok('GET', '/v1/catalog/nodes')).map(({ Node }) => Node)).toEqual(['server-0', 'vm']);
    const { items } = await sync.cp.ok('GET', servicesIn(OWN));
    expect(items.map(({ metadata }) => metadata.name)).toEqual([OWN, 'mail']);
  });
});

// Each test is one thing that the tenant of `staging` tries against `prod`. docs/concepts/security.md lists the outcomes.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { RECORD_ANNOTATION } from '../../../src/mesh/keys.ts';
import { configMapNameOf } from '../../../src/mesh/routing/stored-route.ts';
import { resource } from '../../support/config-entries.ts';
import { consulVersion } from '../../support/consul.ts';
import { createService, endpoint, setEndpoints, slicesIn } from '../../support/services.ts';
import { soon, startTenants, type Tenant, type Tenants } from './fixture.ts';

const hasIntentionEntries = (await consulVersion()).atLeast(1, 9);

const intention = (destination: object, source: object, name = 'try') =>
  resource('ServiceIntentions', name, { destination, sources: [{ ...source, action: 'allow' }] });

describe.for([
  { mode: 'flat names', isFlat: true },
  { mode: 'namespaces on', isFlat: false },
])('with $mode', ({ isFlat }) => {
  let mesh: Tenants;
  let prod: Tenant;
  let staging: Tenant;
  const inConsul = (name: string, namespace: string) => (isFlat ? name : `${name}--${namespace}`);
  const api = inConsul('api', 'prod');
  const has = (name: string, ...expected: string[]) =>
    soon(async () => expect(await mesh.instancesOf(name), name).toEqual(expected));
  const isTold = (tenant: Tenant, name: string, pattern: RegExp) =>
    soon(async () => expect(await tenant.events(name)).toMatch(pattern));
  const entriesOfProd = async () => {
    const kinds = ['defaults', 'resolver', 'splitter', ...(hasIntentionEntries ? ['intentions'] : [])];
    return Promise.all(
      kinds.map(async (kind) => (await mesh.consul.request('GET', `/v1/config/service-${kind}/${api}`)).body),
    );
  };

  /** Runs a pod that was not injected, on an account of that name and with a record that says it. */
  async function forge(pod: string, name: string) {
    const { labels, annotations } = (await staging.ok('GET', '/pods/own')).metadata;
    const record = {
      ...JSON.parse(annotations[RECORD_ANNOTATION]),
      flatNamespace: undefined,
      services: [{ name, port: 8080 }],
    };
    expect((await staging.tryPod(pod, name, { 'connect-inject': 'false' })).message).toBeUndefined();
    const metadata = { labels, annotations: { ...annotations, [RECORD_ANNOTATION]: JSON.stringify(record) } };
    await staging.ok('PATCH', `/pods/${pod}`, { metadata });
    await staging.start(pod);
    await isTold(staging, pod, /Warning RegistrationRefused/);
  }

  beforeAll(async () => {
    mesh = await startTenants(
      isFlat ? { configEntries: { homeNamespaceOnly: true } } : { global: { enableConsulNamespaces: true } },
    );
    [prod, staging] = await Promise.all([mesh.tenant('prod'), mesh.tenant('staging')]);
    await Promise.all([prod.run('api'), prod.run('web'), staging.run('own')]);
    await has(api, 'prod/api');
    await has(inConsul('own', 'staging'), 'staging/own');
    await prod.apply(resource('ServiceDefaults', 'api', { protocol: 'http' }));
    const Service = { Service: 'billing', Port: 80 };
    await mesh.consul.ok('PUT', '/v1/catalog/register', { Node: 'machine', Address: '192.0.2.9', Service });
  }, 240_000);
  afterAll(() => mesh?.stop());

  describe('the same account', () => {
    it.runIf(isFlat)('is refused later, and the refusal names the owner', async () => {
      expect((await staging.tryPod('api', 'api')).message).toMatch(/"api".*prod.*share-with.*enableConsulNamespaces/s);
      expect(await mesh.instancesOf(api)).toEqual(['prod/api']);
    });

    it.runIf(isFlat)('takes the name if it comes first', async () => {
      await staging.run('cart');
      await has('cart', 'staging/cart');
      await soon(async () => expect(await mesh.mayBe(await staging.logIn('cart'), 'cart')).toBe(true));
      await soon(async () => expect((await prod.tryPod('cart', 'cart')).message).toMatch(/"cart".*staging/s));
    });

    it.runIf(!isFlat)('is another name, first or later', async () => {
      await Promise.all([staging.run('cart'), staging.run('api')]);
      await has('cart--staging', 'staging/cart');
      await has('api--staging', 'staging/api');
      await prod.run('cart');
      await has('cart--prod', 'prod/cart');
      expect(await mesh.instancesOf(api)).toEqual(['prod/api']);
    });
  });

  it("connect-service does not give the other's name, alone or among several", async () => {
    await staging.addAccount(api);
    const several = { 'transparent-proxy': 'false', 'connect-service-port': '8080,8081' };
    for (const [account, annotations] of [
      ['own', { 'connect-service': api }],
      [api, { 'connect-service': api }],
      ['own', { ...several, 'connect-service': `own,${api}` }],
    ] as const) {
      const { message } = await staging.tryPod('named', account, annotations);
      expect(message, account).toMatch(new RegExp(`denied the request.*"${api}"`, 's'));
    }
  });

  it("a record that is edited after admission does not give the other's name", async () => {
    for (const [name, pod] of [[api, 'forged'], ...(isFlat ? [] : [['billing', 'forged-flat']])]) {
      const before = await mesh.instancesOf(name);
      await forge(pod, name);
      expect(await mesh.instancesOf(name)).toEqual(before);
      expect(await mesh.mayBe(await staging.logIn(name), name)).toBe(false);
      await staging.ok('DELETE', `/pods/${pod}?gracePeriodSeconds=0`);
    }
  });

  describe('a login by hand', () => {
    it("gives the tenant's own name, as it gives the owner its", async () => {
      await soon(async () => expect(await mesh.mayBe(await prod.logIn('api'), api)).toBe(true));
      const own = inConsul('own', 'staging');
      await soon(async () => expect(await mesh.mayBe(await staging.logIn('own'), own)).toBe(true));
    });

    it.for(['api', 'API', 'api--prod', 'api-sidecar-proxy', 'prod_api', 'billing'])(
      "as %s gives no name of another's",
      async (claimed) => {
        const account = `hand-${Buffer.from(claimed).toString('hex')}`;
        await staging.addAccount(account, { 'consul.hashicorp.com/service-name': claimed });
        await staging.addAccount('api');
        for (const token of [await staging.logIn(account), await staging.logIn('api')]) {
          for (const name of [api, `${api}-sidecar-proxy`, 'billing'])
            expect(await mesh.mayBe(token, name), name).toBe(false);
        }
      },
    );

    it.runIf(!isFlat)(
      "gives no name of a namespace that is named to look like the tenant's, or the reverse",
      async () => {
        const [longer, proxyLike] = await Promise.all([mesh.tenant('a--staging'), mesh.tenant('prod-sidecar-proxy')]);
        await Promise.all([longer.addAccount('api'), staging.addAccount('api--a'), proxyLike.addAccount('api')]);
        expect(await mesh.mayBe(await longer.logIn('api'), 'api--a--staging')).toBe(true);
        expect(await mesh.mayBe(await staging.logIn('api--a'), 'api--a--staging')).toBe(false);
        expect(await mesh.mayBe(await proxyLike.logIn('api'), 'api--prod-sidecar-proxy')).toBe(false);
      },
    );

    it("gives a token that writes only its own name's instances and entries, though those as it likes", async () => {
      const [token, own] = [await staging.logIn('own'), inConsul('own', 'staging')];
      const [{ Node, ServiceID }] = await mesh.consul.ok('GET', `/v1/catalog/service/${api}`);
      const put = async (path: string, body: object) =>
        (await mesh.consul.request('PUT', path, body, { token })).status;
      const register = (Service: object) => put('/v1/catalog/register', { Node, SkipNodeUpdate: true, Service });
      const proxy = { Service: `${own}-sidecar-proxy`, Kind: 'connect-proxy', Port: 20000 };
      expect(await register({ Service: api })).toBe(403);
      expect(await register({ ID: ServiceID, Service: own })).toBe(403);
      expect(await register({ ...proxy, Proxy: { DestinationServiceName: api } })).toBe(403);
      expect(await put('/v1/catalog/deregister', { Node, ServiceID })).toBe(403);
      expect(await put('/v1/config', { Kind: 'service-resolver', Name: api, Redirect: { Service: own } })).toBe(403);
      const { clusterIP } = (await prod.ok('GET', '/services/api')).spec;
      const TaggedAddresses = { virtual: { Address: clusterIP, Port: 80 } };
      expect(await register({ ID: 'by-hand', Service: own, TaggedAddresses })).toBe(200);
      expect(await put('/v1/catalog/deregister', { Node, ServiceID: 'by-hand' })).toBe(200);
    });
  });

  describe("a resource about the other's name", () => {
    const redirect = (name: string) => resource('ServiceResolver', name, { redirect: { service: 'own' } });
    const splitter = (name: string) => resource('ServiceSplitter', name, { splits: [{ weight: 100, service: 'own' }] });
    const refusalOf = async (object) => (await staging.tryApply(object)).message;

    beforeAll(() => staging.apply(resource('ServiceDefaults', 'own', { protocol: 'http' })));

    it('is refused if it is a redirect or a splitter', async () => {
      const before = await entriesOfProd();
      for (const object of [redirect(api), splitter(api)])
        expect(await refusalOf(object)).toMatch(/denied the request/);
      expect(await entriesOfProd()).toEqual(before);
    });

    it.skipIf(!hasIntentionEntries)('is refused if it is an intention', async () => {
      const destinations = [{ name: api }, { name: 'api', namespace: 'prod' }, { name: '*', namespace: '*' }];
      for (const destination of destinations)
        expect(await refusalOf(intention(destination, { name: 'own' }))).toMatch(/denied the request/);
      expect(await mesh.isAllowed(inConsul('own', 'staging'), api)).toBe(false);
    });

    it('is refused if it is about the whole mesh', async () => {
      expect(await refusalOf(resource('ProxyDefaults', 'global', { config: { protocol: 'http' } }))).toMatch(
        /denied the request/,
      );
    });

    it.runIf(!isFlat)("is about the tenant's own name if it is written short", async () => {
      const before = await entriesOfProd();
      await staging.apply(resource('ServiceDefaults', 'api', { protocol: 'http' }));
      await staging.apply(splitter('api'));
      await staging.apply(resource('ServiceDefaults', 'web', { protocol: 'http' }));
      await staging.apply(redirect('web'));
      if (hasIntentionEntries) {
        await staging.apply(intention({ name: '*' }, { name: '*' }, 'all'));
        await soon(async () => expect(await mesh.isAllowed('own--staging', 'api--staging')).toBe(true));
      }
      const { Redirect } = await mesh.consul.ok('GET', '/v1/config/service-resolver/web--staging');
      expect(Redirect.Service).toBe('own--staging');
      expect((await mesh.consul.request('GET', '/v1/config/service-resolver/web--prod')).status).toBe(404);
      expect(await entriesOfProd()).toEqual(before);
      expect(await mesh.isAllowed('own--staging', api)).toBe(false);
    });

    it.runIf(!isFlat)("is refused if it would take an outside address from the other's calls", async () => {
      const destination = { addresses: ['192.0.2.44'], port: 443 };
      expect(await refusalOf(resource('ServiceDefaults', 'outside', { destination }))).toMatch(
        /denied the request.*destination/s,
      );
    });

    it("may lead the tenant's own name there, which lets in no caller", async () => {
      await staging.apply(resource('ServiceDefaults', 'alias', { protocol: 'http' }));
      await staging.apply(resource('ServiceResolver', 'alias', { redirect: { service: 'api', namespace: 'prod' } }));
      const { Chain } = await mesh.consul.ok('GET', `/v1/discovery-chain/${inConsul('alias', 'staging')}`);
      expect(Object.values<any>(Chain.Targets).map(({ Service }) => Service)).toEqual([api]);
      expect(await mesh.isAllowed(inConsul('own', 'staging'), api)).toBe(false);
    });
  });

  it("a Service or an EndpointSlice that points at the other's addresses leaves the other's route alone", async () => {
    const routeOf = async (name: string) =>
      JSON.parse(
        (await mesh.cp.ok('GET', `/api/v1/namespaces/consul-injector/configmaps/${configMapNameOf(name)}`)).data.route,
      );
    const before = await routeOf(api);
    const [{ spec }, { status }] = [await prod.ok('GET', '/services/api'), await prod.ok('GET', '/pods/api')];
    expect(before.addresses).toMatchObject([{ ip: spec.clusterIP }]);
    // Kubernetes keeps EndpointSlices from the role `admin`, but a cluster may grant them.
    await createService(mesh.cp, 'staging', 'pointer', { endpoints: [endpoint(status.podIP)] });
    await mesh.cp.ok('POST', slicesIn('staging'), {
      metadata: { name: 'for-api', labels: { 'kubernetes.io/service-name': 'api' } },
      addressType: 'IPv4',
      endpoints: [endpoint('10.244.9.9')],
    });
    const lookalike = {
      selector: { app: 'own' },
      ports: [{ port: 80, targetPort: 8080 }],
      externalIPs: [spec.clusterIP],
    };
    await staging.ok('POST', '/services', { metadata: { name: isFlat ? 'api' : api }, spec: lookalike });
    const own = await soon(async () => {
      const route = await routeOf(inConsul('own', 'staging'));
      expect(route).toMatchObject({ phase: 'Settled', addresses: { length: 2 } });
      return route;
    });
    expect(own.addresses.map(({ ip }) => ip)).not.toContain(spec.clusterIP);
    expect(await routeOf(api)).toEqual(before);
  });

  it("a pod's meta cannot make its instance pass for the other's", async () => {
    const { message } = await staging.tryPod('meta', 'own', { 'service-meta-k8s-namespace': 'prod' });
    expect(message).toBeUndefined();
    await staging.start('meta');
    await has(inConsul('own', 'staging'), 'staging/meta', 'staging/own');
  });

  describe('a synced Service', () => {
    const sync = (namespace: string, name: string, consulName?: string) =>
      createService(mesh.cp, namespace, name, {
        endpoints: [endpoint('10.1.0.1')],
        annotations: consulName ? { 'service-name': consulName } : {},
      });

    it("does not feed the other's synced name, a machine's, or one in the mesh", async () => {
      await sync('prod', 'ledger');
      await has('ledger-prod', 'prod/ledger');
      await Promise.all([
        sync('staging', 'a', 'ledger-prod'),
        sync('staging', 'b', 'billing'),
        sync('staging', 'c', api),
      ]);
      if (isFlat) {
        await isTold(staging, 'a', /NameConflict: the name "ledger-prod" belongs to Service prod\/ledger/);
        await isTold(staging, 'b', /NameConflict: the name "billing" has instances in Consul that are not from/);
        await isTold(staging, 'c', /NameConflict: the name "api" is in the mesh/);
      } else {
        await has('ledger-prod-staging', 'staging/a');
        await has('billing-staging', 'staging/b');
        await isTold(staging, 'c', /InvalidAnnotation: "api--prod-staging" holds "--"/);
      }
      expect(await mesh.instancesOf('ledger-prod')).toEqual(['prod/ledger']);
      expect(await mesh.instancesOf('billing')).toEqual(['machine']);
      expect(await mesh.instancesOf(api)).toEqual(['prod/api']);
    });

    it.runIf(!isFlat)("of the other's is not held up by a pod with a forged record of its name", async () => {
      await forge('forged-synced', 'ledger-prod');
      await setEndpoints(mesh.cp, 'prod', 'ledger', [endpoint('10.1.0.1'), endpoint('10.1.0.2')]);
      await has('ledger-prod', 'prod/ledger', 'prod/ledger');
    });

    it("does not feed the other's name by its suffix", async () => {
      await mesh.cp.createNamespace('old-staging');
      await sync('old-staging', 'mail');
      await has('mail-old-staging', 'old-staging/mail');
      await sync('staging', 'mail-old');
      await isTold(staging, 'mail-old', /NameConflict: .* belongs to Service old-staging\/mail/);
      expect(await mesh.instancesOf('mail-old-staging')).toEqual(['old-staging/mail']);
    });

    it.runIf(isFlat)("does not feed the other's name in the mesh while that has no pod", async () => {
      await prod.ok('DELETE', '/pods/web?gracePeriodSeconds=0');
      await has('web');
      await sync('staging', 'd', 'web');
      await isTold(staging, 'd', /NameConflict: the name "web" is in the mesh/);
      expect(await mesh.instancesOf('web')).toEqual([]);
    });

    it("towards Kubernetes stands for a machine, and for no namespace's name", async () => {
      const externalNames = async () =>
        (await mesh.cp.ok('GET', '/api/v1/namespaces/consul-injector/services?labelSelector=consul%3Dtrue')).items.map(
          ({ metadata }) => metadata.name,
        );
      await soon(async () => expect(await externalNames()).toContain('billing'));
      expect((await externalNames()).filter((name) => name.includes('--'))).toEqual([]);
    });
  });

  it.runIf(isFlat)("the tenant can still take a name that no pod has had, such as a machine's", async () => {
    await staging.run('billing');
    await has('billing', 'machine', 'staging/billing');
    await soon(async () => expect(await mesh.mayBe(await staging.logIn('billing'), 'billing')).toBe(true));
  });

  it.runIf(isFlat)('the tenant can still write about a name with no owner', async () => {
    await staging.apply(resource('ServiceDefaults', 'unclaimed', { protocol: 'http' }));
    await staging.apply(resource('ServiceResolver', 'unclaimed', { redirect: { service: 'own' } }));
    if (mesh.consul.atLeast(1, 13))
      await staging.apply(
        resource('ServiceDefaults', 'outside', { destination: { addresses: ['192.0.2.44'], port: 443 } }),
      );
  });

  it.runIf(isFlat)('without homeNamespaceOnly the tenant can write any entry that has no resource', async () => {
    await mesh.upgrade({ configEntries: { homeNamespaceOnly: false } });
    const duplicate = await staging.tryApply(resource('ServiceDefaults', 'api', { protocol: 'tcp' }));
    expect(duplicate.message).toMatch(/already configures/);
    await staging.apply(resource('ServiceResolver', 'api', { redirect: { service: 'own' } }));
    await staging.apply(resource('ServiceSplitter', 'api', { splits: [{ weight: 100, service: 'own' }] }));
    // An old Consul asks for a right to write this that the injector's policy leaves out.
    if (mesh.consul.atLeast(1, 11))
      await staging.apply(resource('ProxyDefaults', 'global', { config: { protocol: 'http' } }));
    if (hasIntentionEntries) await staging.apply(intention({ name: 'api' }, { name: 'own' }));
    expect(await mesh.isAllowed('own', 'api')).toBe(hasIntentionEntries);
  });
});

import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { initConfigOf } from '../../../src/mesh/pods/init-config.ts';
import { liveMembersOf, readMeshPod } from '../../../src/mesh/pods/mesh-pod.ts';
import { decideOn, entriesOf, injectPod, podWith, serviceNamed } from '../../support/injection.ts';
import { outputOf } from '../../support/manifests.ts';

const ON = ['--enable-consul-namespaces'];
const WITH_ACLS = [...ON, '--acls'];

const podIn = (namespace: string, annotations = {}, spec = {}) => podWith(annotations, spec, { namespace });
const meshPodOf = (object) => (readMeshPod({ ...object, status: { podIP: '10.0.0.1' } }) as any).pod;
const namesOf = (decision) => decision.record.services.map(({ name }) => name);
const problemsOf = (pod, args = WITH_ACLS) => decideOn(pod, { args }).problems?.map(({ message }) => message);
const upstreamsOf = (object) => entriesOf(meshPodOf(object))[1].service.Proxy!.Upstreams;
const listing = (upstreams: string, namespace = 'prod') => podIn(namespace, { 'connect-service-upstreams': upstreams });

describe("a pod's name", () => {
  it.each([
    ['its account', podIn('prod'), WITH_ACLS, 'web--prod'],
    ['the account default', podIn('prod', {}, { serviceAccountName: 'default' }), WITH_ACLS, 'default--prod'],
    ['its annotation', podIn('prod', { 'connect-service': 'shop' }), ON, 'shop--prod'],
    ['its Service', podIn('prod'), ON, 'front--prod'],
    ['a namespace with two hyphens', podIn('team--a'), WITH_ACLS, 'web--team--a'],
    ["the injector's namespace", podIn('consul'), WITH_ACLS, 'web'],
  ])('comes from %s', (_, pod, args, name) => {
    const around = { args, services: [serviceNamed('front')] };
    expect(namesOf(decideOn(pod, around))).toEqual([name]);
    const members = liveMembersOf(meshPodOf(injectPod(pod, around)), args === WITH_ACLS);
    expect(members.map((member) => member.name)).toEqual([name]);
  });

  it.each([
    [podIn('staging', {}, { serviceAccountName: 'web--prod' }), WITH_ACLS, /^service account: "web--prod" holds "--"/],
    [podIn('consul', {}, { serviceAccountName: 'web--prod' }), WITH_ACLS, /^service account: "web--prod" holds "--"/],
    [podIn('staging', { 'connect-service': 'web--prod' }), ON, /connect-service: "web--prod" holds "--"/],
    [podIn('prod', { 'connect-service': 'web-' }), ON, /ends in "-"/],
    [podIn('prod', {}, { serviceAccountName: 'a--b' }), ON, /connect-service: is needed, as "a--b"/],
    [podIn('prod', { 'connect-service': 'w'.repeat(155) }), ON, /use at most 154 characters/],
    [podIn('prod-sidecar-proxy'), WITH_ACLS, /for a proxy/],
    [podIn('sidecar-proxy'), WITH_ACLS, /for a proxy/],
    [podIn('consul', {}, { serviceAccountName: 'default' }), WITH_ACLS, /gets no Consul token/],
    [podIn('prod', { 'connect-service': 'db' }), WITH_ACLS, /"db" differs from the service account "web"/],
  ])('is refused: %#', (pod, args, message) => {
    expect(problemsOf(pod, args)).toEqual([expect.stringMatching(message)]);
  });

  it('is never that of a pod in another namespace', () => {
    const word = fc.stringMatching(/^a[a-]{0,4}$/);
    const owners = new Map<string, string>();
    const namespaces = fc.oneof(
      word.filter((text) => !text.endsWith('-')),
      fc.constant('consul'),
    );
    const claim = fc.property(word, namespaces, (name, namespace) => {
      const decision = decideOn(podIn(namespace, { 'connect-service': name }), { args: ON });
      if (decision.kind === 'deny') return;
      const [joined] = namesOf(decision);
      expect(owners.get(joined) ?? namespace).toBe(namespace);
      owners.set(joined, namespace);
    });
    fc.assert(claim, { seed: 1, numRuns: 500 });
    expect(owners.size).toBeGreaterThan(20);
  });

  it('is short in the accounts, Secrets and containers of a pod with several services', () => {
    const annotations = {
      'connect-service': 'web,admin',
      'connect-service-port': '8080,9090',
      'transparent-proxy': 'false',
    };
    const pod = injectPod(podIn('prod', annotations), { args: WITH_ACLS });
    expect(
      initConfigOf(pod)!.services.map(({ name, account, accountTokenFile }) => [name, account, accountTokenFile]),
    ).toEqual([
      ['web--prod', 'web', undefined],
      ['admin--prod', 'admin', '/consul/serviceaccount-admin/token'],
    ]);
    expect(pod.spec.volumes.flatMap(({ secret }) => secret?.secretName ?? [])).toEqual(['admin']);
    expect(pod.spec.initContainers.at(-2).name).toBe('consul-dataplane-admin');
  });

  it.each([['dataplane'], ['builtin']])(
    'follows the namespace that an injected file is applied in, with %s',
    (proxy) => {
      const args = [...WITH_ACLS, `--proxy=${proxy}`];
      const file = injectPod(listing('db:5432', 'default'), { args });
      const applied = injectPod({ ...file, metadata: { ...file.metadata, namespace: 'prod' } }, { args });
      expect(applied).toEqual(injectPod(listing('db:5432'), { args }));
    },
  );
});

describe('an upstream', () => {
  it.each([
    ['db:1', { DestinationName: 'db--prod' }],
    ['db.svc:1', { DestinationName: 'db--prod' }],
    ['db:1:dc2', { DestinationName: 'db--prod', Datacenter: 'dc2' }],
    ['db.svc.dc2.dc:1', { DestinationName: 'db--prod', Datacenter: 'dc2' }],
    ['db.shop:1', { DestinationName: 'db--shop' }],
    ['db.shop.default:1:dc2', { DestinationName: 'db--shop', Datacenter: 'dc2' }],
    ['db.svc.shop.ns:1', { DestinationName: 'db--shop' }],
    ['db.svc.shop.ns.default.ap:1', { DestinationName: 'db--shop' }],
    ['db.svc.shop.ns.dc2.dc:1', { DestinationName: 'db--shop', Datacenter: 'dc2' }],
    ['db.svc.east.peer:1', { DestinationName: 'db', DestinationPeer: 'east' }],
    ['db.svc.shop.ns.east.peer:1', { DestinationName: 'db--shop', DestinationPeer: 'east' }],
    ['billing.consul:1', { DestinationName: 'billing' }],
    ['prepared_query:db:1', { DestinationType: 'prepared_query', DestinationName: 'db' }],
  ])('%s is registered under its name in Consul', (text, fields) => {
    expect(upstreamsOf(injectPod(listing(text), { args: WITH_ACLS }))).toEqual([
      { DestinationType: 'service', LocalBindPort: 1, ...fields },
    ]);
  });

  it.each([
    ['db--shop:1', 'holds "--"'],
    ['db.Shop:1', '"Shop" is not a namespace'],
    ['db.:1', '"" is not a namespace'],
    ['db.shop.east:1', 'the partition "east" needs Consul Enterprise'],
    ['db.svc.shop.ns.east.ap:1', 'the partition "east" needs Consul Enterprise'],
    ['db.shop.svc.cluster.local:1', 'write name or name.NAMESPACE'],
    ['db.svc.shop.ns.x:1', 'unknown labels'],
    ['db:1,db.prod:2', '"db.prod" is listed twice'],
    [`${'d'.repeat(155)}:1`, 'too many for Envoy'],
  ])('%s is refused', (text, message) => {
    expect(problemsOf(listing(text))).toEqual([expect.stringContaining(message)]);
  });

  it('stays flat for a pod that was admitted with flat names', () => {
    const upstreams = upstreamsOf(injectPod(listing('db:1,db.v2:2'), { args: ['--acls'] }));
    expect(upstreams!.map(({ DestinationName }) => DestinationName)).toEqual(['db', 'db.v2']);
  });

  it("gives variables under the written name, and the builtin proxy Consul's", () => {
    const { spec } = injectPod(listing('db:5432,db.shop:5433'), { args: [...ON, '--proxy=builtin'] });
    expect(spec.containers[0].env).toEqual(
      expect.arrayContaining([
        { name: 'DB_CONNECT_SERVICE_PORT', value: '5432' },
        { name: 'DB.SHOP_CONNECT_SERVICE_PORT', value: '5433' },
      ]),
    );
    expect(spec.initContainers.at(-2).args).toEqual(
      expect.arrayContaining(['-service=web--prod', '-upstream=db--prod:5432', '-upstream=db--shop:5433']),
    );
  });
});

it('explain shows the same files in two namespaces as two services, in short names', async () => {
  const objects = ['staging', 'prod'].flatMap((namespace) => [
    listing('db:5432,cache.shop:6379', namespace),
    { ...serviceNamed('web'), metadata: { name: 'web', namespace } },
  ]);
  const input = objects.map((object) => JSON.stringify(object)).join('\n');
  const text = await outputOf(input, 'explain', '-', ...WITH_ACLS);
  expect(text.match(/Service: +web, port 8080\n/g)).toHaveLength(2);
  expect(text.match(/takes traffic from the mesh/g)).toHaveLength(2);
  expect(text).toContain('cache of namespace shop at 127.0.0.1:6379');
  expect(text).not.toMatch(/\w--\w/);
});

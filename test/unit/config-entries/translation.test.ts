import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { entryOf } from '../../../src/mesh/config-entries/entry.ts';
import { resourceOf } from '../../../src/mesh/config-entries/export.ts';
import { namespaceWarnings } from '../../../src/mesh/config-entries/namespace-rules.ts';
import { markOf } from '../../../src/mesh/config-entries/ownership.ts';
import { isSynced, readResource, syncedEntryOf } from '../../../src/mesh/config-entries/resource.ts';
import { problemOf } from '../../../src/mesh/config-entries/rules.ts';
import { inShortNames } from '../../../src/mesh/config-entries/translation.ts';
import { expandSources } from '../../../src/mesh/config-entries/wildcards.ts';
import { kindOf, resource } from '../../support/config-entries.ts';

const RUNS = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 400) };
const ON = { flatNamespace: 'consul' };
const POLICY = { meshWideNamespace: undefined, ownerOf: (name: string) => ({ web: 'prod' })[name] };

const inShop = (kind: string, name: string, spec: object, namespace = 'shop') =>
  resource(kind, name, spec, { namespace });
const read = (object) => readResource(kindOf(object), object, ON);
const readFlat = (object) => readResource(kindOf(object), object);
const intentions = (destination: object, source: object = { name: 'web' }, namespace = 'shop') =>
  inShop('ServiceIntentions', 'any', { destination, sources: [{ action: 'allow', ...source }] }, namespace);
const fromSource = (source: object) => intentions({ name: 'db' }, source);
const redirect = (target: object) => inShop('ServiceResolver', 'db', { redirect: target });

describe('with namespaces on', () => {
  it.for([
    [{ name: 'web' }, { name: 'web--shop' }],
    [{ name: 'web', namespace: 'blog' }, { name: 'web--blog' }],
    [{ Name: 'web', NAMESPACE: 'a--b', partition: 'default' }, { Name: 'web--a--b' }],
    [{ name: 'billing', namespace: 'consul' }, { name: 'billing' }],
    [{ name: '*' }, { name: '_any--shop' }],
    [{ name: '*', namespace: 'consul' }, { name: '_any--consul' }],
    [{ name: '*', namespace: '*' }, { name: '*' }],
    [
      { name: 'web', peer: 'east' },
      { name: 'web', peer: 'east' },
    ],
    [
      { name: '*', peer: 'east' },
      { name: '*', peer: 'east' },
    ],
    [
      { name: 'web', namespace: 'blog', peer: 'east' },
      { name: 'web--blog', peer: 'east' },
    ],
  ])('the source %j is %j in Consul', ([written, stored]) => {
    const translated = read(fromSource(written));
    expect(problemOf(translated, POLICY)).toBeUndefined();
    expect(entryOf(translated, {})).toEqual({
      Kind: 'service-intentions',
      Name: 'db--shop',
      sources: [{ action: 'allow', ...stored }],
    });
  });

  it("a target with a namespace and no service is that namespace's namesake", () => {
    const targets = [{ datacenter: 'dc2' }, { namespace: 'blog' }];
    expect(read(inShop('ServiceResolver', 'db', { failover: { '*': { targets } } })).spec).toEqual({
      failover: { '*': { targets: [{ datacenter: 'dc2' }, { service: 'db--blog' }] } },
    });
  });

  const gateway = (service: object) => inShop('TerminatingGateway', 'out', { services: [service] }, 'consul');
  it.for([
    [inShop('ServiceDefaults', 'db--prod', {}), /^metadata.name: "db--prod" holds "--"/],
    [inShop('ServiceDefaults', 'db--prod', {}, 'consul'), /^metadata.name: "db--prod" holds "--"/],
    [intentions({ name: 'db--prod' }), /^spec.destination.name: /],
    [intentions({ name: 'db-' }), /^spec.destination.name: /],
    [intentions({ name: '_any' }), /kept for the injector/],
    [intentions({ name: 'db', namespace: 'prod' }), /only the names of its own namespace; apply it in .*"prod"/],
    [intentions({ name: 'db', namespace: '*' }), /goes only with the name "\*"/],
    [intentions({ name: '*', namespace: '*' }), /only in the injector's namespace, consul$/],
    [intentions({ name: '*' }, { name: 'a', permissions: [{}] }), /^spec.sources.permissions: /],
    [inShop('ProxyDefaults', 'global', {}), /only in the injector's namespace/],
    [inShop('IngressGateway', 'in', {}), /only in the injector's namespace/],
    [inShop('ServiceDefaults', 'out', { destination: { addresses: ['10.0.0.1'] } }), /^spec.destination: /],
    [fromSource({ name: 'web--prod' }), /^spec.sources\[0\].name: .*in the field namespace$/],
    [fromSource({ name: 'web ' }), /ends with a space/],
    [fromSource({ name: 'w'.repeat(158) }), /too many for Envoy/],
    [fromSource({ name: 'web', namespace: '*' }), /^spec.sources\[0\].namespace: "\*" goes only with/],
    [fromSource({ name: 'web', namespace: 'My_Team' }), /no namespace can have the name "My_Team"/],
    [fromSource({ name: '*', namespace: 'blog', peer: 'east' }), /a peer's namespace are not known/],
    [fromSource({ name: 'web', description: 'Added by consul-injector' }), /marks the sources that the injector adds/],
    [redirect({ service: 'db', partition: 'ap1' }), /^spec.redirect.partition: .*Consul Enterprise/],
    [
      inShop(
        'ExportedServices',
        'default',
        { services: [{ name: 'db', consumers: [{ partition: 'ap1' }] }] },
        'consul',
      ),
      /^spec.services\[0\].consumers\[0\].partition: /,
    ],
    [gateway({ name: '*' }), /add namespace: "\*"/],
  ])('resource %# is refused', ([object, message]) => {
    expect(problemOf(read(object), POLICY)?.message).toMatch(message);
  });

  it("no name or status makes a resource the rival of another namespace's", () => {
    const status = { entry: { name: 'db--prod', hash: '', modifyIndex: 1 } };
    expect(read({ ...inShop('ServiceDefaults', 'db', {}), status })).toMatchObject({ entryName: 'db--shop' });
    const own = read(inShop('ServiceDefaults', 'db', {}, 'a--b'));
    const other = read(inShop('ServiceDefaults', 'db--a', {}, 'b'));
    expect(other.entryName).toBe(own.entryName);
    expect(other.key).not.toBe(own.key);
    const forged = { ...inShop('ProxyDefaults', 'global', {}), status: { entry: { ...status.entry, name: 'global' } } };
    expect(syncedEntryOf(read(forged))).toBeUndefined();
  });

  it('a resource that was synced in the other mode moves to its new name, and is not synced yet', () => {
    const syncedAs = (name: string) => ({
      ...intentions({ name: 'db' }),
      status: { conditions: [{ type: 'Synced', status: 'True' }], entry: { name, hash: '', modifyIndex: 1 } },
    });
    expect(read(syncedAs('db'))).toMatchObject({ entryName: 'db--shop', formerName: 'db' });
    expect(readFlat(syncedAs('db--shop'))).toMatchObject({ entryName: 'db', formerName: 'db--shop' });
    expect([read(syncedAs('db')), read(syncedAs('db--shop'))].map(isSynced)).toEqual([false, true]);
    expect(problemOf(read(syncedAs('cache--shop')), POLICY)?.message).toMatch(/written the entry "cache", and cannot/);
  });

  it('a message has short names', () => {
    const message = 'chain "db--shop" leads to "api.v2--my-blog", billing and _any--blog; use --force';
    expect(inShortNames(message, { namespace: 'shop', consulNamespaces: ON })).toBe(
      'chain "db" leads to "api.v2.my-blog", billing and *.blog; use --force',
    );
  });

  it('a deny for a namespace is told its limit', () => {
    expect(namespaceWarnings(read(fromSource({ name: '*', namespace: 'blog', action: 'deny' })))).toHaveLength(1);
    expect(namespaceWarnings(read(fromSource({ name: '*', namespace: '*', action: 'deny' })))).toEqual([]);
  });
});

describe('with flat names', () => {
  it('a namespace that changes no meaning is dropped, with a warning', () => {
    const flat = readFlat(intentions({ name: 'db', namespace: 'shop' }, { name: 'web', namespace: 'prod' }));
    expect(problemOf(flat, POLICY)).toBeUndefined();
    expect(entryOf(flat, {})).toMatchObject({ Name: 'db', sources: [{ name: 'web', action: 'allow' }] });
    expect(JSON.stringify(entryOf(flat, {}))).not.toContain('namespace');
    expect(namespaceWarnings(flat)).toEqual([expect.stringMatching(/^spec.sources\[0\].namespace has no effect/)]);
    const everyone = readFlat(intentions({ name: '*', namespace: '*' }, { name: '*', namespace: '*' }));
    expect([problemOf(everyone, POLICY), everyone.spec.sources]).toEqual([undefined, [{ name: '*', action: 'allow' }]]);
  });

  it.for([
    [fromSource({ name: 'web', namespace: 'staging' }), /"web" is the name of the namespace prod/],
    [redirect({ service: 'db', namespace: 'blog', peer: 'east' }), /write the name that the peer has/],
    [fromSource({ name: '*', namespace: 'shop' }), /needs global.enableConsulNamespaces/],
    [intentions({ name: '*', namespace: 'shop' }), /^spec.destination.namespace: .*needs global/],
  ])('resource %#, whose namespace cannot be dropped, is refused', ([object, message]) => {
    expect(problemOf(readFlat(object), POLICY)?.message).toMatch(message);
  });
});

const NAMESPACES = ['shop', 'blog', 'a--b', 'default', 'consul'];
const shortName = fc.stringMatching(/^[a-z]{1,3}([.-][a-z0-9]{1,3}){0,2}$/);
const some = (fields, requiredKeys: string[] = []) => fc.record(fields, { requiredKeys, noNullPrototype: true });
const list = (item) => fc.array(item, { minLength: 1, maxLength: 3 });
const merged = (...parts) => fc.tuple(...parts).map((all) => Object.assign({}, ...all));

/** Resources of every kind, each reference in its shortest form. The paths are written out here, apart from the product's table. */
function resourcesIn(namespace: string) {
  const elsewhere = fc.constantFrom(...NAMESPACES.filter((each) => each !== namespace));
  const inPeer = fc.constantFrom(...NAMESPACES.filter((each) => each !== 'consul'));
  const local = (key: string) => some({ [key]: shortName, namespace: elsewhere }, [key]);
  const anywhere = (key: string) =>
    fc.oneof(local(key), some({ [key]: shortName, peer: shortName, namespace: inPeer }, [key, 'peer']));
  const everyName = fc.constant({ name: '*', namespace: '*' });
  const wildcard = fc.oneof(everyName, some({ name: fc.constant('*'), namespace: elsewhere }, ['name']));
  const source = merged(
    fc.oneof(anywhere('name'), wildcard, fc.constant({ name: '*', peer: 'east' })),
    some({ action: fc.constantFrom('allow', 'deny'), description: fc.constant('a--b') }, ['action']),
  );
  const target = fc.oneof(local('service'), fc.constant({ serviceSubset: 'v2' }));
  const envoyExtensions = local('name').map((service) => [
    { name: 'builtin/ext-authz', arguments: { config: { grpcService: { target: { service } } } } },
  ]);
  const services = list(fc.oneof(local('name'), everyName));
  const of = (kind: string, name, spec) =>
    fc.tuple(name, spec).map(([chosen, fields]: any) => inShop(kind, chosen, fields, namespace));
  const destination = fc.oneof(some({ name: shortName }, ['name']), fc.constant({ name: '*' }));
  const own = [
    of(
      'ServiceDefaults',
      shortName,
      some({ upstreamConfig: fc.record({ overrides: list(anywhere('name')) }), envoyExtensions }),
    ),
    of('ServiceResolver', shortName, some({ redirect: anywhere('service') })),
    of(
      'ServiceResolver',
      shortName,
      some({ failover: some({ v1: local('service'), '*': fc.record({ targets: list(anywhere('service')) }) }, ['*']) }),
    ),
    of('ServiceSplitter', shortName, some({ splits: list(merged(target, fc.constant({ weight: 50 }))) })),
    of('ServiceRouter', shortName, some({ routes: list(fc.record({ destination: target })) })),
    of('ServiceIntentions', shortName, fc.record({ destination, sources: list(source) })),
  ];
  const meshWide = [
    of('ServiceIntentions', shortName, fc.record({ destination: everyName, sources: list(source) })),
    of('IngressGateway', shortName, some({ listeners: list(fc.record({ port: fc.constant(80), services })) })),
    of('TerminatingGateway', shortName, some({ services })),
    of('ExportedServices', fc.constant('default'), some({ services })),
    of('ProxyDefaults', fc.constant('global'), some({ envoyExtensions })),
    of('JWTProvider', shortName, some({ issuer: fc.constant('a--b') })),
    of('Mesh', fc.constant('mesh'), some({ validateClusters: fc.constant(true) })),
  ];
  return fc.oneof(...own, ...(namespace === 'consul' ? meshWide : []));
}

it('translating a resource and exporting its entry gives the resource back', () => {
  const kinds = new Set();
  const names = {
    consulNamespaces: ON,
    namesIn: (namespace: string) => [namespace === 'consul' ? 'web' : `web--${namespace}`],
    formerNameOf: (name: string) => (name === 'web--blog' ? 'web' : undefined),
  };
  const property = fc.property(fc.oneof(resourcesIn('consul'), fc.oneof(...NAMESPACES.map(resourcesIn))), (object) => {
    const translated = read(object);
    kinds.add(object.kind);
    expect(problemOf(translated, POLICY)).toBeUndefined();
    const entry: any = entryOf(translated, markOf(translated, 'us', { storesMeta: true }));
    // Community Edition refuses the key, so any that is left would show a path that the product does not know.
    expect(JSON.stringify(entry)).not.toContain('"namespace"');
    if (entry.sources) entry.sources = expandSources(entry.sources, [{ name: '_any--blog', action: 'deny' }], names);
    const exported = resourceOf(translated.kind, { ...entry, CreateIndex: 1, ModifyIndex: 1 }, ON);
    expect(exported).toEqual({ ...object, metadata: { ...object.metadata, annotations: expect.anything() } });
  });
  fc.assert(property, RUNS);
  expect(kinds.size).toBe(11);
});

import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { crdFiles } from '../../../scripts/crds.ts';
import { entryOf } from '../../../src/mesh/config-entries/entry.ts';
import { resourceOf } from '../../../src/mesh/config-entries/export.ts';
import { otherOwnerOf } from '../../../src/mesh/config-entries/ownership.ts';
import { readResource } from '../../../src/mesh/config-entries/resource.ts';
import { chooseOwner, namespaceProblem, problemOf, specProblem } from '../../../src/mesh/config-entries/rules.ts';
import { validateConfigEntry } from '../../../src/webhook/validate-config-entry.ts';
import { kindOf, resource } from '../../support/config-entries.ts';

const read = (...args: Parameters<typeof resource>) => readResource(kindOf(resource(...args)), resource(...args));
const intentions = (name: string, metadata: object = {}) =>
  read('ServiceIntentions', 'any', { destination: { name } }, metadata);
const NO_POLICY = { meshWideNamespace: undefined, ownerOf: () => undefined };
const INDEXES = { CreateIndex: 1, ModifyIndex: 2 };

it('the CRDs in the chart are what `npm run generate` makes', () => {
  for (const [path, text] of Object.entries(crdFiles())) expect(readFileSync(path, 'utf8'), path).toBe(text);
});

describe('with homeNamespaceOnly', () => {
  const policy = {
    meshWideNamespace: 'mesh',
    ownerOf: (name: string) => ({ orders: 'shop' })[name],
  };

  it.for([
    [intentions('orders', { namespace: 'shop' }), undefined],
    [intentions('orders', { namespace: 'blog' }), 'shop'],
    [intentions('ORDERS', { namespace: 'blog' }), 'shop'],
    [intentions('homeless', { namespace: 'blog' }), undefined],
    [intentions('*', { namespace: 'shop' }), 'mesh'],
    [intentions('*', { namespace: 'mesh' }), undefined],
    [read('ServiceRouter', 'orders', {}, { namespace: 'mesh' }), 'shop'],
    [read('ProxyDefaults', 'global', {}, { namespace: 'shop' }), 'mesh'],
    [read('TerminatingGateway', 'orders', {}, { namespace: 'shop' }), 'mesh'],
  ] as const)('resource %# is allowed, or told its namespace', ([subject, namespace]) => {
    expect(namespaceProblem(subject, policy)?.message.split(' ').at(-1)).toBe(namespace);
    expect(namespaceProblem(subject, NO_POLICY)).toBeUndefined();
  });

  it("the home's resource gets the entry, even from an older one that has written it", () => {
    const squatter = intentions('orders', { namespace: 'blog', creationTimestamp: '2020' });
    const own = intentions('orders', { namespace: 'shop', creationTimestamp: '2021' });
    expect(chooseOwner([squatter, own], policy, (each) => each === squatter)).toBe(own);
    expect(chooseOwner([own, squatter], NO_POLICY, () => false)).toBe(squatter);
    expect(chooseOwner([squatter, own], NO_POLICY, (each) => each === own)).toBe(own);
  });

  it('the webhook refuses a resource in another namespace', async () => {
    const kind = { group: 'consul.hashicorp.com', kind: 'ServiceRouter' };
    const request = { uid: '1', kind, operation: 'CREATE', namespace: 'blog', object: resource(kind.kind, 'orders') };
    expect(await validateConfigEntry(request, { policy, consulK8s: { state: 'absent' } } as any)).toMatchObject({
      kind: 'denied',
      problems: [{ message: expect.stringContaining('only in the namespace shop') }],
    });
  });
});

it.for([
  ['is not stored yet', {}, 'denied'],
  ['is that of consul-k8s', { conditions: [{ type: 'Synced', status: 'True' }], lastSyncedTime: '2020' }, 'denied'],
  ['says that nothing was written', { conditions: [{ type: 'Synced', status: 'False' }] }, 'allowed'],
  ['says that it waits', { conditions: [{ type: 'Synced', status: 'False', reason: 'WaitingForEntry' }] }, 'denied'],
  [
    'says that a write got no answer',
    {
      conditions: [
        { type: 'Synced', status: 'False' },
        { type: 'Unconfirmed', status: 'True' },
      ],
    },
    'denied',
  ],
] as const)('the webhook judges a change of destination when the status %s', async ([, status, verdict]) => {
  const metadata = { uid: 'same', finalizers: ['finalizers.consul.hashicorp.com'] };
  const before = { ...intentions('db', metadata), status };
  const object = resource('ServiceIntentions', 'any', { destination: { name: 'cache' } }, metadata);
  const request = { uid: '1', kind: { group: 'consul.hashicorp.com', kind: object.kind }, operation: 'UPDATE', object };
  const options = {
    consulK8s: { state: 'absent' },
    policy: NO_POLICY,
    resources: { all: () => [before], naming: () => [] },
    routing: { forResource: () => [] },
    // Every name has a pod, so that none is looked up in Consul's catalog.
    mesh: { index: { membersNamed: () => [{}] } },
    entryHooks: [],
    consul: { request: async () => ({ body: false }) },
  };
  expect((await validateConfigEntry(request, options as any)).kind).toBe(verdict);
});

describe('an entry', () => {
  it.for([
    [{ 'k8s-cluster-id': 'us' }, false, undefined],
    [{ 'k8s-cluster-id': 'them' }, true, 'the cluster them'],
    [{ 'consul.hashicorp.com/source-datacenter': 'dc1' }, false, undefined],
    [{ 'consul.hashicorp.com/source-datacenter': 'dc2' }, true, 'consul-k8s in the datacenter dc2'],
    [{}, false, 'someone outside Kubernetes'],
    [{}, true, undefined],
  ] as const)('with the meta %j, written before: %s, belongs to %s', ([Meta, hasWritten, owner]) => {
    const facts = { datacenter: 'dc1', storesMeta: true };
    expect(otherOwnerOf({ Kind: 'mesh', Meta, ...INDEXES }, 'us', facts, hasWritten)).toBe(owner);
  });

  it("has our mark whatever the spec's meta says, and the user's free-form keys as they are", () => {
    const spec = { meta: { team: 'a', 'k8s-cluster-id': 'them' }, config: { namespace: '' } };
    expect(entryOf(read('ProxyDefaults', 'global', spec), { 'k8s-cluster-id': 'us' })).toEqual({
      Kind: 'proxy-defaults',
      Name: 'global',
      Meta: { team: 'a', 'k8s-cluster-id': 'us' },
      config: { namespace: '' },
    });
  });

  it.for(['..', 'a/b'])('is not written for the name %s, which no URL could delete', (name) => {
    expect(specProblem(intentions(name))?.message).toMatch(/is not a service's name$/);
  });

  it.for([2, true, null])('is not written with the meta value %s, which Consul would store as text', (version) => {
    const problemWith = (meta: object) => specProblem(read('ServiceDefaults', 'web', { meta }));
    expect(problemWith({ version })?.message).toMatch(/^spec.meta: the value of "version" must be text/);
    expect(problemWith({ version: String(version) })).toBeUndefined();
  });

  it('that was copied with its mark is exported under its own name', () => {
    const entry = { Kind: 'service-defaults', Name: 'copy', Meta: { 'k8s-resource-name': 'original' }, ...INDEXES };
    expect(resourceOf(kindOf({ kind: 'ServiceDefaults' }), entry)).toMatchObject({ metadata: { name: 'copy' } });
  });

  it("is not written for another tenant's destination", () => {
    const to = (namespace: string) => read('ServiceIntentions', 'any', { destination: { name: 'db', namespace } });
    expect(problemOf(to('team'), NO_POLICY)?.message).toMatch(/^spec.destination.namespace: /);
    expect(problemOf(to('default'), NO_POLICY)).toBeUndefined();
  });

  it('from `consul intention create` is exported without the fields that Consul would refuse', () => {
    const source = { Name: 'web', Action: 'deny', Precedence: 6, Type: 'consul', LegacyID: 'x', LegacyCreateTime: 'y' };
    const entry = { Kind: 'service-intentions', Name: '*', Sources: [source], Hash: 1, ...INDEXES };
    const { metadata, spec } = resourceOf(kindOf({ kind: 'ServiceIntentions' }), entry) as any;
    expect(metadata.name).toMatch(/^all-services-\w{8}$/);
    expect(spec).toEqual({ destination: { name: '*' }, sources: [{ name: 'web', action: 'deny' }] });
  });
});

import { afterAll, beforeAll, expect, it } from 'vitest';
import { hashOf } from '../../../src/mesh/config-entries/entry.ts';
import { FINALIZER } from '../../../src/mesh/config-entries/resource.ts';
import { parseObjects } from '../../support/chart.ts';
import { installCrds, resource } from '../../support/config-entries.ts';
import { consulVersion } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import { ENTRIES_WITH_EVERY_FIELD, PEM } from './every-field.ts';
import { type Mesh, startMesh } from './fixture.ts';
import { httpDefaults } from './samples.ts';

const { atLeast } = await consulVersion();

let m: Mesh;
const write = (entry: object) => m.consul.ok('PUT', '/v1/config', entry);

beforeAll(async () => {
  m = await startMesh();
  await installCrds(m.cp);
  await m.apply(httpDefaults('first'));
  await m.synced(httpDefaults('first'));
  await eventually(async () => expect((await m.tryApply(resource('Mesh', 'other'), '&dryRun=All')).status).toBe(400));
});
afterAll(() => m?.stop());

it.skipIf(!atLeast(1, 22))('every field of every kind is the same after export and apply', async () => {
  const contents = () =>
    Promise.all(
      ENTRIES_WITH_EVERY_FIELD.map(async ({ Kind, Name }: any) => {
        const entry = await m.consul.ok('GET', `/v1/config/${Kind}/${Name ?? Kind}`);
        return { ...entry, Meta: entry.Meta?.team, ModifyIndex: 0, Hash: 0 };
      }),
    );
  for (const entry of ENTRIES_WITH_EVERY_FIELD) await write(entry);
  const before = await contents();
  const { stdout, ...end } = await m.export('--unmanaged');
  expect(end).toEqual({ status: 0, stderr: '' });
  const exported = parseObjects(stdout);
  expect(exported).toHaveLength(ENTRIES_WITH_EVERY_FIELD.length);
  const applied = await m.cp.kubectl(['apply', '--namespace=default', '--filename=-'], stdout);
  expect(applied.stdout.match(/ created$/gm), applied.stderr).toHaveLength(exported.length);
  await m.synced(...exported);
  expect(await contents()).toEqual(before);
});

it.skipIf(!atLeast(1, 17))("a provider's CA reaches Consul as the same bytes, from base64 and from PEM", async () => {
  const encoded = Buffer.from(PEM).toString('base64');
  for (const [name, inlineBytes] of Object.entries({ encoded, pem: PEM })) {
    const remote = {
      uri: 'https://login.example.com',
      jwksCluster: { tlsCertificates: { trustedCA: { inlineBytes } } },
    };
    const provider = resource('JWTProvider', name, { jsonWebKeySet: { remote } });
    await m.apply(provider);
    await m.synced(provider);
    expect((await m.entry(provider)).JSONWebKeySet.Remote.JWKSCluster.TLSCertificates.TrustedCA.InlineBytes).toBe(
      encoded,
    );
  }
});

it.for([
  [resource('ServiceResolver', 'a', { connectTimeout: 10 }), /spec.connectTimeout: 10 has no unit.* such as 10s/],
  [resource('ServiceRouter', 'a', { routes: [{ destination: { requestTimeout: 10 } }] }), /such as 10s/],
  [resource('ServiceDefaults', 'a', { meshGateway: { mode: 'locl' } }), /"locl" is not one of none, local, remote/],
])('apply refuses value %#, and says what to write', async ([object, message]) => {
  expect(await m.tryApply(object)).toMatchObject({ status: 400, body: { message: expect.stringMatching(message) } });
});

it.skipIf(!atLeast(1, 9))('a resource with as many meta keys as the rules allow is synced', async () => {
  const meta = Object.fromEntries(Array.from({ length: 60 }, (_, n) => [`key${n}`, 'value']));
  const defaults = resource('ServiceDefaults', 'tagged', { meta });
  await m.apply(defaults);
  await m.synced(defaults);
  expect(Object.keys((await m.entry(defaults)).Meta)).toHaveLength(64);
});

it('export prints an entry that apply would refuse, and names its field', async () => {
  await write({ Kind: 'service-defaults', Name: 'misspelt', MeshGateway: { Mode: 'locl' } });
  expect(await m.export()).toEqual({
    status: 1,
    stdout: expect.stringContaining('mode: locl'),
    stderr: expect.stringContaining('"misspelt" will be refused until you mend it: spec.meshGateway.mode'),
  });
});

/** Leaves the resource and its entry as a controller would that sends every spec as it is. No replica may run. */
async function syncUnchecked(object, Kind: string) {
  const { name } = object.metadata;
  const mark = { 'k8s-cluster-id': m.cp.clusterId, 'k8s-namespace': 'default', 'k8s-resource-name': name };
  const Meta = { 'external-source': 'kubernetes', ...mark };
  const body = { ...object.spec, Kind, Name: name, ...(atLeast(1, 9) && { Meta }) };
  await write(body);
  await m.apply({ ...object, metadata: { name, finalizers: [FINALIZER] } });
  const entry = { name, hash: hashOf(body), modifyIndex: (await m.entry(object)).ModifyIndex };
  const status = { entry, observedGeneration: 1, conditions: [{ type: 'Synced', status: 'True' }] };
  await m.cp.ok('PATCH', `${m.pathOf(object)}/status`, { status }, { contentType: 'application/merge-patch+json' });
}

it('of what was synced unchecked, a route gets its whole path, and a refused entry stays until it is deleted', async () => {
  const routes = [{ destination: { requestTimeout: '5s' }, match: { http: { pathPrefix: '/api' } } }];
  const router = resource('ServiceRouter', 'first', { routes });
  const misspelt = resource('ServiceDefaults', 'earlier', { meshGateway: { mode: 'locl' }, protocol: 'http' });
  await m.installation.stopReplicas();
  await syncUnchecked(router, 'service-router');
  await syncUnchecked(misspelt, 'service-defaults');
  const before = await m.entry(misspelt);
  await m.start();

  await m.reports(misspelt, { reason: 'InvalidSpec' });
  await eventually(async () => expect((await m.entry(router)).Routes[0].Destination.PrefixRewrite).toBe('/api'), {
    timeout: 20_000,
  });
  expect(await m.entry(misspelt)).toEqual(before);
  await m.remove(misspelt);
  await m.gone(misspelt);
  expect(await m.entry(misspelt)).toBeUndefined();
});

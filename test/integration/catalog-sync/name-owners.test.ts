import { afterAll, beforeAll, expect, it } from 'vitest';
import { status } from '../../../src/cli/commands/status.ts';
import { consulVersion } from '../../support/consul.ts';
import { createService, endpoint, servicesIn, setEndpoints } from '../../support/services.ts';
import { OWN, soon, startSync, type Sync } from './fixture.ts';

const IS_CURRENT = (await consulVersion()).atLeast(1, 16);

let sync: Sync;

beforeAll(async () => {
  sync = await startSync();
  for (const namespace of ['prod', 'staging']) await sync.cp.createNamespace(namespace);
});
afterAll(() => sync?.stop());

const create = (namespace: string, name: string, consulName: string, address: string) =>
  createService(sync.cp, namespace, name, {
    endpoints: [endpoint(address)],
    annotations: { 'service-name': consulName },
  });
const annotate = (namespace: string, name: string, annotations: object) =>
  sync.cp.ok('PATCH', `${servicesIn(namespace)}/${name}`, { metadata: { annotations } });
const storedOwners = async () =>
  (await sync.cp.ok('GET', `/api/v1/namespaces/${OWN}/configmaps/consul-synced-name-owners`)).data ?? {};

async function expectRefusal(name: string, text: string) {
  await soon(async () => expect(await sync.warnings('staging', name)).toContain(`Warning NameConflict: ${text}`));
  await soon(async () =>
    expect((await sync.exec(status, '--synced', '-n=staging')).stdout).toContain(`staging/${name}: ${text}`),
  );
}

it("a name stays its namespace's with no instances and over a change of leader, until its Service goes", async () => {
  // The rival is the older Service, so a fresh choice would give it the name.
  await create('staging', 'front', 'other', '10.2.0.1');
  await sync.has('other', '10.2.0.1:8080 passing');
  const { metadata } = await sync.cp.ok('GET', `${servicesIn('staging')}/front`);
  await soon(() => expect(Date.now()).toBeGreaterThan(Date.parse(metadata.creationTimestamp) + 1000));
  await create('prod', 'front', 'front', '10.1.0.1');
  await sync.has('front', '10.1.0.1:8080 passing');
  await setEndpoints(sync.cp, 'prod', 'front', []);
  await sync.has('front');

  await annotate('staging', 'front', { 'consul.hashicorp.com/service-name': 'Front' });
  await expectRefusal('front', 'the name "Front" belongs to Service prod/front');
  expect(await storedOwners()).toEqual({ front: 'prod' });
  await sync.stopReplica();
  await sync.start();
  await sync.resyncs();
  expect(await sync.instances('front')).toEqual([]);
  await setEndpoints(sync.cp, 'prod', 'front', [endpoint('10.1.0.2')]);
  await sync.has('front', '10.1.0.2:8080 passing');

  await sync.cp.ok('DELETE', `${servicesIn('prod')}/front`);
  await sync.has('front', '10.2.0.1:8080 passing');
  await soon(async () => expect(await storedOwners()).toEqual({}));
});

it('the owner can share a name; when that ends, the other keeps its instances and gets no more', async () => {
  await create('prod', 'cart', 'cart', '10.1.1.1');
  await sync.has('cart', '10.1.1.1:8080 passing');
  await create('staging', 'cart', 'cart', '10.2.1.1');
  await annotate('staging', 'cart', { 'consul-injector/share-with': 'prod,staging' });
  await expectRefusal('cart', 'the name "cart" belongs to Service prod/cart');
  await annotate('prod', 'cart', { 'consul-injector/share-with': 'staging' });
  await sync.has('cart', '10.1.1.1:8080 passing', '10.2.1.1:8080 passing');

  await annotate('prod', 'cart', { 'consul-injector/share-with': null });
  await soon(async () => expect(await sync.metric('sync_problems')).toBe(1));
  await setEndpoints(sync.cp, 'staging', 'cart', [endpoint('10.2.1.1', false), endpoint('10.2.1.2')]);
  await sync.has('cart', '10.1.1.1:8080 passing', '10.2.1.1:8080 critical');
});

it("a machine's name is joined only with the machine's consent", async () => {
  const machine = { Service: 'billing', Address: '192.0.2.1', Port: 80 };
  await sync.register(machine);
  await create('staging', 'billing', 'billing', '10.2.2.1');
  await expectRefusal('billing', 'the name "billing" has instances in Consul that are not from namespace staging');
  expect(await sync.instances('billing')).toEqual(['192.0.2.1:80']);
  await sync.register({ ...machine, Meta: { 'k8s-share-with': 'test, staging' } });
  await sync.has('billing', '10.2.2.1:8080 passing', '192.0.2.1:80');
});

it.skipIf(!IS_CURRENT)("a destination's name gets no instances, to which its gateway would send", async () => {
  const Destination = { Addresses: ['pay.example.com'], Port: 443 };
  await sync.consul.ok('PUT', '/v1/config', { Kind: 'service-defaults', Name: 'payments', Destination });
  await create('staging', 'payments', 'payments', '10.2.3.1');
  await expectRefusal('payments', 'the name "payments" is that of a destination outside the mesh');
  expect(await sync.instances('payments')).toEqual([]);
});

it('sharedNames: always lets everybody in', async () => {
  await sync.stopReplica();
  await sync.start('--shared-names=always');
  await sync.has('cart', '10.1.1.1:8080 passing', '10.2.1.1:8080 critical', '10.2.1.2:8080 passing');
});

import { afterAll, afterEach, beforeAll, expect, it } from 'vitest';
import { installCrds, resource } from '../../support/config-entries.ts';
import { consulVersion } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import { type Mesh, startMesh } from './fixture.ts';

const { atLeast } = await consulVersion();

let m: Mesh;
const dryRun = (object) => m.tryApply(object, '&dryRun=All');
const checksOf = (name: string) =>
  m.consulProxy.writes().filter(({ path, body }) => path === '/v1/config' && JSON.parse(body).Name === name);

beforeAll(async () => {
  m = await startMesh();
  await installCrds(m.cp);
  await eventually(async () => expect((await dryRun(resource('Mesh', 'other'))).status).toBe(400));
});
afterEach(() => void (m.consulProxy.fault = () => undefined));
afterAll(() => m?.stop());

async function expectRefusal(name: string, spec: object, said: string) {
  const { status, body } = await dryRun(resource('ServiceResolver', name, spec));
  expect(body.message).toContain(`Consul refuses this entry: ${said}`);
  expect(status).toBe(400);
  expect(checksOf(name)).toHaveLength(1);
}

// Older servers store any filter.
it.skipIf(!atLeast(1, 11))('refuses a filter whose error ends in EOF, and asks only once', async () => {
  const subsets = { canary: { filter: 'Service.Meta.version == v1-canary' } };
  await expectRefusal('filtered', { subsets }, 'Filter for subset "canary" is not a valid expression');
});

it.for([
  ['EOF'],
  ['No cluster leader'],
  ['Permission denied'],
  ['ACL not found'],
  ['detected circular reference'],
  ['invalid config entry kind'],
])('refuses a subset named "%s", which Consul quotes', async ([subset]) => {
  const name = subset.toLowerCase().replaceAll(' ', '-');
  await expectRefusal(name, { subsets: { [subset]: { onlyPassing: true } } }, `Subset "${subset}" is invalid`);
});

// Old servers answer this with a bare 429, which cannot be told from a real one.
it.skipIf(!atLeast(1, 16))("refuses a subset whose name makes Consul's status 429", async () => {
  const subset = 'RPC rate limit exceeded';
  await expectRefusal('limited', { subsets: { [subset]: { onlyPassing: true } } }, `Subset "${subset}" is invalid`);
});

it('admits a valid resource, checked, after a follower has lost track of the leader', async () => {
  m.consulProxy.fault = ({ method }) =>
    method === 'PUT' && checksOf('valid').length === 1
      ? { status: 500, body: 'Raft leader not found in server lookup mapping' }
      : undefined;
  expect((await dryRun(resource('ServiceResolver', 'valid', { connectTimeout: '5s' }))).status).toBe(201);
  expect(checksOf('valid')).toHaveLength(2);
});

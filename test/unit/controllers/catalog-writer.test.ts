import { expect, it } from 'vitest';
import { SyncedServices } from '../../../src/controllers/catalog-sync/synced-services.ts';
import { registeredInstance } from '../../../src/controllers/catalog/registered-instances.ts';
import { CatalogWriter } from '../../../src/controllers/catalog/writer.ts';

const { signal } = new AbortController();
const identity = { namespace: 'shop', name: 'web' };
const entry = (ID: string) => ({
  node: { Node: 'k8s-sync' },
  service: { ID, Service: 'web', Address: '10.1.0.1', Port: 80, Tags: [], Meta: {} },
  check: undefined,
});
const instance = (id: string) => registeredInstance('k8s-sync', entry(id).service, undefined);
const snapshotOf = (...ids: string[]) => ({
  owners: new Map([['shop/web', { identity, instances: ids.map(instance) }]]),
  nodes: [],
  readNodes: new Set<string>(),
  failures: [],
});
const removeAll = async (unwanted) => unwanted;

/** A Service with these instances. `during` runs while Consul handles a write, which no real one would wait for. */
function serviceWith(ids: string[], during: (write: string) => unknown = () => {}) {
  const known = new SyncedServices();
  const owner = known.adopt(identity);
  owner.setInstances(ids.map(instance));
  const writes: string[] = [];
  async function request({ body }) {
    writes.push(
      Array.isArray(body) ? `-${body.map(({ Service }) => Service.Service.ID).join()}` : `+${body.Service.ID}`,
    );
    await during(writes.at(-1));
    return {};
  }
  const writer = new CatalogWriter({ request } as any, { inc() {} } as any);
  const apply = (wanted: string[], confirm?) => writer.apply(owner, wanted.map(entry), signal, confirm);
  return { known, owner, writes, apply };
}

it('a reading of Consul does not undo the writes that were made while it ran', async () => {
  const { known, owner, apply } = serviceWith(['removed']);
  await known.refresh(async () => {
    await apply(['added']);
    return snapshotOf('removed', 'untouched');
  });
  expect(owner.instances).toEqual([instance('untouched'), instance('added')]);
});

it('a write does not undo a reading that was made while it ran', async () => {
  const service = serviceWith(['lost'], () => service.known.refresh(async () => snapshotOf('stray')));
  await service.apply(['lost', 'added']);
  expect(service.owner.instances).toEqual([instance('stray'), instance('added')]);
});

it('unwanted instances go first, or last and only as far as confirmed', async () => {
  const [first, last] = [serviceWith(['a', 'b', 'c']), serviceWith(['a', 'b', 'c'])];
  await first.apply(['c', 'd']);
  await last.apply(['c', 'd'], async (unwanted) => unwanted.slice(1));
  expect(first.writes).toEqual(['-a,b', '+d']);
  expect(last.writes).toEqual(['+d', '-b']);
  expect(last.owner.instances.map(({ id }) => id)).toEqual(['a', 'c', 'd']);
});

it.for([
  [['a', 'b'], ['+b']],
  [['a'], ['-b']],
])('after a write of b has failed, the entries %j cost %j', async ([wanted, expected]) => {
  const { writes, apply } = serviceWith([], () => (writes.length === 2 ? Promise.reject(new Error('no reply')) : 0));
  await expect(apply(['a', 'b'], removeAll)).rejects.toThrow('no reply');
  await apply(wanted, removeAll);
  expect(writes.slice(2)).toEqual(expected);
});

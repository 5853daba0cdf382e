import pLimit from 'p-limit';
import { entryOf } from '../../../src/features/terminating-gateways/registrations/entry.ts';
import { readRegistration } from '../../../src/features/terminating-gateways/registrations/resource.ts';
import { installCrds, resource } from '../../support/config-entries.ts';
import type { BenchCase, Figure } from '../case.ts';
import { type Catalog, insistOnCurrentConsul, type TestBed, until, withTestBed } from '../controller/test-bed.ts';

const COUNT = Number(process.env.BENCH_REGISTRATIONS ?? 1000);
/** The work queue's limit of active jobs. Consul takes writes no faster with more. */
const IN_FLIGHT = 16;
const PATH = '/apis/consul.hashicorp.com/v1alpha1/registrations';

const inParallel = <T>(items: T[], work: (item: T) => Promise<unknown>) => pLimit(IN_FLIGHT).map(items, work);

const REGISTRATIONS = Array.from({ length: COUNT }, (_, n) =>
  resource('Registration', `outside-${n}`, {
    node: `host-${n}`,
    address: `10.1.${n >> 8}.${n & 255}`,
    service: { name: `outside-${n}`, port: 443 },
    check: { checkId: 'alive', name: 'alive', status: 'passing' },
  }),
);

/** Both sides are timed until the same look finds them all. */
async function secondsUntilFull(catalog: Catalog, writing?: Promise<unknown>) {
  const startedAt = performance.now();
  const count = async () => Object.keys(await catalog.ok('GET', '/v1/catalog/services')).length;
  await Promise.all([writing, until('Consul has them all', async () => (await count()) > COUNT, 100)]);
  return (performance.now() - startedAt) / 1000;
}

async function measure(bed: TestBed): Promise<Figure[]> {
  insistOnCurrentConsul();
  const { cp } = bed;
  await installCrds(cp, ['Registration']);
  await inParallel(REGISTRATIONS, (object) => cp.ok('POST', PATH, object));

  // The start is timed from the moment that the process is ready.
  const catalog = await bed.startCatalog();
  const replica = await bed.startReplica(catalog, []);
  const ours = await secondsUntilFull(catalog);
  const isSynced = ({ status }) => status?.conditions[0].status === 'True';
  await until('each says so', async () => (await cp.ok('GET', PATH)).items.every(isSynced), 1000);
  const writes = await replica.metric('registration_writes_total');
  await replica.stop();
  await catalog.stop();

  const bare = await bed.startCatalog();
  const bodies = REGISTRATIONS.map((object) => {
    const { name, wanted } = readRegistration(object, { gateways: [] });
    const { node, service, check } = entryOf(name, wanted, cp.clusterId);
    return { ...node, Service: service, Checks: [check] };
  });
  const write = (body: object) => bare.ok('PUT', '/v1/catalog/register', body, { token: bare.controllerToken });
  const beside = {
    what: 'the same writes sent straight to Consul',
    value: await secondsUntilFull(bare, inParallel(bodies, write)),
  };
  return [
    { what: `${COUNT} Registrations into an empty Consul`, ours, unit: 's', beside, atMost: 1.5 },
    { what: 'one Registration', ours: writes / COUNT, unit: 'writes', atMost: 1 },
  ];
}

export default { name: 'registrations', onRequest: true, run: () => withTestBed(measure) } satisfies BenchCase;

import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { FINALIZER } from '../../../src/mesh/config-entries/resource.ts';
import { collectionPath, installCrds, resource } from '../../support/config-entries.ts';
import type { BenchCase, Figure } from '../case.ts';
import { type Catalog, NAMESPACE, withTestBed, type Replica, type TestBed, until } from '../controller/test-bed.ts';
import { cpuMicros, percentile } from '../process-usage.ts';

const COUNT = Number(process.env.BENCH_RESOURCES ?? 2000);
/** As many as the controller has in flight. */
const IN_FLIGHT = 16;
const IDLE_SECONDS = Number(process.env.BENCH_IDLE_SECONDS ?? 60);
const DRIFTS = 6;
/** A cold start lasts only seconds, so one alone would show the machine's noise. */
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
const NAMES = Array.from({ length: COUNT }, (_, n) => `service-${n}`);
const LIST = '/v1/config/service-defaults';

const inParallel = <T>(items: T[], work: (item: T) => Promise<unknown>) => pLimit(IN_FLIGHT).map(items, work);

async function secondsOf(work: () => Promise<unknown>) {
  const startedAt = performance.now();
  await work();
  return (performance.now() - startedAt) / 1000;
}

/**
 * The seconds until Consul has every entry. A list costs Consul as much as many writes, so it is asked for only once the
 * last names are there, and reading it is not timed.
 */
async function secondsUntilAllWritten(catalog: Catalog) {
  const startedAt = performance.now();
  for (const name of NAMES.toSorted().slice(-IN_FLIGHT).toReversed()) {
    await until(`${name} is written`, async () => (await catalog.request('GET', `${LIST}/${name}`)).status === 200, 50);
  }
  let askedAt = 0;
  const hasAll = async () => {
    askedAt = performance.now();
    return (await catalog.ok('GET', LIST)).length === COUNT;
  };
  await until('every entry is written', hasAll, 100);
  return (askedAt - startedAt) / 1000;
}

const untilAllSynced = (replica: Replica) =>
  until(
    'all are synced',
    async () =>
      (await replica.metric('config_entries')) === COUNT && (await replica.metric('config_entries_not_synced')) === 0,
    1000,
  );

/** What the API server has counted so far. Its seconds of patching, over a span of time, are the patches in flight. */
async function apiServerWork({ cp }: TestBed) {
  const lines: string[] = (await cp.ok('GET', '/metrics')).split('\n');
  const sum = (metric: string, ...labels: string[]) =>
    lines
      .filter((line) => line.startsWith(metric) && labels.every((label) => line.includes(label)))
      .reduce((total, line) => total + Number(line.split(' ').at(-1)), 0);
  const patching = ['resource="servicedefaults"', 'verb="PATCH"'];
  return {
    patches: sum('apiserver_request_total', ...patching),
    patchSeconds: sum('apiserver_request_duration_seconds_sum', ...patching),
    cpuSeconds: sum('process_cpu_seconds_total'),
  };
}

/** From `serve` being ready: until Consul has every entry, and until every resource has its status too. */
async function firstImportFigures(bed: TestBed, catalog: Catalog) {
  const before = await apiServerWork(bed);
  const replica = await bed.startReplica(catalog, []);
  const [startedAt, cpuAtStart] = [performance.now(), cpuMicros(replica.pid)];
  const seconds = await secondsUntilAllWritten(catalog);
  const midway = await apiServerWork(bed);
  await untilAllSynced(replica);
  const [untilSynced, cpu] = [(performance.now() - startedAt) / 1000, (cpuMicros(replica.pid) - cpuAtStart) / 1e6];
  const after = await apiServerWork(bed);
  await replica.stop();
  const each = (work: typeof before) => (work.patches - before.patches) / COUNT;
  const figures: Figure[] = [
    { what: 'its writes to the API server until then', ours: each(midway), unit: 'a resource' },
    {
      what: 'of those, in flight on average',
      ours: (midway.patchSeconds - before.patchSeconds) / seconds,
      unit: 'writes',
    },
    { what: 'until every resource has its status', ours: untilSynced, unit: 's' },
    { what: 'its writes to the API server in all', ours: each(after), unit: 'a resource', atMost: 2 },
    {
      what: 'its CPU in all',
      ours: cpu,
      unit: 's',
      beside: { what: "the API server's", value: after.cpuSeconds - before.cpuSeconds },
    },
  ];
  return { seconds, figures };
}

const writeStraightTo =
  (catalog: Catalog) =>
  ({ Kind, Name, Protocol, Meta }) =>
    catalog.ok('PUT', '/v1/config?cas=0', { Kind, Name, Protocol, Meta }, { token: catalog.controllerToken });

/** The least that a safe import can do: with no finalizer yet, a resource that is deleted would leave its entry behind. */
async function secondsOfDirectImport(bed: TestBed, resources: any[], entries: any[]) {
  const { cp } = bed;
  const path = collectionPath(resources[0], await cp.createNamespace());
  await inParallel(resources, (each) => cp.ok('POST', path, each));
  const write = writeStraightTo(await bed.startCatalog());
  return secondsOf(() =>
    inParallel(entries, async (entry) => {
      await cp.ok('PATCH', `${path}/${entry.Name}`, { metadata: { finalizers: [FINALIZER] } });
      await write(entry);
    }),
  );
}

async function measure(bed: TestBed): Promise<Figure[]> {
  const { cp } = bed;
  await installCrds(cp);
  const resources = NAMES.map((name) => resource('ServiceDefaults', name, { protocol: 'http' }));
  await inParallel(resources, (each) => cp.ok('POST', collectionPath(each, NAMESPACE), each));
  const versions = async (): Promise<string[]> =>
    (await cp.ok('GET', collectionPath(resources[0], NAMESPACE))).items.map(({ metadata }) => metadata.resourceVersion);

  // Each start is timed from the moment that the process is ready.
  const catalog = await bed.startCatalog();
  const { seconds: firstImport, figures: importFigures } = await firstImportFigures(bed, catalog);

  const [entriesBefore, versionsBefore] = [await catalog.ok('GET', LIST), await versions()];
  let replica = await bed.startReplica(catalog, []);
  await sleep(IDLE_SECONDS * 1000);
  const changedEntries = (await catalog.ok('GET', LIST)).filter(
    (entry, n) => entry.ModifyIndex !== entriesBefore[n].ModifyIndex,
  );
  const changedResources = (await versions()).filter((version, n) => version !== versionsBefore[n]);
  const restores: number[] = [];
  for (const Name of NAMES.slice(0, DRIFTS)) {
    if (restores.length % 2 === 0) await catalog.ok('DELETE', `${LIST}/${Name}`);
    else await catalog.ok('PUT', '/v1/config', { Kind: 'service-defaults', Name, Protocol: 'tcp' });
    const isRestored = async () => (await catalog.request('GET', `${LIST}/${Name}`)).body.Protocol === 'http';
    restores.push(await secondsOf(() => until('the entry is restored', isRestored, 20)));
  }
  await replica.stop();

  const [direct, coldStarts]: number[][] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    const bare = await bed.startCatalog();
    direct.push(await secondsOf(() => inParallel(entriesBefore, writeStraightTo(bare))));
    await bare.stop();
    const empty = await bed.startCatalog();
    replica = await bed.startReplica(empty, []);
    coldStarts.push(await secondsUntilAllWritten(empty));
    await untilAllSynced(replica);
    await replica.stop();
    await empty.stop();
  }
  const beside = { what: 'the same writes sent straight to Consul', value: percentile(direct, 0.5) };
  const coldStart = percentile(coldStarts, 0.5);
  const directImport = await secondsOfDirectImport(bed, resources, entriesBefore);

  return [
    { what: `${COUNT} resources into an empty Consul`, ours: coldStart, unit: 's', beside, atMost: 1.5 },
    { what: `${COUNT} new resources, each of which first gets its finalizer`, ours: firstImport, unit: 's', beside },
    {
      what: 'the same import',
      ours: firstImport,
      unit: 's',
      beside: { what: 'its finalizers and entries sent straight to the API server and Consul', value: directImport },
      atMost: 1.5,
    },
    ...importFigures,
    {
      what: `entries written in a restart and ${IDLE_SECONDS} idle seconds`,
      ours: changedEntries.length,
      unit: 'entries',
      atMost: 0,
    },
    { what: 'resources written in that time', ours: changedResources.length, unit: 'resources', atMost: 0 },
    {
      what: `restoring a changed or deleted entry, the longest of ${DRIFTS}`,
      ours: Math.max(...restores),
      unit: 's',
      atMost: 5,
    },
  ];
}

export default { name: 'config-entries', onRequest: true, run: () => withTestBed(measure) } satisfies BenchCase;

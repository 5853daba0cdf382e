import type { BenchCase, Figure } from '../case.ts';
import { bareColdStart, insistOnPassing, startLeader } from '../controller/cold-start.ts';
import { type Fleet, startFleet } from '../controller/fleet.ts';
import { logIn } from '../controller/logins.ts';
import { type Catalog, insistOnCurrentConsul, step, type TestBed, withTestBed } from '../controller/test-bed.ts';
import { cpuMicros, memoryMiB } from '../process-usage.ts';

const PODS = Number(process.env.BENCH_PODS ?? 50_000);
const TENTH = Math.ceil(PODS / 10);
const SHAPE = { podsOfApp: 5, appsOfNamespace: 20 };

async function coldStart(bed: TestBed, catalog: Catalog, pods: number) {
  await bed.forgetRoutes();
  const { replica, seconds, cpu } = await startLeader(bed, catalog, ['--sweep-interval=24h']);
  const peak = memoryMiB(replica.pid, 'VmHWM');
  const writes = await replica.metric('consul_writes_total');
  await replica.stop();
  await insistOnPassing(catalog, pods);
  return { seconds, cpu, peak, writes };
}

/** A new process finds all registered, and sweeps twice more. */
async function restart(bed: TestBed, catalog: Catalog) {
  const { replica, seconds, cpu } = await startLeader(bed, catalog, ['--sweep-interval=1s']);
  await replica.sweep(0);
  const sweep = ((await replica.sweep()) + (await replica.sweep())) / 2;
  const sweepCpu = (cpuMicros(replica.pid) / 1e6 - cpu) / 2;
  const peak = memoryMiB(replica.pid, 'VmHWM');
  const writes = await replica.metric('consul_writes_total');
  await replica.stop();
  return { seconds, sweep, sweepCpu, peak, writes };
}

async function measureAt(bed: TestBed, fleet: Fleet, pods: number) {
  step(`making ${pods} pods`);
  await fleet.growTo(pods);
  step('the lists and direct writes');
  const bare = await bareColdStart(bed, pods);
  step('logins', bare);
  const catalog = await bed.startCatalog();
  await logIn(bed, catalog, fleet.members);
  step('the cold start');
  const cold = await coldStart(bed, catalog, pods);
  step('a restart, and sweeps', cold);
  const warm = await restart(bed, catalog);
  step('done', warm);
  await catalog.stop();
  const beside = { what: `lists in ${bare.list.toFixed(1)} s, then the writes`, value: bare.list + bare.writes };
  const peak = Math.max(cold.peak, warm.peak);
  const figures: Figure[] = [
    { what: `cold start with ${pods} pods`, ours: cold.seconds, unit: 's', beside, atMost: 1.25 },
    { what: 'its CPU', ours: cold.cpu, unit: 's' },
    { what: 'its peak memory', ours: cold.peak, unit: 'MiB', atMost: 512 },
    { what: 'a restart with all registered', ours: warm.seconds, unit: 's' },
    { what: 'a later sweep', ours: warm.sweep, unit: 's' },
    { what: 'its CPU', ours: warm.sweepCpu, unit: 's' },
    { what: 'peak memory in the restart and three sweeps', ours: warm.peak, unit: 'MiB', atMost: 512 },
    { what: 'their writes', ours: warm.writes, unit: 'writes', atMost: 0 },
  ];
  return { seconds: cold.seconds, peak, figures };
}

async function measure(bed: TestBed): Promise<Figure[]> {
  insistOnCurrentConsul();
  const fleet = await startFleet(bed, SHAPE);
  const few = await measureAt(bed, fleet, TENTH);
  const many = await measureAt(bed, fleet, PODS);
  const growth = (what: string, field: 'seconds' | 'peak', unit: string): Figure => {
    return { what, ours: many[field], unit, beside: { what: `${TENTH} pods`, value: few[field] }, atMost: 11 };
  };
  return [...few.figures, ...many.figures, growth('cold start', 'seconds', 's'), growth('peak memory', 'peak', 'MiB')];
}

export default { name: 'many-workloads', onRequest: true, run: () => withTestBed(measure) } satisfies BenchCase;

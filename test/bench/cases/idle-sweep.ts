import { startHttpProxy } from '../../support/fault-proxy.ts';
import type { BenchCase, Figure } from '../case.ts';
import { isWork } from '../controller/calls.ts';
import { range, startFleet } from '../controller/fleet.ts';
import { logIn } from '../controller/logins.ts';
import { insistOnCurrentConsul, type TestBed, withTestBed } from '../controller/test-bed.ts';
import { cpuMicros, percentile } from '../process-usage.ts';

const NAMES = Number(process.env.BENCH_NAMES ?? 5000);
const FIFTH = Math.ceil(NAMES / 5);
/** The same at both sizes, as a sweep makes two calls for each Node. */
const NODES = Math.ceil(NAMES / 100);
const SWEEPS = 5;

async function measure(bed: TestBed): Promise<Figure[]> {
  insistOnCurrentConsul();
  const fleet = await startFleet(bed, { podsOfApp: 1 });
  const catalog = await bed.startCatalog();
  const counter = await startHttpProxy(catalog.url);

  async function sweepsOf(names: number) {
    await logIn(bed, catalog, await fleet.growTo(names, NODES));
    const replica = await bed.startReplica({ ...catalog, url: counter.url }, ['--sweep-interval=2s']);
    await replica.sweep(0);
    await replica.sweep();
    const [cpuMs, calls]: number[][] = [[], []];
    for (const _ of range(SWEEPS)) {
      const before = cpuMicros(replica.pid);
      counter.calls.length = 0;
      await replica.sweep();
      cpuMs.push((cpuMicros(replica.pid) - before) / 1000);
      calls.push(counter.calls.filter(isWork).length);
    }
    if (!counter.calls.some(({ path }) => path.startsWith('/v1/catalog/node-services/'))) {
      throw new Error('the sweep read no node of the catalog');
    }
    await replica.stop();
    return { cpuMs: percentile(cpuMs, 0.5), calls: percentile(calls, 0.5) };
  }

  const few = await sweepsOf(FIFTH);
  const many = await sweepsOf(NAMES);
  counter.stop();
  const beside = (value: number) => ({ what: `${FIFTH} names`, value });
  return [
    { what: `CPU for a sweep of ${NAMES} names`, ours: many.cpuMs, unit: 'ms', beside: beside(few.cpuMs), atMost: 6 },
    { what: 'its calls to Consul', ours: many.calls, unit: 'calls', beside: beside(few.calls), atMost: 1 },
  ];
}

export default { name: 'idle-sweep', onRequest: true, run: () => withTestBed(measure) } satisfies BenchCase;

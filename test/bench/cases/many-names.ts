import { join } from 'node:path';
import type { BenchCase, Figure } from '../case.ts';
import { insistOnPassing, startLeader } from '../controller/cold-start.ts';
import { type Fleet, SERVICES, startFleet } from '../controller/fleet.ts';
import { serviceChangeCosts, serviceChangeFigures } from '../controller/service-changes.ts';
import { type Catalog, insistOnCurrentConsul, step, type TestBed, withTestBed } from '../controller/test-bed.ts';
import { earlierCheckout } from '../earlier-checkout.ts';
import { cpuMicros, memoryMiB } from '../process-usage.ts';

const NAMES = Number(process.env.BENCH_NAMES ?? 10_000);
const HUNDREDTH = Math.ceil(NAMES / 100);
/** An even number of pairs of cold starts lets each release go first as often. */
const PAIRS = Number(process.env.BENCH_PAIRS ?? 2);
const MAX_SHARE_OF_EARLIER = 1.2;

/** The CPU seconds of the servers so far. */
async function serversCpu({ cp }: TestBed, catalog: Catalog) {
  const secondsIn = (metrics: string) => Number(/^process_cpu_seconds_total (\S+)$/m.exec(metrics)![1]);
  return {
    consul: cpuMicros(catalog.servers[0].pid()) / 1e6,
    etcd: secondsIn(await (await fetch(`${cp.etcdUrl}/metrics`)).text()),
    apiServer: secondsIn(await cp.ok('GET', '/metrics')),
  };
}

/** The earlier release makes a ClusterIP a manual virtual IP, and this one puts it on the pod's proxy. */
async function insistOnAddress({ cp }: TestBed, catalog: Catalog, app: string) {
  const { clusterIP } = (await cp.ok('GET', `${SERVICES}/${app}`)).spec;
  const [proxy] = await catalog.ok('GET', `/v1/catalog/connect/${app}`);
  const { Chain } = await catalog.ok('GET', `/v1/discovery-chain/${app}`);
  if (![proxy.ServiceTaggedAddresses?.virtual?.Address, ...(Chain.ManualVirtualIPs ?? [])].includes(clusterIP)) {
    throw new Error(`Consul lacks the ClusterIP of ${app}`);
  }
}

/** A new process finds an empty Consul, which is left running. */
async function coldStart(bed: TestBed, { members }: Fleet, program?: string) {
  const catalog = await bed.startCatalog();
  const before = await serversCpu(bed, catalog);
  const { replica, seconds, cpu } = await startLeader(bed, catalog, ['--sweep-interval=24h'], { program });
  const peak = memoryMiB(replica.pid, 'VmHWM');
  await replica.stop();
  const after = await serversCpu(bed, catalog);
  await insistOnPassing(catalog, members.length);
  for (const { app } of [members[0], members.at(-1)!]) await insistOnAddress(bed, catalog, app);
  const used = (server: keyof typeof after) => after[server] - before[server];
  const usage = { seconds, peak, cpu, apiServer: used('apiServer'), etcd: used('etcd'), consul: used('consul') };
  return { catalog, usage };
}

type Usage = Awaited<ReturnType<typeof coldStart>>['usage'];

function coldStartFigures(which: string, ours: Usage[], earlier: Usage[]): Figure[] {
  const measures = [
    { field: 'seconds', what: `${which} cold start with ${NAMES} names`, unit: 's', atMost: MAX_SHARE_OF_EARLIER },
    { field: 'peak', what: 'its peak memory', unit: 'MiB', atMost: MAX_SHARE_OF_EARLIER },
    { field: 'cpu', what: "the controller's CPU", unit: 's' },
    { field: 'apiServer', what: "the API server's CPU", unit: 's' },
    { field: 'etcd', what: "etcd's CPU", unit: 's' },
    { field: 'consul', what: "Consul's CPU", unit: 's' },
  ] as const;
  const mean = (runs: Usage[], field: keyof Usage) => runs.reduce((sum, run) => sum + run[field], 0) / runs.length;
  return measures.map(({ field, ...rest }) => ({
    ...rest,
    ours: mean(ours, field),
    beside: { what: 'the earlier release', value: mean(earlier, field) },
  }));
}

async function measure(bed: TestBed): Promise<Figure[]> {
  insistOnCurrentConsul();
  const earlier = { program: join(earlierCheckout(), 'dist/consul-injector.js'), runs: [] as Usage[] };
  const ours = { program: undefined, runs: [] as Usage[] };
  /** Only the first start of an installation stores the routes. Every later one finds them. */
  const later = { program: undefined, runs: [] as Usage[] };
  const fleet = await startFleet(bed, { podsOfApp: 1 });
  // Pods at this stage need no token, which spares each new Consul as many logins.
  const growTo = async (names: number) => fleet.putSlices(await fleet.growTo(names, undefined, 'serving'));

  step(`changes among ${HUNDREDTH} names`);
  await growTo(HUNDREDTH);
  const small = await coldStart(bed, fleet);
  const few = await serviceChangeCosts(bed, fleet, small.catalog);
  await small.catalog.stop();

  step(`making ${NAMES} names`, few);
  await growTo(NAMES);
  let many: typeof few | undefined;
  for (let pair = 0; pair < PAIRS; pair++) {
    for (const release of pair % 2 ? [ours, later, earlier] : [earlier, ours, later]) {
      step(`a cold start of ${release === earlier ? 'the earlier' : 'this'} release`);
      if (release !== later) await bed.forgetRoutes();
      const { catalog, usage } = await coldStart(bed, fleet, release.program);
      release.runs.push(usage);
      step('done', usage);
      if (release === ours && !many) {
        many = await serviceChangeCosts(bed, fleet, catalog);
        step('its changes are done', many);
      }
      await catalog.stop();
    }
  }
  return [
    ...coldStartFigures('the first', ours.runs, earlier.runs),
    ...coldStartFigures('a later', later.runs, earlier.runs),
    ...serviceChangeFigures(many!, few),
  ];
}

export default { name: 'many-names', onRequest: true, run: () => withTestBed(measure) } satisfies BenchCase;

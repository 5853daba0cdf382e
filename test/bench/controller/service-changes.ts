import { configMapNameOf, storedRouteIn } from '../../../src/mesh/routing/stored-route.ts';
import { startHttpProxy } from '../../support/fault-proxy.ts';
import { serviceNamed } from '../../support/injection.ts';
import type { Figure } from '../case.ts';
import { cpuMicros, percentile } from '../process-usage.ts';
import { isWork } from './calls.ts';
import { startLeader } from './cold-start.ts';
import { type Fleet, range, SERVICES } from './fleet.ts';
import { type Catalog, NAMESPACE, type TestBed, until } from './test-bed.ts';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 100);
const WARM_UP_ROUNDS = ROUNDS;
/** The same cost, but for noise. */
const MAX_GROWTH = 1.2;
const QUIET_MS = 250;

interface Change {
  make(): Promise<unknown>;
  /** Of the `virtual` addresses of the name's proxies, once the catalog has the change. */
  ports: number[];
}

/** Each round leaves the name as it found it. */
function roundsOf({ cp }: TestBed): Record<string, (app: string) => Change[]> {
  return {
    "a Service's port changes": (app) =>
      [81, 80].map((port) => ({
        make: () => cp.ok('PATCH', `${SERVICES}/${app}`, { spec: { ports: [{ port, targetPort: 'http' }] } }),
        ports: [port],
      })),
    'a second Service comes or goes': (app) => [
      { make: () => cp.ok('POST', SERVICES, serviceNamed(`${app}-too`, { selector: { app } })), ports: [80, 80] },
      { make: () => cp.ok('DELETE', `${SERVICES}/${app}-too`), ports: [80] },
    ],
  };
}

/** Milliseconds from the call to the API server until a blocking query shows the change. */
async function timeChange(catalog: Catalog, app: string, change: Change) {
  const read = async (query: string) => {
    const { body, headers } = await catalog.request('GET', `/v1/catalog/service/${app}-sidecar-proxy${query}`);
    const ports = body.map(({ ServiceTaggedAddresses }) => ServiceTaggedAddresses?.virtual?.Port);
    return { isShown: ports.join() === change.ports.join(), index: headers['x-consul-index'] as string };
  };
  let seen = await read('');
  if (seen.isShown) throw new Error(`the catalog had a change of ${app} before it was made`);
  const beganAt = performance.now();
  const untilShown = async () => {
    while (!seen.isShown) {
      const { index } = seen;
      seen = await read(`?index=${index}&wait=80s`);
      if (seen.index === index) throw new Error(`${app} never got addresses with the ports ${change.ports.join()}`);
    }
    return performance.now() - beganAt;
  };
  return (await Promise.all([untilShown(), change.make()]))[0];
}

/** Starts a controller on a complete catalog, with its calls counted, and gives what each kind of change costs it. */
export async function serviceChangeCosts(bed: TestBed, { members }: Fleet, catalog: Catalog) {
  const [consul, kube] = await Promise.all([startHttpProxy(catalog.url), startHttpProxy(bed.cp.url, bed.cp.caPem)]);
  const { replica } = await startLeader(bed, { ...catalog, url: consul.url }, ['--sweep-interval=24h'], {
    kubeUrl: kube.url,
  });
  const calls = () => [consul, kube].map((proxy) => proxy.calls.filter(isWork).length);
  /** A route's last step is stored after the catalog has the change. */
  async function usageOnceQuiet() {
    let last = '';
    await until('the calls stop', () => last === (last = calls().join()), QUIET_MS);
    const [toConsul, toKube] = calls();
    return { toConsul, toKube, cpuMs: cpuMicros(replica.pid) / 1000 };
  }
  async function run(changesOf: (app: string) => Change[], rounds: number) {
    const before = await usageOnceQuiet();
    const latencies: number[] = [];
    for (const round of range(rounds)) {
      const { app } = members[(round * 101) % members.length];
      for (const change of changesOf(app)) {
        latencies.push(await timeChange(catalog, app, change));
        await until('the route has settled', () => isSettled(bed, app), 2);
      }
    }
    const after = await usageOnceQuiet();
    const each = (field: keyof typeof after) => (after[field] - before[field]) / latencies.length;
    return { cpuMs: each('cpuMs'), toConsul: each('toConsul'), toKube: each('toKube'), ms: percentile(latencies, 0.5) };
  }
  const kinds = Object.entries(roundsOf(bed));
  for (const [, changesOf] of kinds) await run(changesOf, WARM_UP_ROUNDS);
  const costs: ({ kind: string } & Awaited<ReturnType<typeof run>>)[] = [];
  for (const [kind, changesOf] of kinds) costs.push({ kind, ...(await run(changesOf, ROUNDS)) });
  await replica.stop();
  consul.stop();
  kube.stop();
  return { names: members.length, costs };
}

/** The next change waits for this, so that no two share a write. */
async function isSettled({ cp }: TestBed, app: string) {
  const configMap = await cp.ok('GET', `/api/v1/namespaces/${NAMESPACE}/configmaps/${configMapNameOf(app)}`);
  return storedRouteIn(configMap).phase === 'Settled';
}

type Costs = Awaited<ReturnType<typeof serviceChangeCosts>>;

export function serviceChangeFigures(many: Costs, few: Costs): Figure[] {
  const measures = [
    { field: 'cpuMs', what: "the controller's CPU", unit: 'ms', atMost: MAX_GROWTH },
    { field: 'toConsul', what: 'calls to Consul', unit: 'calls', atMost: 1 },
    { field: 'toKube', what: 'calls to the API server', unit: 'calls', atMost: 1 },
    { field: 'ms', what: 'until the catalog has it, median', unit: 'ms', atMost: MAX_GROWTH },
  ] as const;
  return many.costs.flatMap((cost, n) =>
    measures.map(({ field, what, ...rest }) => ({
      what: `${cost.kind} among ${many.names} names: ${what}`,
      ours: cost[field],
      beside: { what: `${few.names} names`, value: few.costs[n][field] },
      ...rest,
    })),
  );
}

import { gateOf } from '../../../src/mesh/pods/gate.ts';
import { loginMetaOf } from '../../../src/consul/tokens.ts';
import type { Figure } from '../case.ts';
import { percentile } from '../process-usage.ts';
import { type Fleet, PODS, PROBE_APP, readiness, STRATEGIC } from './fleet.ts';
import { type Catalog, type Replica, type TestBed, until } from './test-bed.ts';

const PROBES = Number(process.env.BENCH_ROUNDS ?? 250);

interface Stage {
  bed: TestBed;
  fleet: Fleet;
  catalog: Catalog;
}

/** Milliseconds from the call to the API server until a blocking query shows it: readiness changes and deletes alike. */
export async function changeLatency({ bed: { cp }, fleet, catalog }: Stage) {
  // The proxy is written last.
  const checks = `/v1/health/checks/${PROBE_APP}-sidecar-proxy`;
  let index = '1';
  async function shows(status: string | undefined) {
    for (let isFirst = true; ; isFirst = false) {
      const { body, headers } = await catalog.request('GET', isFirst ? checks : `${checks}?index=${index}&wait=80s`);
      if (!Array.isArray(body)) throw new Error(`Consul answered: ${body}`);
      if (body[0]?.Status === status) return;
      if (!isFirst && headers['x-consul-index'] === index) throw new Error(`the probe never became ${status}`);
      index = headers['x-consul-index'] as string;
    }
  }
  const latencies: number[] = [];
  const time = async (change: () => Promise<unknown>, status?: string) => {
    const beganAt = performance.now();
    await Promise.all([change(), shows(status).then(() => latencies.push(performance.now() - beganAt))]);
  };
  for (let n = 0; n < PROBES; n++) {
    const probe = fleet.successorOf(fleet.members[(n * 101) % fleet.members.length], PROBE_APP);
    await fleet.put([probe], 'serving');
    await shows('passing');
    await time(() => cp.ok('PATCH', `${PODS}/${probe.name}/status`, readiness(false), STRATEGIC), 'critical');
    await time(() => cp.ok('DELETE', `${PODS}/${probe.name}?gracePeriodSeconds=0`));
  }
  return { median: percentile(latencies, 0.5), p99: percentile(latencies, 0.99) };
}

type Latency = Awaited<ReturnType<typeof changeLatency>>;

export const latencyFigures = (when: string, ours: Latency, few: Latency, fewPods: number): Figure[] =>
  (['median', 'p99'] as const).map((rank) => ({
    what: `a change reaching the catalog ${when}, ${rank}`,
    ours: ours[rank],
    unit: 'ms',
    beside: { what: `${fewPods} pods`, value: few[rank] },
    atMost: rank === 'p99' ? 2 : undefined,
  }));

/** Replaces pods. Each step shows in Consul before the next is taken, so that no two share a write. */
export async function rollOut({ bed: { cp }, fleet, catalog }: Stage, replica: Replica, count: number) {
  const old = fleet.members.slice(0, count);
  const fresh = old.map((pod) => fleet.successorOf(pod));
  const criticalPods = (pods: number) =>
    until(`${pods} pods are critical`, async () => {
      const { length } = await catalog.ok('GET', '/v1/health/state/critical');
      return length === pods * 2;
    });
  const writesBefore = await replica.metric('consul_writes_total');
  await fleet.put(fresh, 'starting');
  await criticalPods(count);

  const readyAt = performance.now();
  await fleet.put(fresh, 'ready');
  await criticalPods(0);
  await until('no gate waits its turn', async () => (await replica.metric('queue_depth')) === 0);
  let openAt = 0;
  await until('the gates are open', async () => {
    openAt = performance.now();
    const names = new Set(fresh.map(({ name }) => name));
    const apps = [...new Set(fresh.map(({ app }) => app))].join();
    const { items } = await cp.ok('GET', `${PODS}?resourceVersion=0&labelSelector=app+in+(${apps})`);
    const isOpen = ({ metadata, status }) => names.has(metadata.name) && gateOf({ status }) === 'open';
    return items.filter(isOpen).length === count;
  });

  await fleet.put(old, 'terminating');
  await criticalPods(count);
  await fleet.remove(old);
  await criticalPods(0);
  const tokensLeft = async () => {
    const tokens = await catalog.ok('GET', `/v1/acl/tokens?authmethod=${catalog.authMethod}`);
    const uids = new Set(old.map(({ uid }) => uid));
    return tokens.some((token) => uids.has(loginMetaOf(token)['pod-uid']));
  };
  await until('the old tokens are gone', async () => !(await tokensLeft()), 1000);
  fleet.members.splice(0, count, ...fresh);
  const writes = (await replica.metric('consul_writes_total')) - writesBefore;
  return { writesAPod: writes / count, gateSeconds: (openAt - readyAt) / 1000 };
}

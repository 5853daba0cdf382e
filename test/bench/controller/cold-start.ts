import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { ownNodeMeta } from '../../../src/controllers/catalog/ownership.ts';
import { INJECTED_PODS } from '../../../src/mesh/pods/watched-pod.ts';
import { readMeshPod } from '../../../src/mesh/pods/mesh-pod.ts';
import { consulNodeName } from '../../../src/mesh/catalog/names.ts';
import { entriesOf, reviewOf } from '../../support/injection.ts';
import { sendReviews } from '../admission-load.ts';
import type { Figure } from '../case.ts';
import { cpuMicros, memoryMiB, percentile } from '../process-usage.ts';
import { appName, inParallel, podOfApp, range } from './fleet.ts';
import { type Catalog, LEASES, NAMESPACE, type Replica, type TestBed, until } from './test-bed.ts';

const IN_FLIGHT = 16;
const ADMIT_EVERY_MS = 40;
const IDLE_MS = 8000;

function registrationsOf(object, services: Map<string, object>, clusterId: string) {
  const { pod } = readMeshPod(object) as any;
  const node = { Node: consulNodeName(pod.nodeName, clusterId), Address: pod.hostIp, NodeMeta: ownNodeMeta(clusterId) };
  return entriesOf(pod, [services.get(pod.account)]).map(({ service, check }) =>
    JSON.stringify({ ...node, SkipNodeUpdate: true, Service: service, Checks: [check] }),
  );
}

export async function insistOnPassing(catalog: Catalog, pods: number) {
  const { length } = (await catalog.ok('GET', '/v1/health/state/passing')).filter(({ ServiceID }) => ServiceID);
  if (length !== pods * 2) throw new Error(`Consul has ${length} passing instances for ${pods} pods`);
}

/** Gives the milliseconds that the pages took, without those of `read`. */
async function timeList({ cp }: TestBed, plural: string, selection: object, read: (item) => void) {
  let ms = 0;
  let next = '';
  do {
    const query = new URLSearchParams({ ...selection, limit: '100', continue: next });
    const askedAt = performance.now();
    const { items, metadata } = await cp.ok('GET', `/api/v1/${plural}?${query.toString()}`);
    ms += performance.now() - askedAt;
    items.forEach(read);
    next = metadata.continue;
  } while (next);
  return ms;
}

/** The seconds of the paged lists and then of the writes to Consul. Working out what to write is not counted. */
export async function bareColdStart(bed: TestBed, pods: number) {
  const catalog = await bed.startCatalog();
  const services = new Map<string, any>();
  const registrations: string[] = [];
  let listMs = await timeList(bed, 'services', {}, (service) => services.set(service.metadata.name, service));
  listMs += await timeList(bed, 'pods', INJECTED_PODS, (pod) => {
    registrations.push(...registrationsOf(pod, services, bed.cp.clusterId));
  });

  const pool = new Pool(catalog.url);
  const headers = { 'x-consul-token': catalog.controllerToken };
  const beganAt = performance.now();
  await inParallel(registrations, IN_FLIGHT, async (body) => {
    const answer = await pool.request({ method: 'PUT', path: '/v1/catalog/register', headers, body });
    if (answer.statusCode !== 200) throw new Error(`Consul refused a registration: ${await answer.body.text()}`);
    await answer.body.dump();
  });
  const writeMs = performance.now() - beganAt;
  await pool.close();
  await insistOnPassing(catalog, pods);
  await catalog.stop();
  return { list: listMs / 1000, writes: writeMs / 1000 };
}

/** Sends reviews at a steady pace, whether or not the last was answered, so that a stall counts for all it delays. */
async function admitDuring({ url, ca }: Replica, pod: object, work: Promise<unknown>) {
  const pool = new Pool(url, { connect: { ca } });
  const headers = { 'content-type': 'application/json' };
  const call = { method: 'POST', path: '/mutate', headers, body: JSON.stringify(reviewOf(pod)) };
  let failed = 0;
  const send = async () => {
    const sentAt = performance.now();
    const answer: any = await pool.request({ ...call, signal: AbortSignal.timeout(10_000) }).then(
      ({ body }) => body.json(),
      () => undefined,
    );
    if (!answer?.response?.patch) failed += 1;
    return performance.now() - sentAt;
  };
  await Promise.all(range(8).map(send)); // Handshakes stay out of the figures.
  const sent: Promise<number>[] = [];
  const pace = setInterval(() => sent.push(send()), ADMIT_EVERY_MS);
  await work.finally(() => clearInterval(pace));
  const p99 = percentile(await Promise.all(sent), 0.99);
  await pool.close();
  return { p99, failed, count: sent.length };
}

/** Polling the metrics would add a tenth to the CPU that is being measured. */
async function nextLogLine({ child }: Replica, message: string) {
  for await (const line of createInterface(child.stdout)) if (line.includes(`"msg":"${message}"`)) break;
  child.stdout.resume();
}

/** Times a new process until its first sweep ends, and leaves it running. */
export async function startLeader(bed: TestBed, ...options: Parameters<TestBed['startReplica']>) {
  const beganAt = Date.now();
  const replica = await bed.startReplica(...options);
  const sweptLine = () => replica.logs().find(({ msg }) => msg === 'swept');
  if (!sweptLine()) await nextLogLine(replica, 'swept');
  return { replica, seconds: (Date.parse(sweptLine().time) - beganAt) / 1000, cpu: cpuMicros(replica.pid) / 1e6 };
}

/** A standby that is admitting pods gains the Lease, and finds the catalog empty. It is left running. */
export async function coldStart(bed: TestBed, catalog: Catalog, pods: number) {
  const bare = await bareColdStart(bed, pods);
  const lease = (spec: object) => bed.cp.ok('PATCH', `${LEASES}/consul-injector`, { spec });
  await lease({ holderIdentity: 'the benchmark', leaseDurationSeconds: 3600 });
  const replica = await bed.startReplica(catalog, ['--sweep-interval=24h']);
  // With no owner it is decided afresh each time.
  const pod = podOfApp(appName(0));
  delete (pod.metadata as any).ownerReferences;
  await sendReviews({ ...replica, pod }, 500, 4);
  const idle = await admitDuring(replica, pod, sleep(IDLE_MS));

  const cpuBefore = cpuMicros(replica.pid);
  const swept = nextLogLine(replica, 'swept');
  await lease({ holderIdentity: null });
  const busy = await admitDuring(replica, pod, swept);
  const cpu = (cpuMicros(replica.pid) - cpuBefore) / 1e6;
  const timeOf = (message: string) => Date.parse(replica.logs().find(({ msg }) => msg === message).time);
  const [ledAt, completeAt] = [timeOf('leading'), timeOf('swept')];
  await insistOnPassing(catalog, pods);
  const events = await settledEvents(bed, ledAt);

  // A standby has listed the pods already, so the baseline's list is left out.
  const beside = { what: 'the writes alone', value: bare.writes };
  const figures: Figure[] = [
    { what: `a standby filling the catalog of ${pods} pods`, ours: (completeAt - ledAt) / 1000, unit: 's', beside },
    { what: 'its CPU', ours: cpu, unit: 's' },
    { what: 'its peak memory', ours: memoryMiB(replica.pid, 'VmHWM'), unit: 'MiB', atMost: 200 },
    { what: `its Events, ${events.count} in all, are written after`, ours: (events.at - ledAt) / 1000, unit: 's' },
    { what: 'admission when idle, p99', ours: idle.p99, unit: 'ms' },
    { what: 'admission during the cold start, p99', ours: busy.p99, unit: 'ms', atMost: 100 },
    { what: `failed of those ${busy.count}`, ours: busy.failed, unit: 'admissions', atMost: 0 },
  ];
  return { replica, figures };
}

/** Waits until no more Events come. Gives how many have come since `since`, and when the last did. */
async function settledEvents({ cp }: TestBed, since: number) {
  const path = `/api/v1/namespaces/${NAMESPACE}/events`;
  let last = { total: -1, at: 0 };
  await until('Events stop', async () => {
    const total = (await cp.ok('GET', `${path}?limit=1`)).metadata.remainingItemCount ?? 0;
    if (total !== last.total) last = { total, at: Date.now() };
    return Date.now() - last.at > 2000;
  });
  const { items } = await cp.ok('GET', path);
  const recent = items.filter(({ firstTimestamp }) => Date.parse(firstTimestamp) > since - 1000);
  return { count: recent.length, at: last.at };
}

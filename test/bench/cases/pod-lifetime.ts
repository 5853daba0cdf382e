import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { LIFECYCLE_CONTAINER } from '../../../src/mesh/pods/contract.ts';
import { type Cluster, openCluster } from '../../e2e/harness/cluster.ts';
import { signalContainer } from '../../e2e/harness/consul-faults.ts';
import { describeNamespace } from '../../e2e/harness/diagnostics.ts';
import { prepareMeshCluster } from '../../e2e/harness/mesh-cluster.ts';
import { entriesAs, NO_ENTRIES, openConsul } from '../../e2e/harness/mesh-consul.ts';
import { createTestNamespace, PATIENCE, type TestNamespace } from '../../e2e/harness/test-namespace.ts';
import { account, service } from '../../e2e/harness/workloads.ts';
import { eventually } from '../../support/eventually.ts';
import type { BenchCase, Figure } from '../case.ts';
import { namespaceOfConsulK8s } from '../pods/consul-k8s.ts';
import { namespaceOfEarlierRelease } from '../pods/earlier-release.ts';
import { cgroupUsage, containerMib } from '../pods/memory.ts';
import { end, type Moments, type Subject, start } from '../pods/moments.ts';
import { percentile } from '../process-usage.ts';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 7);
/** The kubelet looks at its containers, and probes them, once in this time. */
const KUBELET_PERIOD_MS = 1000;
/** While it is still busy with a pod's start, the kubelet takes up its deletion late. */
const SETTLING_MS = 3000;
const MAX_SHARE_OF_EARLIER = 0.6;
/** How long a started pod is left alone before its idle CPU is counted, and for how long that is counted. */
const IDLE_MS = Number(process.env.BENCH_IDLE_SECONDS ?? 20) * 1000;
/** With this, consul-k8s also holds the app until its proxy is ready. */
const NATIVE_SIDECAR = { 'consul.hashicorp.com/enable-consul-dataplane-as-sidecar': 'true' };

interface Lifetime {
  starting: Moments;
  ending: Moments;
  /** In MiB: of all containers but the app, and of the lifecycle container alone. */
  memory: { sidecars: number; lifecycle: number };
}

type Measured = Subject & { label: string; lifetimes: Lifetime[] };

async function memoryOf(cluster: Cluster, pod: any) {
  const memory = { sidecars: 0, lifecycle: 0 };
  for (const { name, state } of [...(pod.status.initContainerStatuses ?? []), ...pod.status.containerStatuses]) {
    if (name === 'app' || !state.running) continue;
    const mib = await containerMib(cluster, pod, name);
    memory.sidecars += mib;
    if (name === LIFECYCLE_CONTAINER) memory.lifecycle = mib;
  }
  return memory;
}

/** Each round pauses for another part of the kubelet's period, or all would fall into step with it. */
async function lifetime(subject: Subject, round: number): Promise<Lifetime> {
  const consul = await openConsul(subject.cluster);
  const shiftMs = (KUBELET_PERIOD_MS * round) / ROUNDS;
  await sleep(shiftMs);
  const { ready, moments: starting } = await start(subject);
  if (subject.mesh === 'ours') await consul.untilEntries(ready, entriesAs(subject.name));
  await sleep(SETTLING_MS + shiftMs);
  const memory = await memoryOf(subject.cluster, ready);
  const ending = await end(subject, ready);
  if (subject.mesh === 'ours') await consul.untilEntries(ready, NO_ENTRIES);
  return { starting, ending, memory };
}

/** One more pod, which stays for longer, and is then deleted while its app keeps the lifecycle container running. */
async function lifecycleCosts(subject: Subject): Promise<Figure[]> {
  const { cluster, namespace } = subject;
  const { ready } = await start(subject);
  const usage = () => cgroupUsage(cluster, ready, LIFECYCLE_CONTAINER);
  await sleep(IDLE_MS);
  const before = await usage();
  await sleep(IDLE_MS);
  const after = await usage();
  await signalContainer(cluster, ready, 'app', 'SIGSTOP');
  const log = `/api/v1/namespaces/${namespace.name}/pods/${ready.metadata.name}/log?container=${LIFECYCLE_CONTAINER}`;
  const duringHook = async () => {
    await eventually(async () => assert.match(await cluster.ok('GET', log), /waiting for the proxy/), PATIENCE);
    await sleep(SETTLING_MS);
    return usage().finally(() => signalContainer(cluster, ready, 'app', 'SIGCONT'));
  };
  const [{ peakMib }] = await Promise.all([duringHook(), namespace.deletePod(ready)]);
  const idleCpu = (1000 * (after.cpuMs - before.cpuMs)) / (after.at - before.at);
  return [
    { what: "the lifecycle container's working set at rest", ours: after.workingSetMib, unit: 'MiB', atMost: 16 },
    { what: 'its peak memory, from its start into its hook', ours: peakMib, unit: 'MiB', atMost: 24 },
    { what: 'its CPU when idle, with a probe each second', ours: idleCpu, unit: 'ms/s', atMost: 2 },
  ];
}

const median = ({ lifetimes }: Measured, read: (lifetime: Lifetime) => number) => percentile(lifetimes.map(read), 0.5);

function steps(subject: Measured, plain: Measured, phase: 'starting' | 'ending'): Figure[] {
  const seconds = (of: Measured, step: string) => median(of, (each) => each[phase][step] / 1000);
  return Object.keys(subject.lifetimes[0][phase])
    .map((step) => ({
      what: `${subject.label}: ${phase === 'starting' ? 'kubectl apply' : 'delete'} to ${step}`,
      ours: seconds(subject, step),
      unit: 's',
      beside: step in plain.lifetimes[0][phase] ? { what: plain.label, value: seconds(plain, step) } : undefined,
    }))
    .toSorted((a, b) => a.ours - b.ours);
}

const toReady = (subject: Measured) => median(subject, ({ starting }) => starting.Ready / 1000);

function comparison(ours: Measured, plain: Measured, other: Measured): Figure[] {
  const added: Figure = {
    what: 'added until Ready',
    ours: toReady(ours) - toReady(plain),
    unit: 's',
    beside: { what: other.label, value: toReady(other) - toReady(plain) },
    atMost: other.mesh === 'ours' ? MAX_SHARE_OF_EARLIER : 1,
  };
  if (other.mesh === 'ours') return [...steps(other, plain, 'starting'), added];
  const memory: Figure = {
    what: 'memory, but for the lifecycle container',
    ours: median(ours, ({ memory }) => memory.sidecars - memory.lifecycle),
    unit: 'MiB',
    beside: { what: other.label, value: median(other, ({ memory }) => memory.sidecars) },
    atMost: 1,
  };
  return [...steps(other, plain, 'starting'), added, memory];
}

async function subjectsIn(cluster: Cluster) {
  const { EARLIER_CHECKOUT, PEER_BIN, PEER_CRDS } = process.env;
  const subjects: Measured[] = [];
  async function add(label: string, mesh: Subject['mesh'], namespace: TestNamespace, annotations = {}) {
    const name = namespace.unique('app');
    await namespace.apply(account(name), service(name));
    subjects.push({ cluster, namespace, name, mesh, annotations, label, lifetimes: [] });
  }
  await add('ours', 'ours', await createTestNamespace(cluster));
  await add('with no mesh', 'none', await createTestNamespace(cluster));
  if (EARLIER_CHECKOUT)
    await add('the earlier release', 'ours', await namespaceOfEarlierRelease(cluster, EARLIER_CHECKOUT));
  if (PEER_BIN) {
    const namespace = await namespaceOfConsulK8s(cluster, PEER_BIN, PEER_CRDS);
    await add("consul-k8s's native sidecar", 'consul-k8s', namespace, NATIVE_SIDECAR);
  }
  return subjects;
}

async function measure(cluster: Cluster): Promise<Figure[]> {
  const subjects = await subjectsIn(cluster);
  for (let round = 0; round <= ROUNDS; round++) {
    for (const subject of subjects) {
      const measured = await lifetime(subject, round).catch(async (error) => {
        console.error(await describeNamespace(cluster, subject.namespace.name));
        throw error;
      });
      // The first round is a warm-up.
      if (round > 0) subject.lifetimes.push(measured);
    }
  }
  const [ours, plain, ...others] = subjects;
  const costs = await lifecycleCosts(ours);
  for (const { namespace } of subjects) await cluster.ok('DELETE', `/api/v1/namespaces/${namespace.name}`);
  return [
    ...steps(ours, plain, 'starting'),
    ...steps(ours, plain, 'ending'),
    { what: 'added until Ready', ours: toReady(ours) - toReady(plain), unit: 's', atMost: 3 },
    ...costs,
    ...others.flatMap((other) => comparison(ours, plain, other)),
  ];
}

async function run() {
  const { folder, stop } = await prepareMeshCluster();
  try {
    return await measure(openCluster(folder));
  } finally {
    await stop();
  }
}

export default { name: 'pod-lifetime', onRequest: true, run } satisfies BenchCase;

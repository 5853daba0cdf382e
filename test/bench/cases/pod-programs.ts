// What the resident process costs, outside a container, on the Node that our image has.
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { POD_ENV, PORTS } from '../../../src/mesh/pods/contract.ts';
import { startConsul } from '../../support/consul.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import installTestPrograms from '../../support/install-programs.ts';
import { type PodSandbox, podSandbox } from '../../support/pod-sandbox.ts';
import { installPrograms, programPath } from '../../support/programs.ts';
import { rawRequest } from '../../support/raw-request.ts';
import type { BenchCase, Figure } from '../case.ts';

/** How long the process is left alone before its idle CPU is counted, and for how long that is counted. */
const IDLE_MS = Number(process.env.BENCH_IDLE_SECONDS ?? 20) * 1000;
const PROBES = 500;

/** The scheduler counts each thread's time in nanoseconds. */
function cpuMs(pid: number) {
  const threads = readdirSync(`/proc/${pid}/task`);
  const nanoseconds = threads.map((id) => Number.parseInt(readFileSync(`/proc/${pid}/task/${id}/schedstat`, 'utf8')));
  return nanoseconds.reduce((sum, each) => sum + each) / 1e6;
}

/** The pages that it shares with no other pod. */
const privateMib = (pid: number) =>
  Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

async function measure(pod: PodSandbox): Promise<Figure[]> {
  await pod.join();
  await pod.dataplaneConfig();
  const pid = pod.residentPid();
  const joiningMs = cpuMs(pid);
  let peakMib = 0;
  const sampling = setInterval(() => (peakMib = Math.max(peakMib, privateMib(pid))), 20).unref();
  await sleep(IDLE_MS);
  const beforeIdle = cpuMs(pid);
  await sleep(IDLE_MS);
  const [afterIdle, restingMib] = [cpuMs(pid), privateMib(pid)];
  for (let probes = 0; probes < PROBES; probes++) {
    const { status } = await rawRequest('GET', `http://127.0.0.1:${PORTS.probeRelay}/0`);
    if (status !== 200) throw new Error(`a probe failed: ${pod.lifecycle().logs()}`);
  }
  const afterProbes = cpuMs(pid);
  const { logs } = await pod.runHook();
  if (!logs.includes('logged out')) throw new Error(`the hook did not do its work: ${logs}`);
  clearInterval(sampling);
  return [
    { what: 'CPU to start and join', ours: joiningMs, unit: 'ms' },
    { what: 'CPU when idle', ours: ((afterIdle - beforeIdle) * 1000) / IDLE_MS, unit: 'ms/s', atMost: 2 },
    { what: 'CPU of an HTTP probe', ours: (afterProbes - afterIdle) / PROBES, unit: 'ms' },
    { what: 'CPU of the hook', ours: cpuMs(pid) - afterProbes, unit: 'ms' },
    { what: 'private memory at rest', ours: restingMib, unit: 'MiB', atMost: 16 },
    { what: `its peak, with ${PROBES} probes and the hook`, ours: peakMib, unit: 'MiB', atMost: 24 },
  ];
}

async function run(): Promise<Figure[]> {
  await installTestPrograms();
  await installPrograms(['node-24']);
  const [consul, cluster] = await Promise.all([startConsul({ acls: true, tls: true }), startControlPlane()]);
  const app = createServer((_, response) => response.end()).listen(0, '127.0.0.1');
  let pod: PodSandbox | undefined;
  try {
    await once(app, 'listening');
    const bin = join(consul.dir, 'bin');
    mkdirSync(bin);
    symlinkSync(programPath('node-24'), join(bin, 'node'));
    const probe = { kind: 'http', port: (app.address() as AddressInfo).port, path: '/', timeoutSeconds: 10 };
    const env = {
      PATH: bin + delimiter + process.env.PATH,
      [POD_ENV.probeRelay]: JSON.stringify({ loopback: '127.0.0.1', probes: [probe] }),
    };
    const config = { authMethod: await consul.addAuthMethod(cluster) };
    pod = await podSandbox({ consul, cluster, config, env, withRelay: true });
    return await measure(pod);
  } finally {
    app.close();
    await pod?.stop();
    await Promise.all([consul.stop(), cluster.stop()]);
  }
}

export default { name: 'pod-programs', run } satisfies BenchCase;

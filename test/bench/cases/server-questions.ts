import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { MANAGED_BY, META } from '../../../src/mesh/keys.ts';
import { Uplink } from '../../../src/pod/consul-relay/uplink.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { silentLogger } from '../../../src/runtime/logger.ts';
import type { ConsulAgent } from '../../support/consul.ts';
import { type GrpcServers, startGrpcServers } from '../../support/relayed-mesh.ts';
import type { BenchCase, Figure } from '../case.ts';
import { cpuMicros } from '../process-usage.ts';

const PODS = Number(process.env.BENCH_PODS ?? 10_000);
/** All pods are registered, and this many of them run. What they cost is scaled up to all. */
const RUNNING = Math.min(Number(process.env.BENCH_RUNNING_PODS ?? 5000), PODS);
const SECONDS = Number(process.env.BENCH_SECONDS ?? 30);
const PODS_PER_NODE = 30;
const NODES = Math.ceil(PODS / PODS_PER_NODE);
const STARTS_PER_SECOND = 80;
const MAX_CORES = 0.1;

/** Only what the relay reads: the nodes, and each proxy's check. */
async function registerPods(consul: GrpcServers) {
  for (let index = 0; index < NODES; index++) {
    const Node = `node-${index}`;
    const Meta = { [META.managedBy]: MANAGED_BY, [META.syntheticNode]: 'true' };
    const pods = Array.from({ length: PODS_PER_NODE }, (_, n) => {
      const [ID, Service] = [`pod-${index}-${n}-sidecar-proxy`, `app-${index}-sidecar-proxy`];
      const Check = { Node, CheckID: ID, ServiceID: ID, Name: 'ready', Status: 'passing' };
      return [{ Service: { Verb: 'set', Node, Service: { ID, Service } } }, { Check: { Verb: 'set', Check } }];
    });
    await consul.ok('PUT', '/v1/txn', [
      { Node: { Verb: 'set', Node: { Node, Address: '127.0.0.1', Meta } } },
      ...pods.flat(),
    ]);
  }
}

/** The cores that each server uses over the next while. */
async function coresOf(servers: ConsulAgent[], seconds = SECONDS) {
  const before = servers.map((server) => cpuMicros(server.pid()));
  await sleep(seconds * 1000);
  return servers.map((server, n) => (cpuMicros(server.pid()) - before[n]) / (seconds * 1e6));
}

async function measure(consul: GrpcServers, signal: AbortSignal): Promise<Figure[]> {
  await registerPods(consul);
  const { SecretID } = await consul.ok('PUT', '/v1/acl/token', { ServiceIdentities: [{ ServiceName: 'app-0' }] });
  const idle = await coresOf(consul.servers, SECONDS / 3);
  const added = (cores: number[]) => (Math.max(...cores.map((each, n) => each - idle[n])) * PODS) / RUNNING;
  const settings = await consul.relaySettings();
  for (let n = 0; n < RUNNING; n++) {
    const own = new AbortController();
    signal.addEventListener('abort', () => own.abort());
    const context = { clock: systemClock, logger: silentLogger };
    const uplink = new Uplink({ ...settings, consulNode: `node-${n % NODES}` }, context, own.signal);
    uplink.token = SecretID;
    void uplink.run();
    await sleep(1000 / STARTS_PER_SECOND);
  }
  // The last pods have yet to count the mesh.
  await sleep(10_000);
  const steady = added(await coresOf(consul.servers));
  const [survivor, ...others] = consul.servers;
  await Promise.all(others.map((server) => server.stop()));
  const moving = added(await coresOf([survivor])) * SECONDS;
  const leaderless = added(await coresOf([survivor]));
  return [
    { what: `${PODS} pods' questions, on the busiest of 3 servers`, ours: steady, unit: 'cores', atMost: MAX_CORES },
    { what: `two servers die: the third's CPU in the next ${SECONDS} s`, ours: moving, unit: 's' },
    { what: 'all pods then ask it, with no leader', ours: leaderless, unit: 'cores', atMost: MAX_CORES },
  ];
}

async function run() {
  const consul = await startGrpcServers(3, { limits: { http_max_conns_per_client: 2 * RUNNING } });
  const stop = new AbortController();
  setMaxListeners(Infinity, stop.signal);
  try {
    return await measure(consul, stop.signal);
  } finally {
    stop.abort();
    await consul.stop();
  }
}

export default { name: 'server-questions', onRequest: true, run } satisfies BenchCase;

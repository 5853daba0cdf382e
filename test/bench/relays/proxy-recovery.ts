// How soon real proxies hear of a change when a server fails, through the relay and with the dataplane alone.
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConsulAgent } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import {
  hasDefaultPath,
  leaderOf,
  moveBackend,
  type Proxy,
  startGrpcServers,
  startProxy,
} from '../../support/relayed-mesh.ts';
import type { Figure } from '../case.ts';
import { report } from '../own-network.ts';
import { percentile } from '../process-usage.ts';

const PROXIES = Number(process.env.BENCH_PROXIES ?? 50);
const UNRELAYED_PROXIES = Math.ceil(PROXIES / 8);
const OUTAGE_MS = 1000 * Number(process.env.BENCH_OUTAGE_SECONDS ?? 60);
const GIVE_UP_SECONDS = 20;
const POLL_MS = 200;

if (!hasDefaultPath) throw new Error('this needs CONSUL_BIN, DATAPLANE_BIN and ENVOY_BIN');
const AS_IN_THE_CHART = { performance: { raft_multiplier: 1, enable_xds_load_balancing: false } };
const consul = await startGrpcServers(3, process.env.BENCH_CONSUL_DEFAULTS === 'true' ? {} : AS_IN_THE_CHART);
const relayed: Proxy[] = [];
const unrelayed: Proxy[] = [];

async function secondsUntilHeard(proxy: Proxy, port: number, since: number) {
  const elapsed = () => (performance.now() - since) / 1000;
  while (elapsed() < GIVE_UP_SECONDS && !(await proxy.knows(port))) await sleep(POLL_MS);
  return Math.min(elapsed(), GIVE_UP_SECONDS);
}

/** Makes a change, and times it from the moment that Consul took it. `struck` are the proxies that the fault hit. */
async function timeChange(what: string, through: ConsulAgent, struck: Proxy[], atMost: number): Promise<Figure[]> {
  const port = await eventually(() => moveBackend(through));
  const since = performance.now();
  const timesOf = (proxies: Proxy[]) => Promise.all(proxies.map((proxy) => secondsUntilHeard(proxy, port, since)));
  const [ours, theirs] = await Promise.all([timesOf(struck), timesOf(unrelayed)]);
  const beside = { what: `the dataplane alone, up to ${GIVE_UP_SECONDS} s`, value: Math.max(...theirs) };
  return [
    { what: `${what}: median of ${struck.length} proxies`, ours: percentile(ours, 0.5), unit: 's', beside },
    { what: `${what}: the last`, ours: Math.max(...ours), unit: 's', atMost },
  ];
}

async function settle() {
  await consul.ready();
  // A server that was removed for the last fault has no vote at first, and the next fault would take the quorum.
  await eventually(async () => {
    const { FailureTolerance } = await consul.ok('GET', '/v1/operator/autopilot/health');
    if (FailureTolerance < 1) throw new Error('Consul cannot spare a server yet');
  });
  const port = await eventually(() => moveBackend(consul));
  await Promise.all(relayed.map((proxy) => proxy.untilKnows(port)));
}

/** Strikes the follower that has the most proxies. `fault` gives the way to undo it. */
async function onFollower(what: string, fault: (server: ConsulAgent) => () => unknown) {
  await settle();
  const leader = await leaderOf(consul);
  const proxiesOn = (server: ConsulAgent) => relayed.filter((proxy) => proxy.server() === server);
  const followers = consul.servers.filter((server) => server !== leader);
  const [follower] = followers.toSorted((a, b) => proxiesOn(b).length - proxiesOn(a).length);
  const struck = proxiesOn(follower);
  const undo = fault(follower);
  const figures = await timeChange(`its server is ${what}`, leader, struck, 5);
  await undo();
  return figures;
}

function freeze(server: ConsulAgent) {
  server.signal('SIGSTOP');
  return () => server.signal('SIGCONT');
}

function kill(server: ConsulAgent) {
  server.signal('SIGKILL');
  return () => consul.start(server);
}

/** Drops the server's Raft and gossip. Proxies still reach it. */
function cutOff({ host }: ConsulAgent) {
  const peerPorts = ['-m', 'multiport', '--ports', `${consul.raftPort},${consul.gossipPort}`];
  for (const side of ['-s', '-d']) {
    for (const protocol of ['tcp', 'udp']) {
      execFileSync('iptables', ['-A', 'INPUT', side, host, '-p', protocol, ...peerPorts, '-j', 'DROP']);
    }
  }
  return () => execFileSync('iptables', ['-F', 'INPUT']);
}

async function outage() {
  await settle();
  await Promise.all(consul.servers.map((server) => server.stop()));
  await sleep(OUTAGE_MS);
  await Promise.all(consul.servers.map(consul.start));
  return timeChange(`all servers were down for ${OUTAGE_MS / 1000} s`, consul.servers[0], relayed, 3);
}

const figures: Figure[] = [];
try {
  const port = await moveBackend(consul);
  for (let n = 0; n < PROXIES + UNRELAYED_PROXIES; n++) {
    const proxy = await startProxy(consul, `web-${n}`, n < PROXIES ? await consul.relaySettings() : undefined);
    (n < PROXIES ? relayed : unrelayed).push(proxy);
    await proxy.untilKnows(port);
  }
  const loads = consul.servers.map((server) => relayed.filter((proxy) => proxy.server() === server).length);
  figures.push({ what: `of ${PROXIES} proxies, on the busiest server`, ours: Math.max(...loads), unit: 'proxies' });
  figures.push(...(await onFollower('frozen', freeze)));
  figures.push(...(await onFollower('cut off from its peers', cutOff)));
  figures.push(...(await onFollower('killed', kill)));
  figures.push(...(await outage()));
} finally {
  await Promise.all([...relayed, ...unrelayed].map((proxy) => proxy.stop()));
  await consul.stop();
}
report(figures);

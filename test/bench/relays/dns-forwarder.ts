// Look-ups of a name outside Consul's domain, from CoreDNS itself and through the forwarder.
import { execFileSync } from 'node:child_process';
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { streamDecode, streamEncode } from 'dns-packet';
import { build } from 'esbuild';
import { PORTS } from '../../../src/mesh/pods/contract.ts';
import { startDaemon } from '../../support/daemon.ts';
import { programPath } from '../../support/programs.ts';
import { report } from '../own-network.ts';
import { cpuMicros, percentile } from '../process-usage.ts';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 7);
const AT_ONCE = 200;
const LOOK_UPS_EACH = { udp: 50, tcp: 5 };
const NAME = 'web.default.svc.cluster.local';
const DIRECT = { host: '192.0.2.53', port: 53 };
const FORWARDED = { host: '127.0.0.1', port: PORTS.dnsForwarder };

type Server = typeof DIRECT;

/** Each gives one client, whose every look-up has a new socket, as glibc's and Go's have. */
const CLIENTS = {
  udp({ host, port }: Server) {
    const resolver = new Resolver();
    resolver.setServers([`${host}:${port}`]);
    return () => resolver.resolve4(NAME);
  },
  tcp: (server: Server) => async () => {
    const socket = connect(server);
    socket.write(streamEncode({ type: 'query', id: 1, questions: [{ type: 'A', name: NAME }] }));
    const [reply] = await once(socket, 'data');
    socket.destroy();
    if (streamDecode(reply).answers.length !== 1) throw new Error('a look-up over TCP failed');
  },
};

async function microsEach(transport: keyof typeof CLIENTS, server: Server) {
  const clients = Array.from({ length: AT_ONCE }, () => CLIENTS[transport](server));
  const start = performance.now();
  await Promise.all(
    clients.map(async (lookUp) => {
      for (let n = 0; n < LOOK_UPS_EACH[transport]; n++) await lookUp();
    }),
  );
  return (1000 * (performance.now() - start)) / (AT_ONCE * LOOK_UPS_EACH[transport]);
}

const folder = mkdtempSync(join(tmpdir(), 'dns-'));
const [corefile, bundle] = [join(folder, 'Corefile'), join(folder, 'forwarder.cjs')];
execFileSync('ip', ['address', 'add', DIRECT.host, 'dev', 'lo']);
writeFileSync(corefile, `. {\n bind ${DIRECT.host}\n cache 30\n hosts {\n 10.96.0.7 ${NAME}\n }\n}\n`);
const entryPoints = [new URL('forwarder-process.ts', import.meta.url).pathname];
await build({ entryPoints, outfile: bundle, bundle: true, platform: 'node' });
const launcher = readFileSync(new URL('../../../src/pod/launcher.sh', import.meta.url), 'utf8');
const flags = process.env.BENCH_NODE_FLAGS?.split(' ') ?? launcher.match(/(?<= )--(max-|no-|v8-|lite-)\S+/g);
const coredns = startDaemon(programPath('coredns'), ['-conf', corefile]);
const forwarder = startDaemon(programPath('node-24'), [...flags, bundle, DIRECT.host], { MALLOC_ARENA_MAX: '1' });
await coredns.until(CLIENTS.tcp(DIRECT));
await forwarder.until(CLIENTS.tcp(FORWARDED));

const privateMib = () =>
  Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${forwarder.child.pid}/status`, 'utf8'))[1]) / 1024;
const atRest = privateMib();

async function compare(transport: keyof typeof CLIENTS, atMost: number) {
  const [ours, plain]: number[][] = [[], []];
  const cpuBefore = cpuMicros(forwarder.child.pid);
  let peak = 0;
  const sampler = setInterval(() => (peak = Math.max(peak, privateMib())), 50);
  for (let round = 0; round < ROUNDS; round++) {
    plain.push(await microsEach(transport, DIRECT));
    ours.push(await microsEach(transport, FORWARDED));
  }
  clearInterval(sampler);
  const cpu = (cpuMicros(forwarder.child.pid) - cpuBefore) / (ROUNDS * AT_ONCE * LOOK_UPS_EACH[transport]);
  const beside = { what: 'with no mesh', value: percentile(plain, 0.5) };
  return [
    {
      what: `${transport}, ${AT_ONCE} at once: time for each`,
      ours: percentile(ours, 0.5),
      unit: 'µs',
      beside,
      atMost,
    },
    { what: `${transport}: the forwarder's CPU for each`, ours: cpu, unit: 'µs' },
    { what: `${transport}: the most that its private memory grew`, ours: peak - atRest, unit: 'MiB' },
  ];
}

// 0.8 of the look-ups a second is 1.25 times the time for each.
const figures = [...(await compare('udp', 1.25)), ...(await compare('tcp', 2))];
await Promise.all([coredns.stop(), forwarder.stop()]);
rmSync(folder, { recursive: true });
report(figures);

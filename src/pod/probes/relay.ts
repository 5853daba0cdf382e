import { once, setMaxListeners } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { POD_ENV, PORTS, type ProbeRelayConfig, type RelayedProbe } from '../../mesh/pods/contract.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { Logger } from '../../runtime/logger.ts';
import { withTimeLimit } from '../../runtime/time-limit.ts';
import type { PodContext } from '../context.ts';
import { probeHttp } from './http-probe.ts';
import { connectToApp, type Probing } from './probing.ts';

/**
 * The kubelet makes one call at a time for each probe, though after a crash those that it gave up on arrive together.
 * The limits are for each caller, so none can shut it out.
 */
const MAX_CALLS_PER_PROBE = 4;
const SPARE_CONNECTIONS = 16;
const MAX_CONNECTIONS = 1024;
const REQUEST_TIMEOUT_MS = 5000;

const KUBELET_AGENT = /^kube-probe\/\d{1,3}\.\d{1,3}\+?$/;
const PROBE_PATH = /^\/(0|[1-9]\d*)$/;

/** Counts what each key has under way. `enter` is false at the limit, and then takes no `leave`. */
function limitEach(limit: number): { enter(key: string): boolean; leave(key: string): void } {
  const counts = new Map<string, number>();
  return {
    enter(key) {
      const count = counts.get(key) ?? 0;
      if (count < limit) counts.set(key, count + 1);
      return count < limit;
    },
    leave(key) {
      const count = (counts.get(key) ?? 1) - 1;
      if (count > 0) counts.set(key, count);
      else counts.delete(key);
    },
  };
}

type Prober = (probing: Probing) => Promise<unknown>;

/** The gRPC library takes memory, so only a pod with such a probe loads it. */
async function proberFor(probe: RelayedProbe): Promise<Prober> {
  if (probe.kind === 'tcp') return async (probing) => (await connectToApp(probing, probe.port)).destroy();
  if (probe.kind !== 'grpc') return (probing) => probeHttp(probing, probe);
  const { probeGrpc } = await import('./grpc-probe.ts');
  return (probing) => probeGrpc(probing, probe.port, probe.service ?? '');
}

function passes(probe: RelayedProbe, run: Prober, call: Omit<Probing, 'signal'>, logger: Logger): Promise<boolean> {
  return withTimeLimit(probe.timeoutSeconds * 1000, undefined, async (signal) => {
    // A chain of redirects has more sockets listening than Node allows without a warning.
    setMaxListeners(Infinity, signal);
    try {
      await run({ ...call, signal });
      // The time limit closes the connection, which is also how an answer with no length ends.
      signal.throwIfAborted();
      return true;
    } catch (error) {
      const cause = signal.aborted ? 'no answer in time' : messageOf(error).trim();
      logger.warn({ probe: `${probe.kind} on port ${probe.port}`, cause }, 'a probe of the app failed');
      return false;
    }
  });
}

/**
 * Serves the app's probes: `GET /<n>` makes the probe at position n by the kubelet's rules, and answers 200 or 503.
 * Anyone can call it, so it passes on no text of the caller's and none of the app's.
 */
export async function startProbeRelay(
  { probes, loopback }: ProbeRelayConfig,
  { env, logger }: Pick<PodContext, 'env' | 'logger'>,
  signal: AbortSignal,
): Promise<void> {
  const probers = await Promise.all(probes.map(async (probe) => ({ probe, run: await proberFor(probe) })));
  const calls = limitEach(MAX_CALLS_PER_PROBE);
  const connections = limitEach(MAX_CALLS_PER_PROBE * probes.length + SPARE_CONNECTIONS);
  const requestTimers = new WeakMap<Socket, NodeJS.Timeout>();

  async function statusFor({ method, url = '', headers, socket }: IncomingMessage): Promise<number> {
    const prober = method === 'GET' && PROBE_PATH.test(url) ? probers[Number(url.slice(1))] : undefined;
    if (!prober) return 404;
    const key = `${socket.remoteAddress}${url}`;
    if (!calls.enter(key)) return 503;
    const agent = headers['user-agent'] ?? '';
    const userAgent = KUBELET_AGENT.test(agent) ? agent : 'kube-probe/1';
    const podIp = socket.localAddress?.replace(/^::ffff:(?=.*\.)/, '') ?? loopback;
    const hasPassed = await passes(prober.probe, prober.run, { podIp, loopback, userAgent }, logger);
    calls.leave(key);
    return hasPassed ? 200 : 503;
  }

  const server = createServer((request, response) => {
    clearTimeout(requestTimers.get(request.socket));
    void statusFor(request).then((status) =>
      response.writeHead(status, { connection: 'close', 'content-length': 0 }).end(),
    );
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.on('connection', (socket) => {
    const caller = socket.remoteAddress ?? '';
    if (!connections.enter(caller)) return void socket.destroy();
    const timer = setTimeout(() => socket.destroy(), REQUEST_TIMEOUT_MS);
    requestTimers.set(socket, timer);
    socket.on('close', () => {
      clearTimeout(timer);
      connections.leave(caller);
    });
  });
  const heldSocket = env[POD_ENV.probeSocket];
  const where = heldSocket ? { fd: Number(heldSocket) } : { port: PORTS.probeRelay };
  await once(server.listen({ ...where, signal }), 'listening');
}

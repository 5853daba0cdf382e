/**
 * The main container of a gateway's pod. The proxy beside it carries the traffic, and the kubelet stops that only once
 * this has ended, so this ends when the proxy has nothing left to carry.
 */
import { once } from 'node:events';
import { parseDuration } from '../../runtime/duration.ts';
import { messageOf } from '../../runtime/errors.ts';
import { withTimeLimit } from '../../runtime/time-limit.ts';
import type { PodContext } from '../context.ts';
import { send } from '../envoy/admin.ts';

/** The chart sets both. */
const ADMIN_URL = 'CONSUL_INJECTOR_ENVOY_ADMIN';
const DRAIN_TIMEOUT = 'CONSUL_INJECTOR_DRAIN_TIMEOUT';

const POLL_MS = 100;
/** How long no call must have come, before callers and load balancers are taken to have moved on. */
const QUIET_MS = 1000;

/** A TCP connection counts as one request to its cluster. The second form is an answer that a caller is still reading. */
const CALL_STATS = String.raw`^cluster\..*\.upstream_rq_(active|total)$|^http\..*\.downstream_rq_active$`;
/** Envoy's stream to Consul, its probes and its scrapes. */
const OWN_STATS = /^(cluster\.(consul-dataplane|self_admin|prometheus_backend)|http\.(admin|envoy_\w+))\./;

async function readCalls(adminUrl: string, signal: AbortSignal): Promise<{ active: number; total: number }> {
  const { body } = await send(
    'GET',
    new URL(`/stats?usedonly&filter=${encodeURIComponent(CALL_STATS)}`, adminUrl),
    signal,
  );
  const calls = { active: 0, total: 0 };
  for (const [line, kind, count] of body.matchAll(/^.*_(active|total): (\d+)$/gm)) {
    if (!OWN_STATS.test(line)) calls[kind as keyof typeof calls] += Number(count);
  }
  return calls;
}

/** Has HTTP callers close their connections after each answer, and waits until no call is under way or arrives. */
export async function drain(adminUrl: string, { clock, logger }: PodContext, signal: AbortSignal): Promise<void> {
  // Unlike a drain of the listeners, this goes on accepting the connections that are still sent here.
  await send('POST', new URL('/healthcheck/fail', adminUrl), signal);
  logger.info({}, 'draining');
  for (let busyAt = clock.now(), seen = -1; clock.now() - busyAt < QUIET_MS; ) {
    await clock.sleep(POLL_MS, signal);
    const { active, total } = await readCalls(adminUrl, signal);
    if (active > 0 || total !== seen) busyAt = clock.now();
    seen = total;
  }
  logger.info({}, 'drained');
}

export async function runGateway(context: PodContext): Promise<void> {
  const { env, logger } = context;
  const limitMs = parseDuration(env[DRAIN_TIMEOUT] ?? '');
  logger.info({}, "the gateway's traffic is in the log of the container consul-dataplane");
  // A listener for a signal does not keep Node running.
  const alive = setInterval(() => {}, 3_600_000);
  await once(process, 'SIGTERM');
  clearInterval(alive);
  try {
    await withTimeLimit(limitMs, undefined, (signal) => drain(env[ADMIN_URL] ?? '', context, signal));
  } catch (error) {
    logger.warn({ cause: messageOf(error) }, 'stopping without a full drain');
  }
}

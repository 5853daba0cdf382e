import type { ConsulClient } from '../../consul/client.ts';
import { isConsulError } from '../../consul/errors.ts';
import type { WatchedPod } from '../../mesh/pods/watched-pod.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Logger } from '../../runtime/logger.ts';
import { BRIEF_MS, beginOutage, caughtUpAt, type Outage } from './outage.ts';

export interface TrackerParts {
  consul: ConsulClient;
  mesh: { pods: { values(): Iterable<WatchedPod> } };
  clock: Clock;
  logger: Logger;
}

/** Enough tries to pass the dead servers of a cluster that still has its quorum. */
const CHECK_POLICY = { token: () => undefined, retries: 2, attemptTimeoutMs: 3000, onRetry: undefined };

/** A server that is cut off from the others knows no leader. Failing its answer makes the client ask the next. */
function requireLeader(answer: string): void {
  if (!JSON.parse(answer)) throw new Error('the server knows no leader');
}

/**
 * Notices Consul's outages, and knows how long proxies may need to reconnect after one. Every replica has one, as the
 * failure that takes Consul down may take the leader with it.
 */
export class OutageTracker {
  readonly #parts: TrackerParts;
  #latest?: Outage;
  /** When the check that is under way began. */
  #askedAt?: number;

  constructor(parts: TrackerParts) {
    this.#parts = parts;
  }

  get latest(): Outage | undefined {
    return this.#latest;
  }

  /** Takes an outage that another replica saw, unless our own keeps us waiting longer. */
  adopt(outage: Outage): void {
    if (!this.#latest || caughtUpAt(outage) >= caughtUpAt(this.#latest)) this.#latest = outage;
  }

  /** The time until every proxy can have reconnected: 0 if they all can have, and infinite during an outage. */
  catchUpMs(): number {
    this.#noteSlowCheck();
    return this.#latest ? Math.max(caughtUpAt(this.#latest) - this.#parts.clock.now(), 0) : 0;
  }

  /** Asks Consul once whether it is there, and records any change. */
  async check(signal: AbortSignal): Promise<void> {
    const askedAt = this.#parts.clock.now();
    this.#askedAt = askedAt;
    const isUp = await this.#hasLeader(signal).finally(() => {
      this.#noteSlowCheck();
      this.#askedAt = undefined;
    });
    if (isUp) this.#noteRecovery();
    else this.#noteFailure(askedAt);
  }

  /** A lack of a leader may be all that we see of a restart, which has disconnected the proxies. */
  async #hasLeader(signal: AbortSignal): Promise<boolean> {
    const consul = this.#parts.consul.with(CHECK_POLICY);
    try {
      await consul.request({ method: 'GET', path: '/v1/status/leader', parse: requireLeader }, signal);
      return true;
    } catch (error) {
      if (!isConsulError(error)) throw error;
      // A server that refuses us, as for our rate, is still there for the proxies.
      return !error.transient || error.kind === 'rate-limited';
    }
  }

  /** Tries that get no answer can outlast a whole restart, so a late answer shows an outage too. */
  #noteSlowCheck(): void {
    const askedAt = this.#askedAt;
    if (askedAt !== undefined && this.#parts.clock.now() - askedAt >= BRIEF_MS) this.#noteFailure(askedAt);
  }

  /** Nobody has to catch up when Consul is first installed. Nor has the builtin proxy, which asks at each connection. */
  #hasCallers(): boolean {
    return [...this.#parts.mesh.pods.values()].some(({ mesh }) => mesh?.gateOpen && mesh.record.proxy === 'dataplane');
  }

  /** However short the outage: pods that started during it turn ready as it ends, seconds before proxies are back. */
  #noteFailure(since: number): void {
    const isKnown = this.#latest !== undefined && this.#latest.endedAt === undefined;
    if (isKnown || !this.#hasCallers()) return;
    this.#latest = beginOutage(since, this.#latest);
    this.#parts.logger.warn({}, 'Consul is down; readiness gates will wait for callers when it is back');
  }

  #noteRecovery(): void {
    const { clock, logger } = this.#parts;
    if (!this.#latest || this.#latest.endedAt !== undefined) return;
    this.#latest = { ...this.#latest, endedAt: clock.now() };
    const until = new Date(caughtUpAt(this.#latest)).toISOString();
    logger.info({ until }, 'Consul is back; readiness gates wait for callers to reconnect');
  }
}

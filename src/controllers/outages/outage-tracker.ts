import type { ConsulClient } from '../../consul/client.ts';
import { isConsulError } from '../../consul/errors.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Logger } from '../../runtime/logger.ts';
import { BRIEF_MS, beginOutage, caughtUpAt, type Outage } from './outage.ts';
import type { OutageStore } from './outage-store.ts';

export interface TrackerParts {
  consul: ConsulClient;
  store: OutageStore;
  clock: Clock;
  logger: Logger;
  /** Whether any pod with a dataplane is running. With none, as when Consul is first installed, nobody has to catch up. */
  hasCallers(): boolean;
}

/** Notices Consul's outages, and knows how long proxies may need to reconnect after one. */
export class OutageTracker {
  readonly #parts: TrackerParts;
  #isLoaded = false;
  #latest?: Outage;
  #saved?: Outage;
  /** When the check that is under way began. */
  #askedAt?: number;

  constructor(parts: TrackerParts) {
    this.#parts = parts;
  }

  /** The time until every proxy can have reconnected: 0 if they all can have, and infinite during an outage. */
  async catchUpMs(signal: AbortSignal): Promise<number> {
    await this.#load(signal);
    this.#noteSlowCheck();
    return this.#latest ? Math.max(caughtUpAt(this.#latest) - this.#parts.clock.now(), 0) : 0;
  }

  /** Asks Consul once whether it is there, and records any change. */
  async check(signal: AbortSignal): Promise<void> {
    await this.#load(signal);
    const askedAt = this.#parts.clock.now();
    this.#askedAt = askedAt;
    const isUp = await this.#hasLeader(signal).finally(() => {
      this.#noteSlowCheck();
      this.#askedAt = undefined;
    });
    if (isUp) this.#noteRecovery();
    else this.#noteFailure(askedAt);
    const latest = this.#latest;
    if (!latest || latest === this.#saved) return;
    await this.#parts.store.save(latest, signal);
    this.#saved = latest;
  }

  async #load(signal: AbortSignal): Promise<void> {
    if (this.#isLoaded) return;
    const stored = await this.#parts.store.load(signal);
    if (this.#isLoaded) return;
    this.#isLoaded = true;
    this.#latest = this.#saved = stored;
  }

  /** A lack of a leader may be all that we see of a restart, which has disconnected the proxies. */
  async #hasLeader(signal: AbortSignal): Promise<boolean> {
    try {
      return Boolean(await this.#parts.consul.get<string>('/v1/status/leader', signal));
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

  /** However short the outage: pods that started during it turn ready as it ends, seconds before proxies are back. */
  #noteFailure(since: number): void {
    const { logger } = this.#parts;
    const isKnown = this.#latest !== undefined && this.#latest.endedAt === undefined;
    if (isKnown || !this.#parts.hasCallers()) return;
    this.#latest = beginOutage(since, this.#latest);
    logger.warn({}, 'Consul is down; readiness gates will wait for callers when it is back');
  }

  #noteRecovery(): void {
    const { clock, logger } = this.#parts;
    if (!this.#latest || this.#latest.endedAt !== undefined) return;
    this.#latest = { ...this.#latest, endedAt: clock.now() };
    const until = new Date(caughtUpAt(this.#latest)).toISOString();
    logger.info({ until }, 'Consul is back; readiness gates wait for callers to reconnect');
  }
}

import type { V1Lease, V1LeaseSpec } from '@kubernetes/client-node';
import { Gauge, type Registry } from 'prom-client';
import type { Clock } from '../../runtime/clock.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { Logger } from '../../runtime/logger.ts';
import { hasStatus, type KubeClient } from '../client.ts';
import { withDeadline } from '../deadline.ts';
import { LEASES, type Resource } from '../resources.ts';

const LEASE_SECONDS = 15;

type LeaseSpec = Omit<V1LeaseSpec, 'acquireTime' | 'renewTime'> & { acquireTime?: string; renewTime?: string };
type Lease = Omit<V1Lease, 'spec'> & { spec?: LeaseSpec };
const RAW_LEASES: Resource<Lease> = { apiVersion: LEASES.apiVersion, plural: LEASES.plural };

export interface ElectionOptions {
  kube: KubeClient;
  namespace: string;
  name: string;
  /** No other running process may have the same. */
  identity: string;
  leaseSeconds?: number;
  clock: Clock;
  logger: Logger;
  registry: Registry;
}

type RunAsLeader = (signal: AbortSignal) => Promise<void>;

/** Waits are measured with timers and never by comparing clocks, which differ between nodes and may be set. */
class Election {
  readonly #options: ElectionOptions;
  readonly #leaseSeconds: number;
  readonly #pollMs: number;
  /** A leader that cannot renew stops after this long, well before another may take over. */
  readonly #renewWithinMs: number;
  /** The Lease as we last wrote it. */
  #lastWritten?: Lease;

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#leaseSeconds = options.leaseSeconds ?? LEASE_SECONDS;
    this.#pollMs = Math.min(this.#leaseSeconds, LEASE_SECONDS) * 100;
    this.#renewWithinMs = (this.#leaseSeconds * 2000) / 3;
  }

  /** Returns once the Lease is ours, or `signal` has aborted. */
  async campaign(signal: AbortSignal): Promise<void> {
    const { clock, logger, identity } = this.#options;
    let other: { renewal: string; expired: boolean; timer: AbortController } | undefined;
    while (!signal.aborted) {
      try {
        const lease = await this.#within(signal, (attempt) => this.#read(attempt));
        const { holderIdentity: holder, renewTime, leaseDurationSeconds = this.#leaseSeconds } = lease?.spec ?? {};
        if (holder && holder !== identity && other?.renewal !== `${holder} ${renewTime}`) {
          other?.timer.abort();
          const seen = { renewal: `${holder} ${renewTime}`, expired: false, timer: new AbortController() };
          void clock.sleep(leaseDurationSeconds * 1000, seen.timer.signal).then(() => (seen.expired = true));
          other = seen;
        }
        // A released Lease is free at once. A deleted one is not, as its holder does not know yet that it is gone.
        const released = lease?.spec !== undefined && renewTime !== undefined && !holder;
        if (released || holder === identity || (other?.expired ?? true)) {
          await this.#within(signal, (attempt) => this.#claim(lease, attempt));
          break;
        }
      } catch (error) {
        if (!signal.aborted && !hasStatus(error, 409)) logger.warn({ error: messageOf(error) }, 'cannot get the Lease');
      }
      await clock.sleep(this.#pollMs, signal);
    }
    other?.timer.abort();
  }

  /** Renews the Lease until `term` aborts, and aborts it when the Lease is no longer surely ours. */
  async hold(term: AbortController): Promise<void> {
    const { clock, logger } = this.#options;
    let watchdog = this.#startWatchdog(term);
    for (;;) {
      await clock.sleep(this.#pollMs, term.signal);
      if (term.signal.aborted) break;
      const next = this.#startWatchdog(term);
      try {
        const renewed = await this.#within(term.signal, (attempt) => this.#renew(attempt));
        if (!renewed) term.abort(new Error('the Lease was taken or deleted'));
        watchdog.abort();
        watchdog = next;
      } catch (error) {
        next.abort();
        if (!term.signal.aborted) logger.warn({ error: messageOf(error) }, 'cannot renew the Lease');
      }
    }
    watchdog.abort();
  }

  async release(): Promise<void> {
    const { kube, namespace, name, identity, logger } = this.#options;
    await this.#within(new AbortController().signal, async (signal) => {
      const lease = await this.#read(signal);
      if (lease?.spec?.holderIdentity !== identity) return;
      const spec = { ...lease.spec, holderIdentity: undefined };
      await kube.update(RAW_LEASES, { namespace, name }, { ...lease, spec }, signal);
    }).catch((error: unknown) => logger.warn({ error: messageOf(error) }, 'cannot release the Lease; it will run out'));
  }

  #startWatchdog(term: AbortController): AbortController {
    const watchdog = new AbortController();
    void this.#options.clock.sleep(this.#renewWithinMs, watchdog.signal).then(() => {
      if (!watchdog.signal.aborted) term.abort(new Error('the Lease could not be renewed in time'));
    });
    return watchdog;
  }

  async #renew(signal: AbortSignal): Promise<boolean> {
    try {
      await this.#claim(this.#lastWritten, signal);
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error;
      // Someone else wrote it, or we did and never heard.
      const lease = await this.#read(signal);
      if (lease?.spec?.holderIdentity !== this.#options.identity) return false;
      await this.#claim(lease, signal);
    }
    return true;
  }

  async #claim(lease: Lease | undefined, signal: AbortSignal): Promise<void> {
    const { kube, namespace, name, identity, clock } = this.#options;
    // The API server insists on microseconds.
    const now = new Date(clock.now()).toISOString().replace('Z', '000Z');
    const spec = { ...lease?.spec, holderIdentity: identity, leaseDurationSeconds: this.#leaseSeconds, renewTime: now };
    if (lease?.spec?.holderIdentity !== identity) {
      spec.acquireTime = now;
      spec.leaseTransitions = (spec.leaseTransitions ?? -1) + 1;
    }
    this.#lastWritten = lease
      ? await kube.update(RAW_LEASES, { namespace, name }, { ...lease, spec }, signal)
      : await kube.create(RAW_LEASES, namespace, { metadata: { name }, spec }, signal);
  }

  #read(signal: AbortSignal): Promise<Lease | undefined> {
    const { kube, namespace, name } = this.#options;
    return kube.get(RAW_LEASES, { namespace, name }, signal);
  }

  /** Limits one call, so that a second try still fits in the time to renew the Lease. */
  #within<T>(signal: AbortSignal, attempt: (signal: AbortSignal) => Promise<T>): Promise<T> {
    return withDeadline(this.#renewWithinMs * 0.35, signal, attempt);
  }

  async serve(lead: RunAsLeader, signal: AbortSignal): Promise<void> {
    const { clock, logger, identity } = this.#options;
    const term = new AbortController();
    const stop = (): void => term.abort(signal.reason);
    signal.addEventListener('abort', stop);
    logger.info({ identity }, 'leading');
    const leading = lead(term.signal).catch((error: unknown) => term.abort(error));
    await Promise.all([this.hold(term), leading]);
    signal.removeEventListener('abort', stop);
    logger.info({ identity, reason: messageOf(term.signal.reason) }, 'no longer leading');
    await this.release();
    // Another replica gets the first try.
    await clock.sleep(this.#pollMs * 2, signal);
  }
}

/**
 * Calls `lead` each time this process gains the Lease, with a signal that aborts before any other can gain it.
 * Returns once `signal` has aborted, `lead` has ended and the Lease is released.
 */
export async function runElection(options: ElectionOptions, lead: RunAsLeader, signal: AbortSignal): Promise<void> {
  const leader = new Gauge({
    name: 'consul_injector_leader',
    help: '1 while this replica holds the Lease',
    registers: [options.registry],
  });
  const election = new Election(options);
  const leadVisibly: RunAsLeader = async (term) => {
    leader.set(1);
    term.addEventListener('abort', () => leader.set(0));
    await lead(term);
  };
  while (!signal.aborted) {
    await election.campaign(signal);
    // A claim that was cut short may have taken effect.
    await (signal.aborted ? election.release() : election.serve(leadVisibly, signal));
  }
}

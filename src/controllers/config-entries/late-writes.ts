import type { ConsulClient } from '../../consul/client.ts';
import { isConsulError } from '../../consul/errors.ts';
import type { Clock } from '../../runtime/clock.ts';

/** A server holds a write for up to 7 s while Consul has no leader, even if its sender has gone. */
const LATE_WRITE_MS = 10_000;

/** Tracks writes that got no answer, and so may still be applied by Consul. */
export class LateWrites {
  readonly #clock: Clock;
  /** When this replica became leader. The previous leader may have had a write to any entry in flight. */
  readonly #ledSince: number;
  /** By the resource's UID, when a write of its entry last went unconfirmed. */
  readonly #lastUnconfirmedAt = new Map<string, number>();

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#ledSince = clock.now();
  }

  /** The time until no such write can arrive for that resource. */
  remainingMs(uid: string): number {
    return Math.max((this.#lastUnconfirmedAt.get(uid) ?? this.#ledSince) + LATE_WRITE_MS - this.#clock.now(), 0);
  }

  forget(uid: string): void {
    this.#lastUnconfirmedAt.delete(uid);
  }

  /** Makes the write, and records each try that Consul neither accepts nor refuses. */
  async track<T>(uid: string, consul: ConsulClient, write: (consul: ConsulClient) => Promise<T>): Promise<T> {
    const note = (error: unknown): void => {
      if (isConsulError(error) && error.transient) this.#lastUnconfirmedAt.set(uid, this.#clock.now());
    };
    try {
      return await write(consul.with({ onRetry: note }));
    } catch (error) {
      note(error);
      throw error;
    }
  }
}

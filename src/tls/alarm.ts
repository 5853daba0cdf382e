import type { Clock } from '../runtime/clock.ts';

/** Wakes a loop early. A ring while the loop is at work cuts its next wait short, so that no change is missed. */
export class Alarm {
  readonly #clock: Clock;
  #rung = new AbortController();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  ring(): void {
    this.#rung.abort();
  }

  async wait(ms: number, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    const ring = (): void => this.ring();
    signal.addEventListener('abort', ring);
    await this.#clock.sleep(ms, this.#rung.signal);
    signal.removeEventListener('abort', ring);
    this.#rung = new AbortController();
  }
}

import { setImmediate as nextTurn } from 'node:timers/promises';

/** A pod's change takes several turns of the event loop to reach Consul, and each of them waits this long at most. */
const TURN_MS = 2;

/** A long computation, with a break for admissions and pods' changes now and then. */
export async function inTurns<T>(items: Iterable<T>, work: (item: T) => void): Promise<void> {
  const turn = new Turn();
  for (const item of items) {
    work(item);
    if (turn.isOver) await turn.next();
  }
}

export class Turn {
  #endsAt = performance.now() + TURN_MS;
  #break?: Promise<void>;

  get isOver(): boolean {
    return performance.now() >= this.#endsAt;
  }

  /** All who wait share the next turn. With one each, they would run back to back. */
  next(): Promise<void> {
    this.#break ??= nextTurn().then(() => {
      this.#break = undefined;
      this.#endsAt = performance.now() + TURN_MS;
    });
    return this.#break;
  }
}

import { setTimeout as sleep } from 'node:timers/promises';

/** Repeats `check` until it stops throwing and gives its result; at the deadline, its last error is thrown. */
export async function eventually<T>(check: () => T | Promise<T>, { timeout = 60_000, interval = 100 } = {}) {
  const deadline = performance.now() + timeout;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await sleep(interval);
    }
  }
}

import { setMaxListeners } from 'node:events';
import { type Backoff, backoffDelay } from '../../runtime/backoff.ts';
import type { Clock } from '../../runtime/clock.ts';
import { aborted } from '../deadline.ts';

/** Consul takes writes no faster with more than this in flight. */
const MAX_ACTIVE = 16;
/** A job that takes longer is probably hanging. It goes on, but stops counting as active, so that another may start. */
const SLOW_MS = 500;
/** Active and slow jobs together. Consul allows one address 200 connections. */
const MAX_RUNNING = 128;
/** The share of both limits that background work may use, so that a change never waits for a resync. */
const BACKGROUND_SHARE = 0.75;
const DEFAULT_BACKOFF: Backoff = { initialMs: 200, maxMs: 10_000 };

export type Priority = 'urgent' | 'background';

export interface WorkQueueOptions {
  /** Never runs twice at once for one key. If it throws, the key is tried again later, at the same priority. */
  work(key: string, signal: AbortSignal): Promise<void>;
  onFailure(key: string, error: unknown): void;
  backoff?: Backoff;
  clock: Clock;
}

/** Keys that need attention. A key that is added again while it waits runs once; while it runs, once more. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #waiting: Record<Priority, Set<string>> = { urgent: new Set(), background: new Set() };
  /** `again` is set for a key that was added while it ran. */
  readonly #running = new Map<string, { done: Promise<void>; again?: Priority }>();
  readonly #timers = new Map<string, AbortController>();
  /** Keys whose last run failed, with the number of failures in a row and the priority of the work that is undone. */
  readonly #failed = new Map<string, { count: number; priority: Priority }>();
  /** The callers of `attempt` that wait for a key's next run. */
  readonly #attempts = new Map<string, ((succeeded: boolean) => void)[]>();
  #signal?: AbortSignal;
  #active = 0;
  #isDispatchDue = false;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
  }

  /** Keys that wait, for their turn or for another try. */
  get depth(): number {
    return new Set([...this.#waiting.urgent, ...this.#waiting.background, ...this.#failed.keys()]).size;
  }

  /** More keys wait for their turn than could run at once. */
  get isBacklogged(): boolean {
    return this.#waiting.urgent.size + this.#waiting.background.size > MAX_RUNNING;
  }

  add(key: string, asked: Priority = 'urgent'): void {
    // Urgent work that failed is still urgent, whoever adds its key next.
    const priority = this.#failed.get(key)?.priority === 'urgent' ? 'urgent' : asked;
    const running = this.#running.get(key);
    if (running) {
      if (running.again !== 'urgent') running.again = priority;
      return;
    }
    if (priority === 'urgent') this.#waiting.background.delete(key);
    if (!this.#waiting.urgent.has(key)) this.#waiting[priority].add(key);
    this.#dispatchSoon();
  }

  /** Adds the key in the background after a delay. The timer is dropped if the key runs sooner. */
  addAfter(key: string, ms: number): void {
    if (this.#signal?.aborted) return;
    this.#cancelTimer(key);
    if (ms === 0) return this.add(key, 'background');
    const timer = new AbortController();
    this.#timers.set(key, timer);
    void this.#options.clock.sleep(ms, timer.signal).then(() => {
      if (!timer.signal.aborted) this.add(key, 'background');
    });
  }

  /** Adds the key in the background, and tells whether its next run succeeded. */
  attempt(key: string): Promise<boolean> {
    if (this.#signal?.aborted) return Promise.resolve(false);
    return new Promise((settle) => {
      this.#attempts.set(key, [...(this.#attempts.get(key) ?? []), settle]);
      this.add(key, 'background');
    });
  }

  /** Works until `signal` aborts, and returns once no job is running. */
  async run(signal: AbortSignal): Promise<void> {
    this.#signal = signal;
    setMaxListeners(0, signal);
    this.#dispatchSoon();
    await aborted(signal);
    for (const key of this.#timers.keys()) this.#cancelTimer(key);
    for (const settle of [...this.#attempts.values()].flat()) settle(false);
    await Promise.all([...this.#running.values()].map(({ done }) => done));
  }

  #cancelTimer(key: string): void {
    this.#timers.get(key)?.abort();
    this.#timers.delete(key);
  }

  /** Jobs start on the next turn of the event loop, so that thousands with no I/O do not starve admission. */
  #dispatchSoon(): void {
    if (this.#isDispatchDue) return;
    this.#isDispatchDue = true;
    setImmediate(() => {
      this.#isDispatchDue = false;
      this.#dispatch('urgent', 1);
      this.#dispatch('background', BACKGROUND_SHARE);
    });
  }

  #dispatch(priority: Priority, share: number): void {
    const signal = this.#signal;
    if (!signal || signal.aborted) return;
    for (const key of this.#waiting[priority]) {
      if (this.#active >= MAX_ACTIVE * share || this.#running.size >= MAX_RUNNING * share) return;
      this.#waiting[priority].delete(key);
      this.#cancelTimer(key);
      const job = { done: Promise.resolve() };
      this.#running.set(key, job);
      job.done = this.#runJob(key, priority, signal);
    }
  }

  async #runJob(key: string, priority: Priority, signal: AbortSignal): Promise<void> {
    const { backoff = DEFAULT_BACKOFF } = this.#options;
    const attempts = this.#attempts.get(key) ?? [];
    const count = (this.#failed.get(key)?.count ?? 0) + 1;
    this.#attempts.delete(key);
    this.#failed.delete(key);
    const release = this.#countAsActive();
    try {
      await this.#options.work(key, signal);
    } catch (error) {
      this.#failed.set(key, { count, priority });
      if (!signal.aborted) this.#options.onFailure(key, error);
      this.addAfter(key, backoffDelay(backoff, count));
    }
    release();
    const again = this.#running.get(key)?.again;
    this.#running.delete(key);
    if (again) this.add(key, again);
    for (const settle of attempts) settle(!this.#failed.has(key));
  }

  /** Counts a job as active until the function returned is called, or the job turns out to be slow. */
  #countAsActive(): () => void {
    let isActive = true;
    const release = (): void => {
      clearTimeout(timer);
      if (isActive) this.#active -= 1;
      isActive = false;
      this.#dispatchSoon();
    };
    const timer = setTimeout(release, SLOW_MS);
    this.#active += 1;
    return release;
  }
}

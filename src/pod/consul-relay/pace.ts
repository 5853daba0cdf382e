import { relayWaits } from '../../mesh/pods/relay-pace.ts';
import type { ServerApi } from './server-api.ts';

/** The mesh is counted soon after a pod's start, since pods often start together, and then ever more rarely. */
const FIRST_COUNT_AFTER = 3;
const COUNT_GROWTH = 8;
const MAX_QUESTIONS_BETWEEN_COUNTS = 512;

/** A follower that has missed this much, two of the leader's messages, is likely to miss the next ones too. */
const LATE_CONTACT_MS = 250;

/** These take longer than the servers need to raise their limits. After more, the servers are simply full. */
const MAX_QUICK_REFUSALS = 10;

/** Keeps pods that started together, or saw the same fault, from asking together. */
const jittered = (ms: number): number => ms * (0.8 + 0.2 * Math.random());

/**
 * Limits how often a proxy's relay polls its Consul server, by the size of the mesh. The servers' budget of requests is
 * divided equally among the Kubernetes nodes, and each node's part among its proxies, so no pod has to list all the
 * others.
 */
export class Pace {
  #waits = relayWaits(0, 1);
  #betweenCounts = FIRST_COUNT_AFTER;
  #untilCount = FIRST_COUNT_AFTER;

  /** A server whose leader is late is polled again as soon as our patience with it would end. */
  intervalMs(lastContactMs = 0): number {
    const intervalMs = jittered(this.#waits.intervalMs);
    if (lastContactMs < LATE_CONTACT_MS) return intervalMs;
    return Math.min(intervalMs, Math.max(this.#waits.patienceMs - lastContactMs, 0) + LATE_CONTACT_MS);
  }

  refusedMs(refusals: number): number {
    return jittered(refusals > MAX_QUICK_REFUSALS ? this.#waits.retryMs : this.#waits.refusedMs);
  }

  retryMs(): number {
    return jittered(this.#waits.retryMs);
  }

  get patienceMs(): number {
    return this.#waits.patienceMs;
  }

  /** Counts a poll, and returns whether it is time to measure the mesh again with `count`. */
  isCountDue(): boolean {
    if (--this.#untilCount > 0) return false;
    this.#betweenCounts = Math.min(this.#betweenCounts * COUNT_GROWTH, MAX_QUESTIONS_BETWEEN_COUNTS);
    this.#untilCount = jittered(this.#betweenCounts);
    return true;
  }

  async count(api: ServerApi, servers: number, consulNode: string, token: string | undefined): Promise<void> {
    const proxies = (await api.countNodes(token)) * Math.max(await api.countProxies(consulNode, token), 1);
    this.#waits = relayWaits(proxies, servers);
  }
}

import type { ServerApi } from './server-api.ts';

/** What all pods together ask of one server each second. docs/reference/performance.md has what that costs it. */
const QUESTIONS_PER_SERVER = 200;

const MIN_INTERVAL_MS = 1800;
const MIN_RETRY_MS = 1000;
/** After a longer wait the connection would have closed, and a new one costs a server more than several questions. */
const MAX_WAIT_MS = 27_000;
/** A follower hears from the leader about ten times a second. */
export const MAX_LAST_CONTACT_MS = 1000;

/** The mesh is counted soon after a pod's start, since pods often start together, and then ever more rarely. */
const FIRST_COUNT_AFTER = 3;
const COUNT_GROWTH = 8;
const MAX_QUESTIONS_BETWEEN_COUNTS = 512;

/** Keeps pods that started together, or saw the same fault, from asking together. */
const jittered = (ms: number): number => ms * (0.8 + 0.2 * Math.random());

/**
 * Limits how often a proxy's relay polls its Consul server, by the size of the mesh. The servers' budget of requests is
 * divided equally among the Kubernetes nodes, and each node's part among its proxies, so no pod has to list all the
 * others.
 */
export class Pace {
  /** The time between polls at which this proxy uses exactly its share of the budget. */
  #shareMs = 0;
  #betweenCounts = FIRST_COUNT_AFTER;
  #untilCount = FIRST_COUNT_AFTER;

  /** The wait after a poll that found the server healthy. */
  intervalMs(): number {
    return jittered(this.#bounded(MIN_INTERVAL_MS, this.#shareMs / 0.9));
  }

  /** The wait after a search that found no server, which asks more than one. */
  retryMs(): number {
    return jittered(this.#bounded(MIN_RETRY_MS, 2 * this.#shareMs));
  }

  /** How long a server may go without a leader. A large mesh sits out an election, and opens no connections for it. */
  get patienceMs(): number {
    return this.#bounded(MAX_LAST_CONTACT_MS, this.#shareMs);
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
    this.#shareMs = (1000 * proxies) / (QUESTIONS_PER_SERVER * Math.max(servers, 1));
  }

  #bounded(minMs: number, ms: number): number {
    return Math.min(Math.max(minMs, ms), MAX_WAIT_MS);
  }
}

/** How long each pod's relay to Consul waits between its polls of a server. The controller holds a rollout for as long. */

/** The polls of one server each second, by all pods together. The benchmark `server-questions` measures what that costs it. */
const POLLS_PER_SERVER = 140;

const MIN_INTERVAL_MS = 1800;
const MIN_RETRY_MS = 1000;
/** The servers raise their limits within two seconds of losing a peer, which leaves little of a pod's drain delay. */
const MIN_REFUSED_MS = 250;
/** After a longer wait the connection would have closed, and a new one costs a server more than several polls. */
const MAX_WAIT_MS = 27_000;
/** A follower hears from the leader about ten times a second. */
export const MAX_LAST_CONTACT_MS = 1000;
/** The time for a poll to go unanswered, for a search, and for the proxy to get its configuration anew. */
const MOVE_MS = 3200;

export interface RelayWaits {
  /** After a poll that found the server healthy. */
  intervalMs: number;
  /** After a search that found no server, which asks more than one. */
  retryMs: number;
  /** After every server has refused the proxy's stream. */
  refusedMs: number;
  /** How long a server may go without a leader. A large mesh sits out an election, and opens no connections for it. */
  patienceMs: number;
}

export function relayWaits(proxies: number, servers: number): RelayWaits {
  // The time between polls at which one proxy uses exactly its share.
  const shareMs = (1000 * proxies) / (POLLS_PER_SERVER * Math.max(servers, 1));
  const bounded = (minMs: number, ms: number): number => Math.min(Math.max(minMs, ms), MAX_WAIT_MS);
  return {
    intervalMs: bounded(MIN_INTERVAL_MS, shareMs / 0.9),
    retryMs: bounded(MIN_RETRY_MS, 2 * shareMs),
    refusedMs: bounded(MIN_REFUSED_MS, 2 * shareMs),
    patienceMs: bounded(MAX_LAST_CONTACT_MS, shareMs),
  };
}

/** Each proxy hears from a working server within this time of a failure, or of Consul's return. At least 5 s. */
export function longestReconnectMs({ intervalMs, retryMs, patienceMs }: RelayWaits): number {
  return Math.max(intervalMs + patienceMs - MAX_LAST_CONTACT_MS, retryMs) + MOVE_MS;
}

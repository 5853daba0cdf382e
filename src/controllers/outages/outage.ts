/** Consul's latest outage. Times are milliseconds since the epoch. */
export interface Outage {
  beganAt: number;
  /** Absent while the outage lasts. */
  endedAt?: number;
  /** The length of earlier outages, so recent that the dataplanes' back-off goes on from where they left it. */
  earlierMs: number;
  /** The end of the wait after the outage before, which this one must not cut short. */
  earlierCaughtUpAt?: number;
  /** When the dataplanes' back-off starts anew after the earlier outages, which then no longer count. */
  earlierResetAt?: number;
  /** When the first of the outages began whose waits have run into each other, up to this one. */
  waitingSince?: number;
}

export const CHECK_INTERVAL_MS = 2000;
/**
 * A shorter outage is not carried over to later ones. It may have been a fault on our own way to Consul, and a row of
 * such faults would keep every gate closed.
 */
export const BRIEF_MS = 5000;
/** For the same reason, brief outages stop lengthening a wait that has gone on for this long. */
const LONG_WAIT_MS = 120_000;
/** A dataplane's pause between two tries stays within this multiple of the outage so far, and within the limit. */
const DATAPLANE_PAUSE_FACTOR = 1.5;
const MAX_DATAPLANE_PAUSE_MS = 90_000;
/** Envoy draws each pause between zero and a limit that doubles, so a few short draws bring it here within seconds. */
const MAX_ENVOY_PAUSE_MS = 30_000;
/** A dataplane starts its back-off anew only when it has been connected for this long. */
const BACKOFF_RESET_MS = 180_000;

/** When every proxy can have reconnected. Infinite while the outage lasts. */
export function caughtUpAt(outage: Outage): number {
  const { beganAt, endedAt, earlierMs, earlierCaughtUpAt = 0, waitingSince = beganAt } = outage;
  if (endedAt === undefined) return Infinity;
  if (endedAt - beganAt < BRIEF_MS && beganAt - waitingSince >= LONG_WAIT_MS) return earlierCaughtUpAt;
  // Consul may have gone down just after the check before the one that failed.
  const countedMs = earlierMs + CHECK_INTERVAL_MS + endedAt - beganAt;
  const dataplanePauseMs = Math.min(DATAPLANE_PAUSE_FACTOR * countedMs, MAX_DATAPLANE_PAUSE_MS);
  return Math.max(endedAt + dataplanePauseMs + MAX_ENVOY_PAUSE_MS, earlierCaughtUpAt);
}

export function beginOutage(beganAt: number, previous: Outage | undefined): Outage {
  if (previous?.endedAt === undefined) return { beganAt, earlierMs: 0 };
  const previousMs = previous.endedAt - previous.beganAt;
  const wasBrief = previousMs < BRIEF_MS;
  const earlierCaughtUpAt = caughtUpAt(previous);
  const earlierResetAt = wasBrief ? (previous.earlierResetAt ?? 0) : earlierCaughtUpAt + BACKOFF_RESET_MS;
  const earlierMs = beganAt < earlierResetAt ? previous.earlierMs + (wasBrief ? 0 : previousMs) : 0;
  const waitingSince = beganAt < earlierCaughtUpAt ? (previous.waitingSince ?? previous.beganAt) : beganAt;
  return { beganAt, earlierMs, earlierCaughtUpAt, earlierResetAt, waitingSince };
}

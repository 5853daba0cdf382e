export interface Backoff {
  firstMs: number;
  longestMs: number;
}

/** The wait after `failures` failures in a row: doubling, with jitter so that many clients do not return at once. */
export function backoffDelay({ firstMs, longestMs }: Backoff, failures: number): number {
  const ceiling = Math.min(longestMs, firstMs * 2 ** Math.max(failures - 1, 0));
  return ceiling * (0.5 + Math.random() / 2);
}

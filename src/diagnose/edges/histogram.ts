/** How many requests took each time, in milliseconds. Envoy keeps two significant digits, so pods' times can be added up. */
export type Histogram = Map<number, number>;

export interface Percentiles {
  p50: number;
  p95: number;
  p99: number;
}

export function addHistogram(total: Histogram, added: Histogram, weight: number): void {
  for (const [ms, count] of added) if (count * weight > 0) total.set(ms, (total.get(ms) ?? 0) + count * weight);
}

export function percentilesOf(histogram: Histogram): Percentiles | undefined {
  let total = 0;
  const upTo = [...histogram].sort(([a], [b]) => a - b).map(([ms, count]) => ({ ms, count: (total += count) }));
  const at = (share: number): number => upTo.find(({ count }) => count >= share * total)?.ms ?? 0;
  return total > 0 ? { p50: at(0.5), p95: at(0.95), p99: at(0.99) } : undefined;
}

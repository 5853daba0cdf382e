/** Adds up the calls of all pods, for each caller and callee. */
import { messageOf } from '../../runtime/errors.ts';
import type { Reading } from './callers.ts';
import { type Calls, type Counts, callsOf } from './calls.ts';
import { type ChainReader, failoverTarget } from './chains.ts';
import type { Callee } from './cluster-names.ts';
import { addHistogram, type Histogram, type Percentiles, percentilesOf } from './histogram.ts';

export interface Edge extends Counts {
  from: string;
  to: string;
  /** The peer whose service `to` is. */
  peer?: string;
  /** `to` is a prepared query. */
  isQuery?: boolean;
  routedBy: string[];
  latencyMs?: Percentiles;
  /** The failures and the latency are those of all the targets of a failover together. */
  isEstimate?: boolean;
  subsets?: Record<string, Counts>;
}

interface Total {
  from: string;
  callee: Callee;
  counts: Counts;
  routedBy: Set<string>;
  latency: Histogram;
  subsets?: Map<string, Counts>;
  isEstimate?: boolean;
}

const noCounts = (): Counts => ({ requests: 0, connections: 0, failed: 0, denied: 0 });

function addCounts(total: Counts, added: Counts, weight: number): Counts {
  for (const key of ['requests', 'connections', 'failed', 'denied'] as const) total[key] += added[key] * weight;
  return total;
}

/** Rates and estimates have fractions. */
function rounded({ requests, connections, failed, denied }: Counts): Counts {
  const round = (value: number): number => Math.round(value * 1000) / 1000;
  return { requests: round(requests), connections: round(connections), failed: round(failed), denied: round(denied) };
}

function edgeOf({ from, callee, counts, routedBy, latency, subsets, isEstimate }: Total): Edge {
  return {
    from,
    to: callee.name,
    peer: callee.peer,
    isQuery: callee.isQuery,
    routedBy: [...routedBy].sort(),
    ...rounded(counts),
    latencyMs: percentilesOf(latency),
    isEstimate,
    subsets:
      subsets &&
      Object.fromEntries([...subsets.keys()].sort().map((name) => [name, rounded(subsets.get(name) as Counts)])),
  };
}

export class EdgeTotals {
  /** What made a row less than exact. */
  readonly problems = new Set<string>();
  readonly #totals = new Map<string, Total>();
  readonly #readChain: ChainReader;

  constructor(readChain: ChainReader) {
    this.#readChain = readChain;
  }

  /** Each count is multiplied by `weight`, which turns it into a rate. */
  async add({ from, stats }: Pick<Reading, 'from' | 'stats'>, weight = 1): Promise<void> {
    for (const calls of callsOf(stats, from)) {
      const callee = await this.#calleeOf(calls, stats.dialedNames);
      // A space sorts before all that a name can hold.
      const key = [from, callee.name, callee.peer, callee.isQuery].join(' ');
      const total: Total = this.#totals.get(key) ?? {
        from,
        callee,
        counts: noCounts(),
        routedBy: new Set(),
        latency: new Map(),
      };
      this.#totals.set(key, total);
      addCounts(total.counts, calls, weight);
      addHistogram(total.latency, calls.latency, weight);
      if (calls.routedBy) total.routedBy.add(calls.routedBy);
      if (calls.isEstimate && weight > 0) total.isEstimate = true;
      if (!callee.subset) continue;
      total.subsets ??= new Map();
      total.subsets.set(callee.subset, addCounts(total.subsets.get(callee.subset) ?? noCounts(), calls, weight));
    }
  }

  /** By caller, then by callee. */
  edges(): Edge[] {
    return [...this.#totals.keys()].sort().map((key) => edgeOf(this.#totals.get(key) as Total));
  }

  async #calleeOf({ callee, failoverPosition }: Calls, dialedNames: Set<string>): Promise<Callee> {
    if (!failoverPosition) return callee;
    return failoverTarget(this.#readChain, callee, failoverPosition, dialedNames).catch((error: unknown) => {
      const cause = messageOf(error);
      this.problems.add(
        `calls that failed over from ${callee.name} are shown under that name, not their target's: ${cause}`,
      );
      return callee;
    });
  }
}

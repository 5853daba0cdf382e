/** One reading of all the callers in scope, or one after another. */
import type { Clock } from '../../runtime/clock.ts';
import { type ReadContext, readCallers, type Scope, type Unread } from './callers.ts';
import type { ChainReader } from './chains.ts';
import { type Edge, EdgeTotals } from './edge-totals.ts';
import { type ProxyStats, statsSince } from './proxy-stats.ts';

export interface SurveyContext extends ReadContext {
  readChain: ChainReader;
}

export interface Survey {
  edges: Edge[];
  /** How many proxies there are, read or not. */
  total: number;
  unread: Unread[];
  problems: string[];
}

/** What was read of the pods of one name. */
export interface Caller {
  namespace: string;
  pods: number;
  /** How far back the counters of its oldest proxy go. */
  seconds: number;
  dialedNames: Set<string>;
}

/** The calls since each proxy started. */
export async function surveyEdges(
  context: SurveyContext,
  scope: Scope,
): Promise<Survey & { callers: Map<string, Caller> }> {
  const totals = new EdgeTotals(context.readChain);
  const callers = new Map<string, Caller>();
  const outcome = await readCallers(context, scope, (reading) => {
    const { from, proxy, stats } = reading;
    const caller = callers.get(from) ?? { namespace: proxy.namespace, pods: 0, seconds: 0, dialedNames: new Set() };
    callers.set(from, caller);
    caller.pods++;
    caller.seconds = Math.max(caller.seconds, stats.uptimeSeconds);
    for (const name of stats.dialedNames) caller.dialedNames.add(name);
    return totals.add(reading);
  });
  return { ...outcome, edges: totals.edges(), problems: [...totals.problems], callers };
}

/**
 * Yields calls a second, from each proxy's last two readings, until the signal aborts. Pods are listed anew each time,
 * and a new one counts from its second reading.
 */
export async function* watchEdges(
  context: SurveyContext,
  scope: Scope,
  { clock, intervalMs }: { clock: Clock; intervalMs: number },
): AsyncGenerator<Survey> {
  let earlier: Map<string, { stats: ProxyStats; at: number }> | undefined;
  while (!context.signal.aborted) {
    const startedAt = clock.now();
    const totals = new EdgeTotals(context.readChain);
    const [before, latest] = [earlier, new Map() as NonNullable<typeof earlier>];
    const outcome = await readCallers(context, scope, async ({ proxy, from, stats }) => {
      const [key, at] = [`${proxy.uid}/${proxy.index}`, clock.now()];
      latest.set(key, { stats, at });
      // A pair that has gone quiet keeps its row.
      await totals.add({ from, stats }, 0);
      const last = before?.get(key);
      if (last && at > last.at) await totals.add({ from, stats: statsSince(last.stats, stats) }, 1000 / (at - last.at));
    });
    earlier = latest;
    if (before) yield { ...outcome, edges: totals.edges(), problems: [...totals.problems] };
    await clock.sleep(startedAt + intervalMs - clock.now(), context.signal);
  }
}

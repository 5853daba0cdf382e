// Judges the calls of a fault run. Times are milliseconds since the epoch, by the one clock that pods and tests share.
import { shortName } from './workloads.ts';

export interface Call {
  /** The calling pod. */
  caller: string;
  service: string;
  /** Counts this caller's calls to this Service. */
  turn: number;
  began: number;
  ended: number;
  /** The answering pod. A call has either this or an error. */
  answeredBy?: string;
  /** The revision of the config entries that the caller's proxy had. Only calls to `api` carry one. */
  revision?: number;
  error?: string;
}

/** `until` is infinite while the period lasts. */
export interface Period {
  from: number;
  until: number;
}

/** A period in which that workload may answer that Service's calls. Two of a Service overlap only during its switch. */
export interface Selection extends Period {
  service: string;
  workload: string;
}

/** A period in which some calls may fail: those that match every field given. It never excuses a wrong answer. */
export interface Excuse extends Period {
  reason: string;
  caller?: string;
  service?: string;
  /** Stands for the Services that select it, since a failed call does not tell which pod it was sent to. */
  workload?: string;
}

export const overlaps = ({ began, ended }: Call, { from, until }: Period) => began <= until && ended >= from;

export function judgeCalls(calls: Call[], selections: Selection[], excuses: Excuse[]) {
  const mayReach = (call: Call, workload: string) =>
    selections.some((each) => each.service === call.service && each.workload === workload && overlaps(call, each));
  const covers = (call: Call, { caller = call.caller, service = call.service, workload, ...period }: Excuse) =>
    overlaps(call, period) &&
    caller === call.caller &&
    service === call.service &&
    (workload === undefined || mayReach(call, workload));

  const misrouted: Call[] = [];
  const failed: Call[] = [];
  /** Failed calls, counted by the reason that excuses them. */
  const excused: Record<string, number> = {};
  /** Calls that no excuse covers, and so had to be answered. */
  let untouched = 0;
  for (const call of calls) {
    const excuse = excuses.find((each) => covers(call, each));
    if (!excuse) untouched += 1;
    if (call.answeredBy !== undefined) {
      if (!mayReach(call, shortName(call.answeredBy))) misrouted.push(call);
    } else if (excuse) excused[excuse.reason] = (excused[excuse.reason] ?? 0) + 1;
    else failed.push(call);
  }
  return { misrouted, failed, excused, untouched };
}

export const timeOf = (ms: number) => new Date(ms).toISOString().slice(11, 23);

/** One line for the calls that have a caller, a Service and an outcome in common. */
export function describeCalls(calls: Call[]) {
  const groups = new Map<string, Call[]>();
  for (const call of calls) {
    const key = `${call.caller} to ${call.service}: ${call.error ?? `answered by ${call.answeredBy}`}`;
    groups.set(key, [...(groups.get(key) ?? []), call]);
  }
  return [...groups].map(
    ([key, group]) => `${timeOf(group[0].began)} to ${timeOf(group.at(-1).ended)}, ${group.length} from ${key}`,
  );
}

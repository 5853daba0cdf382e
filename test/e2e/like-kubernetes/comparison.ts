// Compares the two sides' calls. Times are milliseconds since the epoch, by the one clock that pods and tests share.
import { isDeepStrictEqual } from 'node:util';
import { type Call, overlaps, type Period } from '../faults/verdict.ts';
import type { Side } from './side.ts';

/** By `service:port`, each `pod:port` that answers. Where there is none, calls fail. */
export type Answers = Record<string, string[]>;

/** What Kubernetes answered, from the start of the change that led here until the next change had settled. */
export interface State extends Period {
  answers: Answers;
}

const fits = ({ answeredBy }: Call, wanted: string[]) =>
  answeredBy ? wanted.includes(answeredBy) : wanted.length === 0;

/**
 * Throws unless each caller's latest calls to each target, `inARow` or more since then, got all the wanted answers and
 * nothing else. Gives the answers that they got.
 */
export function requireAnswers({ callers, calls }: Side, wanted: Answers, since: number, inARow: number): Answers {
  const recent = calls.filter(({ began }) => began >= since).sort((a, b) => a.began - b.began);
  const seen: Answers = {};
  const differences: string[] = [];
  for (const [target, answers] of Object.entries(wanted)) {
    for (const caller of callers) {
      const made = recent.filter((call) => call.caller === caller && call.service === target);
      const good = made.slice(made.findLastIndex((call) => !fits(call, answers)) + 1);
      seen[target] = [...new Set(good.flatMap(({ answeredBy }) => answeredBy ?? []))].sort();
      if (good.length >= inARow && isDeepStrictEqual(seen[target], answers)) continue;
      const outcomes = new Set(made.slice(-inARow).map(({ answeredBy, error }) => answeredBy ?? error));
      differences.push(`${caller} to ${target} got [${[...outcomes].join()}], expected [${answers.join()}]`);
    }
  }
  if (differences.length > 0) throw new Error(differences.join('\n'));
  return seen;
}

const serviceOf = (target: string) => target.split(':')[0];

/** Consul matches a virtual address at any port, so until a proxy hears of a new port, that leads where the others do. */
function answersAt({ answers }: State, target: string) {
  const ofService = Object.keys(answers).filter((other) => serviceOf(other) === serviceOf(target));
  return answers[target] ?? ofService.flatMap((other) => answers[other]);
}

/**
 * Whether the change that is under way leads the target to a new port of this pod, whose proxy may not know that yet.
 * Other names hear of a new Service only after its pods' proxies have its ports, so their calls to one have no excuse.
 */
function isNewWayTo({ caller, service: target, answeredBy }: Call, possible: State[], accounts: Map<string, string>) {
  const [pod] = answeredBy.split(':');
  const isNewService = !Object.keys(possible[0].answers).some((other) => serviceOf(other) === serviceOf(target));
  if (isNewService && accounts.get(caller) !== accounts.get(pod)) return false;
  const [before, after] = [possible[0], possible.at(-1)].map(({ answers }) => answers[target] ?? []);
  return after.some((answer) => answer.startsWith(`${pod}:`) && !before.includes(answer));
}

/** `accounts` has each pod's. */
export function judgeCalls(calls: Call[], states: State[], accounts: Map<string, string>) {
  const misrouted: Call[] = [];
  /** Answered by the right pod at another port, during the change that gave the target that port. */
  const early: Call[] = [];
  /** Failed although no change was under way. */
  const failed: Call[] = [];
  /** Failed during a change that left their target's answers as they were. */
  const disturbed: Call[] = [];
  for (const call of calls) {
    const possible = states.filter((state) => overlaps(call, state));
    const wanted = possible.map(({ answers }) => answers[call.service]);
    if (!wanted.some(Boolean)) continue;
    if (call.answeredBy) {
      if (possible.some((state) => answersAt(state, call.service).includes(call.answeredBy))) continue;
      (isNewWayTo(call, possible, accounts) ? early : misrouted).push(call);
    } else if (wanted.every((answers) => answers?.length > 0 && isDeepStrictEqual(answers, wanted[0]))) {
      (possible.length === 1 ? failed : disturbed).push(call);
    }
  }
  return { misrouted, early, failed, disturbed };
}

import { isConsulError } from '../../consul/errors.ts';
import { hasStatus } from '../../kube/client.ts';
import type { Notice } from '../../mesh/routing/notices.ts';
import { messageOf } from '../../runtime/errors.ts';

export const STEP_IDS = ['caller', 'destination', 'intention', 'route', 'instances', 'port'] as const;
export type StepId = (typeof STEP_IDS)[number];

/** `warn`: the call goes on, but something deserves a look. `unknown`: it could not be checked. */
export type StepStatus = 'pass' | 'warn' | 'fail' | 'unknown';

export interface Verdict {
  status: StepStatus;
  message: string;
  /** Empty where there is nothing to do. */
  remedy: string;
}

export type Verdicts = Partial<Record<StepId, Verdict>>;

export interface Step extends Verdict {
  id: StepId;
}

export const pass = (message: string): Verdict => ({ status: 'pass', message, remedy: '' });
export const warn = (message: string, remedy: string): Verdict => ({ status: 'warn', message, remedy });
export const fail = (message: string, remedy: string): Verdict => ({ status: 'fail', message, remedy });
export const unknown = (message: string, remedy = ''): Verdict => ({ status: 'unknown', message, remedy });

const WORST_FIRST: StepStatus[] = ['fail', 'unknown', 'warn', 'pass'];

/** The verdicts of the worst status, as one. A check that could not be made does not hide what another one found. */
export function worstOf(...verdicts: Verdict[]): Verdict {
  const status = WORST_FIRST.find((wanted) => verdicts.some((verdict) => verdict.status === wanted));
  if (!status) return unknown('there was nothing to check');
  const shown = status === 'unknown' ? ['warn', status] : [status];
  const worst = shown.flatMap((wanted) => verdicts.filter((verdict) => verdict.status === wanted));
  const message = [...new Set(worst.map((verdict) => verdict.message))].join('; ');
  return { status, message, remedy: worst.find(({ remedy }) => remedy)?.remedy ?? '' };
}

/** For each step, the worst that any of these says of it. */
export function worstOfEach(...all: Verdicts[]): Verdicts {
  const judged = STEP_IDS.map((id) => [id, all.flatMap((verdicts) => verdicts[id] ?? [])] as const);
  return Object.fromEntries(judged.filter(([, some]) => some.length > 0).map(([id, some]) => [id, worstOf(...some)]));
}

/** A remedy that was written to follow its cause, as a sentence of its own. */
export const asSentence = (remedy: string): string => `${remedy.charAt(0).toUpperCase()}${remedy.slice(1)}.`;

export function failFromNotice(subject: string, { cause, remedy }: Pick<Notice, 'cause' | 'remedy'>): Verdict {
  return fail(subject + cause, asSentence(remedy));
}

/** The API server's refusal says what the user "cannot" do, and where. */
function missingRight(error: unknown): string | undefined {
  return hasStatus(error, 403) ? /cannot (\w+ resource .*)$/s.exec(messageOf(error))?.[1] : undefined;
}

export function couldNotCheck(what: string, error: unknown): Verdict {
  const right = missingRight(error);
  if (right) {
    return unknown(
      `could not check ${what}: you lack the right to ${right}`,
      "Ask for that right. docs/tasks/troubleshooting.md says which rights the chart's roles have.",
    );
  }
  const remedy = isConsulError(error, 'permission-denied')
    ? 'Give a Consul token that may read services, nodes, intentions and ACLs, in CONSUL_HTTP_TOKEN.'
    : 'Run consul-injector doctor, and then try again.';
  return unknown(`could not check ${what}: ${messageOf(error)}`, remedy);
}

/** Awaits a check. One that throws gets the verdict `unknown`. */
export function checking(what: string, check: Promise<Verdict>): Promise<Verdict> {
  return check.catch((error: unknown) => couldNotCheck(what, error));
}

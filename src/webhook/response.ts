import { type PatchOperation, patchJson } from '../inject/patch.ts';
import type { Finding } from '../mesh/annotations/read.ts';
import { dataAt } from '../mesh/values/json.ts';
import { type AdmissionRequest, REVIEW_TYPE } from './decode.ts';

/** These limits leave enough findings to fix a real pod in one go, and bound the response to a hostile one. */
const MAX_FINDINGS = 30;
const MAX_FINDING_LENGTH = 2000;
const MAX_NAME_LENGTH = 253;
const CONTROL_CHARACTERS = /\p{Cc}/gu;
/** A warning of what a change does to another workload begins with that workload's title. */
const TITLED = /^[A-Z]\w*\/\S+: /;

export type AdmissionResponse =
  | { kind: 'allowed'; patch: PatchOperation[]; warnings: Finding[] }
  | { kind: 'denied'; code: 400 | 503; problems: Finding[]; warnings: Finding[] };

/** Control characters become spaces, because the API server drops a warning that holds one. */
function messagesOf(findings: Finding[]): string[] {
  const shown = findings
    .slice(0, MAX_FINDINGS)
    .map(({ message }) => message.slice(0, MAX_FINDING_LENGTH).replace(CONTROL_CHARACTERS, ' '));
  return findings.length > MAX_FINDINGS ? [...shown, `and ${findings.length - MAX_FINDINGS} more`] : shown;
}

/**
 * kubectl does not say which of a file's objects a warning or a refusal is for, and prints equal warnings only once.
 * A controller's pod has no name yet, and its refusal is an Event on that controller.
 */
function withTitle({ kind, object }: AdmissionRequest, message: string): string {
  const name = dataAt(object, ['metadata', 'name']);
  if (typeof name !== 'string' || name === '' || TITLED.test(message)) return message;
  return `${`${kind.kind}/${name.slice(0, MAX_NAME_LENGTH)}`.replace(CONTROL_CHARACTERS, ' ')}: ${message}`;
}

function reviewOf(response: object): string {
  return JSON.stringify({ apiVersion: REVIEW_TYPE.apiVersion, kind: REVIEW_TYPE.kind, response });
}

export function encodeReview(request: AdmissionRequest, response: AdmissionResponse): string {
  const { uid } = request;
  const warnings =
    response.warnings.length > 0 ? messagesOf(response.warnings).map((text) => withTitle(request, text)) : undefined;
  if (response.kind === 'denied') {
    const reason = response.code === 400 ? 'BadRequest' : 'ServiceUnavailable';
    const status = {
      status: 'Failure',
      code: response.code,
      reason,
      message: withTitle(request, messagesOf(response.problems).join('\n')),
    };
    return reviewOf({ uid, allowed: false, status, warnings });
  }
  if (response.patch.length === 0) return reviewOf({ uid, allowed: true, warnings });
  const patch = Buffer.from(patchJson(response.patch)).toString('base64');
  const review = reviewOf({ uid, allowed: true, warnings, patchType: 'JSONPatch' });
  // The patch is most of the answer, and base64 needs no escaping, so it does not go through JSON.stringify.
  return `${review.slice(0, -'}}'.length)},"patch":"${patch}"}}`;
}

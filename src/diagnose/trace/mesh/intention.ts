import type { NameSpelling } from '../../name-spelling.ts';
import type { Intention } from '../../intention.ts';
import { describeRequest, matchesRequest, Undecidable } from './http-match.ts';
import type { HttpRequest } from '../destination/dialed.ts';
import { denial, describeSource, type IntentionPair } from './intention-remedy.ts';
import type { Sources } from '../sources.ts';
import { pass, unknown, type Verdict } from '../step.ts';
import { UNCERTAIN_DEFAULT } from '../../../consul/default-intention.ts';

export interface IntentionQuestion extends IntentionPair {
  /** Undefined where only the connection is judged: any intention with permissions then lets it through. */
  request?: HttpRequest;
  /** Whether the callee runs the builtin proxy, which refuses every connection that an intention with permissions covers. */
  isBuiltin(): Promise<boolean>;
}

const describeIntention = (names: NameSpelling, { SourceName, SourcePeer, DestinationName }: Intention): string =>
  `the intention ${describeSource(names, SourceName, SourcePeer)} => ${names.of(DestinationName)}`;

/** The intentions of this datacenter's callers, or of one peer's, to the destination, by falling precedence. */
async function intentionsTo(sources: Sources, name: string, peer = ''): Promise<Intention[]> {
  type Matches = Record<string, Intention[] | null>;
  const matches = await sources.fromConsul<Matches>('/v1/connect/intentions/match', { by: 'destination', name });
  return (matches[name] ?? []).filter(
    ({ SourcePeer = '', SourceSamenessGroup }) => SourcePeer === peer && !SourceSamenessGroup,
  );
}

const isCatchAll = ({ SourceName, DestinationName }: Intention): boolean =>
  SourceName === '*' && DestinationName === '*';

const firstFrom = (source: string, intentions: Intention[]): Intention | undefined =>
  intentions.find(({ SourceName }) => SourceName === source || SourceName === '*');

/** Whether Consul tells the source's proxy of the destination. It passes a call to any other name through, as it is. */
export async function isInferredUpstream(sources: Sources, source: string, destination: string): Promise<boolean> {
  const intention = firstFrom(source, await intentionsTo(sources, destination));
  return intention ? intention.Action !== 'deny' : (await sources.defaultIntention()).allows;
}

/** The verdict on a call that no intention decides, for the reason in `undecided`. */
async function byDefault(
  sources: Sources,
  destination: string,
  undecided: string,
  verdicts: { allow: string; deny(caveat: string): Promise<Verdict> },
): Promise<Verdict> {
  const { allows, isCertain } = await sources.defaultIntention();
  if (!isCertain && (await intentionsTo(sources, destination)).some(isCatchAll))
    return unknown(`${undecided}, and ${UNCERTAIN_DEFAULT}`);
  const caveat = isCertain ? '' : `, going by the ACLs: ${UNCERTAIN_DEFAULT}`;
  return allows ? pass(verdicts.allow + caveat) : verdicts.deny(caveat);
}

async function judgeRequest(
  sources: Sources,
  question: IntentionQuestion & { request: HttpRequest },
  intention: Intention,
): Promise<Verdict> {
  const { request, destination } = question;
  const [call, by] = [describeRequest(request), describeIntention(sources.names, intention)];
  const position = intention.Permissions?.findIndex(({ HTTP }) => matchesRequest(HTTP, request)) ?? -1;
  const permission = intention.Permissions?.[position];
  const denied = (message: string): Promise<Verdict> =>
    denial(sources, question, message, { request, permissions: intention.Permissions ?? [] });
  if (permission?.JWT) return unknown(`permission ${position + 1} of ${by} asks for a JWT, which is not checked`);
  if (permission?.Action === 'allow') return pass(`permission ${position + 1} of ${by} allows ${call}`);
  if (permission) return denied(`permission ${position + 1} of ${by} denies ${call}`);
  const unmatched = `no permission of ${by} matches ${call}`;
  return byDefault(sources, destination, unmatched, {
    allow: `${unmatched}, and the default allows calls to ${sources.names.of(destination)}`,
    deny: (caveat) => denied(`${unmatched}, and the default is to deny${caveat}`),
  });
}

export async function checkIntention(sources: Sources, question: IntentionQuestion): Promise<Verdict> {
  const { source, peer, destination, request } = question;
  const [from, to] = [describeSource(sources.names, source, peer), sources.names.of(destination)];
  const intention = firstFrom(source, await intentionsTo(sources, destination, peer));
  if (!intention) {
    const uncovered = `no intention covers ${from} => ${to}`;
    return byDefault(sources, destination, uncovered, {
      allow: `${uncovered}, and the default is to allow`,
      deny: (caveat) =>
        denial(sources, question, `no intention allows ${from} to call ${to}, and the default is to deny` + caveat),
    });
  }
  const by = describeIntention(sources.names, intention);
  if (!intention.Permissions?.length) {
    if (intention.Action !== 'allow') return denial(sources, question, `${by} denies the call`);
    if (intention.JWT && request) return unknown(`${by} asks for a JWT, which is not checked`);
    return pass(`${by} allows the call`);
  }
  if (await question.isBuiltin()) {
    return denial(sources, question, `${by} has permissions, and the builtin proxy reads no HTTP`);
  }
  if (!request) return pass(`${by} lets the caller's proxy know of ${to}`);
  try {
    const verdict = await judgeRequest(sources, { ...question, request }, intention);
    return verdict.status === 'pass' && intention.JWT ? unknown(`${by} asks for a JWT, which is not checked`) : verdict;
  } catch (error) {
    if (error instanceof Undecidable) return unknown(`cannot judge ${by}: ${error.message}`);
    throw error;
  }
}

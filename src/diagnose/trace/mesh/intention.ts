import type { NameSpelling } from '../../name-spelling.ts';
import { describeRequest, type HttpMatch, matchesRequest, Undecidable } from './http-match.ts';
import type { HttpRequest } from '../destination/dialed.ts';
import { denial, describeSource, type IntentionPair } from './intention-remedy.ts';
import type { Sources } from '../sources.ts';
import { pass, unknown, type Verdict } from '../step.ts';
import { NOBODY } from '../../../consul/default-intention.ts';

interface Intention {
  SourceName: string;
  SourcePeer?: string;
  SourceSamenessGroup?: string;
  DestinationName: string;
  Action?: string;
  Permissions?: { Action: string; HTTP?: HttpMatch | null; JWT?: object | null }[] | null;
  JWT?: object | null;
}

export interface IntentionQuestion extends IntentionPair {
  /** Undefined where only the connection is judged: any intention with permissions then lets it through. */
  request?: HttpRequest;
  /** Whether the callee runs the builtin proxy, which refuses every connection that an intention with permissions covers. */
  isBuiltin(): Promise<boolean>;
}

const describeIntention = (names: NameSpelling, { SourceName, SourcePeer, DestinationName }: Intention): string =>
  `the intention ${describeSource(names, SourceName, SourcePeer)} => ${names.of(DestinationName)}`;

/** Consul's own answer, default included. It is false for any intention that has permissions. */
async function isAllowed(sources: Sources, source: string, destination: string): Promise<boolean> {
  return (await sources.fromConsul<{ Allowed: boolean }>('/v1/connect/intentions/check', { source, destination }))
    .Allowed;
}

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
  return Boolean(intention?.Permissions?.length) || isAllowed(sources, source, destination);
}

async function judgeRequest(
  sources: Sources,
  question: IntentionQuestion & { request: HttpRequest },
  intention: Intention,
  all: Intention[],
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
  if (all.some(isCatchAll)) {
    return unknown(`${unmatched}, so Consul's default decides, which the intention * => * hides from this check`);
  }
  if (await isAllowed(sources, NOBODY, NOBODY))
    return pass(`${unmatched}, and the default allows calls to ${sources.names.of(destination)}`);
  return denied(`${unmatched}, and the default is to deny`);
}

export async function checkIntention(sources: Sources, question: IntentionQuestion): Promise<Verdict> {
  const { source, peer, destination, request } = question;
  const [from, to] = [describeSource(sources.names, source, peer), sources.names.of(destination)];
  const all = await intentionsTo(sources, destination);
  const intention = firstFrom(source, await intentionsTo(sources, destination, peer));
  if (peer && !intention && all.some((each) => isCatchAll(each) && each.Action === 'allow'))
    return unknown(
      `no intention covers ${from}, so Consul's default decides, which the intention * => * hides from this check`,
    );
  const by = intention && describeIntention(sources.names, intention);
  if (!intention?.Permissions?.length) {
    // Consul's own check knows nothing of peers, and passes over the intentions of a `destination`.
    const allowsByDefault = (): Promise<boolean> =>
      peer ? isAllowed(sources, NOBODY, NOBODY) : isAllowed(sources, source, destination);
    if (!(intention ? intention.Action === 'allow' : await allowsByDefault())) {
      const message = by
        ? `${by} denies the call`
        : `no intention allows ${from} to call ${to}, and the default is to deny`;
      return denial(sources, question, message);
    }
    if (intention?.JWT && request) return unknown(`${by} asks for a JWT, which is not checked`);
    return pass(by ? `${by} allows the call` : `no intention covers ${from} => ${to}, and the default is to allow`);
  }
  if (await question.isBuiltin()) {
    return denial(sources, question, `${by} has permissions, and the builtin proxy reads no HTTP`);
  }
  if (!request) return pass(`${by} lets the caller's proxy know of ${to}`);
  try {
    const verdict = await judgeRequest(sources, { ...question, request }, intention, all);
    return verdict.status === 'pass' && intention.JWT ? unknown(`${by} asks for a JWT, which is not checked`) : verdict;
  } catch (error) {
    if (error instanceof Undecidable) return unknown(`cannot judge ${by}: ${error.message}`);
    throw error;
  }
}

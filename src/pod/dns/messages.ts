import { encode, type Question, question, RECURSION_AVAILABLE, RECURSION_DESIRED } from 'dns-packet';

declare module 'dns-packet' {
  /** The library exports this, and its types leave it out. */
  export const question: { decode(message: Buffer, offset: number): Question };
}

export const HEADER_BYTES = 12;
const SERVFAIL = 2;

export const idOf = (message: Buffer): number => message.readUInt16BE(0);

/** Only the question is decoded, so a query with records that the library does not know is still forwarded. */
function questionsOf(query: Buffer): Question[] {
  try {
    return [question.decode(query, HEADER_BYTES)];
  } catch {
    return [];
  }
}

/** Tells whether a query is for a name in one of the domains. A malformed query is not: the nameserver judges it. */
export function domainMatcher(domains: string[]): (query: Buffer) => boolean {
  const suffixes = domains.map((domain) => `.${domain.replace(/^\.|\.$/g, '')}`.toLowerCase());
  return (query) => {
    const name = `.${questionsOf(query)[0]?.name}`.toLowerCase();
    return suffixes.some((suffix) => name.endsWith(suffix));
  };
}

/** The reply that makes a resolver give up on this server at once. */
export function serverFailure(query: Buffer): Buffer {
  const flags = RECURSION_DESIRED | RECURSION_AVAILABLE | SERVFAIL;
  return encode({ type: 'response', id: idOf(query), flags, questions: questionsOf(query) });
}

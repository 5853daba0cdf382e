import type { HttpRequest } from '../destination/dialed.ts';

interface ValueMatch {
  Name: string;
  Present?: boolean;
  Exact?: string;
  Prefix?: string;
  Suffix?: string;
  Contains?: string;
  Regex?: string;
  IgnoreCase?: boolean;
  Invert?: boolean;
}

/** The condition of a router's route or of an intention's permission, as Consul spells it. */
export interface HttpMatch {
  PathExact?: string;
  PathPrefix?: string;
  PathRegex?: string;
  CaseInsensitive?: boolean;
  Methods?: string[] | null;
  Header?: ValueMatch[] | null;
  QueryParam?: ValueMatch[] | null;
}

/** The condition cannot be judged from what is known of the request. */
export class Undecidable extends Error {}

/** Clients and proxies add these headers by themselves, so a request may have them although its user named none. */
const AUTOMATIC_HEADERS =
  /^(:.*|host|user-agent|accept.*|content-.*|te|x-(forwarded|envoy|b3)-.*|x-request-id|grpc-.*)$/;
const HTTP_PROTOCOLS = ['http', 'http2', 'grpc'];

export const isHttp = (protocol: string): boolean => HTTP_PROTOCOLS.includes(protocol);

/** Envoy's expressions must match the whole text. The `u` flag makes syntax that only RE2 has an error. */
function matchesWhole(expression: string, text: string): boolean {
  try {
    return new RegExp(`^(?:${expression})$`, 'u').test(text);
  } catch {
    throw new Undecidable(`the expression ${expression} has syntax that only Envoy reads`);
  }
}

function matchesValue(match: ValueMatch, value: string | undefined): boolean {
  const { Exact, Prefix, Suffix, Contains, Regex, IgnoreCase, Invert = false } = match;
  const isAboutValue = Boolean(Exact || Prefix || Suffix || Contains || Regex);
  // For Envoy, a missing header meets no condition on its value, not even an inverted one.
  if (value === undefined) return !isAboutValue && Invert;
  const folded = (text: string): string => (IgnoreCase ? text.toLowerCase() : text);
  const holds =
    (!Exact || folded(value) === folded(Exact)) &&
    (!Prefix || folded(value).startsWith(folded(Prefix))) &&
    (!Suffix || folded(value).endsWith(folded(Suffix))) &&
    (!Contains || folded(value).includes(folded(Contains))) &&
    (!Regex || matchesWhole(Regex, value));
  return holds !== Invert;
}

function matchesHeader(match: ValueMatch, { headers }: HttpRequest): boolean {
  const name = match.Name.toLowerCase();
  if (!headers.has(name) && AUTOMATIC_HEADERS.test(name)) {
    throw new Undecidable(`it depends on the header ${name}; give its value with --header`);
  }
  return matchesValue(match, headers.get(name));
}

function matchesPath({ PathExact, PathPrefix, PathRegex, CaseInsensitive }: HttpMatch, path: string): boolean {
  const match = { Name: ':path', Exact: PathExact, Prefix: PathPrefix, Regex: PathRegex, IgnoreCase: CaseInsensitive };
  return matchesValue(match, path);
}

/** Whether the request meets the condition. With no condition, every request does. Throws `Undecidable`. */
export function matchesRequest(match: HttpMatch | null | undefined, request: HttpRequest): boolean {
  if (!match) return true;
  return (
    (!match.Methods?.length || match.Methods.includes(request.method)) &&
    matchesPath(match, request.path) &&
    (match.QueryParam ?? []).every((each) => matchesValue(each, request.query.get(each.Name) ?? undefined)) &&
    (match.Header ?? []).every((each) => matchesHeader(each, request))
  );
}

export const describeRequest = ({ method, path }: HttpRequest): string => `${method} ${path}`;

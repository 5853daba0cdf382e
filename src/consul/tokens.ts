import { parseListInTurns } from '../runtime/json-list.ts';
import type { ConsulClient } from './client.ts';
import { type ConsulError, ignoring, isConsulError } from './errors.ts';

/** A token without its secret. */
export interface TokenSummary {
  AccessorID: string;
  Description: string;
  CreateTime: string;
  CreateIndex: number;
  AuthMethod?: string | undefined;
  ServiceIdentities?: { ServiceName: string }[] | undefined;
  Roles?: { Name: string }[] | undefined;
  /** It has no rights left, as when its role was deleted. A new role of the same name does not bring them back. */
  hasNoRights?: boolean;
}

export interface LoginToken extends TokenSummary {
  SecretID: string;
}

export interface Login {
  authMethod: string;
  bearerToken: string;
  meta: Record<string, string>;
  /** How long to wait for the answer, beyond the client's timeouts. Consul manages about five logins a second. */
  patienceMs: number;
}

const LOGIN_DESCRIPTION = 'token created via login: ';

/** Drops the token's secret, which newer servers include in lists, so that it cannot reach a log or a cache. */
function summarize(token: TokenSummary): TokenSummary {
  const { AccessorID, Description, CreateTime, CreateIndex, AuthMethod, ServiceIdentities, Roles } = token;
  // Every kind of right is a list, and Consul keeps adding kinds.
  const hasNoRights = !Object.values(token).some((field) => Array.isArray(field) && field.length > 0);
  return { AccessorID, Description, CreateTime, CreateIndex, AuthMethod, ServiceIdentities, Roles, hasNoRights };
}

/** Consul completes a login even if the caller hangs up, so only failures that cannot have made a token are retried. */
export async function login(
  consul: ConsulClient,
  { authMethod, bearerToken, meta, patienceMs }: Login,
  signal: AbortSignal,
): Promise<LoginToken> {
  const body = { AuthMethod: authMethod, BearerToken: bearerToken, Meta: meta };
  const retryIf = (error: ConsulError): boolean =>
    isConsulError(error, 'unreachable', 'tls', 'no-leader', 'rate-limited', 'acls-not-ready');
  const request = { method: 'POST', path: '/v1/acl/login', body, holdMs: patienceMs, retryIf } as const;
  return (await consul.with({ token: () => undefined }).request<LoginToken>(request, signal)).body;
}

/** Deletes the client's own token. A token that is already gone is no error. */
export async function logout(consul: ConsulClient, signal: AbortSignal): Promise<void> {
  await ignoring(consul.request({ method: 'POST', path: '/v1/acl/logout' }, signal), 'token-not-found');
}

/** The client's own token, or undefined if Consul does not know it. The leader answers, so a new token is known. */
export async function readOwnToken(consul: ConsulClient, signal: AbortSignal): Promise<TokenSummary | undefined> {
  const token = await ignoring(consul.get<TokenSummary>('/v1/acl/token/self', signal), 'token-not-found', 'not-found');
  return token && summarize(token);
}

/** `keep` sees each token as it is parsed, so that a caller who needs few of a long list never holds them all. */
export async function listTokens(
  consul: ConsulClient,
  { authMethod, keep = () => true }: { authMethod?: string; keep?: (token: TokenSummary) => boolean },
  signal: AbortSignal,
): Promise<TokenSummary[]> {
  const query = { authmethod: authMethod };
  const parse = async (text: string): Promise<TokenSummary[]> => {
    const tokens = await parseListInTurns(text, (listed: TokenSummary) => [summarize(listed)].find(keep));
    return tokens.filter((token) => token !== undefined);
  };
  return (await consul.request<TokenSummary[]>({ method: 'GET', path: '/v1/acl/tokens', query, parse }, signal)).body;
}

/** Deletes a token. A token that is already gone is no error. */
export async function deleteToken(consul: ConsulClient, accessorId: string, signal: AbortSignal): Promise<void> {
  const path = `/v1/acl/token/${encodeURIComponent(accessorId)}`;
  await ignoring(consul.request({ method: 'DELETE', path }, signal), 'not-found');
}

/** The metadata given at login, which Consul stores only in the token's description. Empty for other tokens. */
export function loginMetaOf({ Description }: TokenSummary): Record<string, string> {
  if (!Description.startsWith(LOGIN_DESCRIPTION)) return {};
  try {
    const meta = { ...JSON.parse(Description.slice(LOGIN_DESCRIPTION.length)) };
    for (const key in meta) if (typeof meta[key] !== 'string') delete meta[key];
    return meta;
  } catch {
    return {};
  }
}

import { parseListInTurns } from '../runtime/json-list.ts';
import type { ConsulClient } from './client.ts';
import { type ConsulError, isConsulError } from './errors.ts';

/** A token without its secret. */
export interface TokenSummary {
  AccessorID: string;
  Description: string;
  CreateTime: string;
  CreateIndex: number;
  AuthMethod?: string | undefined;
  ServiceIdentities?: { ServiceName: string }[] | undefined;
  Roles?: { Name: string }[] | undefined;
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

/** Newer servers list each token's secret, which should not travel further. */
function summarize(token: TokenSummary): TokenSummary {
  const { AccessorID, Description, CreateTime, CreateIndex, AuthMethod, ServiceIdentities, Roles } = token;
  return { AccessorID, Description, CreateTime, CreateIndex, AuthMethod, ServiceIdentities, Roles };
}

/** Consul finishes a login that was abandoned, so one is sent again only when it cannot have made a token. */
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

/** Deletes the client's own token. Already gone is success. */
export async function logout(consul: ConsulClient, signal: AbortSignal): Promise<void> {
  try {
    await consul.request({ method: 'POST', path: '/v1/acl/logout' }, signal);
  } catch (error) {
    if (!isConsulError(error, 'token-not-found')) throw error;
  }
}

/** The client's own token, or undefined if Consul does not know it. The leader answers, so a new token is known. */
export async function readOwnToken(consul: ConsulClient, signal: AbortSignal): Promise<TokenSummary | undefined> {
  try {
    return summarize((await consul.request<TokenSummary>({ method: 'GET', path: '/v1/acl/token/self' }, signal)).body);
  } catch (error) {
    if (isConsulError(error, 'token-not-found', 'not-found')) return undefined;
    throw error;
  }
}

export async function listTokens(
  consul: ConsulClient,
  { authMethod }: { authMethod?: string },
  signal: AbortSignal,
): Promise<TokenSummary[]> {
  const query = { authmethod: authMethod };
  const parse = (text: string): Promise<TokenSummary[]> => parseListInTurns(text, summarize);
  return (await consul.request<TokenSummary[]>({ method: 'GET', path: '/v1/acl/tokens', query, parse }, signal)).body;
}

/** Already gone is success. */
export async function deleteToken(consul: ConsulClient, accessorId: string, signal: AbortSignal): Promise<void> {
  try {
    await consul.request({ method: 'DELETE', path: `/v1/acl/token/${encodeURIComponent(accessorId)}` }, signal);
  } catch (error) {
    if (!isConsulError(error, 'not-found')) throw error;
  }
}

/** The meta that a login gave, which Consul keeps only in the description. Empty for any other token. */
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

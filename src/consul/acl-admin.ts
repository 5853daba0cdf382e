import type { ConsulClient, ConsulRequest } from './client.ts';
import { isConsulError } from './errors.ts';
import { readOwnToken, type TokenSummary } from './tokens.ts';

export interface Policy {
  ID: string;
  Name: string;
  Description: string;
  Rules: string;
}

export interface Token {
  AccessorID: string;
  SecretID: string;
  Description: string;
  Policies?: { ID: string; Name?: string }[] | null;
  CreateIndex: number;
}

export interface AuthMethod {
  Name: string;
  Type: string;
  Description?: string;
  MaxTokenTTL?: string;
  Config: { Host?: string; CACert?: string; ServiceAccountJWT?: string };
}

export interface BindingRule {
  ID: string;
  Description: string;
  AuthMethod: string;
  Selector: string;
  BindType: string;
  BindName: string;
  CreateIndex: number;
}

interface AclObjects {
  policy: Policy;
  token: Token;
  'auth-method': AuthMethod;
  'binding-rule': BindingRule;
}

type AclKind = keyof AclObjects;

export const ANONYMOUS_ACCESSOR = '00000000-0000-0000-0000-000000000002';

const pathOf = (kind: AclKind, id?: string): string => `/v1/acl/${kind}${id ? `/${encodeURIComponent(id)}` : ''}`;

async function list<T>(
  consul: ConsulClient,
  request: Omit<ConsulRequest, 'method'>,
  signal: AbortSignal,
): Promise<T[]> {
  return (await consul.request<T[] | null>({ method: 'GET', ...request }, signal)).body ?? [];
}

/** Undefined if there is no such object. */
export async function readAcl<K extends AclKind>(
  consul: ConsulClient,
  kind: K,
  id: string,
  signal: AbortSignal,
): Promise<AclObjects[K] | undefined> {
  try {
    return (await consul.request<AclObjects[K]>({ method: 'GET', path: pathOf(kind, id) }, signal)).body;
  } catch (error) {
    if (isConsulError(error, 'not-found')) return undefined;
    if (!isConsulError(error, 'token-not-found')) throw error;
    // Old servers say the same of a missing object as of an unknown caller. This fails for the latter.
    await consul.request({ method: 'GET', path: '/v1/acl/token/self' }, signal);
    return undefined;
  }
}

/** Replaces the object `id`, or with no id makes one. Sent once: after a lost answer the caller must read again. */
export async function writeAcl<K extends AclKind>(
  consul: ConsulClient,
  kind: K,
  id: string | undefined,
  body: Partial<AclObjects[K]>,
  signal: AbortSignal,
): Promise<AclObjects[K]> {
  const request = { method: 'PUT', path: pathOf(kind, id), body, retryIf: () => false } as const;
  return (await consul.request<AclObjects[K]>(request, signal)).body;
}

/** Already gone is success. */
export async function deleteAcl(consul: ConsulClient, kind: AclKind, id: string, signal: AbortSignal): Promise<void> {
  try {
    await consul.request({ method: 'DELETE', path: pathOf(kind, id) }, signal);
  } catch (error) {
    if (!isConsulError(error, 'not-found')) throw error;
  }
}

export async function findPolicy(consul: ConsulClient, name: string, signal: AbortSignal): Promise<Policy | undefined> {
  const policies = await list<Omit<Policy, 'Rules'>>(consul, { path: '/v1/acl/policies' }, signal);
  const found = policies.find(({ Name }) => Name.toLowerCase() === name.toLowerCase());
  return found && readAcl(consul, 'policy', found.ID, signal);
}

export function listAuthMethods(consul: ConsulClient, signal: AbortSignal): Promise<Omit<AuthMethod, 'Config'>[]> {
  return list(consul, { path: '/v1/acl/auth-methods' }, signal);
}

export function listBindingRules(consul: ConsulClient, method: string, signal: AbortSignal): Promise<BindingRule[]> {
  return list(consul, { path: '/v1/acl/binding-rules', query: { authmethod: method } }, signal);
}

/** Gives the first management token, which is `chosen` only where the server has the `bootstrapSecret` feature. */
export async function bootstrap(consul: ConsulClient, chosen: string, signal: AbortSignal): Promise<string> {
  const request = { method: 'PUT', path: '/v1/acl/bootstrap', body: { BootstrapSecret: chosen } } as const;
  // The answer comes once, so it is worth a long wait.
  const patient = consul.with({ token: () => undefined, retries: 0 });
  return (await patient.request<Token>({ ...request, holdMs: 120_000 }, signal)).body.SecretID;
}

/** The token whose secret is `text`, if there is one. */
export async function identifyToken(
  consul: ConsulClient,
  text: string,
  signal: AbortSignal,
): Promise<TokenSummary | undefined> {
  // Empty text would be the anonymous token, and other characters cannot be sent in a header.
  if (!/^[!-~]+$/.test(text)) return undefined;
  try {
    return await readOwnToken(consul.with({ token: () => text }), signal);
  } catch (error) {
    // Newer servers have their own refusal for a token that comes before the bootstrap.
    if (isConsulError(error, 'acls-not-ready') && error.status === 403) return undefined;
    throw error;
  }
}

export interface Access {
  Resource: 'acl' | 'mesh' | 'node' | 'service';
  Segment?: string;
  Access: 'read' | 'write';
}

/** Those of `wanted` that the client's token is refused. Nothing is tried. */
export async function refusedAccess(consul: ConsulClient, wanted: Access[], signal: AbortSignal): Promise<Access[]> {
  const request = { method: 'POST', path: '/v1/internal/acl/authorize', body: wanted } as const;
  const { body } = await consul.request<{ Allow: boolean }[]>(request, signal);
  return wanted.filter((_, position) => !body[position]?.Allow);
}

/** Well formed, so that Consul passes it on, and signed by nobody. */
const UNSIGNED_JWT = ['{"alg":"RS256"}', '{}', 'none'].map((part) => Buffer.from(part).toString('base64url')).join('.');

/** Why a Kubernetes auth method cannot have tokens reviewed, learnt from a login that can never succeed. */
export async function reviewObstacle(
  consul: ConsulClient,
  method: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const body = { AuthMethod: method, BearerToken: UNSIGNED_JWT };
  try {
    await consul
      .with({ token: () => undefined, retries: 0 })
      .request({ method: 'POST', path: '/v1/acl/login', body }, signal);
    return 'it accepted a token that nobody signed';
  } catch (error) {
    if (!isConsulError(error, 'server-error', 'no-answer', 'invalid', 'permission-denied')) throw error;
    // These words mean that Kubernetes gave its verdict.
    return error.message.includes('lookup failed') ? undefined : error.message;
  }
}

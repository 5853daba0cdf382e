import type { ConsulClient } from './client.ts';
import { ignoring, isConsulError } from './errors.ts';
import { login, readOwnToken, type TokenSummary } from './tokens.ts';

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

type ListedAuthMethod = Omit<AuthMethod, 'Config'>;

export interface BindingRule {
  ID: string;
  Description: string;
  AuthMethod: string;
  Selector: string;
  BindType: string;
  BindName: string;
  CreateIndex: number;
}

export interface Role {
  ID: string;
  Name: string;
  Description: string;
  ServiceIdentities?: { ServiceName: string }[] | null;
  Policies?: { ID: string; Name?: string }[] | null;
}

interface AclObjects {
  role: Role;
  policy: Policy;
  token: Token;
  'auth-method': AuthMethod;
  'binding-rule': BindingRule;
}

type AclKind = keyof AclObjects;

export const ANONYMOUS_ACCESSOR = '00000000-0000-0000-0000-000000000002';

const pathOf = (kind: AclKind, id?: string): string => `/v1/acl/${kind}${id ? `/${encodeURIComponent(id)}` : ''}`;

/** Reads an ACL object. Undefined if there is no such object. */
export async function readAcl<K extends AclKind>(
  consul: ConsulClient,
  kind: K,
  id: string,
  signal: AbortSignal,
): Promise<AclObjects[K] | undefined> {
  try {
    return await consul.get<AclObjects[K]>(pathOf(kind, id), signal);
  } catch (error) {
    if (isConsulError(error, 'not-found')) return undefined;
    if (!isConsulError(error, 'token-not-found')) throw error;
    // Old servers answer "ACL not found" both for a missing object and for an unknown caller. This call throws in the
    // second case.
    await consul.get('/v1/acl/token/self', signal);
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

/** Deletes an ACL object. One that is already gone is no error. */
export async function deleteAcl(consul: ConsulClient, kind: AclKind, id: string, signal: AbortSignal): Promise<void> {
  await ignoring(consul.request({ method: 'DELETE', path: pathOf(kind, id) }, signal), 'not-found');
}

export async function listPolicies(consul: ConsulClient, signal: AbortSignal): Promise<Omit<Policy, 'Rules'>[]> {
  return (await consul.get<Omit<Policy, 'Rules'>[] | null>('/v1/acl/policies', signal)) ?? [];
}

export async function findPolicy(consul: ConsulClient, name: string, signal: AbortSignal): Promise<Policy | undefined> {
  const found = (await listPolicies(consul, signal)).find(({ Name }) => Name.toLowerCase() === name.toLowerCase());
  return found && readAcl(consul, 'policy', found.ID, signal);
}

export async function listAuthMethods(consul: ConsulClient, signal: AbortSignal): Promise<ListedAuthMethod[]> {
  return (await consul.get<ListedAuthMethod[] | null>('/v1/acl/auth-methods', signal)) ?? [];
}

export async function listRoles(consul: ConsulClient, signal: AbortSignal): Promise<Role[]> {
  return (await consul.get<Role[] | null>('/v1/acl/roles', signal)) ?? [];
}

export function findRole(consul: ConsulClient, name: string, signal: AbortSignal): Promise<Role | undefined> {
  return ignoring(consul.get<Role>(`/v1/acl/role/name/${encodeURIComponent(name)}`, signal), 'not-found');
}

export async function listBindingRules(
  consul: ConsulClient,
  name: string,
  signal: AbortSignal,
): Promise<BindingRule[]> {
  return (await consul.get<BindingRule[] | null>('/v1/acl/binding-rules', signal, { authmethod: name })) ?? [];
}

/** Bootstraps ACLs and returns the management token. Only servers with `bootstrapSecret` use the `chosen` one. */
export async function bootstrap(consul: ConsulClient, chosen: string, signal: AbortSignal): Promise<string> {
  const request = { method: 'PUT', path: '/v1/acl/bootstrap', body: { BootstrapSecret: chosen } } as const;
  // Consul reveals the token only in this answer, so the call waits long for it.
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
  Resource: 'acl' | 'intention' | 'mesh' | 'node' | 'service';
  Segment?: string;
  Access: 'read' | 'write';
}

/** Asks Consul which of the wanted permissions the client's token lacks, without using any of them. */
export async function refusedAccess(consul: ConsulClient, wanted: Access[], signal: AbortSignal): Promise<Access[]> {
  const request = { method: 'POST', path: '/v1/internal/acl/authorize', body: wanted } as const;
  const { body } = await consul.request<{ Allow: boolean }[]>(request, signal);
  return wanted.filter((_, position) => !body[position]?.Allow);
}

/** A JWT that is well formed, so that Consul sends it to Kubernetes, but that has no valid signature. */
const UNSIGNED_JWT = ['{"alg":"RS256"}', '{}', 'none'].map((part) => Buffer.from(part).toString('base64url')).join('.');

/** Tries a login that cannot succeed, and returns why Consul could not ask Kubernetes about it, if it could not. */
export async function tokenReviewFailure(
  consul: ConsulClient,
  authMethod: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const trial = { authMethod, bearerToken: UNSIGNED_JWT, meta: {}, patienceMs: 0 };
  try {
    await login(consul.with({ retries: 0 }), trial, signal);
    return 'it accepted a token that nobody signed';
  } catch (error) {
    if (!isConsulError(error, 'server-error', 'no-answer', 'invalid', 'permission-denied')) throw error;
    // "lookup failed" means that Kubernetes was reached and rejected the token, as it should.
    return error.message.includes('lookup failed') ? undefined : error.message;
  }
}

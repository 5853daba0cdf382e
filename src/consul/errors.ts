export type ConsulErrorKind =
  /** The request was never sent: no address, or no connection. */
  | 'unreachable'
  /** The request was never sent: the handshake failed or the certificate is not trusted. */
  | 'tls'
  /** The request was sent and may have taken effect. */
  | 'no-answer'
  | 'no-leader'
  | 'rate-limited'
  | 'acls-not-ready'
  | 'acls-disabled'
  | 'already-bootstrapped'
  /** The token is unknown, as a new one briefly is to a follower. For a login, the auth method is unknown. */
  | 'token-not-found'
  | 'permission-denied'
  /** What the request names does not exist. */
  | 'not-found'
  /** A transaction was rolled back. */
  | 'conflict'
  /** Consul will never accept this request. */
  | 'invalid'
  | 'server-error';

const TRANSIENT: ReadonlySet<ConsulErrorKind> = new Set([
  'unreachable',
  'tls',
  'no-answer',
  'no-leader',
  'rate-limited',
  'acls-not-ready',
  'server-error',
]);

export class ConsulError extends Error {
  readonly kind: ConsulErrorKind;
  /** The HTTP status, if a server answered. */
  readonly status: number | undefined;
  /** The cause in Consul's own words, if a server gave one. */
  readonly said: string;

  constructor(kind: ConsulErrorKind, message: string, status?: number, said = '') {
    super(message);
    this.kind = kind;
    this.status = status;
    this.said = said;
  }

  /** Another server, or a later try, may do better. */
  get transient(): boolean {
    return TRANSIENT.has(this.kind);
  }
}

export class ClientCertificateRefused extends ConsulError {
  constructor(where: string) {
    super('tls', `${where} has verify_incoming on, and got no client certificate that it trusts`);
  }
}

/** Whether a socket's error is one of the TLS alerts with which Go refuses a missing or untrusted client certificate. */
export function refusesClientCertificate(error: Error): boolean {
  return /alert (certificate required|bad certificate|unknown ca|certificate expired)/.test(error.message);
}

export function isConsulError(error: unknown, ...kinds: ConsulErrorKind[]): error is ConsulError {
  return error instanceof ConsulError && (kinds.length === 0 || kinds.includes(error.kind));
}

/** Returns the call's result, or undefined if it fails with one of these kinds of error. */
export async function ignoring<T>(call: Promise<T>, ...kinds: ConsulErrorKind[]): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof ConsulError && kinds.includes(error.kind)) return undefined;
    throw error;
  }
}

/** Matches a text that begins with one of the patterns. */
function beginningWith(...patterns: RegExp[]): RegExp {
  return new RegExp(`^(?:${patterns.map(({ source }) => source).join('|')})`, 'i');
}

/** What Consul puts before an error's cause, as the error is passed up and from server to server. */
const WRAPPER = beginningWith(
  /(rpc error making call|raft apply failed|Bad request|Request decod(e|ing) failed): /,
  /Failed to apply [a-z ]+ request: /,
  /failed inserting (node|service|check)( on node "[^"]*")?: /,
  // A transaction's answer is a list of errors, in JSON.
  /\{.*?"What": ?"/,
);

function causeIn(text: string): string {
  return WRAPPER.test(text) ? causeIn(text.replace(WRAPPER, '')) : text;
}

/**
 * Consul's statuses say little: it answers 500 to many a bad request, and a refused transaction is always 409.
 * Only the beginning of a cause is read, since the rest may quote what a user wrote, with or without quotation marks.
 */
const KIND_BY_CAUSE: [RegExp, ConsulErrorKind][] = [
  [/^(Permission denied: (rpc error making call: )*)?ACL bootstrap no longer allowed/i, 'already-bootstrapped'],
  [/^ACL support disabled/i, 'acls-disabled'],
  [/^(The )?ACL system (is currently in legacy mode|must be bootstrapped)/i, 'acls-not-ready'],
  [
    beginningWith(
      /No cluster leader|Raft leader not found|leader unknown|shutdown waiting for leader/,
      /node is not (the leader|a voter)|leadership (lost|transfer)|Not ready to serve consistent reads/,
    ),
    'no-leader',
  ],
  [
    beginningWith(
      /ACL not found|(Supplied )?token does not exist/,
      /(Requested |no valid )?(token|policy|role|binding rule|auth method) [\w -]+: ACL not found/,
    ),
    'token-not-found',
  ],
  [/^Permission denied/i, 'permission-denied'],
  [/^(Unknown (service|check)( ID)? '|Missing (service|node) registration)/i, 'not-found'],
  [/^(RPC )?rate limit (exceeded|reached)/i, 'rate-limited'],
  [
    beginningWith(
      // The way to the leader: Consul's pool of connections, its RPC and stream libraries, TLS and the socket.
      /rpc error|rpc: |pool: |connection is shut down|reading (error )?body|msgpack (de|en)code error/,
      /session shutdown|stream closed|streams exhausted|duplicate stream|recv window exceeded|keepalive timeout/,
      /invalid (protocol version|msg type)$|unexpected flag|remote end is not accepting connections/,
      /connection (reset|refused|write timeout)|broken pipe|i\/o (timeout|deadline)|(unexpected )?EOF$/,
      /(dial|read|write|set) tcp|tls: |(remote|local) error: |context (canceled|deadline exceeded)/,
      /No known Consul servers|No path to datacenter|Remote DC has no server|unknown local datacenter/,
      /Error communicating with the ACL Datacenter/,
      // Raft, the disk under it, and the state store.
      /raft is already shutdown|timed out enqueuing|snapshot restored while|please resubmit call/,
      /(open|write|sync|truncate) \/|no space left on device|input\/output error|read-only file system/,
      /file (resize|sync) error|database not open|Intentions are read only while/,
      /system metadata lookup failed|error reading current config entry/,
    ),
    'server-error',
  ],
  [
    beginningWith(
      /\d+ errors? occurred|Invalid (service|policy|role|token|binding|auth|config entry kind)|Must provide/,
      /service name \(|Bad node ID|Error while renaming Node|Provided token cannot be used/,
      /Failed to (create boolean expression|parse ACL rules)/,
    ),
    'invalid',
  ],
];

/** Consul answers 403, 429 or 503 if one of these is anywhere in an error, even in what it quotes. */
const SWAYS_STATUS = /Permission denied|ACL not found|rate limit exceeded/;
/** What a load balancer before Consul says. Only its status has a meaning. */
const NOT_CONSULS = /^(<|Internal Server Error|$)/i;
const MAX_ERROR_TEXT_LENGTH = 500;

export interface FailedCall {
  method: string;
  path: string;
  status: number;
  text: string;
}

function classify({ method, path, status }: FailedCall, cause: string): ConsulErrorKind {
  if (status === 400) return 'invalid';
  if (status === 404) return 'not-found';
  const known = KIND_BY_CAUSE.find(([pattern]) => pattern.test(cause));
  if (known) return known[1];
  // Consul has hundreds of sentences for refusing a config entry, and only those above for trouble of its own.
  const changesEntry = method !== 'GET' && path.startsWith('/v1/config');
  if (changesEntry && !NOT_CONSULS.test(cause) && (status === 500 || SWAYS_STATUS.test(cause))) return 'invalid';
  if (status === 401 || status === 403) return 'permission-denied';
  if (status === 409) return 'conflict';
  if (status === 429) return 'rate-limited';
  return status >= 500 || NOT_CONSULS.test(cause) ? 'server-error' : 'invalid';
}

/** The error for a server's answer other than 200. */
export function answeredError(server: string, call: FailedCall): ConsulError {
  const text = call.text.replace(/\s+/g, ' ').trim();
  const cause = causeIn(text);
  const said = cause.replace(/^\d+ errors? occurred: \* /, '').slice(0, MAX_ERROR_TEXT_LENGTH);
  const message = `${server} answered ${call.status}: ${text.slice(0, MAX_ERROR_TEXT_LENGTH)}`;
  return new ConsulError(classify(call, cause), message, call.status, said);
}

/** Refusals of a config entry that other entries can lift. Each `""` stands for a quoted name. */
const NEEDS_BY_CAUSE: [RegExp, needs: string][] = [
  [
    beginningWith(
      /discovery chain "" uses (inconsistent protocols|a protocol "" that does not permit advanced routing)/,
      /service "" has protocol "", which (is incompatible with L7|does not match defined listener protocol)/,
    ),
    'a ServiceDefaults that sets the protocol',
  ],
  [/^service "" does not have a subset named/, 'a ServiceResolver that defines the subset'],
  [/^(Referenced JWT Provider does not exist|cannot delete jwt provider)/, 'the JWTProvider'],
  [/^cannot set MutualTLSMode=permissive/, 'a Mesh that sets allowEnablingPermissiveMutualTLS'],
  [
    beginningWith(
      /detected circular|service "" has an external SNI set|peer exported service/,
      /cannot create a "" config entry with name "", a "" config entry with that name already exists/,
    ),
    'a change to the entry that it conflicts with',
  ],
];

/** For a refused config entry that would be accepted if other entries were different: what can supply the lack. */
export function entryNeeds({ said }: ConsulError): string | undefined {
  const withoutNames = said.replace(/"([^"\\]|\\.)*"/g, '""');
  return NEEDS_BY_CAUSE.find(([pattern]) => pattern.test(withoutNames))?.[1];
}

/** Whether the servers are too old for a kind of config entry. */
export function isUnknownEntryKind({ said }: ConsulError): boolean {
  return said.startsWith('invalid config entry kind');
}

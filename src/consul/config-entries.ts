import type { EntryBody, StoredEntry } from '../mesh/config-entries/entry.ts';
import type { ConsulFacts } from '../mesh/config-entries/ownership.ts';
import type { ConsulClient, ConsulRequest, ConsulResponse } from './client.ts';
import { type ConsulError, ignoring, isConsulError } from './errors.ts';
import { serversVersion, supports } from './version.ts';

/** No entry has this index, so a write that asks for it is validated and never stored. */
const IMPOSSIBLE_INDEX = Number.MAX_SAFE_INTEGER;
const BLOCKING_SECONDS = 30;

/** Consul has judged a write or a deletion, and refuses it. The message is in Consul's words. */
export class EntryRefused extends Error {
  constructor(
    /** `depends`: it would be accepted if other entries were different. */
    readonly kind: 'invalid' | 'unknown-kind' | 'depends',
    message: string,
    /** For `depends`: the kinds of resource that can supply what is lacking. */
    readonly needs?: string,
  ) {
    super(message);
  }
}

/** Consul answers 500 to an invalid entry, to an unmet dependency and for its own trouble. Only the text differs. */
const SERVER_TROUBLE =
  /rpc error getting client|\bEOF\b|i\/o (timeout|deadline)|connection (refused|reset)|broken pipe|no path to datacenter|no known consul servers|timed out|deadline exceeded|(session|raft is already) shutdown|stream closed|leadership (lost|transfer)|read only while|rate limit exceeded/i;
const NEEDS_BY_TEXT: [RegExp, needs: string][] = [
  [
    /does not permit advanced routing|incompatible with L7 intentions|inconsistent protocols|does not match defined listener protocol/,
    'a ServiceDefaults or ProxyDefaults that sets the protocol',
  ],
  [/does not have a subset named/, 'a ServiceResolver that defines the subset'],
  [/Referenced JWT Provider does not exist|cannot delete jwt provider/, 'the JWTProvider'],
  [/cannot set MutualTLSMode=permissive/, 'a Mesh that sets allowEnablingPermissiveMutualTLS'],
  [
    /detected circular|has an external SNI set|peer exported service|with that name already exists/,
    'a change to the entry that it conflicts with',
  ],
];

function refusalIn(error: unknown): EntryRefused | undefined {
  if (!isConsulError(error, 'invalid', 'server-error', 'rate-limited', 'not-found')) return undefined;
  if (error.status !== 400 && (error.status !== 500 || SERVER_TROUBLE.test(error.message))) return undefined;
  const said = error.message
    .replace(/^.*? answered \d+: /, '')
    .replace(/(rpc error making call|Bad request|Request decoding failed): |\d+ errors? occurred: \* /g, '');
  if (said.includes('invalid config entry kind')) return new EntryRefused('unknown-kind', said);
  const needs = NEEDS_BY_TEXT.find(([pattern]) => pattern.test(said))?.[1];
  return new EntryRefused(needs ? 'depends' : 'invalid', said, needs);
}

const retryIf = (error: ConsulError): boolean => error.transient && !refusalIn(error);

function pathOf(kind: string, name: string): string {
  return `/v1/config/${kind}/${encodeURIComponent(name)}`;
}

/** Undefined if the servers are too old to know the kind, and so have no entry of it. */
async function read<T>(
  consul: ConsulClient,
  request: Omit<ConsulRequest, 'method'>,
  signal: AbortSignal,
): Promise<ConsulResponse<T> | undefined> {
  return consul.request<T>({ method: 'GET', retryIf, ...request }, signal).catch((error: unknown) => {
    if (refusalIn(error)?.kind === 'unknown-kind') return undefined;
    throw error;
  });
}

/** False if the entry's index is no longer `cas`. Throws `EntryRefused` for what Consul will not accept. */
async function change(
  consul: ConsulClient,
  request: ConsulRequest,
  cas: number,
  signal: AbortSignal,
): Promise<boolean> {
  try {
    const { body } = await consul.request({ ...request, query: { cas: String(cas) }, retryIf }, signal);
    return body !== false;
  } catch (error) {
    throw refusalIn(error) ?? error;
  }
}

/** With `after`, waits for the entries to change from that index. Undefined if the servers do not know the kind. */
export async function listEntries(
  consul: ConsulClient,
  kind: string,
  signal: AbortSignal,
  after = 0,
): Promise<ConsulResponse<StoredEntry[]> | undefined> {
  // Consul adds up to a sixteenth to the wait.
  const blocking = { query: { index: String(after), wait: `${BLOCKING_SECONDS}s` }, holdMs: BLOCKING_SECONDS * 1100 };
  const answer = await read<StoredEntry[] | null>(
    consul,
    { path: `/v1/config/${kind}`, ...(after > 0 && blocking) },
    signal,
  );
  return answer && { ...answer, body: answer.body ?? [] };
}

export async function readEntry(
  consul: ConsulClient,
  kind: string,
  name: string,
  signal: AbortSignal,
): Promise<StoredEntry | undefined> {
  const request = { path: pathOf(kind, name), query: { consistent: '' } };
  return (await ignoring(read<StoredEntry>(consul, request, signal), 'not-found'))?.body;
}

/** A `cas` of 0 only creates. */
export function writeEntry(consul: ConsulClient, body: EntryBody, cas: number, signal: AbortSignal): Promise<boolean> {
  return change(consul, { method: 'PUT', path: '/v1/config', body }, cas, signal);
}

export function deleteEntry(
  consul: ConsulClient,
  kind: string,
  name: string,
  cas: number,
  signal: AbortSignal,
): Promise<boolean> {
  return change(consul, { method: 'DELETE', path: pathOf(kind, name) }, cas, signal);
}

/** Throws `EntryRefused` if the entry is invalid in itself. Consul does not get as far as its fit with other entries. */
export async function validateEntry(consul: ConsulClient, body: EntryBody, signal: AbortSignal): Promise<void> {
  await writeEntry(consul, body, IMPOSSIBLE_INDEX, signal);
}

export async function readConsulFacts(consul: ConsulClient, signal: AbortSignal): Promise<ConsulFacts> {
  const version = await serversVersion(consul, signal);
  const [server] = (await consul.get<{ Datacenter: string }[] | null>('/v1/catalog/service/consul', signal)) ?? [];
  if (!server) throw new Error("Consul's catalog lists none of its servers yet");
  return { datacenter: server.Datacenter, storesMeta: supports(version, 'configEntryMeta') };
}

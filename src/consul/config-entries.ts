import type { EntryBody, StoredEntry } from '../mesh/config-entries/entry.ts';
import type { ConsulFacts } from '../mesh/config-entries/ownership.ts';
import { filterText } from './catalog.ts';
import { blockingQuery, type ConsulClient, type ConsulRequest, type ConsulResponse } from './client.ts';
import { entryNeeds, ignoring, isConsulError, isUnknownEntryKind } from './errors.ts';
import { serversVersion, supports } from './version.ts';

/** No entry has this index, so a write that asks for it is validated and never stored. */
const IMPOSSIBLE_INDEX = Number.MAX_SAFE_INTEGER;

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

function refusalIn(error: unknown): EntryRefused | undefined {
  if (!isConsulError(error, 'invalid')) return undefined;
  if (isUnknownEntryKind(error)) return new EntryRefused('unknown-kind', error.said);
  const needs = entryNeeds(error);
  return new EntryRefused(needs ? 'depends' : 'invalid', error.said, needs);
}

function pathOf(kind: string, name: string): string {
  return `/v1/config/${kind}/${encodeURIComponent(name)}`;
}

/** Undefined if the servers are too old to know the kind, and so have no entry of it. */
async function read<T>(
  consul: ConsulClient,
  request: Omit<ConsulRequest, 'method'>,
  signal: AbortSignal,
): Promise<ConsulResponse<T> | undefined> {
  return consul.request<T>({ method: 'GET', ...request }, signal).catch((error: unknown) => {
    if (refusalIn(error)?.kind === 'unknown-kind') return undefined;
    throw error;
  });
}

/**
 * Writes or deletes an entry. False if its index is no longer `cas`. Throws `EntryRefused` for what Consul will not
 * accept.
 */
async function change(
  consul: ConsulClient,
  request: ConsulRequest,
  cas: number,
  signal: AbortSignal,
): Promise<boolean> {
  try {
    const { body } = await consul.request({ ...request, query: { cas: String(cas) } }, signal);
    return body !== false;
  } catch (error) {
    throw refusalIn(error) ?? error;
  }
}

/**
 * Lists the entries of a kind. With `after`, it first waits for them to change from that index. Undefined if the
 * servers do not know the kind.
 */
export async function listEntries(
  consul: ConsulClient,
  kind: string,
  signal: AbortSignal,
  after = 0,
): Promise<ConsulResponse<StoredEntry[]> | undefined> {
  const answer = await read<StoredEntry[] | null>(
    consul,
    { path: `/v1/config/${kind}`, ...(after > 0 && blockingQuery(after)) },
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

/** Whether the name stands for a host outside the mesh. This lists, as Consul logs an error for each entry not found. */
export async function isDestination(consul: ConsulClient, name: string, signal: AbortSignal): Promise<boolean> {
  const lowerCase = name.toLowerCase();
  const request = { path: '/v1/config/service-defaults', query: { filter: `Name == ${filterText(lowerCase)}` } };
  const entries = (await read<StoredEntry[] | null>(consul, request, signal))?.body ?? [];
  return entries.some(({ Name, Destination }) => Name === lowerCase && Boolean(Destination));
}

/** Writes the entry if its index is still `cas`. With a `cas` of 0 the write succeeds only if there is no entry yet. */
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

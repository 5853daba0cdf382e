import { nameOfEntry, type StoredEntry } from '../mesh/config-entries/entry.ts';
import type { ConsulClient } from './client.ts';
import { deleteEntry, EntryRefused, listEntries, readEntry, writeEntry } from './config-entries.ts';
import { isConsulError } from './errors.ts';

/**
 * Consul stores an entry whose name has a newline or another unprintable character, but by default answers 400 to a
 * URL whose path has one. These calls take another way when Consul refuses the usual one.
 */

/** Stands in for an entry's sources while it is being deleted. It is denied, so it opens nothing. */
const LAST_SOURCE = 'consul-injector';

export async function findEntry(
  consul: ConsulClient,
  kind: string,
  name: string,
  signal: AbortSignal,
): Promise<StoredEntry | undefined> {
  try {
    return await readEntry(consul, kind, name, signal);
  } catch (error) {
    if (!isConsulError(error, 'invalid')) throw error;
    const entries = (await listEntries(consul, kind, signal))?.body;
    return entries?.find((entry) => nameOfEntry(entry).toLowerCase() === name.toLowerCase());
  }
}

/** The intentions API takes names in the query, and deletes an entry with its last source. It cannot name a peer's. */
async function deleteIntentions(consul: ConsulClient, entry: StoredEntry, signal: AbortSignal): Promise<boolean> {
  const { Kind, Name, Meta, ModifyIndex } = entry;
  const Sources = [{ Name: LAST_SOURCE, Action: 'deny' }];
  if (!(await writeEntry(consul, { Kind, Name, Meta, Sources }, ModifyIndex, signal))) return false;
  const query = { source: LAST_SOURCE, destination: Name };
  await consul.request({ method: 'DELETE', path: '/v1/connect/intentions/exact', query }, signal);
  return true;
}

/**
 * Only intentions have a second way to be deleted, so an entry of another kind whose name is refused is left empty.
 * `outdated`: the entry has changed since it was read.
 */
export async function removeEntry(
  consul: ConsulClient,
  entry: StoredEntry,
  signal: AbortSignal,
): Promise<'deleted' | 'emptied' | 'outdated'> {
  const { Kind, Name, Meta, ModifyIndex } = entry;
  try {
    return (await deleteEntry(consul, Kind, nameOfEntry(entry), ModifyIndex, signal)) ? 'deleted' : 'outdated';
  } catch (error) {
    // Consul gives no cause when it refuses a URL, and always one when it refuses a deletion.
    if (!(error instanceof EntryRefused) || error.message !== '') throw error;
    if (Kind === 'service-intentions') return (await deleteIntentions(consul, entry, signal)) ? 'deleted' : 'outdated';
    return (await writeEntry(consul, { Kind, Name, Meta }, ModifyIndex, signal)) ? 'emptied' : 'outdated';
  }
}

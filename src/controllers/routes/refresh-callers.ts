import { deleteEntry, readEntry, writeEntry } from '../../consul/config-entries.ts';
import type { StoredEntry } from '../../mesh/config-entries/entry.ts';
import { MARK, REFRESH } from '../../mesh/config-entries/ownership.ts';
import type { ControllerContext } from '../context.ts';

const DEFAULTS = 'service-defaults';
/** The other kinds of entry that Consul looks up for a name, each with the least that makes one valid. */
const CHAIN_KINDS = {
  'service-resolver': {},
  'service-router': {},
  'service-splitter': { Splits: [{ Weight: 100 }] },
};

/** Long enough for every server to compile the chain while the entry exists. */
const PASSING_ENTRY_MS = 1000;

type Context = Pick<ControllerContext, 'consul' | 'clock' | 'clusterId'>;

const isPassing = ({ Meta }: StoredEntry): boolean => Meta?.[REFRESH] !== undefined;

/** Gives the name empty defaults for a moment. Our cluster's mark lets a ServiceDefaults resource take their place. */
async function passDefaults({ consul, clock, clusterId }: Context, name: string, signal: AbortSignal): Promise<void> {
  const body = { Kind: DEFAULTS, Name: name, Meta: { [MARK.clusterId]: clusterId, [REFRESH]: 'true' } };
  await writeEntry(consul, body, 0, signal);
  await clock.sleep(PASSING_ENTRY_MS, signal);
  const stored = await readEntry(consul, DEFAULTS, name, signal);
  if (stored && isPassing(stored)) await deleteEntry(consul, DEFAULTS, name, stored.ModifyIndex, signal);
}

/** Consul's watch for an entry that a name lacks also fires for an entry of that kind whose name begins the same. */
async function passEntryBeside(
  { consul }: Context,
  name: string,
  entry: object & { Kind: string },
  signal: AbortSignal,
): Promise<void> {
  const Name = `${name}-${REFRESH}`;
  // A router or splitter is valid only beside defaults that give the protocol.
  const entries = [{ Kind: DEFAULTS, Protocol: 'http' }, entry];
  for (const each of entries)
    await consul.request({ method: 'PUT', path: '/v1/config', body: { ...each, Name } }, signal);
  for (const { Kind } of entries.toReversed()) {
    await consul.request({ method: 'DELETE', path: `/v1/config/${Kind}/${encodeURIComponent(Name)}` }, signal);
  }
}

/**
 * Makes running proxies learn a name's manual virtual IPs. Consul sends those only with the name's discovery chain, and
 * compiles that again only when a config entry changes. So this makes and deletes one, and touches none of a user's.
 *
 * Returns false if the name has an entry of every kind, where that cannot be done.
 */
export async function refreshCallers(context: Context, name: string, signal: AbortSignal): Promise<boolean> {
  const { consul } = context;
  const defaults = await readEntry(consul, DEFAULTS, name, signal);
  if (!defaults || isPassing(defaults)) {
    await passDefaults(context, name, signal);
    return true;
  }
  for (const [Kind, fields] of Object.entries(CHAIN_KINDS)) {
    if (await readEntry(consul, Kind, name, signal)) continue;
    await passEntryBeside(context, name, { Kind, ...fields }, signal);
    return true;
  }
  return false;
}

import { deleteEntry, readEntry, writeEntry } from '../../consul/config-entries.ts';
import type { StoredEntry } from '../../mesh/config-entries/entry.ts';
import { isRefreshEntry, MARK, REFRESH } from '../../mesh/config-entries/ownership.ts';
import type { ClusterClients } from '../context.ts';

export const RESOLVER = 'service-resolver';
/** Consul tells proxies nothing of a name that has no config entry, so every server must see this one before it goes. */
const TEMPORARY_ENTRY_MS = 1000;

/** Longer than the 200 ms for which Consul gathers a proxy's changes before it sends them. */
const BEAT_MS = 500;

type Clients = Pick<ClusterClients, 'consul' | 'clock' | 'clusterId'>;
type Resolver = StoredEntry & { Failover?: Record<string, object> };

/**
 * When a name's chain changes, Consul forgets the name's instances, and their addresses, until it has read them again. If
 * it sends a proxy its changes at that moment, calls fail. It sends them 200 ms after the first one, so all of our
 * writes to chains are made on one beat, and are over by then.
 */
function untilNextBeat({ clock }: Clients, signal: AbortSignal): Promise<void> {
  return clock.sleep(BEAT_MS - (clock.now() % BEAT_MS), signal);
}

/** Makes a resolver that changes nothing, unless there is one. Our cluster's mark lets a resource take its place. */
export async function addTemporaryResolver(
  { consul, clusterId }: Clients,
  Name: string,
  signal: AbortSignal,
): Promise<void> {
  const Meta = { [MARK.clusterId]: clusterId, [REFRESH]: 'true' };
  await writeEntry(consul, { Kind: RESOLVER, Name, Meta }, 0, signal);
}

export async function removeTemporaryEntry(
  clients: Clients,
  kind: string,
  name: string,
  signal: AbortSignal,
): Promise<void> {
  const { consul, clock } = clients;
  await clock.sleep(TEMPORARY_ENTRY_MS, signal);
  await untilNextBeat(clients, signal);
  const stored = await readEntry(consul, kind, name, signal);
  if (stored && isRefreshEntry(stored)) await deleteEntry(consul, kind, name, stored.ModifyIndex, signal);
}

/** The same resolver with an empty field spelled out. A failover never has both `Targets` and `Datacenters`. */
function withEmptyField(resolver: Resolver): Resolver {
  const failovers = Object.entries(resolver.Failover ?? {});
  const spelled = failovers.map(([subset, failover]) => [subset, { Targets: [], Datacenters: [], ...failover }]);
  return { ...resolver, Failover: Object.fromEntries(spelled) };
}

/**
 * Has Consul store a resolver again, unchanged. Consul skips a write of what it has, but tells an empty field from a
 * missing one. No read shows that difference, so nothing is left to undo if only the first write is made.
 */
async function storeAgain(clients: Clients, name: string, signal: AbortSignal): Promise<Resolver> {
  const { consul } = clients;
  const read = async (): Promise<Resolver> => {
    const stored = await readEntry(consul, RESOLVER, name, signal);
    if (!stored) throw new Error(`the ${RESOLVER} of ${name} was deleted while its callers were being refreshed`);
    return stored;
  };
  await untilNextBeat(clients, signal);
  const first = await read();
  await writeEntry(consul, withEmptyField(first), first.ModifyIndex, signal);
  const second = await read();
  await writeEntry(consul, second, second.ModifyIndex, signal);
  const last = await read();
  if (last.ModifyIndex !== first.ModifyIndex) return last;
  throw new Error(`Consul did not store the ${RESOLVER} of ${name} again, so running proxies keep its addresses`);
}

/**
 * Has running proxies learn of a change to a name's manual virtual IPs. Consul sends those only with the name's
 * discovery chain, and compiles that again only when one of its config entries is written. Safe to repeat.
 */
export async function refreshCallers(clients: Clients, name: string, signal: AbortSignal): Promise<void> {
  await addTemporaryResolver(clients, name, signal);
  if (isRefreshEntry(await storeAgain(clients, name, signal)))
    await removeTemporaryEntry(clients, RESOLVER, name, signal);
}

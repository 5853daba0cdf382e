/** The intentions that Consul enforces now, and the resources behind them. */
import { hiddenByAcls } from '../../consul/catalog.ts';
import { listEntries } from '../../consul/config-entries.ts';
import { type DefaultIntention, readDefaultIntention } from '../../consul/default-intention.ts';
import { apiOf } from '../../kube/cache/config-resources.ts';
import { nameOfEntry, type StoredEntry } from '../../mesh/config-entries/entry.ts';
import { INTENTIONS_KIND } from '../../mesh/config-entries/kinds.ts';
import { textIn } from '../../mesh/config-entries/references.ts';
import { type ConfigObject, type ConfigResource, isSynced } from '../../mesh/config-entries/resource.ts';
import { valuesAt } from '../../mesh/config-entries/spec-fields.ts';
import { nameOfSource, type Source, sourcesIn } from '../../mesh/config-entries/wildcards.ts';
import { consulReader } from '../consul-reader.ts';
import type { Installation } from '../installation.ts';

const CHAIN_KINDS = ['service-router', 'service-splitter', 'service-resolver'];

export interface PresentIntentions {
  /** Consul's entries, by destination. */
  entries: Map<string, StoredEntry>;
  /** The resource that has each destination's entry, or else one that wants it. */
  resources: Map<string, { resource: ConfigResource; metadata: ConfigObject['metadata'] }>;
  byDefault: DefaultIntention;
  /** The names that have a router, splitter or resolver. */
  routedNames: Set<string>;
}

/** Throws if any of it is hidden: a manifest that lacked a present source would lock that caller out. */
export async function readPresentIntentions(
  installation: Installation,
  signal: AbortSignal,
): Promise<PresentIntentions> {
  const { reads, settings } = installation;
  const consul = await consulReader(installation, signal);
  async function entriesOf(kind: string): Promise<StoredEntry[]> {
    const answer = await listEntries(consul, kind, signal);
    if (!answer) throw new Error(`this Consul is too old to have ${kind} entries`);
    if (answer.filtered) throw hiddenByAcls();
    return answer.body;
  }
  const [entries, chainEntries, byDefault, resources] = await Promise.all([
    entriesOf(INTENTIONS_KIND.consulKind),
    Promise.all(CHAIN_KINDS.map(entriesOf)),
    readDefaultIntention(consul, signal),
    reads.configResources(INTENTIONS_KIND, settings.consulNamespaces),
  ]);
  const objects = resources.length > 0 ? await reads.list(apiOf(INTENTIONS_KIND), { namespace: undefined }) : [];
  const metadataByUid = new Map(objects.map(({ metadata }) => [metadata?.uid, metadata]));
  const rivals = resources.filter(({ isForeignEntry }) => !isForeignEntry);
  return {
    entries: new Map(entries.map((entry) => [nameOfEntry(entry), entry])),
    resources: new Map(
      [...rivals, ...rivals.filter(isSynced)].map((resource) => [
        resource.entryName,
        { resource, metadata: metadataByUid.get(resource.uid) },
      ]),
    ),
    byDefault,
    routedNames: new Set(chainEntries.flat().map(nameOfEntry)),
  };
}

export const isLocal = (source: Source): boolean => !textIn(source, 'peer') && !textIn(source, 'samenessGroup');
export const hasPermissions = (source: Source): boolean => valuesAt(source, 'permissions').some(Boolean);
export const isDenial = (source: Source): boolean => textIn(source, 'action') === 'deny';

export interface Intention {
  destination: string;
  source: Source;
}

/** Gives the intention that decides a call, by Consul's precedence: a destination's own first, and a name before `*`. */
export function intentionFinder(
  entries: PresentIntentions['entries'],
): (from: string, to: string) => Intention | undefined {
  const byPair = new Map<string, Intention>();
  for (const [destination, entry] of entries) {
    for (const source of sourcesIn(entry).filter(isLocal)) {
      byPair.set(`${nameOfSource(source)} ${destination}`, { destination, source });
    }
  }
  return (from, to) => [`${from} ${to}`, `* ${to}`, `${from} *`, '* *'].map((pair) => byPair.get(pair)).find(Boolean);
}

import { wildcardOf, namespaceOfWildcard } from '../../mesh/config-entries/translation.ts';
import { ADDED_SOURCE } from '../../mesh/config-entries/wildcards.ts';
import { groupBy } from '../../runtime/group-by.ts';
import { consulReader, listWhole } from '../consul-reader.ts';
import { readInboundSettings } from '../inbound-entries.ts';
import type { Installation } from '../installation.ts';
import { NameSpelling } from '../name-spelling.ts';
import { NOBODY } from '../../consul/default-intention.ts';
import { type Opening, UNGUARDED } from './openings.ts';

interface Intention {
  SourceName: string;
  SourcePeer?: string;
  SourceSamenessGroup?: string;
  DestinationName: string;
  Description?: string;
  Action?: string;
  Permissions?: { Action: string }[] | null;
}

const PERMISSIVE: Opening = {
  code: 'permissive',
  message: `its mutualTLSMode is permissive, so anyone can connect to its port, ${UNGUARDED}`,
};
const DEFAULT_ALLOW: Opening = {
  code: 'default-allow',
  message:
    'the default is to allow, so any service in the mesh may call it unless an intention denies that; consul-injector edges --intentions prints what default deny would need',
};

const isWildcard = (name: string): boolean => name === '*' || namespaceOfWildcard(name) !== undefined;
const originOf = ({ SourcePeer, SourceSamenessGroup }: Intention): string => SourcePeer || SourceSamenessGroup || '';

/**
 * Of the intentions about a name, those that are not overruled by a more specific one. `tiers` go from the name's own
 * to the widest wildcard.
 */
function inForce(tiers: Intention[][]): Intention[] {
  const decided = new Set<string>();
  return tiers.flatMap((tier) => {
    const isOverruled = (each: Intention): boolean =>
      [each.SourceName, '*'].some((source) => decided.has(`${originOf(each)}/${source}`));
    const deciding = tier.filter((each) => !isOverruled(each));
    for (const each of tier) decided.add(`${originOf(each)}/${each.SourceName}`);
    return deciding;
  });
}

function wildcardOpening(intention: Intention, names: NameSpelling): Opening[] {
  const { SourceName: source, DestinationName: destination, Action, Permissions } = intention;
  const allows = Action === 'allow' || Permissions?.some((each) => each.Action === 'allow');
  if (!allows || !(isWildcard(source) || isWildcard(destination))) return [];
  const spell = (name: string): string =>
    name !== '*' && isWildcard(name) ? `*.${namespaceOfWildcard(name)}` : names.of(name);
  const everyone = source === '*' ? 'any service' : `any service of namespace ${namespaceOfWildcard(source)}`;
  const callers = `${isWildcard(source) ? everyone : spell(source)}${originOf(intention) && ` of the peer ${originOf(intention)}`}`;
  const calls = Action === 'allow' ? 'call it' : 'make the requests that its permissions allow';
  return [
    { code: 'wildcard', message: `the intention ${spell(source)} => ${spell(destination)} lets ${callers} ${calls}` },
  ];
}

/** What Consul's intentions and defaults leave open, for any name. It takes four calls, however many names there are. */
export async function readConsulOpenings(
  installation: Installation,
  signal: AbortSignal,
): Promise<(name: string) => Opening[]> {
  const consul = await consulReader(installation, signal);
  const names = new NameSpelling(installation.settings.consulNamespaces);
  const [settingsOf, intentions, { Allowed: allowsByDefault }] = await Promise.all([
    readInboundSettings(consul, signal),
    listWhole<Intention>(consul, '/v1/connect/intentions', signal),
    // An intention * => * answers in the default's place, but then no call is left to the default.
    consul.get<{ Allowed: boolean }>('/v1/connect/intentions/check', signal, { source: NOBODY, destination: NOBODY }),
  ]);
  // What we added spells out a wildcard, which is reported as its author wrote it.
  const written = intentions.filter(({ Description }) => Description !== ADDED_SOURCE);
  const byDestination = groupBy(written, ({ DestinationName }) => DestinationName);
  return (name) => {
    const { namespace } = names.split(name);
    const destinations = [name, ...(namespace ? [wildcardOf(namespace)] : []), '*'];
    const deciding = inForce(destinations.map((each) => byDestination.get(each) ?? []));
    // A request that no permission matches is left to the default.
    const coversAll = deciding.some((each) => each.SourceName === '*' && !originOf(each) && each.Action);
    return [
      ...(settingsOf(name).isPermissive ? [PERMISSIVE] : []),
      ...deciding.flatMap((intention) => wildcardOpening(intention, names)),
      ...(allowsByDefault && !coversAll ? [DEFAULT_ALLOW] : []),
    ];
  };
}

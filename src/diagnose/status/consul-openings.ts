import { type DefaultIntention, readDefaultIntention, UNCERTAIN_DEFAULT } from '../../consul/default-intention.ts';
import { namespaceOfWildcard } from '../../mesh/config-entries/translation.ts';
import { consulReader, listWhole } from '../consul-reader.ts';
import { readInboundSettings } from '../inbound-entries.ts';
import type { Installation } from '../installation.ts';
import type { Intention } from '../intention.ts';
import { NameSpelling } from '../name-spelling.ts';
import { coversAllOf, leftToDefault, readExports } from './default-openings.ts';
import { describeIntention, intentionsInForce, originOf, spell } from './intentions-in-force.ts';
import { type Opening, UNGUARDED } from './openings.ts';

const PERMISSIVE: Opening = {
  code: 'permissive',
  message: `its mutualTLSMode is permissive, so anyone can connect to its port, ${UNGUARDED}`,
};

const isWildcard = (name: string): boolean => name === '*' || namespaceOfWildcard(name) !== undefined;

function wildcardOpening(intention: Intention, names: NameSpelling): Opening[] {
  const { SourceName: source, DestinationName: destination, Action, Permissions } = intention;
  const allows = Action === 'allow' || Permissions?.some((each) => each.Action === 'allow');
  if (!allows || !(isWildcard(source) || isWildcard(destination))) return [];
  const everyone = source === '*' ? 'any service' : `any service of namespace ${namespaceOfWildcard(source)}`;
  const callers = `${isWildcard(source) ? everyone : spell(source, names)}${originOf(intention) && ` of the peer ${originOf(intention)}`}`;
  const calls = Action === 'allow' ? 'call it' : 'make the requests that its permissions allow';
  return [{ code: 'wildcard', message: `${describeIntention(intention, names)} lets ${callers} ${calls}` }];
}

function defaultOpenings({ allows, isCertain }: DefaultIntention, undecided: string[]): Opening[] {
  if (!isCertain) return [{ code: 'unknown', message: `could not check the default: ${UNCERTAIN_DEFAULT}` }];
  if (!allows) return [];
  return undecided.map((calls) => ({ code: 'default-allow', message: `the default is to allow, so ${calls}` }));
}

/** What Consul's intentions and defaults leave open, for any name. Its calls do not grow with the number of names. */
export async function readConsulOpenings(
  installation: Installation,
  signal: AbortSignal,
): Promise<(name: string) => Opening[]> {
  const consul = await consulReader(installation, signal);
  const names = new NameSpelling(installation.settings.consulNamespaces);
  const [settingsOf, intentions, byDefault] = await Promise.all([
    readInboundSettings(consul, signal),
    listWhole<Intention>(consul, '/v1/connect/intentions', signal),
    readDefaultIntention(consul, signal),
  ]);
  // Reading the exports takes another right, and they add nothing where this cluster's own services are let in.
  const mayHidePeers = byDefault.isCertain && byDefault.allows && intentions.some((each) => coversAllOf('', each));
  const peersOf = mayHidePeers ? await readExports(consul, signal) : (): string[] => [];
  const inForceFor = intentionsInForce(intentions, names);
  return (name) => {
    const deciding = inForceFor(name);
    return [
      ...(settingsOf(name).isPermissive ? [PERMISSIVE] : []),
      ...deciding.flatMap((intention) => wildcardOpening(intention, names)),
      ...defaultOpenings(byDefault, leftToDefault(deciding, peersOf(name), names)),
    ];
  };
}

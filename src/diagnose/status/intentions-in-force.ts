import { namespaceOfWildcard, wildcardOf } from '../../mesh/config-entries/translation.ts';
import { ADDED_SOURCE } from '../../mesh/config-entries/wildcards.ts';
import { groupBy } from '../../runtime/group-by.ts';
import type { Intention } from '../intention.ts';
import type { NameSpelling } from '../name-spelling.ts';

export const originOf = ({ SourcePeer, SourceSamenessGroup }: Intention): string =>
  SourcePeer || SourceSamenessGroup || '';

/** With a namespace's wildcard as users write it. */
export function spell(name: string, names: NameSpelling): string {
  const namespace = namespaceOfWildcard(name);
  return namespace ? `*.${namespace}` : names.of(name);
}

export const describeIntention = ({ SourceName, DestinationName }: Intention, names: NameSpelling): string =>
  `the intention ${spell(SourceName, names)} => ${spell(DestinationName, names)}`;

/** Gives the intentions about a name that are not overruled by a more specific one. */
export function intentionsInForce(all: Intention[], names: NameSpelling): (name: string) => Intention[] {
  // What we added spells out a wildcard, which is reported as its author wrote it.
  const written = all.filter(({ Description }) => Description !== ADDED_SOURCE);
  const byDestination = groupBy(written, ({ DestinationName }) => DestinationName);
  return (name) => {
    const { namespace } = names.split(name);
    const decided = new Set<string>();
    const isOverruled = (each: Intention): boolean =>
      [each.SourceName, '*'].some((source) => decided.has(`${originOf(each)}/${source}`));
    return [name, ...(namespace ? [wildcardOf(namespace)] : []), '*'].flatMap((destination) => {
      const tier = byDestination.get(destination) ?? [];
      const deciding = tier.filter((each) => !isOverruled(each));
      for (const each of tier) decided.add(`${originOf(each)}/${each.SourceName}`);
      return deciding;
    });
  };
}

/** What a reader must know before trusting printed intentions: what stands unused, and what the counters cannot show. */
import { isInherited } from '../../mesh/config-entries/ownership.ts';
import { textIn } from '../../mesh/config-entries/references.ts';
import { namespaceOfWildcard, wildcardOf } from '../../mesh/config-entries/translation.ts';
import { nameOfSource, writtenSourcesIn } from '../../mesh/config-entries/wildcards.ts';
import type { NameSpelling } from '../name-spelling.ts';
import type { Scope } from './callers.ts';
import { describePair } from './intentions.ts';
import type { Pair } from './needed-pairs.ts';
import { hasPermissions, isDenial, isLocal, type PresentIntentions } from './present-intentions.ts';
import type { Caller, Survey } from './survey.ts';

export interface Evidence {
  survey: Survey & { callers: Map<string, Caller> };
  scope: Scope;
  names: NameSpelling;
}

const UNITS = [
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
] as const;

/** Rounded down to one unit, as kubectl gives an age. */
function age(seconds: number): string {
  const [unit, length] = UNITS.find(([, each]) => seconds >= 2 * each) ?? ['s', 1];
  return `${Math.floor(seconds / length)}${unit}`;
}

const isWildcard = (name: string): boolean => name === '*' || namespaceOfWildcard(name) !== undefined;
const isWholeCluster = ({ namespace, labelSelector }: Scope): boolean => !namespace && !labelSelector;

/** Each `SOURCE DESTINATION` of an intention that would cover one of the pairs. */
function coveringKeys(pairs: Pair[], names: NameSpelling): Set<string> {
  const spellings = (name: string): string[] => {
    const { namespace } = names.split(name);
    return namespace ? [name, wildcardOf(namespace), '*'] : [name, '*'];
  };
  const keys = new Set<string>();
  for (const { from, to } of pairs.filter(({ peer }) => !peer)) {
    for (const source of spellings(from)) for (const destination of spellings(to)) keys.add(`${source} ${destination}`);
  }
  return keys;
}

/**
 * A line for each existing intention that allows calls that were not seen. With a namespace or a selector, only the
 * callers in that scope are judged.
 */
export function unusedIntentions(
  entries: PresentIntentions['entries'],
  pairs: Pair[],
  { survey, scope, names }: Evidence,
): string[] {
  const used = coveringKeys(pairs, names);
  const partlyRead = new Set(survey.unread.map(({ proxy }) => proxy.meshName));
  const lines: string[] = [];
  for (const [to, entry] of entries) {
    for (const source of isInherited(entry) ? [] : writtenSourcesIn(entry).filter((each) => !isDenial(each))) {
      const from = nameOfSource(source);
      const pair = describePair(names, from, to);
      const caller = survey.callers.get(from);
      if (!isLocal(source)) {
        const peer = textIn(source, 'peer') ?? textIn(source, 'samenessGroup');
        if (isWholeCluster(scope)) lines.push(`unknown: ${pair}: the caller is in the peer ${peer}`);
      } else if (used.has(`${from} ${to}`)) {
        if ((isWildcard(from) || isWildcard(to)) && !hasPermissions(source))
          lines.push(`wildcard: ${pair}: once these intentions are applied, no call that was seen needs it`);
      } else if (partlyRead.has(from)) lines.push(`unknown: ${pair}: a pod of the caller could not be read`);
      else if (caller) {
        const pods = caller.pods === 1 ? 'the pod' : `the ${caller.pods} pods`;
        lines.push(`unused: ${pair}: no call from ${pods} read, in ${age(caller.seconds)}`);
      } else if (isWholeCluster(scope)) {
        lines.push(
          isWildcard(from)
            ? `unused: ${pair}: no call from any pod read`
            : `unknown: ${pair}: the caller has no running pod here; it may be a Job, a machine, or gone`,
        );
      }
    }
  }
  return lines.sort();
}

/** `knownNames` are all that the cluster runs or has run, with or without pods. */
export function blindSpots({ survey, scope, names }: Evidence, knownNames: string[]): string[] {
  const byAge = [...survey.callers].sort(([, a], [, b]) => a.seconds - b.seconds);
  const [youngest, oldest] = [byAge[0], byAge.at(-1)].map(
    (each) => each && `${age(each[1].seconds)} for ${names.of(each[0])}`,
  );
  const span = youngest === oldest ? youngest : `between ${youngest} and ${oldest}`;
  const absent = isWholeCluster(scope) ? knownNames.filter((name) => !survey.callers.has(name)) : [];
  const queries = survey.edges.filter(({ isQuery }) => isQuery);
  return [
    ...(span ? [`a proxy's counters begin when it starts, and go back ${span}; rarer calls were not seen`] : []),
    'not seen either: calls by pods that have ended, such as those of Jobs, and by machines, other clusters and peers',
    ...(absent.length > 0
      ? [
          `calls from and to these may be missing, as no pod of theirs was read: ${absent
            .map((name) => names.of(name))
            .sort()
            .join(', ')}`,
        ]
      : []),
    ...(isWholeCluster(scope)
      ? []
      : ['only some callers were read; give --all-namespaces and no --selector before you turn on default deny']),
    ...queries.map(
      ({ from, to }) => `${names.of(from)} calls the prepared query ${to}; allow the services that it leads to`,
    ),
  ];
}

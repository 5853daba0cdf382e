import { quote } from '../../runtime/errors.ts';
import { CONSUL_PREFIX } from '../keys.ts';
import type { NameScope } from '../namespaces/names.ts';
import { type NearNames, nearMiss } from '../namespaces/near-names.ts';
import { metaKeysIn, type ResourceLookup, type Subset, subsetsOfName, targetsOf } from './mentions.ts';
import type { ConfigResource } from './resource.ts';
import type { Problem } from './problem.ts';
import { inShortNames } from './translation.ts';

/** The reasons of the condition `Unmatched`, the gravest first. */
const REASONS = ['NearMiss', 'EmptySubset', 'NothingYet'] as const;
const MAX_SHOWN = 5;

export interface Mismatch {
  reason: (typeof REASONS)[number];
  message: string;
}

/** A resource is often applied before its pods are, so `NothingYet` deserves no warning. */
export const isLikelyMistake = ({ reason }: Problem): boolean => reason !== 'NothingYet';

/** `api-v2` beside `api-v1` is the next version, and no typo. */
const differsInDigitsOnly = (a: string, b: string): boolean => a.replace(/\d+/g, '0') === b.replace(/\d+/g, '0');

function listed(texts: string[]): string {
  const sorted = [...new Set(texts)].sort();
  return (
    sorted
      .slice(0, MAX_SHOWN)
      .map((text) => quote(text))
      .join(', ') + (sorted.length > MAX_SHOWN ? ' and others' : '')
  );
}

export function unknownName(name: string, { entryName }: ConfigResource, names: NearNames): Mismatch {
  const cause = `no pod or instance has the name ${quote(name)}`;
  const near = names.spellingOf(name);
  if (near && !differsInDigitsOnly(name, near)) {
    return { reason: 'NearMiss', message: `${cause}; did you mean ${quote(near)}?` };
  }
  // A resource cannot be about another namespace's name, but it can refer to one.
  const namesake = name !== entryName && names.namesakeOf(name);
  const hint = namesake ? `; for ${quote(namesake)}, give its namespace` : '';
  return { reason: 'NothingYet', message: `${cause} yet${hint}` };
}

/** `metas` are those of all the name's instances, none of which passes the filter. */
export function emptySubset({ name, filter }: Subset, metas: Record<string, string>[], isCalled: boolean): Mismatch {
  const cause = `no instance is in the subset ${quote(name)}${isCalled ? ', so the calls that go to it fail' : ''}`;
  const present = [...new Set(metas.flatMap((meta) => Object.keys(meta)))];
  const keys = metaKeysIn(filter);
  const absent = keys.find((key) => !present.includes(key));
  if (absent !== undefined) {
    const near = nearMiss(absent, present);
    const remedy = near
      ? `did you mean ${quote(near)}?`
      : `annotate its pods with ${CONSUL_PREFIX}service-meta-${absent}, as only their version labels become meta`;
    return {
      reason: near ? 'NearMiss' : 'EmptySubset',
      message: `${cause}: none has the meta key ${quote(absent)}; ${remedy}`,
    };
  }
  const found = keys.map((key) => `${key} ${listed(metas.flatMap((meta) => meta[key] ?? []))}`);
  const message =
    found.length > 0 ? `${cause}: the instances have ${found.join(', and ')}` : `${cause}: check its filter`;
  return { reason: isCalled ? 'EmptySubset' : 'NothingYet', message };
}

/** Consul refuses a resource that sends calls to a subset that is not defined, but does not say which may be meant. */
export function misspeltSubsets(resource: ConfigResource, resourceAt: ResourceLookup): Mismatch[] {
  const withThis: ResourceLookup = (key) => (key === resource.key ? resource : resourceAt(key));
  return targetsOf(resource).flatMap(({ name, subset }): Mismatch[] => {
    const defined = subsetsOfName(name, withThis)?.map((each) => each.name) ?? [];
    if (subset === undefined || defined.length === 0 || defined.includes(subset)) return [];
    const near = nearMiss(subset, defined);
    const hint =
      near && !differsInDigitsOnly(subset, near) ? `did you mean ${quote(near)}?` : `it has ${listed(defined)}`;
    return [
      { reason: 'NearMiss', message: `the ServiceResolver of ${quote(name)} has no subset ${quote(subset)}; ${hint}` },
    ];
  });
}

/** The mismatches as one, under the gravest reason. Undefined if there is none. */
export function unmatchedProblem(mismatches: Mismatch[], scope: NameScope): Problem | undefined {
  const sorted = mismatches.toSorted((a, b) => REASONS.indexOf(a.reason) - REASONS.indexOf(b.reason));
  if (!sorted[0]) return undefined;
  const messages = [...new Set(sorted.map(({ message }) => message))];
  const rest = messages.length > MAX_SHOWN ? [`${messages.length - MAX_SHOWN} more match nothing`] : [];
  const message = [...messages.slice(0, MAX_SHOWN), ...rest].join('. Also, ').replaceAll('?.', '?');
  return { reason: sorted[0].reason, message: inShortNames(message, scope) };
}

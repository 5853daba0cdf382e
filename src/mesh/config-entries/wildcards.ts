import { type ConsulNamespaces, namespacedNameOf } from '../namespaces/names.ts';
import { isObject } from '../values/json.ts';
import { textIn, withFields } from './references.ts';
import { valuesAt } from './spec-fields.ts';
import { namespaceOfWildcard, wildcardOf } from './translation.ts';

/** Spells out the intentions that are about a whole namespace, as Community Edition knows only names and its own `*`. */

/** One caller of an intention, with its name in Consul. */
export type Source = Record<string, unknown>;

/** The description of each source that nobody wrote. By it they are told from the others when an entry is read back. */
export const ADDED_SOURCE = 'Added by consul-injector';

const isAdded = (source: Source): boolean => textIn(source, 'description') === ADDED_SOURCE;
export const nameOfSource = (source: Source): string => textIn(source, 'name') ?? '';
export const sourcesIn = (specOrEntry: unknown): Source[] => valuesAt(specOrEntry, 'sources').filter(isObject);
export const writtenSourcesIn = (specOrEntry: unknown): Source[] =>
  sourcesIn(specOrEntry).filter((source) => !isAdded(source));

/** Whether an entry has sources that must follow the names of a namespace, or that once did. */
export function followsNames(entry: unknown): boolean {
  return sourcesIn(entry).some((source) => isAdded(source) || namespaceOfWildcard(nameOfSource(source)));
}

export interface MeshNames {
  consulNamespaces: ConsulNamespaces;
  /** The names in Consul that a namespace has. */
  namesIn(namespace: string): Iterable<string>;
  /** The flat name under which pods of this name still run, from before namespaces were turned on. */
  formerNameOf(name: string): string | undefined;
}

const peerOf = (source: Source): string => textIn(source, 'peer') ?? '';
const keyOf = (peer: string, name: string): string => `${peer}/${name}`;
/** By peer and name. Two lists are compared in this form, as Consul sorts an entry's sources. */
export const byCaller = (sources: Source[]): Map<string, Source> =>
  new Map(sources.map((source) => [keyOf(peerOf(source), nameOfSource(source)), source]));

/**
 * The sources of one destination's entry: its `own`, and after them those that it needs to act on the wildcards among
 * them and among `inherited`, the sources of its namespace's `*`. As in Consul Enterprise, any source of its own counts
 * before an inherited one, and within each list a name counts before its namespace, and that before all namespaces.
 */
export function expandSources(own: Source[], inherited: Source[], names: MeshNames): Source[] {
  const [ownByKey, inheritedByKey] = [byCaller(own), byCaller(inherited)];
  const added = new Map<string, Source>();
  function add(peer: string, name: string, decidedBy: Source | undefined): void {
    const key = keyOf(peer, name);
    // Consul's own `*` reaches the name with no help.
    if (!decidedBy || (nameOfSource(decidedBy) === '*' && name !== '*') || ownByKey.has(key) || added.has(key)) return;
    added.set(key, withFields(decidedBy, { name, description: ADDED_SOURCE }));
  }
  function deciding(peer: string, name: string): Source | undefined {
    const { namespace } = namespacedNameOf(name, names.consulNamespaces);
    const keys = (peer || name === '*' ? [name, '*'] : [name, wildcardOf(namespace), '*']).map((each) =>
      keyOf(peer, each),
    );
    return [ownByKey, inheritedByKey].flatMap((sources) => keys.map((key) => sources.get(key))).find(Boolean);
  }

  const callers = [...own, ...inherited].flatMap((source) => {
    const [peer, name] = [peerOf(source), nameOfSource(source)];
    const namespace = peer ? undefined : namespaceOfWildcard(name);
    return (namespace ? [...names.namesIn(namespace)].sort() : [name]).map((each) => ({ peer, name: each }));
  });
  // Former names go first. As flat names they would otherwise be judged as the injector's namespace's.
  for (const { peer, name } of callers) {
    const formerName = peer ? undefined : names.formerNameOf(name);
    if (formerName) add(peer, formerName, deciding(peer, name));
  }
  for (const { peer, name } of callers) add(peer, name, deciding(peer, name));
  return [...own, ...added.values()];
}

/**
 * The sources for the pods of a destination that still have its flat name: the `present` ones, and the callers that
 * the same spec gave with `flat` names. A wildcard of one namespace has no flat form, and is there already.
 */
export function bridgedSources(present: Source[], flat: Source[]): Source[] {
  const real = present.filter((source) => !namespaceOfWildcard(nameOfSource(source)));
  const kept = flat.filter((source) => textIn(source, 'namespace') === undefined);
  return [...new Map([...byCaller(kept), ...byCaller(real)]).values()];
}

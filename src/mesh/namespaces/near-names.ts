import { closest, distance } from 'fastest-levenshtein';
import { groupBy } from '../../runtime/group-by.ts';
import { PROXY_SUFFIX } from '../catalog/names.ts';
import { type ConsulNamespaces, type NamespacedName, namespacedNameOf } from './names.ts';

const MAX_TYPOS = 2;

/** The candidate that `name` is likely a misspelling of. */
export function nearMiss(name: string, candidates: string[]): string | undefined {
  const others = candidates.filter((other) => other !== name && Math.abs(other.length - name.length) <= MAX_TYPOS);
  if (others.length === 0) return undefined;
  const best = closest(name, others);
  // Any two very short names are within a few edits of each other.
  return distance(name, best) <= Math.min(MAX_TYPOS, name.length / 2) ? best : undefined;
}

type Candidate = NamespacedName & { consulName: string };

/** Finds, among names in Consul, the one that may have been meant by a name that is not there. */
export class NearNames {
  readonly #namespaces: ConsulNamespaces | undefined;
  readonly #byNamespace: Map<string, Candidate[]>;
  readonly #byShortName: Map<string, Candidate[]>;

  constructor(consulNames: Iterable<string>, namespaces: ConsulNamespaces | undefined) {
    this.#namespaces = namespaces;
    // Nobody means to call a proxy by its own name.
    const candidates = [...consulNames].filter((name) => !name.endsWith(PROXY_SUFFIX)).map((name) => this.#split(name));
    this.#byNamespace = groupBy(candidates, ({ namespace }) => namespace);
    this.#byShortName = groupBy(candidates, ({ name }) => name);
  }

  /** The same short name in another namespace. */
  namesakeOf(consulName: string): string | undefined {
    return this.#byShortName.get(this.#split(consulName).name)?.find((each) => each.consulName !== consulName)
      ?.consulName;
  }

  /** A near miss in the same namespace. */
  spellingOf(consulName: string): string | undefined {
    const { name, namespace } = this.#split(consulName);
    const neighbours = this.#byNamespace.get(namespace) ?? [];
    const near = nearMiss(
      name,
      neighbours.map((each) => each.name),
    );
    return near && this.#byShortName.get(near)?.find((each) => each.namespace === namespace)?.consulName;
  }

  #split(consulName: string): Candidate {
    const split = this.#namespaces
      ? namespacedNameOf(consulName, this.#namespaces)
      : { name: consulName, namespace: '' };
    return { ...split, consulName };
  }
}

import { closest, distance } from 'fastest-levenshtein';
import type { ConsulClient } from '../consul/client.ts';
import { hiddenByAcls } from '../consul/catalog.ts';
import { PROXY_SUFFIX } from '../mesh/catalog/names.ts';
import type { NameSpelling } from './name-spelling.ts';

const MAX_TYPOS = 2;

/** The candidate that `name` is likely a misspelling of. */
export function nearMiss(name: string, candidates: string[]): string | undefined {
  const others = candidates.filter((other) => other !== name && Math.abs(other.length - name.length) <= MAX_TYPOS);
  if (others.length === 0) return undefined;
  const best = closest(name, others);
  // Any two very short names are within a few edits of each other.
  return distance(name, best) <= Math.min(MAX_TYPOS, name.length / 2) ? best : undefined;
}

/** The names in Consul's catalog. */
export async function catalogNames(consul: ConsulClient, signal: AbortSignal): Promise<string[]> {
  const { body, filtered } = await consul.request<object>({ method: 'GET', path: '/v1/catalog/services' }, signal);
  if (filtered) throw hiddenByAcls();
  return Object.keys(body);
}

/** The name in Consul that may have been meant: the same in another namespace, or a near miss in the same. */
export function nearService(names: NameSpelling, consulName: string, catalog: string[]): string | undefined {
  const wanted = names.split(consulName);
  // Nobody means to call a proxy by its own name.
  const others = catalog
    .filter((other) => other !== consulName && !other.endsWith(PROXY_SUFFIX))
    .map((other) => ({ ...names.split(other), consulName: other }));
  const neighbours = others.filter(({ namespace }) => namespace === wanted.namespace);
  const near = nearMiss(
    wanted.name,
    neighbours.map(({ name }) => name),
  );
  return (others.find(({ name }) => name === wanted.name) ?? neighbours.find(({ name }) => name === near))?.consulName;
}

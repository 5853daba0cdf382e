export function addTo<K, V>(index: Map<K, Set<V>>, key: K, value: V): void {
  index.set(key, (index.get(key) ?? new Set<V>()).add(value));
}

/** A key goes with its last value, so that the index does not grow for ever. */
export function removeFrom<K, V>(index: Map<K, Set<V>>, key: K, value: V): void {
  index.get(key)?.delete(value);
  if (index.get(key)?.size === 0) index.delete(key);
}

/** A cache that starts afresh whenever it is full. Those who get a value must not change it. */
export class RecentValues<K, V> {
  readonly #most: number;
  #values = new Map<K, V>();

  constructor(most: number) {
    this.#most = most;
  }

  get(key: K): V | undefined {
    return this.#values.get(key);
  }

  set(key: K, value: V): V {
    // Not `clear`, which links the old table to the next: every value would then last until a full collection.
    if (this.#values.size >= this.#most && !this.#values.has(key)) this.#values = new Map();
    this.#values.set(key, value);
    return value;
  }

  obtain(key: K, make: () => V): V {
    return this.get(key) ?? this.set(key, make());
  }
}

/** Remembers the values last made, by the text that each was made from. Those who get a value must not change it. */
export class RecentValues<V> {
  readonly #most: number;
  readonly #values = new Map<string, V>();

  constructor(most: number) {
    this.#most = most;
  }

  get(source: string, make: () => V): V {
    const known = this.#values.get(source);
    if (known !== undefined) return known;
    const value = make();
    if (this.#values.size >= this.#most) this.#values.clear();
    this.#values.set(source, value);
    return value;
  }
}

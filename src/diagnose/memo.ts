/** Remembers the answer to each question, or its failure, for as long as a command runs. */
export class Memo {
  readonly #answers = new Map<string, Promise<unknown>>();

  /** Questions are the same if their JSON is. */
  once<T>(question: unknown[], ask: () => Promise<T>): Promise<T> {
    const key = JSON.stringify(question);
    if (!this.#answers.has(key)) this.#answers.set(key, ask());
    return this.#answers.get(key) as Promise<T>;
  }
}

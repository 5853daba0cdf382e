import { quote } from '../runtime/errors.ts';
import { type Allowance, BadInput, checkNesting } from './limits.ts';
import type { Value } from './value.ts';

export const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?$/;
const WORD = /[\w.+-]*/y;

/** Reads values one after another. `JSON.parse` gives no lines, rounds big integers and takes only one. */
export class JsonReader {
  readonly #text: string;
  readonly #allowance: Allowance;
  readonly #keeps: boolean;
  offset = 0;
  line = 1;

  /** Unless it `keeps` them, it only counts what is in maps and lists, and gives them empty. */
  constructor(text: string, allowance: Allowance, { keeps = true } = {}) {
    this.#keeps = keeps;
    this.#text = text;
    this.#allowance = allowance;
  }

  /** Skips blanks and gives the next character, or undefined at the end. */
  peek(): string | undefined {
    for (; ; this.offset++) {
      const char = this.#text[this.offset];
      if (char === '\n') this.line++;
      else if (char !== ' ' && char !== '\t' && char !== '\r' && char !== '\uFEFF') return char;
    }
  }

  read(depth = 0): Value {
    const char = this.peek();
    const { line } = this;
    checkNesting(depth, line);
    this.#allowance.spend('values', 1, line);
    if (char === '"') return { kind: 'scalar', line, data: this.#string() };
    if (this.#accept('[')) {
      const items: Value[] = [];
      this.#until(']', () => {
        const item = this.read(depth + 1);
        if (this.#keeps) items.push(item);
      });
      return { kind: 'list', line, items };
    }
    if (!this.#accept('{')) return this.#word();
    const entries = new Map<string, Value>();
    this.#until('}', () => {
      const key = this.peek() === '"' ? this.#string() : this.#refuse('a key in double quotes');
      if (!this.#accept(':')) this.#refuse('":"');
      const value = this.read(depth + 1);
      if (this.#keeps) entries.set(key, value);
    });
    return { kind: 'map', line, entries };
  }

  #accept(char: string): boolean {
    if (this.peek() !== char) return false;
    this.offset++;
    return true;
  }

  #until(close: string, readItem: () => unknown): void {
    if (this.#accept(close)) return;
    do readItem();
    while (this.#accept(','));
    if (!this.#accept(close)) this.#refuse(`"," or "${close}"`);
  }

  #string(): string {
    let end = this.offset + 1;
    while (end < this.#text.length && this.#text[end] !== '"') end += this.#text[end] === '\\' ? 2 : 1;
    try {
      const data: string = JSON.parse(this.#text.slice(this.offset, end + 1));
      this.offset = end + 1;
      return data;
    } catch {
      throw new BadInput(
        'this is not valid JSON: a string is not closed on its line, or has a wrong escape',
        this.line,
      );
    }
  }

  #word(): Value {
    WORD.lastIndex = this.offset;
    const spelling = WORD.exec(this.#text)?.[0] ?? '';
    if (!JSON_NUMBER.test(spelling) && !['true', 'false', 'null'].includes(spelling)) this.#refuse('a value');
    this.offset += spelling.length;
    return { kind: 'scalar', line: this.line, data: JSON.parse(spelling), spelling };
  }

  #refuse(expected: string): never {
    const char = this.peek();
    throw new BadInput(
      `this is not valid JSON: expected ${expected}, found ${char ? quote(char) : 'the end'}`,
      this.line,
    );
  }
}

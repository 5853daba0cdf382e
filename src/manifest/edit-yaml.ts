import { InputError, LimitError, MAX_YAML_TOKENS, Quota } from './limits.ts';
import { type ParsedYaml, parseYaml } from './parse-yaml.ts';
import { abridged, applyChanges, type Change } from './patch-value.ts';
import { pairsOf, readYaml, type YamlEntry, type YamlNode } from './read-yaml.ts';
import { haveSameData, type ListValue, type MapValue, originOf, sizeOf, type Value } from './value.ts';
import { type Layout, newLine, writeAfter, writeEntry, writeFlow } from './write-yaml.ts';
import { commentsIn, countYamlValues, type Token } from './yaml-tokens.ts';

/** An entry as it will be written. A new entry has no `original`, and a removed entry has no `text`. */
interface EditedEntry {
  original?: YamlEntry;
  text?: string;
}

const FIRST_LIST = /^([ -]*)\w+:\n( *)- /m;

/**
 * Changes a document's text only where its data changes. Printing the parsed document again would refold its
 * scalars, move its comments and change its indentation.
 */
class YamlEditor {
  readonly #parsed: ParsedYaml;
  /** What each anchor stands for in the new text so far. An alias whose meaning would change is written out. */
  readonly #anchors = new Map<string, Value>();
  #comments?: Token[];

  constructor(parsed: ParsedYaml) {
    this.#parsed = parsed;
  }

  /** The new text for an entry's value, from `valueStart` to `end`. */
  edit(entry: YamlEntry, wanted: Value, layout: Layout): string {
    const { node, valueStart, end } = entry;
    const isEditable = node.entries?.length && sizeOf(wanted) > 0 && originOf(wanted) === node.value;
    const isUnchanged = wanted === (node.alias ? this.#anchors.get(node.alias) : node.value);
    if (!isEditable && !isUnchanged) return this.#replace(entry, wanted, layout);
    const text = isEditable ? this.#editCollection(entry, wanted, layout) : this.#slice(valueStart, end);
    if (node.anchor) this.#anchors.set(node.anchor, wanted);
    return text;
  }

  #slice(start: number, end: number): string {
    return this.#parsed.text.slice(start, end);
  }

  /** The comments in text that is removed, each on its own line. `mayShareLine` leaves one on the line of `start`. */
  #commentsBetween(start: number, end: number, { column, inFlow }: Layout, mayShareLine: boolean): string {
    if (!this.#slice(start, end).includes('#')) return '';
    const lineBreak = newLine(inFlow ? column + 2 : column);
    this.#comments ??= commentsIn(this.#parsed.text);
    const comments = this.#comments
      .filter(({ offset }) => offset >= start && offset < end)
      .map(({ offset, text }) => {
        const before = this.#slice(start, offset);
        const blanks = before.slice(before.trimEnd().length) || ' ';
        return (mayShareLine && !before.includes('\n') ? blanks : lineBreak) + text;
      });
    return comments.join('') + (inFlow && comments.length > 0 ? lineBreak : '');
  }

  #replace({ key, valueStart, end }: YamlEntry, wanted: Value, layout: Layout): string {
    const comments = this.#commentsBetween(valueStart, end, layout, true);
    if (!layout.inFlow) return writeAfter(key ? ':' : '-', wanted, layout, comments);
    const afterKey = this.#parsed.text[valueStart - 1] === ':' ? ' ' : ': ';
    return (key ? afterKey : '') + writeFlow(wanted) + comments;
  }

  #editCollection({ node, valueStart, end }: YamlEntry, wanted: Value, outer: Layout): string {
    const { entries = [] } = node;
    const [first, last] = [entries[0], entries.at(-1)];
    if (!first || !last || wanted.kind === 'scalar') return this.#slice(valueStart, end);
    const layout = node.isFlow
      ? { ...outer, inFlow: true }
      : { ...outer, column: first.start - this.#slice(0, first.start).lastIndexOf('\n') - 1 };
    const edited =
      wanted.kind === 'map' ? this.#editMap(entries, wanted, layout) : this.#editList(entries, wanted, layout);
    return this.#slice(valueStart, first.gapStart) + this.#join(edited, entries, layout) + this.#slice(last.end, end);
  }

  #keep(original: YamlEntry, wanted: Value, layout: Layout): EditedEntry {
    return { original, text: this.#slice(original.start, original.valueStart) + this.edit(original, wanted, layout) };
  }

  #editList(entries: YamlEntry[], { items }: ListValue, layout: Layout): EditedEntry[] {
    // Aliases of one anchor share a value, so a value may have several entries.
    const unused = new Map<Value, YamlEntry[]>();
    for (const entry of entries.toReversed()) {
      if (!unused.get(entry.node.value)?.push(entry)) unused.set(entry.node.value, [entry]);
    }
    const edited = items.map((item) => {
      const original = unused.get(originOf(item))?.pop();
      return original ? this.#keep(original, item, layout) : { text: writeEntry(undefined, item, layout) };
    });
    const removed = [...unused.values()].flat().toSorted((a, b) => a.start - b.start);
    return [...removed.map((original) => ({ original })), ...edited];
  }

  #hasStaleAlias({ alias, value, entries }: YamlNode): boolean {
    if (alias) return this.#anchors.get(alias) !== value;
    return value.kind === 'list' && (entries ?? []).some(({ node }) => this.#hasStaleAlias(node));
  }

  #editMap(entries: YamlEntry[], wanted: MapValue, layout: Layout): EditedEntry[] {
    const before = originOf(wanted) as MapValue;
    const lastEntryWith = new Map(entries.flatMap((entry) => pairsOf(entry).map(([key]) => [key, entry] as const)));
    const unwritten = new Map(wanted.entries);
    const write = (key: string): EditedEntry[] => {
      const value = unwritten.get(key);
      return value && unwritten.delete(key) ? [{ text: writeEntry(key, value, layout) }] : [];
    };
    const edited = entries.flatMap((original): EditedEntry[] => {
      const keys = pairsOf(original).map(([key]) => key);
      const effectiveKeys = keys.filter((key) => lastEntryWith.get(key) === original);
      const isMerge = original.key?.isMergeKey;
      if (keys.some((key) => !wanted.entries.has(key)) || (isMerge && this.#hasStaleAlias(original.node))) {
        return [{ original }, ...effectiveKeys.flatMap(write)];
      }
      // A merged value that changes is overridden by a new entry at the end of the map.
      for (const key of effectiveKeys) {
        if (!isMerge || wanted.entries.get(key) === before.entries.get(key)) unwritten.delete(key);
      }
      const value = isMerge || effectiveKeys[0] === undefined ? undefined : wanted.entries.get(effectiveKeys[0]);
      return [this.#keep(original, value ?? original.node.value, layout)];
    });
    return [...edited, ...[...unwritten.keys()].flatMap(write)];
  }

  /** The blanks and comments before an entry, without the comma that separates it from the entry before. */
  #gapBefore(entry: YamlEntry | undefined): string {
    return entry ? this.#slice(entry.gapStart, entry.start).replace(/(#.*)|,/g, '$1') : '';
  }

  /** An entry keeps the gap before it, unless it is new or changes places and its gap is plain indentation. */
  #join(edited: EditedEntry[], entries: YamlEntry[], layout: Layout): string {
    const lastLine = (gap: string): string => gap.slice(Math.max(gap.lastIndexOf('\n'), 0));
    const firstGap = lastLine(this.#gapBefore(entries[0]));
    const usualGap = layout.inFlow ? lastLine(this.#gapBefore(entries.at(-1))) || ' ' : newLine(layout.column);
    let joined = '';
    let isFirst = true;
    for (const { original, text } of edited) {
      if (text === undefined) {
        if (original) joined += this.#commentsBetween(original.gapStart, original.end, layout, false);
        continue;
      }
      let gap = this.#gapBefore(original);
      const keepsPlace = original && isFirst === (original === entries[0]) && (joined === '') === isFirst;
      const hasCommentOrBlankLine = gap.includes('#') || gap.indexOf('\n') !== gap.lastIndexOf('\n');
      if (!keepsPlace && !hasCommentOrBlankLine) gap = joined === '' ? firstGap : usualGap;
      joined += (layout.inFlow && !isFirst ? ',' : '') + gap + text;
      isFirst = false;
    }
    return joined;
  }
}

/** Gives the document's text with any changes made, and the data that this text should hold. */
function rewriter(source: string): (changes: Change[]) => { text: string; wanted: Value } {
  const parsed = parseYaml(source, 1);
  const node = readYaml(parsed, new Quota());
  const whole = { node, gapStart: 0, start: 0, valueStart: 0, end: parsed.text.length };
  const [, beforeKey = '', beforeDash = ''] = FIRST_LIST.exec(parsed.text) ?? [];
  const layout = { column: 0, inFlow: false, indentsLists: beforeDash.length > beforeKey.length };
  return (changes) => {
    const wanted = applyChanges(node.value, changes);
    return { wanted, text: new YamlEditor(parsed).edit(whole, wanted, layout) };
  };
}

/** The text with all the changes, and a trial of it that has only the ends of each new value. */
function rewrite(source: string, changes: Change[]): { text: string; trial: { text: string; wanted: Value } } {
  const withChanges = rewriter(source);
  return { text: withChanges(changes).text, trial: withChanges(changes.map(abridged)) };
}

/**
 * The document with its changes made. A trial is read back, so that a layout we mishandle never becomes wrong data.
 * A new value meets the user's layout only at its two ends, and reading all our containers back would take most of a run.
 */
export function editYaml(source: string, line: number, changes: Change[]): string {
  const { text, trial } = rewrite(source, changes);
  try {
    // No character counts as more than two tokens.
    if (2 * text.length > MAX_YAML_TOKENS) countYamlValues(text, 1, new Quota());
    if (haveSameData(trial.wanted, readYaml(parseYaml(trial.text, 1), new Quota()).value)) {
      // `replaceAll` would give a string of many small pieces, which takes several times the memory.
      return text.split('\n').join(/\r\n?|\n/.exec(source)?.[0] ?? '\n');
    }
  } catch (error) {
    if (error instanceof LimitError) throw new LimitError(`once changed, ${error.message}`, line);
    if (!(error instanceof InputError)) throw error;
  }
  throw new InputError('this document is laid out in a way that cannot be changed in place; use --output json', line);
}

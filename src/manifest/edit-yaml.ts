import { isAlias, isScalar, isSeq, type ParsedNode } from 'yaml';
import { Allowance, BadInput, OverLimit } from './limits.ts';
import { applyChanges, type Change } from './patch-value.ts';
import { isMergeKey, keyText, mergedMaps, type ParsedYaml, parseYaml, readYaml } from './read-yaml.ts';
import { haveSameData, type ListValue, type MapValue, originOf, sizeOf, type Value } from './value.ts';
import { newLine, type Place, writeAfter, writeEntry, writeFlow } from './write-yaml.ts';
import { type Collection, columnAt, type EntrySpan, entrySpans } from './yaml-layout.ts';

/** An entry as it will be written. One that is new has no span, and one that goes has no text. */
interface Piece {
  span?: EntrySpan;
  text?: string;
}

const FIRST_LIST = /^([ -]*)\w+:\n( *)- /m;
const NOTHING: Value = { kind: 'scalar', data: null };

/**
 * Changes a document's text only where its data changes. Printing the parsed document again would refold its
 * scalars, move its comments and change its indentation.
 */
class YamlEditor {
  readonly #parsed: ParsedYaml;
  readonly #values: Map<ParsedNode, Value>;
  /** What each anchor stands for in the text written so far. An alias that would now mean something else is written out. */
  readonly #anchors = new Map<string, Value>();

  constructor(parsed: ParsedYaml, values: Map<ParsedNode, Value>) {
    this.#parsed = parsed;
    this.#values = values;
  }

  /** The new text from `valueStart` to `end`. */
  edit(span: EntrySpan, wanted: Value, place: Place): string {
    const { node, valueStart, end } = span;
    const isSame = wanted === (isAlias(node) ? this.#anchors.get(node.source) : this.#valueOf(node));
    let text = isSame ? this.#slice(valueStart, end) : undefined;
    if (node && !isAlias(node)) {
      // A lone pair in a flow list, as in `[a: b]`, has no braces to add to.
      const isEditable = !isScalar(node) && (node as Collection).marks && node.items.length > 0 && sizeOf(wanted) > 0;
      if (isEditable && originOf(wanted) === this.#valueOf(node))
        text = this.#editCollection(span, node, wanted, place);
      if (node.anchor && text !== undefined) this.#anchors.set(node.anchor, wanted);
    }
    return text ?? this.#replace(span, wanted, place);
  }

  #valueOf(node: ParsedNode | null | undefined): Value {
    return (node && this.#values.get(node)) ?? NOTHING;
  }

  #slice(start: number, end: number): string {
    return this.#parsed.text.slice(start, end);
  }

  /** The comments of a stretch that goes, each on a line of its own but for one on the line of `start`. */
  #rescueComments(start: number, end: number, { column, inFlow }: Place, mayShareLine: boolean): string {
    if (!this.#slice(start, end).includes('#')) return '';
    const lineBreak = newLine(inFlow ? column + 2 : column);
    const comments = this.#parsed.comments
      .filter(({ offset }) => offset >= start && offset < end)
      .map(({ offset, text }) => {
        const before = this.#slice(start, offset);
        const blanks = before.slice(before.trimEnd().length) || ' ';
        return (mayShareLine && !before.includes('\n') ? blanks : lineBreak) + text;
      });
    return comments.join('') + (inFlow && comments.length > 0 ? lineBreak : '');
  }

  #replace({ key, node, valueStart, end }: EntrySpan, wanted: Value, place: Place): string {
    const comments = this.#rescueComments(valueStart, end, place, true);
    if (!place.inFlow) return writeAfter(key ? ':' : '-', wanted, place, comments);
    return (key ? (node ? ' ' : ': ') : '') + writeFlow(wanted) + comments;
  }

  #editCollection({ valueStart, end }: EntrySpan, node: Collection, wanted: Value, outer: Place): string {
    const spans = entrySpans(this.#parsed.text, node, valueStart);
    const [first, last] = [spans[0], spans.at(-1)];
    if (!first || !last || wanted.kind === 'scalar') return this.#slice(valueStart, end);
    const place = node.flow
      ? { ...outer, inFlow: true }
      : { ...outer, column: columnAt(this.#parsed.text, first.start) };
    const pieces =
      wanted.kind === 'map' ? this.#mapPieces(spans, wanted, place) : this.#listPieces(spans, wanted, place);
    return this.#slice(valueStart, first.gapStart) + this.#join(pieces, spans, place) + this.#slice(last.end, end);
  }

  #kept(span: EntrySpan, wanted: Value, place: Place): Piece {
    return { span, text: this.#slice(span.start, span.valueStart) + this.edit(span, wanted, place) };
  }

  #listPieces(spans: EntrySpan[], { items }: ListValue, place: Place): Piece[] {
    const unused = new Map<Value, EntrySpan[]>();
    for (const span of spans.toReversed()) {
      const value = this.#valueOf(span.node);
      if (!unused.get(value)?.push(span)) unused.set(value, [span]);
    }
    const matches = items.map((item) => unused.get(originOf(item))?.pop());
    const gone = new Set([...unused.values()].flat());
    return [
      ...spans.filter((span) => gone.has(span)).map((span) => ({ span })),
      ...items.map((item, index) => {
        const span = matches[index];
        return span ? this.#kept(span, item, place) : { text: writeEntry(undefined, item, place) };
      }),
    ];
  }

  #keysOf({ key, node }: EntrySpan): string[] {
    if (!key || !isMergeKey(key)) return [keyText(this.#valueOf(key))];
    return [...new Set(mergedMaps(this.#valueOf(node)).flatMap(({ entries }) => [...entries.keys()]))];
  }

  #hasStaleAlias(node: ParsedNode | null): boolean {
    if (isSeq(node)) return node.items.some((item) => this.#hasStaleAlias(item));
    return isAlias(node) && this.#anchors.get(node.source) !== this.#valueOf(node);
  }

  #mapPieces(spans: EntrySpan[], wanted: MapValue, place: Place): Piece[] {
    const before = (wanted.origin ?? wanted) as MapValue;
    const giver = new Map(spans.flatMap((span) => this.#keysOf(span).map((key) => [key, span] as const)));
    const unwritten = new Map(wanted.entries);
    const write = (key: string): Piece[] => {
      const value = unwritten.get(key);
      return value && unwritten.delete(key) ? [{ text: writeEntry(key, value, place) }] : [];
    };
    const pieces = spans.flatMap((span): Piece[] => {
      const keys = this.#keysOf(span);
      const given = keys.filter((key) => giver.get(key) === span);
      const isMerge = span.key !== undefined && isMergeKey(span.key);
      if (keys.some((key) => !wanted.entries.has(key)) || (isMerge && this.#hasStaleAlias(span.node))) {
        return [{ span }, ...given.flatMap(write)];
      }
      // A merged value that changes stays unwritten here, and is overridden at the end.
      for (const key of given)
        if (!isMerge || wanted.entries.get(key) === before.entries.get(key)) unwritten.delete(key);
      const value = isMerge || given[0] === undefined ? undefined : wanted.entries.get(given[0]);
      return [this.#kept(span, value ?? this.#valueOf(span.node), place)];
    });
    return [...pieces, ...[...unwritten.keys()].flatMap(write)];
  }

  #gapBefore(span: EntrySpan | undefined): string {
    // The comma is the only one outside a comment.
    return span ? this.#slice(span.gapStart, span.start).replace(/(#.*)|,/g, '$1') : '';
  }

  #join(pieces: Piece[], spans: EntrySpan[], place: Place): string {
    const lastLine = (gap: string): string => gap.slice(Math.max(gap.lastIndexOf('\n'), 0));
    const opening = lastLine(this.#gapBefore(spans[0]));
    const usual = place.inFlow ? lastLine(this.#gapBefore(spans.at(-1))) || ' ' : newLine(place.column);
    let joined = '';
    let isFirst = true;
    for (const { span, text } of pieces) {
      if (text === undefined) {
        if (span) joined += this.#rescueComments(span.gapStart, span.end, place, false);
        continue;
      }
      let gap = this.#gapBefore(span);
      const keepsPlace = span !== undefined && isFirst === (span === spans[0]) && (joined === '') === isFirst;
      const holdsMore = gap.includes('#') || gap.indexOf('\n') !== gap.lastIndexOf('\n');
      if (!keepsPlace && !holdsMore) gap = joined === '' ? opening : usual;
      joined += (place.inFlow && !isFirst ? ',' : '') + gap + text;
      isFirst = false;
    }
    return joined;
  }
}

function rewrite(source: string, changes: Change[]): { text: string; wanted: Value } {
  const parsed = parseYaml(source, 1, { forEditing: true });
  const values = new Map<ParsedNode, Value>();
  const wanted = applyChanges(readYaml(parsed, new Allowance(), values), changes);
  const whole = { node: parsed.contents, gapStart: 0, start: 0, valueStart: 0, end: parsed.text.length };
  const [, beforeKey = '', beforeDash = ''] = FIRST_LIST.exec(parsed.text) ?? [];
  const indentsLists = beforeDash.length > beforeKey.length;
  return {
    wanted,
    text: new YamlEditor(parsed, values).edit(whole, wanted, { column: 0, inFlow: false, indentsLists }),
  };
}

/** The document with its changes made. It is read back, so that a layout we mishandle never becomes wrong data. */
export function editYaml(source: string, line: number, changes: Change[]): string {
  const { text, wanted } = rewrite(source, changes);
  try {
    if (haveSameData(wanted, readYaml(parseYaml(text, 1), new Allowance()))) {
      // `replaceAll` would give a string of many small pieces, which takes several times the memory.
      return text.split('\n').join(/\r\n?|\n/.exec(source)?.[0] ?? '\n');
    }
  } catch (error) {
    if (error instanceof OverLimit) throw new OverLimit(`once changed, ${error.message}`, line);
    if (!(error instanceof BadInput)) throw error;
  }
  throw new BadInput('this document is laid out in a way that cannot be changed in place; use --output json', line);
}

import { type CST, isMap, isPair, isScalar, isSeq, type ParsedNode, type YAMLMap, type YAMLSeq } from 'yaml';

export type Collection = (YAMLMap.Parsed | YAMLSeq.Parsed) & {
  /** `start` and `valueStart` of each entry in turn. A lone pair in a flow list, as in `[a: b]`, has none. */
  marks?: number[];
};

/** Where an entry of a map or list lies in the text. */
export interface EntrySpan {
  key?: ParsedNode;
  node: ParsedNode | null;
  /** The blanks, comments and comma that lead up to it start here. */
  gapStart: number;
  start: number;
  /** Just after its colon or dash. */
  valueStart: number;
  /** In block style, the end of its last line. */
  end: number;
}

const FILLERS = new Set(['space', 'newline', 'comment', 'comma']);

function firstMark(item: CST.CollectionItem | undefined): number | undefined {
  return item?.start.find(({ type }) => !FILLERS.has(type))?.offset;
}

function contentEnd(text: string, node: ParsedNode): number {
  let last: ParsedNode | undefined;
  if (isMap(node) && !node.flow) last = node.items.at(-1)?.value ?? node.items.at(-1)?.key;
  if (isSeq(node) && !node.flow) last = node.items.at(-1);
  if (last) return contentEnd(text, last);
  const end = node.range[1];
  return isScalar(node) && node.type?.startsWith('BLOCK') && text[end - 1] === '\n' ? end - 1 : end;
}

export function lineEnd(text: string, offset: number): number {
  const end = text.indexOf('\n', offset);
  return end === -1 ? text.length : end;
}

export function columnAt(text: string, offset: number): number {
  return offset === 0 ? 0 : offset - text.lastIndexOf('\n', offset - 1) - 1;
}

/** Comments above the first entry of a block belong to it, so that they stay with it when another is put in front. */
function firstGapStart(text: string, start: number, floor: number): number {
  let gapStart = start;
  while (gapStart > floor) {
    const lineBreak = text.lastIndexOf('\n', gapStart - 1);
    if (lineBreak < floor || !/^\s*(?:#|$)/.test(text.slice(lineBreak, gapStart))) break;
    gapStart = lineBreak;
  }
  return gapStart;
}

/** What only the tokens tell of a collection's entries, so that the tokens need not be kept. */
export function marksOf(collection: Collection): number[] {
  if (isMap(collection)) {
    return collection.items.flatMap(({ key, srcToken }) => {
      const colon = srcToken?.sep?.find(({ type }) => type === 'map-value-ind');
      return [firstMark(srcToken) ?? key.range[0], colon ? colon.offset + 1 : key.range[1]];
    });
  }
  const { srcToken } = collection;
  const tokens: CST.CollectionItem[] = srcToken && 'items' in srcToken ? srcToken.items : [];
  const written = tokens.filter((item) => item.value ?? item.sep ?? firstMark(item) !== undefined);
  return collection.items.flatMap((node, index) => {
    const start = firstMark(written[index]) ?? node.range[0];
    return [start, collection.flow ? start : start + 1];
  });
}

/** `floor` is where the collection's own key or dash ends. */
export function entrySpans(text: string, collection: Collection, floor: number): EntrySpan[] {
  let previousEnd = collection.flow ? collection.range[0] + 1 : undefined;
  const { items, marks = [] } = collection;
  return items.map((item, index) => {
    const [key, node, last] = isPair(item) ? [item.key, item.value, item.value ?? item.key] : [undefined, item, item];
    const [start = 0, valueStart = 0] = [marks[2 * index], marks[2 * index + 1]];
    const gapStart = previousEnd ?? firstGapStart(text, start, floor);
    const end = Math.max(contentEnd(text, last), valueStart);
    previousEnd = collection.flow ? end : lineEnd(text, end);
    return { key, node, gapStart, start, valueStart, end: previousEnd };
  });
}

import { sizeOf, type Value } from './value.ts';
import { writeScalar, writeString } from './yaml-scalars.ts';

/** Where a value goes. */
export interface Place {
  /** Of the entries of the innermost block map or list around it. */
  column: number;
  inFlow: boolean;
  /** The document puts a list's dashes further in than its key. */
  indentsLists: boolean;
}

export const newLine = (column: number): string => `\n${' '.repeat(column)}`;

export function writeFlow(value: Value): string {
  if (value.kind === 'scalar') return writeScalar(value, true);
  if (value.kind === 'list') return `[${value.items.map(writeFlow).join(', ')}]`;
  return `{${Array.from(value.entries, ([key, inner]) => `${writeString(key, true)}: ${writeFlow(inner)}`).join(', ')}}`;
}

function writeBlock(value: Value, place: Place): string {
  if (value.kind === 'scalar') return value.data === null && !value.spelling ? '' : writeScalar(value, false);
  if (sizeOf(value) === 0) return writeFlow(value);
  const entries =
    value.kind === 'list'
      ? value.items.map((item) => writeEntry(undefined, item, place))
      : Array.from(value.entries, ([key, inner]) => writeEntry(key, inner, place));
  return entries.join(newLine(place.column));
}

/** What follows a key's colon or an item's dash in block style. `comments` go at the end of that line. */
export function writeAfter(indicator: ':' | '-', value: Value, place: Place, comments = ''): string {
  const isLevel = indicator === ':' && value.kind === 'list' && !place.indentsLists;
  const column = place.column + (isLevel ? 0 : 2);
  const text = writeBlock(value, { ...place, column });
  if (sizeOf(value) === 0) return (text && ` ${text}`) + comments;
  return indicator === '-' && comments === '' ? ` ${text}` : comments + newLine(column) + text;
}

/** A map's entry, or with no key a list's. */
export function writeEntry(key: string | undefined, value: Value, place: Place): string {
  if (place.inFlow) return (key === undefined ? '' : `${writeString(key, true)}: `) + writeFlow(value);
  return key === undefined
    ? `-${writeAfter('-', value, place)}`
    : `${writeString(key, false)}:${writeAfter(':', value, place)}`;
}

export function writeYaml(value: Value): string {
  return `${writeBlock(value, { column: 0, inFlow: false, indentsLists: false })}\n`;
}

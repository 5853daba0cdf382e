import { sizeOf, type Value } from './value.ts';
import { writeScalar, writeString } from './yaml-scalars.ts';

/** The style of the text around a value that is written. */
export interface Layout {
  /** The column at which the entries of the enclosing block map or list start. */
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

function writeBlock(value: Value, layout: Layout): string {
  if (value.kind === 'scalar') return value.data === null && !value.spelling ? '' : writeScalar(value, false);
  if (sizeOf(value) === 0) return writeFlow(value);
  const lineBreak = newLine(layout.column);
  // A join would copy the text again at each level.
  let text = '';
  const add = (inner: Value, key: string | number): void => {
    text += (text && lineBreak) + writeEntry(typeof key === 'string' ? key : undefined, inner, layout);
  };
  if (value.kind === 'list') value.items.forEach(add);
  else value.entries.forEach(add);
  return text;
}

/** What follows a key's colon or an item's dash in block style. `comments` go at the end of that line. */
export function writeAfter(indicator: ':' | '-', value: Value, layout: Layout, comments = ''): string {
  const isLevel = indicator === ':' && value.kind === 'list' && !layout.indentsLists;
  const column = layout.column + (isLevel ? 0 : 2);
  const text = writeBlock(value, value.kind === 'scalar' ? layout : { ...layout, column });
  if (sizeOf(value) === 0) return (text && ` ${text}`) + comments;
  return indicator === '-' && comments === '' ? ` ${text}` : comments + newLine(column) + text;
}

/** An entry of a map, or an item of a list if there is no key. */
export function writeEntry(key: string | undefined, value: Value, layout: Layout): string {
  if (layout.inFlow) return (key === undefined ? '' : `${writeString(key, true)}: `) + writeFlow(value);
  return key === undefined
    ? `-${writeAfter('-', value, layout)}`
    : `${writeString(key, false)}:${writeAfter(':', value, layout)}`;
}

export function writeYaml(value: Value): string {
  return `${writeBlock(value, { column: 0, inFlow: false, indentsLists: false })}\n`;
}

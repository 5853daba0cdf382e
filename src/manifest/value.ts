import { isObject } from '../mesh/values/json.ts';

/** A document's data, with what plain objects would lose: lines, the order of keys and the spelling of scalars. */
export type Value = ScalarValue | MapValue | ListValue;
export type Path = readonly (string | number)[];

export interface ScalarValue {
  kind: 'scalar';
  data: string | number | boolean | null;
  /** The scalar as the input wrote it, if that text means the same anywhere in a document. */
  spelling?: string;
  line?: number;
}

export interface MapValue {
  kind: 'map';
  entries: Map<string, Value>;
  line?: number;
  /** The value from the input of which this is a patched copy. */
  origin?: Value;
}

export interface ListValue {
  kind: 'list';
  items: Value[];
  line?: number;
  origin?: Value;
}

export function toData(value: Value | undefined): unknown {
  if (value === undefined || value.kind === 'scalar') return value?.data;
  if (value.kind === 'list') return value.items.map(toData);
  return Object.fromEntries(Array.from(value.entries, ([key, inner]) => [key, toData(inner)]));
}

export function fromData(data: unknown): Value {
  if (Array.isArray(data)) return { kind: 'list', items: data.map(fromData) };
  if (!isObject(data)) return { kind: 'scalar', data: (data ?? null) as ScalarValue['data'] };
  const entries = new Map<string, Value>();
  for (const key of Object.keys(data)) if (data[key] !== undefined) entries.set(key, fromData(data[key]));
  return { kind: 'map', entries };
}

export function valueAt(root: Value | undefined, path: Path): Value | undefined {
  return path.reduce<Value | undefined>((parent, step) => {
    if (parent?.kind === 'map') return parent.entries.get(String(step));
    return parent?.kind === 'list' ? parent.items[Number(step)] : undefined;
  }, root);
}

/** The string at a path, unless it is empty. */
export function textAt(root: Value | undefined, ...path: Path): string | undefined {
  const value = valueAt(root, path);
  return value?.kind === 'scalar' && typeof value.data === 'string' && value.data !== '' ? value.data : undefined;
}

export function isNull(value: Value | undefined): boolean {
  return value?.kind === 'scalar' && value.data === null;
}

export function sizeOf(value: Value): number {
  if (value.kind === 'scalar') return 0;
  return value.kind === 'map' ? value.entries.size : value.items.length;
}

export function originOf(value: Value): Value {
  return (value.kind !== 'scalar' && value.origin) || value;
}

export function haveSameData(a: Value, b: Value | undefined): boolean {
  if (a.kind !== b?.kind || sizeOf(a) !== sizeOf(b)) return false;
  if (a.kind === 'scalar') return b.kind === 'scalar' && a.data === b.data;
  const inner = a.kind === 'map' ? a.entries : a.items;
  return [...inner.entries()].every(([step, value]) => haveSameData(value, valueAt(b, [step])));
}

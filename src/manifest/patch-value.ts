import jsonPatch from 'fast-json-patch';
import type { PatchOperation } from '../inject/patch.ts';
import { fromData, type ListValue, type MapValue, type Path, type Value, valueAt } from './value.ts';

/** A patch for the pod at `path` in a document. */
export interface Change {
  path: Path;
  patch: PatchOperation[];
}

const ends = <T>(items: T[]): T[] => (items.length > 2 ? items.toSpliced(1, items.length - 2) : items);

/** Keeps only the entries that lead to the data's first scalar and to its last, or to the one at `side`. */
function endsOf(data: unknown, side?: 'first' | 'last'): unknown {
  if (typeof data !== 'object' || data === null) return data;
  const entries = Object.entries(data).filter(([, inner]) => inner !== undefined);
  const kept = side === 'first' ? entries.slice(0, 1) : side === 'last' ? entries.slice(-1) : ends(entries);
  const sideAt = (position: number): typeof side => (kept.length < 2 ? side : position === 0 ? 'first' : 'last');
  const inner = kept.map(([key, value], position) => [key, endsOf(value, sideAt(position))] as const);
  return Array.isArray(data) ? inner.map(([, value]) => value) : Object.fromEntries(inner);
}

/** The same change, with new values that are written with the same first and last lines, and few between. */
export function abridged({ path, patch }: Change): Change {
  return { path, patch: patch.map((step) => ('value' in step ? { ...step, value: endsOf(step.value) } : step)) };
}

type Collection = MapValue | ListValue;

/** Aliases share one value, so each is copied before its first change. */
function writable(value: Value | undefined): Collection {
  if (value === undefined || value.kind === 'scalar') throw new Error('the patch does not fit the document');
  if (value.origin) return value;
  return value.kind === 'map'
    ? { ...value, entries: new Map(value.entries), origin: value }
    : { ...value, items: [...value.items], origin: value };
}

function put(parent: Collection, step: string, value: Value, how: 'add' | 'replace'): void {
  if (parent.kind === 'map') parent.entries.set(step, value);
  else parent.items.splice(Number(step), how === 'add' ? 0 : 1, value);
}

function take(parent: Collection, step: string): Value {
  const value = valueAt(parent, [step]);
  if (value === undefined) throw new Error('the patch does not fit the document');
  if (parent.kind === 'map') parent.entries.delete(step);
  else parent.items.splice(Number(step), 1);
  return value;
}

function reach(root: Collection, base: Path, pointer: string): [Collection, string] {
  const steps = [...base.map(String), ...pointer.split('/').slice(1).map(jsonPatch.unescapePathComponent)];
  let parent = root;
  for (const step of steps.slice(0, -1)) {
    const inner = writable(valueAt(parent, [step]));
    put(parent, step, inner, 'replace');
    parent = inner;
  }
  return [parent, steps.at(-1) ?? ''];
}

/** The changed document. It shares with `original`, which stays as it is, all that no patch touches. */
export function applyChanges(original: Value, changes: Change[]): Value {
  if (changes.length === 0) return original;
  const root = writable(original);
  for (const { path, patch } of changes) {
    for (const operation of patch) {
      const target = reach(root, path, operation.path);
      if (operation.op === 'remove') take(...target);
      else if (operation.op === 'move') put(...target, take(...reach(root, path, operation.from)), 'add');
      else put(...target, fromData(operation.value), operation.op);
    }
  }
  return root;
}

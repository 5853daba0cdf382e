import jsonPatch from 'fast-json-patch';
import type { PatchOperation } from '../inject/patch.ts';
import { fromData, type ListValue, type MapValue, type Path, type Value, valueAt } from './value.ts';

/** A patch for the pod at `path` in a document. */
export interface Change {
  path: Path;
  patch: PatchOperation[];
}

type Holder = MapValue | ListValue;

/** Aliases share one value, so each is copied before its first change. */
function writable(value: Value | undefined): Holder {
  if (value === undefined || value.kind === 'scalar') throw new Error('the patch does not fit the document');
  if (value.origin) return value;
  return value.kind === 'map'
    ? { ...value, entries: new Map(value.entries), origin: value }
    : { ...value, items: [...value.items], origin: value };
}

function put(holder: Holder, step: string, value: Value, how: 'add' | 'replace'): void {
  if (holder.kind === 'map') holder.entries.set(step, value);
  else holder.items.splice(Number(step), how === 'add' ? 0 : 1, value);
}

function take(holder: Holder, step: string): Value {
  const value = valueAt(holder, [step]);
  if (value === undefined) throw new Error('the patch does not fit the document');
  if (holder.kind === 'map') holder.entries.delete(step);
  else holder.items.splice(Number(step), 1);
  return value;
}

function reach(root: Holder, base: Path, pointer: string): [Holder, string] {
  const steps = [...base.map(String), ...pointer.split('/').slice(1).map(jsonPatch.unescapePathComponent)];
  let holder = root;
  for (const step of steps.slice(0, -1)) {
    const inner = writable(valueAt(holder, [step]));
    put(holder, step, inner, 'replace');
    holder = inner;
  }
  return [holder, steps.at(-1) ?? ''];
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

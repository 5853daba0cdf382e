import { crc32 } from 'node:zlib';
import { RecentValues } from '../runtime/recent-values.ts';
import type { PatchOperation } from './patch.ts';

/**
 * Our containers and volumes are most of a patch, and never change once built, so each is written as JSON once. Only
 * the latest are kept: in a WeakMap, every text would outlive a collection of the young heap.
 */
const written = new RecentValues<object, string>(32);

/** Tells whether a second pass would add the same. `value` must not change afterwards. */
export function checksum(value: object): number {
  return crc32(written.obtain(value, () => JSON.stringify(value)));
}

function textOf(value: unknown): string {
  const known = (item: unknown): string | undefined =>
    typeof item === 'object' && item ? written.get(item) : undefined;
  if (Array.isArray(value) && value.some(known)) return `[${value.map(textOf).join()}]`;
  return known(value) ?? JSON.stringify(value);
}

export function patchText(patch: PatchOperation[]): string {
  const operations = patch.map((operation) =>
    'value' in operation
      ? `{"op":"${operation.op}","path":${JSON.stringify(operation.path)},"value":${textOf(operation.value)}}`
      : JSON.stringify(operation),
  );
  return `[${operations.join()}]`;
}

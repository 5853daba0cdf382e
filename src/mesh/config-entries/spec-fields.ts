import { isObject } from '../values/json.ts';
import { foldKey } from './map-fields.ts';

/**
 * The values at a path such as `routes.destination.service`, which passes through lists. Keys match as in Consul: in
 * any case, and with or without underscores.
 */
export function valuesAt(spec: unknown, path: string): unknown[] {
  const valuesOf = (parent: unknown, field: string): unknown[] =>
    Object.entries(isObject(parent) ? parent : {}).flatMap(([key, value]) =>
      foldKey(key) === foldKey(field) ? (value ?? []) : [],
    );
  return path.split('.').reduce((parents, field) => parents.flatMap((parent) => valuesOf(parent, field)), [spec]);
}

/** The text at a path. Empty text counts as none, as in Consul. */
export function textAt(spec: unknown, path: string): string | undefined {
  return valuesAt(spec, path).find((value): value is string => typeof value === 'string' && value !== '');
}

import { InvalidValue } from '../../runtime/errors.ts';
import { isObject } from '../values/json.ts';

/** Fields whose keys and values are the user's own data, such as the names of headers. */
export const FREE_FORM_FIELDS = ['config', 'arguments', 'add', 'set', 'meta'];
/** Fields that map the user's names to objects of Consul's. */
export const NAMED_FIELDS = ['subsets', 'failover'];
/** Far deeper than any field of Consul's, and far from the end of the stack. */
const MAX_DEPTH = 32;

/** One value in a spec. Each item of a list counts as a value of the list's field, as Consul takes either for the other. */
export interface Field {
  /** As the user wrote it, such as `spec.routes[0].destination`. */
  path: string;
  /** The folded keys that lead to the value, with `*` for a name that the user chose. */
  keys: string[];
  value: unknown;
}

/** Consul reads `pathPrefix`, `PathPrefix` and `path_prefix` as one key. */
export const foldKey = (key: string): string => key.replaceAll('_', '').toLowerCase();

/** A test for the fields whose path ends in one of these, such as `meshGateway.mode`. `spec.mode` is only at the top. */
export function endsIn(...endings: string[]): (field: Field) => boolean {
  const folded = endings.map((ending) => foldKey(ending).split('.'));
  return ({ keys }) => folded.some((ending) => ending.every((key, n) => key === keys.at(n - ending.length)));
}

/** The key under which the object has a field, in whichever spelling, or else `name` itself. */
export function keyIn(object: Record<string, unknown>, name: string): string {
  return Object.keys(object).find((key) => foldKey(key) === foldKey(name)) ?? name;
}

/** A copy of the spec in which `change` has replaced each value, outer ones first. Free-form fields are not entered. */
export function mapFields(spec: Record<string, unknown>, change: (field: Field) => unknown): Record<string, unknown> {
  function mapObject(object: object, path: string, keys: string[], depth: number): Record<string, unknown> {
    const isNamed = NAMED_FIELDS.includes(keys.at(-1) ?? '');
    return Object.fromEntries(
      Object.entries(object).map(([key, value]) => {
        const field = { path: `${path}.${key}`, keys: [...keys, isNamed ? '*' : foldKey(key)], value };
        return [key, mapField(field, depth + 1)];
      }),
    );
  }
  function mapField(field: Field, depth: number): unknown {
    const { path, keys } = field;
    if (depth > MAX_DEPTH) throw new InvalidValue(`${path}: no field of Consul's is nested so deeply; remove it`);
    const value = change(field);
    if (Array.isArray(value))
      return value.map((item, n) => mapField({ path: `${path}[${n}]`, keys, value: item }, depth + 1));
    return isObject(value) && !FREE_FORM_FIELDS.includes(keys.at(-1) ?? '')
      ? mapObject(value, path, keys, depth)
      : value;
  }
  return mapObject(spec, 'spec', ['spec'], 0);
}

/** Throws `InvalidValue` for a value that is wrong. */
export type Check<T = unknown> = (value: T) => unknown;

/** The fields that a rule is about, and its check of each value that is set. */
export type FieldRule = [isAbout: (field: Field) => boolean, check: Check];

/** Consul reads a number or a boolean as text where it expects text. An empty text leaves the field unset. */
export function asText(check: Check<string>): Check {
  return (value) => ['string', 'number', 'boolean'].includes(typeof value) && value !== '' && check(String(value));
}

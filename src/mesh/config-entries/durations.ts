import { InvalidValue } from '../../runtime/errors.ts';
import { endsIn, type FieldRule } from './map-fields.ts';

/** Every field that holds a duration, in any kind. Consul reads a number in one as nanoseconds, and returns most so. */
export const DURATION_FIELDS = [
  'interval',
  'baseEjectionTime',
  'baseInterval',
  'maxInterval',
  'cacheDuration',
  'connectTimeout',
  'requestTimeout',
  'idleTimeout',
  'ttl',
];
const NANOSECONDS = { s: 1e9, ms: 1e6, us: 1e3, ns: 1 };

export function durationOf(nanoseconds: number): string {
  const [unit, size] = Object.entries(NANOSECONDS).find(([, each]) => nanoseconds % each === 0) ?? ['ns', 1];
  return `${nanoseconds / size}${unit}`;
}

/** Consul judges text itself. Zero is the same in every unit. */
function checkHasUnit(value: unknown): void {
  if (value !== true && (typeof value !== 'number' || value === 0)) return;
  const number = Number(value);
  // Nobody means a million seconds, so such a number was copied from an answer of Consul's.
  const meant = number >= NANOSECONDS.ms ? durationOf(number) : `${number}s`;
  throw new InvalidValue(
    `${value} has no unit, and Consul would read it as nanoseconds; write a duration, such as ${meant}`,
  );
}

export const DURATION_RULES: FieldRule[] = [[endsIn(...DURATION_FIELDS), checkHasUnit]];

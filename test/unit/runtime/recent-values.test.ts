import { expect, it } from 'vitest';
import { RecentValues } from '../../../src/runtime/recent-values.ts';

it('starts afresh for one key too many, and not for a key that it has', () => {
  const values = new RecentValues<string, number>(2);
  const held = () => ['a', 'b', 'c'].map((key) => values.get(key));
  values.set('a', 1);
  values.set('b', 2);
  values.set('b', 3);
  expect(values.obtain('a', () => 9)).toBe(1);
  expect(held()).toEqual([1, 3, undefined]);
  expect(values.obtain('c', () => 4)).toBe(4);
  expect(held()).toEqual([undefined, undefined, 4]);
});

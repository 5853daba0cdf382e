import fc from 'fast-check';
import { expect, it } from 'vitest';
import { parseListInTurns } from '../../../src/runtime/json-list.ts';

const tricky = fc.string({ unit: fc.constantFrom('"', '\\', '},{', '[', ']', '{', '}', ',', 'é') });
const item = fc.dictionary(tricky, fc.oneof(tricky, fc.jsonValue(), fc.array(fc.dictionary(tricky, tricky))));
const same = (value) => value;

it('gives what JSON.parse does, however the text is cut', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(item), fc.nat(60), fc.constantFrom(0, 2), async (items, partLength, indent) => {
      const text = JSON.stringify(items, null, indent);
      expect(await parseListInTurns(text, same, partLength)).toEqual(JSON.parse(text));
    }),
    { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 100) },
  );
});

it('never takes a text that was cut off for a shorter list', async () => {
  const text = JSON.stringify([{ a: '},{' }, { b: [{}, {}] }, {}]);
  for (let length = 0; length < text.length; length++) {
    await expect(parseListInTurns(text.slice(0, length), same, 1)).rejects.toThrow(SyntaxError);
  }
});

it('takes null for an empty list', async () => {
  expect(await parseListInTurns('null', same)).toEqual([]);
});

it('lets other work run before the list ends', async () => {
  let hasOtherRun = false;
  setImmediate(() => (hasOtherRun = true));
  const seen = await parseListInTurns(`[${'{},'.repeat(500_000)}{}]`, () => hasOtherRun);
  expect([seen[0], seen.at(-1)]).toEqual([false, true]);
});

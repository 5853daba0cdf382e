import { readFile } from 'node:fs/promises';
import { expect, it } from 'vitest';
import { referencePages } from '../../../scripts/reference.ts';

it.each(Object.entries(referencePages()))('%s is what `npm run generate` writes', async (path, text) => {
  expect(await readFile(new URL(`../../../${path}`, import.meta.url), 'utf8')).toBe(text);
});

import { expect, it } from 'vitest';
import { validateNames } from '../../../src/controllers/pods/validate-names.ts';

it.for([
  [160, undefined],
  [161, expect.stringMatching(/no proxy could call: .* has 161 bytes/)],
] as const)('a record may name a service of 160 bytes, and no longer: %i', async ([bytes, refusal]) => {
  const pod: any = { record: { services: [{ name: 'x'.repeat(bytes) }] } };
  expect(await validateNames(pod, {} as any, new AbortController().signal)).toEqual(refusal);
});

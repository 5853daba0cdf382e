import assert from 'node:assert/strict';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { POD } from '../../support/manifests.ts';
import type { BenchCase, Figure } from '../case.ts';
import { appsOf, manifestsOf, SEED, SMALL } from '../commands/apps.ts';
import { type Cost, costOf, costOfStart, growthFigures } from '../commands/cost.ts';
import { step } from '../controller/test-bed.ts';

const RECORD = /consul-injector\/record:/g;
const ofApps = (count: number) => manifestsOf(appsOf(count));

/** `sign` is in the output once for each workload. */
const CASES = [
  { what: 'inject, of apps', args: ['inject'], small: 4 * SMALL, input: ofApps, sign: RECORD },
  {
    what: 'explain, of apps',
    args: ['explain', '--output=json'],
    small: 4 * SMALL,
    input: ofApps,
    sign: /"injected": true/g,
  },
  {
    what: 'inject, of bare Pods',
    args: ['inject'],
    small: 20 * SMALL,
    input: (count: number) => `---\n${POD}`.repeat(count),
    sign: RECORD,
  },
];

async function measure(file: string): Promise<Figure[]> {
  const start = await costOfStart();
  const figures: Figure[] = [];
  for (const { what, args, small, input, sign } of CASES) {
    const costs: Cost[] = [];
    for (const count of [small, 10 * small]) {
      step(`${what}: ${count}, seed ${SEED}`);
      await writeFile(file, input(count));
      costs.push(
        await costOf({ args: [...args, file], check: (stdout) => assert.equal(stdout.match(sign)?.length, count) }),
      );
    }
    figures.push(...growthFigures(what, costs[0], costs[1], start));
  }
  return figures;
}

export default {
  name: 'manifest-commands',
  onRequest: true,
  async run() {
    const dir = await mkdtemp(join(tmpdir(), 'manifests-'));
    return measure(join(dir, 'input.yaml')).finally(() => rm(dir, { recursive: true }));
  },
} satisfies BenchCase;

import { readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import type { BenchCase, Figure } from './case.ts';

const show = (value: number) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));

function describe({ what, ours, unit, beside, atMost }: Figure) {
  const judged = beside ? ours / beside.value : ours;
  const comparison = beside ? `; ${beside.what}: ${show(beside.value)} ${unit}; ratio ${judged.toFixed(2)}` : '';
  const verdict = atMost === undefined ? '' : ` (target ${atMost}: ${judged <= atMost ? 'met' : 'MISSED'})`;
  return `  ${what}: ${show(ours)} ${unit}${comparison}${verdict}`;
}

const folder = new URL('cases/', import.meta.url);
const modules = await Promise.all(
  readdirSync(folder)
    .toSorted()
    .map((file) => import(new URL(file, folder).href)),
);
const cases: BenchCase[] = modules.map((module) => module.default);
const named = process.argv.slice(2);
const unknown = named.find((name) => !cases.some((known) => known.name === name));
if (unknown) throw new Error(`no case "${unknown}"; there are: ${cases.map(({ name }) => name).join(', ')}`);

console.log(`Node ${process.version}, ${availableParallelism()} x ${cpus()[0]?.model}`);
for (const benchCase of cases) {
  if (named.length > 0 ? named.includes(benchCase.name) : !benchCase.onRequest) {
    console.log(benchCase.name);
    for (const figure of await benchCase.run()) console.log(describe(figure));
  } else if (named.length === 0) {
    console.log(`${benchCase.name}: not run; ask for it with npm run bench -- ${benchCase.name}`);
  }
}
process.exit(0);

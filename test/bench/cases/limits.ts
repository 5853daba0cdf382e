import { spawnSync } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CLI } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { podWith, reviewOf } from '../../support/injection.ts';
import {
  PAST_MANIFEST_LIMITS,
  REFUSAL_HEAP,
  WITHIN_MANIFEST_LIMITS,
  WORKING_HEAP,
} from '../../support/manifest-limits.ts';
import { POD } from '../../support/manifests.ts';
import {
  crowd,
  denseReview,
  outcomeOf,
  REVIEW_LIMITS,
  SLOW_CLIENTS,
  startCappedWebhook,
  type Webhook,
} from '../../support/review-limits.ts';
import type { BenchCase, Figure } from '../case.ts';
import { memoryMiB, percentile } from '../process-usage.ts';

interface Cost {
  ms: number;
  peak: number;
}

const ORDINARY = JSON.stringify(reviewOf(podWith()));
/** Not `maxRSS`, which a child inherits from this large process. */
const REPORT_STATUS = `data:text/javascript,import fs from 'node:fs';
  process.on('exit', () => fs.writeSync(3, fs.readFileSync('/proc/self/status')))`;

const figuresOf = (what: string, ours: Cost, usual: Cost, beside: string): Figure[] => [
  { what: `${what}, time`, ours: ours.ms, unit: 'ms', beside: { what: beside, value: usual.ms } },
  { what: `${what}, peak memory`, ours: ours.peak, unit: 'MiB', beside: { what: beside, value: usual.peak } },
];

/** In a webhook of its own, so that the peak is its own. The time is the median of the rounds. */
async function costOfCall(call: (webhook: Webhook) => Promise<string>, expected: RegExp, rounds = 5, prepare?) {
  const webhook = await startCappedWebhook();
  try {
    for (let round = 0; round < 20; round++) await webhook.review(ORDINARY);
    const leave = await prepare?.(webhook);
    const times: number[] = [];
    while (times.length < rounds) {
      const startedAt = performance.now();
      const outcome = await call(webhook);
      times.push(performance.now() - startedAt);
      if (!expected.test(outcome)) throw new Error(`expected ${expected}, got ${outcome}`);
    }
    leave?.();
    await eventually(() => webhook.review(ORDINARY));
    return { ms: percentile(times, 0.5), peak: memoryMiB(webhook.pid, 'VmHWM') };
  } finally {
    await webhook.stop();
  }
}

const sending = (review: string) => (webhook: Webhook) => webhook.review(review).then(outcomeOf, ({ code }) => code);

async function webhookFigures() {
  const usual = await costOfCall(sending(ORDINARY), /^injected/);
  const costs: [string, Cost][] = [];
  for (const { what, most, reviewWith, refusal } of REVIEW_LIMITS) {
    costs.push([`${most + 1} ${what}`, await costOfCall(sending(reviewWith(most + 1)), refusal)]);
  }
  costs.push(['a seventh large review', await costOfCall(sending(denseReview(50_000)), /^429/, 5, crowd.uploads)]);
  costs.push(['connection 2,049', await costOfCall(sending(ORDINARY), /ECONNRESET/, 5, crowd.connections)]);
  const slow = await Promise.all(SLOW_CLIENTS.map(({ call, answer }) => costOfCall(call, answer, 1)));
  costs.push(...SLOW_CLIENTS.map(({ what }, index): [string, Cost] => [what, slow[index]]));
  return costs.flatMap(([what, cost]) => figuresOf(`webhook refuses ${what}`, cost, usual, 'an ordinary review'));
}

async function costOfInject(file: string, input: string, heap: number, error?: string): Promise<Cost> {
  await writeFile(file, input);
  const startedAt = performance.now();
  const { status, stderr, output } = spawnSync(
    process.execPath,
    [`--max-old-space-size=${heap}`, `--import=${REPORT_STATUS}`, CLI, 'inject', file],
    { stdio: ['ignore', 'ignore', 'pipe', 'pipe'], encoding: 'utf8', env: {}, maxBuffer: 2 ** 28 },
  );
  const ms = performance.now() - startedAt;
  if (status !== (error ? 1 : 0) || !stderr.includes(error ?? '')) throw new Error(`inject: ${stderr.slice(0, 1000)}`);
  return { ms, peak: Number(/VmHWM:\s*(\d+)/.exec(output[3]!)![1]) / 1024 };
}

async function commandFigures() {
  const dir = await mkdtemp(join(tmpdir(), 'limits-'));
  const file = join(dir, 'input');
  try {
    const usual = await costOfInject(file, POD, REFUSAL_HEAP);
    const costs: [string, Cost][] = [];
    for (const [what, input, error] of PAST_MANIFEST_LIMITS) {
      costs.push([`refuses ${what}`, await costOfInject(file, input(), REFUSAL_HEAP, error)]);
    }
    for (const [what, input] of WITHIN_MANIFEST_LIMITS) {
      costs.push([`takes ${what}`, await costOfInject(file, input(), WORKING_HEAP)]);
    }
    return costs.flatMap(([what, cost]) => figuresOf(`inject ${what}`, cost, usual, 'one Pod'));
  } finally {
    await rm(dir, { recursive: true });
  }
}

export default {
  name: 'limits',
  onRequest: true,
  run: async () => [...(await webhookFigures()), ...(await commandFigures())],
} satisfies BenchCase;

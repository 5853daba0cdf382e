import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { CLI } from '../../support/cli.ts';
import type { Figure } from '../case.ts';
import { percentile } from '../process-usage.ts';

export interface Cost {
  seconds: number;
  cpuSeconds: number;
  peakMiB: number;
}

export interface Run {
  args: string[];
  env?: Record<string, string>;
  /** Throws unless the command did its whole work, so that no early exit is timed. */
  check: (stdout: string) => void;
}

const ROUNDS = Number(process.env.ROUNDS ?? 3);
/** Not `maxRSS`, which a child inherits from this large process. */
const REPORT_USAGE = `data:text/javascript,import fs from 'node:fs';
  process.on('exit', () => fs.writeSync(3, JSON.stringify([process.cpuUsage(), fs.readFileSync('/proc/self/status', 'utf8')])))`;

async function costOfOneRun({ args, env, check }: Run): Promise<Cost> {
  const startedAt = performance.now();
  const child = spawn(process.execPath, [`--import=${REPORT_USAGE}`, CLI, ...args], {
    stdio: ['ignore', 'pipe', 'pipe', 'pipe'],
    env: { HOME: '/nonexistent', ...env },
  });
  const outputs = Promise.all(child.stdio.slice(1).map((stream: any) => text(stream)));
  await once(child, 'close');
  const seconds = (performance.now() - startedAt) / 1000;
  const [stdout, stderr, usage] = await outputs;
  try {
    check(stdout);
  } catch (cause) {
    throw new Error(`${args[0]} did not do its work:\n${stdout.slice(0, 2000)}\n${stderr.slice(0, 2000)}`, { cause });
  }
  const [{ user, system }, status] = JSON.parse(usage);
  return { seconds, cpuSeconds: (user + system) / 1e6, peakMiB: Number(/VmHWM:\s*(\d+)/.exec(status)![1]) / 1024 };
}

/** The medians of some runs of the built command. */
export async function costOf(run: Run): Promise<Cost> {
  const costs: Cost[] = [];
  while (costs.length < ROUNDS) costs.push(await costOfOneRun(run));
  const median = (field: keyof Cost) =>
    percentile(
      costs.map((cost) => cost[field]),
      0.5,
    );
  return { seconds: median('seconds'), cpuSeconds: median('cpuSeconds'), peakMiB: median('peakMiB') };
}

/** What every command costs before it reads anything. */
export const costOfStart = () => costOf({ args: ['--version'], check() {} });

/** The start is taken off the CPU time, as it would hide how the rest grows. */
export function growthFigures(command: string, small: Cost, large: Cost, start: Cost): Figure[] {
  const figure = (what: string, unit: string, valueOf: (cost: Cost) => number): Figure => ({
    what: `${command}, ${what}`,
    ours: valueOf(large),
    unit,
    beside: { what: 'on a tenth of the input', value: valueOf(small) },
    atMost: 10,
  });
  return [
    figure('time', 's', ({ seconds }) => seconds),
    figure('CPU beyond its start', 's', ({ cpuSeconds }) => cpuSeconds - start.cpuSeconds),
    figure('peak memory', 'MiB', ({ peakMiB }) => peakMiB),
  ];
}

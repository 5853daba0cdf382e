import { expect, it, onTestFinished } from 'vitest';
import { WorkQueue } from '../../../src/kube/controller/work-queue.ts';
import { aborted } from '../../../src/kube/deadline.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { eventually } from '../../support/eventually.ts';

function running(work: (key: string, signal: AbortSignal) => Promise<unknown> | undefined) {
  const [started, failed]: string[][] = [[], []];
  const queue = new WorkQueue({
    work: async (key, signal) => {
      started.push(key);
      await work(key, signal);
    },
    onFailure: (key) => failed.push(key),
    clock: systemClock,
  });
  const stopping = new AbortController();
  const done = queue.run(stopping.signal);
  const stop = () => (stopping.abort(), done);
  onTestFinished(stop);
  return { queue, started, failed, stop };
}

it('runs a key once for all that came while it waited, and once more for all that came while it ran', async () => {
  const { queue, started } = running(() => {
    if (started.length === 1) for (let n = 0; n < 3; n++) queue.add('a');
    return undefined;
  });
  for (let n = 0; n < 3; n++) queue.add('a');
  await eventually(() => expect(started).toHaveLength(2));
  await queue.attempt('b');
  expect(started).toEqual(['a', 'a', 'b']);
});

it('is backlogged while more keys wait than could run at once', async () => {
  const { queue } = running(() => undefined);
  for (let n = 0; n < 128; n++) queue.add(`swept-${n}`, 'background');
  expect(queue.isBacklogged).toBe(false);
  const last = queue.attempt('one more');
  expect(queue.isBacklogged).toBe(true);
  await last;
  expect(queue.isBacklogged).toBe(false);
});

it('takes an urgent key before those in the background', async () => {
  const { queue, started } = running(() => undefined);
  for (let n = 0; n < 1000; n++) queue.add(`swept-${n}`, 'background');
  queue.add('swept-999');
  await queue.attempt('last');
  expect([started[0], started.length]).toEqual(['swept-999', 1001]);
});

it('keeps room for an urgent key however many hang in the background', async () => {
  const { queue, started } = running((_, signal) => aborted(signal));
  for (let n = 0; n < 500; n++) queue.add(`stuck-${n}`, 'background');
  await eventually(() => expect(started).toHaveLength(96));
  queue.add('changed');
  await eventually(() => expect(started.slice(96)).toEqual(['changed']));
});

it('tries a key again until it succeeds', async () => {
  const { queue, started, failed } = running(() => (started.length < 3 ? Promise.reject(new Error('no')) : undefined));
  expect([await queue.attempt('a'), queue.depth]).toEqual([false, 1]);
  await eventually(() => expect([started.length, failed, queue.depth]).toEqual([3, ['a', 'a'], 0]));
});

it.for([
  ['by its own timer', () => {}],
  ['by a resync', (queue: WorkQueue) => queue.add('changed', 'background')],
] as const)('a failed urgent key that is added again %s does not wait behind the background', async ([, addAgain]) => {
  const { queue, started, failed } = running((key, signal) => {
    if (key !== 'changed') return aborted(signal);
    return failed.length < 2 ? Promise.reject(new Error('no')) : undefined;
  });
  for (let n = 0; n < 500; n++) queue.add(`stuck-${n}`, 'background');
  await eventually(() => expect(started).toHaveLength(96));
  queue.add('changed');
  await eventually(() => expect(failed).not.toEqual([]));
  addAgain(queue);
  await eventually(() => expect(started.slice(96)).toEqual(['changed', 'changed', 'changed']));
});

it('starts nothing once it is stopped', async () => {
  const { queue, started, stop } = running(() => undefined);
  const attempt = queue.attempt('a');
  await stop();
  expect([await attempt, await queue.attempt('b'), started]).toEqual([false, false, []]);
});

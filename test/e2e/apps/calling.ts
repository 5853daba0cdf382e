import { isDeepStrictEqual } from 'node:util';
import { expect } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import type { Pod, TestNamespace } from '../harness/test-namespace.ts';
import { answersTo } from '../ports/app.ts';
import { untilAllReady } from './installing.ts';
import type { Call } from './look-alike.ts';

/** How often a call is made for each pod that it should reach, so that chance seldom leaves one out. */
const TRIES_PER_POD = 5;
/** How long callers' proxies get to hear of pods that are ready. */
const SETTLING = { timeout: 60_000, interval: 1000 };

const titleOf = ({ from, url }: Call) => `${from} -> ${new URL(url).host}`;

/** Waits until the pods that make or take the calls are ready, and gives them. */
export const podsOfCalls = (namespace: TestNamespace, calls: Call[]) =>
  untilAllReady(namespace, [
    ...new Set(calls.flatMap(({ from, reaches }) => [from, ...reaches.map((target) => target.split(':')[0])])),
  ]);

/** Makes each call several times, on new connections. By its title, gives each `pod:port` that answered, or `failed`. */
async function answersOf(namespace: TestNamespace, pods: Record<string, Pod>, calls: Call[]) {
  const stable = (answer: string | number) =>
    Object.entries(pods)
      .reduce((text, [name, { metadata }]) => text.replace(`${metadata.name}:`, `${name}:`), `${answer}`)
      .replace(' grpc-status=0', '');
  const answers: Record<string, string[]> = {};
  for (const from of new Set(calls.map((call) => call.from))) {
    const own = calls.filter((call) => call.from === from);
    const tries = own.flatMap((call) => Array<Call>(TRIES_PER_POD * call.reaches.length).fill(call));
    const urls = tries.map(({ url }) => url);
    const given = (await answersTo(namespace, pods[from], urls)).map(stable);
    for (const call of own) answers[titleOf(call)] = [...new Set(given.filter((_, at) => tries[at] === call))].sort();
  }
  return answers;
}

/** Each call must come to reach all its pods without failing. No other pod or port may answer, even at first. */
export async function expectCallsToArrive(namespace: TestNamespace, calls: Call[]) {
  const pods = await podsOfCalls(namespace, calls);
  const strays: string[] = [];
  let unsettled = calls;
  await eventually(async () => {
    const answers = await answersOf(namespace, pods, unsettled);
    for (const call of unsettled) {
      const others = answers[titleOf(call)].filter((answer) => answer !== 'failed' && !call.reaches.includes(answer));
      strays.push(...others.map((answer) => `${titleOf(call)} reached ${answer}`));
    }
    unsettled = unsettled.filter((call) => !isDeepStrictEqual(answers[titleOf(call)], call.reaches));
    expect(unsettled.map((call) => `${titleOf(call)}: ${answers[titleOf(call)].join(', ')}`)).toEqual([]);
  }, SETTLING).finally(() => console.log(`${calls.length - unsettled.length} of ${calls.length} calls arrive`));
  expect(strays).toEqual([]);
}

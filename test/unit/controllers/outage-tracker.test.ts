import { expect, test } from 'vitest';
import { ConsulError, type ConsulErrorKind } from '../../../src/consul/errors.ts';
import { OutageTracker } from '../../../src/controllers/outages/outage-tracker.ts';
import { Pace } from '../../../src/pod/consul-relay/pace.ts';
import { silentLogger as logger } from '../../../src/runtime/logger.ts';

const { signal } = new AbortController();

/** The proxies share three servers. */
function newTracker(proxiesByNode: number[] = []) {
  let now = 0;
  let tries: (ConsulErrorKind | 'up')[] = [];
  const consul: any = {
    with: ({ onRetry }) => ({
      get: async () => ['a', 'b', 'c'],
      async request() {
        const errors = tries.filter((kind) => kind !== 'up').map((kind) => new ConsulError(kind, kind));
        errors.slice(0, tries.length - 1).forEach(onRetry);
        if (tries.at(-1) !== 'up') throw errors.at(-1);
      },
    }),
  };
  const pods = proxiesByNode.flatMap((proxies, node) => Array(proxies).fill({ nodeName: `node-${node}` }));
  const mesh: any = { pods: { values: () => pods } };
  const tracker = new OutageTracker({ consul, mesh, clock: { now: () => now, sleep: async () => {} }, logger });
  const changes: boolean[] = [];
  tracker.onChange(() => changes.push(tracker.isDown));
  return {
    changes,
    /** Checks each second, with these outcomes of each check's tries. Gives the seconds that are then left to wait. */
    pass: async (seconds: number, ...outcomes: typeof tries) => {
      tries = outcomes;
      for (let second = 0; second < seconds; second++) {
        now += 1000;
        await tracker.check(signal);
      }
      return tracker.reconnectMs() / 1000;
    },
  };
}

test('a replica that has just started allows for an outage that it did not see', async () => {
  const { pass, changes } = newTracker();
  expect([await pass(1, 'up'), await pass(3, 'up'), await pass(2, 'up'), changes]).toEqual([5, 2, 0, []]);
});

test.for([
  ['unreachable', 1],
  ['no-leader', 4],
  ['no-answer', 600],
] as const)('after an outage (%s for %d s) the wait is five seconds, each time', async ([kind, seconds]) => {
  const { pass, changes } = newTracker();
  await pass(10, 'up');
  for (let outage = 0; outage < 2; outage++) {
    expect([await pass(seconds, kind), await pass(1, 'up'), await pass(5, 'up')]).toEqual([5, 5, 0]);
  }
  expect(changes).toEqual([true, false, true, false]);
});

test("one server's failure is no outage, but its proxies get their time to move", async () => {
  const { pass, changes } = newTracker();
  await pass(10, 'up');
  expect([await pass(1, 'no-answer', 'up'), await pass(5, 'up'), changes]).toEqual([5, 0, []]);
});

test('a rate limit is no failure', async () => {
  const { pass, changes } = newTracker();
  await pass(10, 'up');
  expect([await pass(60, 'rate-limited', 'rate-limited'), changes]).toEqual([0, []]);
});

test("in a large mesh the wait outlasts the pauses of the fullest node's relays", async () => {
  const { pass } = newTracker([30, ...Array(99).fill(1)]);
  const pace = new Pace();
  await pace.count({ countNodes: async () => 100, countProxies: async () => 30 } as any, 3, 'node-0', undefined);
  await pass(1, 'unreachable');
  const waitMs = 1000 * (await pass(1, 'up'));
  expect(pace.retryMs()).toBeGreaterThan(5000);
  expect(waitMs).toBeGreaterThan(Math.max(pace.retryMs(), pace.patienceMs + pace.intervalMs()));
  expect(waitMs).toBeLessThan(18_000);
});

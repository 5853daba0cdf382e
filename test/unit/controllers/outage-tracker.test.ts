import { expect, test } from 'vitest';
import { ConsulError } from '../../../src/consul/errors.ts';
import { OutageTracker } from '../../../src/controllers/outages/outage-tracker.ts';
import { silentLogger as logger } from '../../../src/runtime/logger.ts';

const { signal } = new AbortController();

/** Consul and the time, shared by one leader after another. */
function newMesh({ hasCallers = true } = {}) {
  let [now, state] = [0, 'up'];
  let whileAsked = () => {};
  const consul: any = {
    with: () => consul,
    async request() {
      whileAsked();
      if (state !== 'up') throw new ConsulError(state as any, state);
    },
  };
  const caller: any = { mesh: { gateOpen: hasCallers, record: { proxy: 'dataplane' } } };
  const clock = { now: () => now, sleep: async () => {} };
  const newTracker = () => new OutageTracker({ consul, clock, logger, mesh: { pods: [caller] } });
  let tracker = newTracker();
  return {
    changeLeader() {
      const { latest } = tracker;
      tracker = newTracker();
      if (latest) tracker.adopt(latest);
    },
    adopt: (outage) => tracker.adopt(outage),
    heldSeconds: () => tracker.catchUpMs() / 1000,
    /** Checks each second. With 0 seconds, it checks once. */
    async pass(newState: string, seconds = 0) {
      state = newState;
      const end = now + seconds * 1000;
      do {
        await tracker.check(signal);
        now = Math.min(now + 1000, end);
      } while (now < end);
    },
    /** One check, which Consul answers after that long. Gives the wait just before the answer. */
    async answerAfter(seconds: number) {
      let held: number;
      whileAsked = () => {
        now += seconds * 1000;
        held = this.heldSeconds();
      };
      await tracker.check(signal);
      whileAsked = () => {};
      return held;
    },
    /** The wait after an outage, which is followed by a time with none. */
    async heldAfter(downSeconds: number, upSeconds: number) {
      await this.pass('unreachable', downSeconds);
      await this.pass('up');
      const held = this.heldSeconds();
      await this.pass('up', upSeconds);
      return held;
    },
  };
}

test.for([
  ['a quick restart', 'unreachable', 4, 39],
  ['a restart seen only as an election', 'no-leader', 4, 39],
  ['a rate limit', 'rate-limited', 60, 0],
  ['a short outage', 'unreachable', 10, 48],
  ['a long outage', 'no-answer', 600, 120],
] as const)('after %s (%s for %d s), gates wait %d s', async ([, state, seconds, held]) => {
  const mesh = newMesh();
  await mesh.pass(state, seconds);
  await mesh.pass('up');
  expect(mesh.heldSeconds()).toBe(held);
  await mesh.pass('up', held);
  expect(mesh.heldSeconds()).toBe(0);
});

test('an outage lasts until Consul has a leader again', async () => {
  const mesh = newMesh();
  await mesh.pass('unreachable', 3);
  await mesh.pass('no-leader', 7);
  expect(mesh.heldSeconds()).toBe(Infinity);
  await mesh.pass('up');
  expect(mesh.heldSeconds()).toBe(48);
});

test('a check that outlasts a restart shows an outage, but one that only passes a dead server does not', async () => {
  const mesh = newMesh();
  expect([await mesh.answerAfter(3), mesh.heldSeconds()]).toEqual([0, 0]);
  expect([await mesh.answerAfter(6), mesh.heldSeconds()]).toEqual([Infinity, 42]);
});

test('a new leader holds no gate by itself, but goes on with an outage and with the wait after it', async () => {
  const mesh = newMesh();
  mesh.changeLeader();
  expect(mesh.heldSeconds()).toBe(0);
  await mesh.pass('unreachable', 30);
  mesh.changeLeader();
  await mesh.pass('up', 10);
  mesh.changeLeader();
  expect(mesh.heldSeconds()).toBe(68);
});

test("a replica's own outage is not cut short by an older one on the Lease", async () => {
  const mesh = newMesh();
  expect(await mesh.heldAfter(10, 0)).toBe(48);
  mesh.adopt({ beganAt: -600_000, endedAt: -590_000, earlierMs: 0 });
  expect(mesh.heldSeconds()).toBe(48);
});

test("an outage adds to a recent one, as the dataplane's back-off does, but not to an old one", async () => {
  const mesh = newMesh();
  const held = [];
  for (const upSeconds of [60, 600, 0]) held.push(await mesh.heldAfter(10, upSeconds));
  expect(held).toEqual([48, 63, 48]);
});

test('brief outages do not add up', async () => {
  const mesh = newMesh();
  for (let blip = 0; blip < 20; blip++) expect(await mesh.heldAfter(2, 40)).toBe(36);
  expect(await mesh.heldAfter(10, 0)).toBe(48);
});

test('a brief outage adds to a recent long one, but does not keep that one recent', async () => {
  const mesh = newMesh();
  const held = [await mesh.heldAfter(30, 100)];
  for (let blip = 0; blip < 3; blip++) held.push(await mesh.heldAfter(2, 100));
  expect([...held, await mesh.heldAfter(10, 0)]).toEqual([78, 81, 81, 36, 48]);
});

test('a brief outage does not end the wait after the one before', async () => {
  const mesh = newMesh();
  expect([await mesh.heldAfter(4, 1), await mesh.heldAfter(1, 0)]).toEqual([39, 37]);
});

test('brief outages lengthen a wait, but a row of them does not keep gates closed', async () => {
  const mesh = newMesh();
  const held = [];
  for (let blip = 0; blip < 6; blip++) held.push(await mesh.heldAfter(2, 30));
  expect(held).toEqual([36, 36, 36, 36, 4, 36]);
});

test('no gate waits for a Consul that starts before any pod has joined', async () => {
  const mesh = newMesh({ hasCallers: false });
  await mesh.pass('unreachable', 60);
  await mesh.pass('up');
  expect(mesh.heldSeconds()).toBe(0);
});

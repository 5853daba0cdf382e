import { expect, test } from 'vitest';
import { ConsulError } from '../../../src/consul/errors.ts';
import { OutageTracker } from '../../../src/controllers/outages/outage-tracker.ts';
import { silentLogger as logger } from '../../../src/runtime/logger.ts';

const { signal } = new AbortController();

/** Consul, the Lease and the time, shared by one leader after another. */
function newMesh({ hasCallers = true } = {}) {
  let [now, state, stored] = [0, 'up', undefined];
  let whileAsked = async () => {};
  const consul: any = {
    async get() {
      await whileAsked();
      if (state === 'up' || state === 'leaderless') return state === 'up' ? '10.0.0.1:8300' : '';
      throw new ConsulError(state as any, state);
    },
  };
  const store = { load: async () => stored, save: async (outage) => void (stored = outage) };
  const clock = { now: () => now, sleep: async () => {} };
  const newTracker = () => new OutageTracker({ consul, store, clock, logger, hasCallers: () => hasCallers });
  let tracker = newTracker();
  return {
    changeLeader: () => void (tracker = newTracker()),
    heldSeconds: async () => (await tracker.catchUpMs(signal)) / 1000,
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
      whileAsked = async () => {
        now += seconds * 1000;
        held = await this.heldSeconds();
      };
      await tracker.check(signal);
      whileAsked = async () => {};
      return held;
    },
    /** The wait after an outage, which is followed by a time with none. */
    async heldAfter(downSeconds: number, upSeconds: number) {
      await this.pass('unreachable', downSeconds);
      await this.pass('up');
      const held = await this.heldSeconds();
      await this.pass('up', upSeconds);
      return held;
    },
  };
}

test.for([
  ['a quick restart', 'unreachable', 4, 39],
  ['a restart seen only as an election', 'leaderless', 4, 39],
  ['a rate limit', 'rate-limited', 60, 0],
  ['a short outage', 'unreachable', 10, 48],
  ['a long outage', 'no-answer', 600, 120],
] as const)('after %s (%s for %d s), gates wait %d s', async ([, state, seconds, held]) => {
  const mesh = newMesh();
  await mesh.pass(state, seconds);
  await mesh.pass('up');
  expect(await mesh.heldSeconds()).toBe(held);
  await mesh.pass('up', held);
  expect(await mesh.heldSeconds()).toBe(0);
});

test('an outage lasts until Consul has a leader again', async () => {
  const mesh = newMesh();
  await mesh.pass('unreachable', 3);
  await mesh.pass('leaderless', 7);
  expect(await mesh.heldSeconds()).toBe(Infinity);
  await mesh.pass('up');
  expect(await mesh.heldSeconds()).toBe(48);
});

test('a check that outlasts a restart shows an outage, but one that only passes a dead server does not', async () => {
  const mesh = newMesh();
  expect([await mesh.answerAfter(3), await mesh.heldSeconds()]).toEqual([0, 0]);
  expect([await mesh.answerAfter(6), await mesh.heldSeconds()]).toEqual([Infinity, 42]);
});

test('a new leader holds no gate by itself, but goes on with an outage and with the wait after it', async () => {
  const mesh = newMesh();
  mesh.changeLeader();
  expect(await mesh.heldSeconds()).toBe(0);
  await mesh.pass('unreachable', 30);
  mesh.changeLeader();
  await mesh.pass('up', 10);
  mesh.changeLeader();
  expect(await mesh.heldSeconds()).toBe(68);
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

test('a brief outage neither ends nor lengthens the wait after the one before', async () => {
  const mesh = newMesh();
  expect([await mesh.heldAfter(4, 1), await mesh.heldAfter(1, 0)]).toEqual([39, 37]);
});

test('no gate waits for a Consul that starts before any pod has joined', async () => {
  const mesh = newMesh({ hasCallers: false });
  await mesh.pass('unreachable', 60);
  await mesh.pass('up');
  expect(await mesh.heldSeconds()).toBe(0);
});

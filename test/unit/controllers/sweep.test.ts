import { setImmediate as nextTurn } from 'node:timers/promises';
import { Registry } from 'prom-client';
import { expect, it } from 'vitest';
import { addSweepController } from '../../../src/controllers/cleanup/sweep-controller.ts';
import { ControllerMetrics } from '../../../src/controllers/metrics.ts';
import { PodStates } from '../../../src/controllers/pods/pod-states.ts';
import { AddressesOnPods } from '../../../src/controllers/routes/addresses-on-pods.ts';
import { systemClock as clock } from '../../../src/runtime/clock.ts';
import { silentLogger as logger } from '../../../src/runtime/logger.ts';
import { eventually } from '../../support/eventually.ts';

/** Sweeps pods that are on no node, and an empty catalog. */
function sweep(count: number, pods: object) {
  const states = new PodStates('cluster', new AddressesOnPods());
  for (let n = 0; n < count; n++) states.observe({ namespace: 'shop', name: `pod-${n}`, uid: `${n}` } as any, false);
  const consul = { request: async () => ({ body: [] }) };
  const metrics = new ControllerMetrics(new Registry());
  const context: any = { consul, clock, logger, metrics, mesh: { pods: { isSynced: true } } };
  const parts: any = { states, pods, version: { refresh: async () => {} }, routes: { sweep: async () => {} } };
  let reconcile;
  addSweepController({ controller: (spec) => ({ reconcile } = spec) } as any, context, parts);
  return reconcile('catalog', new AbortController().signal);
}

it('a sweep queues a part of many pods at a time, and one that hangs holds up none of the rest', async () => {
  const done = new Set<string>();
  let [queued, mostQueued] = [0, 0];
  async function attempt(uid: string) {
    mostQueued = Math.max(mostQueued, ++queued);
    await (uid === '0' ? eventually(() => expect(done.size).toBe(1999)) : nextTurn());
    queued -= 1;
    return done.add(uid).size > 0;
  }
  await sweep(2000, { audit: () => [], queue: { attempt } });
  expect([done.size, mostQueued]).toEqual([2000, 512]);
});

import type { ControllerSpec } from '../../kube/controller/controller.ts';
import type { Builder, SetUp } from '../../kube/controller/manager.ts';
import type { ControllerContext } from '../context.ts';
import { CHECK_INTERVAL_MS, type Outage } from './outage.ts';
import { leaseOutageStore } from './outage-store.ts';
import type { OutageTracker } from './outage-tracker.ts';

function atEachInterval(work: (signal: AbortSignal) => Promise<void>): ControllerSpec {
  return {
    name: 'outage',
    resync: { keys: () => ['consul'] },
    backoff: { initialMs: 100, maxMs: CHECK_INTERVAL_MS },
    async reconcile(_, signal) {
      await work(signal);
      return { requeueAfterMs: CHECK_INTERVAL_MS };
    },
  };
}

/** Runs on every replica. */
export function outageCheckController(outages: OutageTracker): SetUp {
  return (builder) => void builder.controller(atEachInterval((signal) => outages.check(signal)));
}

/**
 * Runs on the leader, and keeps the latest outage on the Lease for a replica that starts too late to see it. Call the
 * result before asking the tracker: it resolves once the tracker knows what earlier leaders kept there.
 */
export function addOutageKeeper(
  builder: Builder,
  { kube, lease, outages }: ControllerContext,
): (signal: AbortSignal) => Promise<void> {
  const store = leaseOutageStore(kube, lease);
  let isRecalled = false;
  let saved: Outage | undefined;

  async function recall(signal: AbortSignal): Promise<void> {
    if (isRecalled) return;
    const stored = await store.load(signal);
    if (isRecalled) return;
    isRecalled = true;
    saved = stored;
    if (stored) outages.adopt(stored);
  }

  async function save(signal: AbortSignal): Promise<void> {
    await recall(signal);
    const { latest } = outages;
    if (!latest || latest === saved) return;
    await store.save(latest, signal);
    saved = latest;
  }

  builder.controller(atEachInterval(save));
  return recall;
}

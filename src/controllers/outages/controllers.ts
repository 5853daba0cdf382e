import type { SetUp } from '../../kube/controller/manager.ts';
import type { OutageTracker } from './outage-tracker.ts';

const CHECK_INTERVAL_MS = 1000;

/** Runs on every replica, as the failure that takes Consul down may take the leader with it. */
export function outageCheckController(outages: OutageTracker): SetUp {
  return (builder) => {
    builder.controller({
      name: 'outage',
      resync: { keys: () => ['consul'] },
      backoff: { initialMs: 100, maxMs: CHECK_INTERVAL_MS },
      async reconcile(_, signal) {
        await outages.check(signal);
        // New pods get no early gate until the outage's end is noticed, so that is looked for more often.
        return { requeueAfterMs: outages.isDown ? CHECK_INTERVAL_MS / 4 : CHECK_INTERVAL_MS };
      },
    });
  };
}

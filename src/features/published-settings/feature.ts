import type { SetUp } from '../../kube/controller/manager.ts';
import { publishFlags } from '../../kube/published-settings.ts';
import { defineFeature } from '../feature.ts';

const INTERVAL_MS = 5 * 60_000;

/** Tells `doctor`, `trace` and the other commands what `serve` runs with, also where a flag comes from a Secret or a ConfigMap. */
export const publishedSettings = defineFeature({
  name: 'published settings',
  flags: {},
  isOn: () => true,
  onlyReads: true,
  start(_, { kube, lease, givenFlags }) {
    if (!givenFlags) return {};
    const setUp: SetUp = (builder) => {
      builder.controller({
        name: 'settings',
        resync: { keys: () => ['settings'], intervalMs: INTERVAL_MS },
        reconcile: (_key, signal) => publishFlags(kube, lease, givenFlags, signal),
      });
    };
    return { leaderControllers: [setUp] };
  },
});

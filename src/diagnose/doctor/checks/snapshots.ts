import { readSnapshotStatuses } from '../../../kube/snapshot-status.ts';
import { type Check, NotApplicable, warning } from '../check.ts';

export const snapshots: Check = {
  id: 'snapshots',
  title: 'the newest scheduled snapshot is recent',
  async *run({ kube, namespace, clock }, signal) {
    const statuses = await readSnapshotStatuses(kube, namespace, signal);
    if (statuses.length === 0) throw new NotApplicable('server.snapshots is off');
    for (const { name, takenAt, failure, staleAt } of statuses) {
      const isStale = clock.now() >= staleAt;
      if (!isStale && !failure) continue;
      const newest = takenAt ? `the newest is of ${takenAt}` : 'none has been taken';
      const cause = failure ? `the last try failed: ${failure}` : 'the snapshot agent reports no try since';
      yield warning(
        `Consul's snapshots are ${isStale ? 'stale' : 'failing'}: ${newest}, and ${cause}`,
        `See that the pod of Deployment ${namespace}/${name} runs, that its volume is bound and has room, and that Consul has a leader. Meanwhile: consul-injector snapshot save FILE`,
      );
    }
  },
};

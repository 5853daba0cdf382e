import { refusedWorkloads } from '../../status/refused-workloads.ts';
import { describeWorkload, isPaused } from '../../workloads.ts';
import { type Check, error, info } from '../check.ts';

export const refusedPods: Check = {
  id: 'refused-workloads',
  title: 'every workload that asks for the mesh can get a new pod',
  async *run(installation, signal) {
    const { refused, unread } = await refusedWorkloads(installation, undefined, signal);
    for (const workload of refused) {
      yield (isPaused(workload.object) ? info : error)(
        `new pods of ${describeWorkload(workload)} in namespace ${workload.namespace} are refused: ${workload.reason}`,
        'Mend that, as a rule in its pod template. Until then it cannot start, scale up or replace a pod.',
      );
    }
    if (unread) throw unread;
  },
};

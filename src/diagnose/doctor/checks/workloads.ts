import { isHoldCode } from '../../../mesh/routing/notices.ts';
import { type WorkloadStatus, workloadStatuses } from '../../status/workload-status.ts';
import { failFromNotice } from '../../trace/step.ts';
import { describeWorkload } from '../../workloads.ts';
import { type Check, info, warning } from '../check.ts';

const describe = (row: WorkloadStatus): string => `${describeWorkload(row)} in namespace ${row.namespace}`;

export const heldPods: Check = {
  id: 'held-pods',
  title: 'no pod that is meant to take calls is held out of rotation',
  async *run(installation, signal) {
    for (const row of await workloadStatuses(installation, undefined, signal)) {
      for (const notice of row.notices) {
        if (!notice.isWarning || !isHoldCode(notice.code)) continue;
        const { message, remedy } = failFromNotice('', notice);
        yield warning(`${describe(row)} has pods that are ${message}`, remedy);
      }
    }
  },
};

export const unservedCalls: Check = {
  id: 'unserved-calls',
  title: 'calls from the mesh reach the pods and ports that their Services lead to',
  async *run(installation, signal) {
    for (const row of await workloadStatuses(installation, undefined, signal)) {
      for (const notice of row.notices) {
        if (!notice.isWarning || isHoldCode(notice.code)) continue;
        const { message, remedy } = failFromNotice(`${describe(row)}: `, notice);
        yield warning(message, remedy);
      }
    }
  },
};

export const staleProxies: Check = {
  id: 'stale-proxies',
  title: 'every pod has the sidecars that a new one would get',
  async *run(installation, signal) {
    for (const row of await workloadStatuses(installation, undefined, signal)) {
      if (row.restart === 'unknown') throw new Error(row.restartReason);
      if (row.restart === 'refused') {
        yield warning(`${describe(row)} could not be restarted: ${row.restartReason}`, 'Mend its pod template first.');
      } else if (row.restart === 'changed') {
        yield info(
          `${describe(row)} is stale: ${row.restartReason}`,
          'Restart when it suits: consul-injector status -A --stale | xargs -r -L1 kubectl rollout restart',
        );
      }
    }
  },
};

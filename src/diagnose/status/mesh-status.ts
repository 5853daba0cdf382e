import { withDeadline } from '../../kube/deadline.ts';
import { CONFIG_KINDS } from '../../mesh/config-entries/kinds.ts';
import {
  DEGRADED,
  isSynced,
  problemInCondition,
  UNMATCHED,
  unsyncedCause,
} from '../../mesh/config-entries/resource.ts';
import type { Installation } from '../installation.ts';
import { couldNotCheck } from '../trace/step.ts';
import { readConsulOpenings } from './consul-openings.ts';
import type { Opening } from './openings.ts';
import { type RefusedWorkload, refusedWorkloads } from './refused-workloads.ts';
import { type WorkloadStatus, workloadStatuses } from './workload-status.ts';

/** People run `status` when Consul is down too, and the rest of the answer must not wait for it. */
const CONSUL_TIMEOUT_MS = 10_000;

/** What `status` says of a config entry's resource. */
export interface ResourceNote {
  namespace: string;
  /** As kubectl takes it, such as `serviceintentions/db`. */
  resource: string;
  message: string;
}

const keyOf = ({ namespace, kind, name }: RefusedWorkload | WorkloadStatus): string => `${namespace} ${kind} ${name}`;

function rowWithNoPods({ namespace, kind, name }: RefusedWorkload): WorkloadStatus {
  const counts = { pods: 0, inRotation: 0, held: 0 };
  const lists = { ports: [], notices: [], routes: [], proxyImages: [], open: [] };
  return {
    namespace,
    kind,
    name,
    service: null,
    meshName: null,
    ...counts,
    outboundOnly: false,
    ...lists,
    restart: 'refused',
  };
}

/** The running workloads, and those whose pods are refused. `gap` says why the second could not be checked, if so. */
export async function statusesWithRefusals(
  installation: Installation,
  only: string | undefined,
  signal: AbortSignal,
): Promise<{ rows: WorkloadStatus[]; gap?: string }> {
  const running = await workloadStatuses(installation, only, signal);
  const none = { refused: [], unread: undefined };
  const { refused, unread } = installation.injects
    ? await refusedWorkloads(installation, only, signal).catch((error: unknown) => ({ ...none, unread: error }))
    : none;
  signal.throwIfAborted();
  const reasons = new Map(refused.map((workload) => [keyOf(workload), workload.reason]));
  const withPods = new Set(running.map(keyOf));
  const rows = [...running, ...refused.filter((workload) => !withPods.has(keyOf(workload))).map(rowWithNoPods)];
  return {
    rows: rows
      .map((row): WorkloadStatus => {
        const reason = reasons.get(keyOf(row));
        return reason ? { ...row, restart: 'refused', restartReason: `a new pod would be refused: ${reason}` } : row;
      })
      .sort((a, b) => Number(a.namespace > b.namespace) - Number(a.namespace < b.namespace)),
    gap: unread ? couldNotCheck('for workloads whose pods are refused', unread).message : undefined,
  };
}

/** Adds what Consul leaves open to each row that takes calls. */
export async function withConsulOpenings(
  installation: Installation,
  rows: WorkloadStatus[],
  signal: AbortSignal,
): Promise<WorkloadStatus[]> {
  if (!rows.some(({ ports }) => ports.length > 0)) return rows;
  const openingsOf = await withDeadline(CONSUL_TIMEOUT_MS, signal, (limit) =>
    readConsulOpenings(installation, limit),
  ).catch((error: unknown) => {
    signal.throwIfAborted();
    const { message } = couldNotCheck("Consul's intentions and mTLS modes", error);
    return (): Opening[] => [{ code: 'unknown', message }];
  });
  return rows.map((row) =>
    row.service && row.ports.length > 0 ? { ...row, open: [...row.open, ...openingsOf(row.service)] } : row,
  );
}

/** The resources that are not in force, or are about something that is not there, in their conditions' words. */
export async function resourceNotes(
  { reads, settings, syncsConfigEntries }: Installation,
  only: string | undefined,
): Promise<ResourceNote[]> {
  if (!syncsConfigEntries) return [];
  const lists = await Promise.all(
    CONFIG_KINDS.map((kind) => reads.configResources(kind, settings.consulNamespaces, only)),
  );
  return lists.flat().flatMap((resource) => {
    const messages = isSynced(resource)
      ? [DEGRADED, UNMATCHED].flatMap((type) => problemInCondition(resource, type)?.message ?? [])
      : [`not synced: ${unsyncedCause(resource)}`];
    const { namespace, kind, name } = resource;
    return messages.map((message) => ({ namespace, resource: `${kind.kind.toLowerCase()}/${name}`, message }));
  });
}

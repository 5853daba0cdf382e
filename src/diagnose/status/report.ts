import type { NameSpelling } from '../name-spelling.ts';
import { oneLine } from '../printable.ts';
import { describeWorkload } from '../workloads.ts';
import type { WorkloadStatus } from './workload-status.ts';

const RESTARTABLE_KINDS = ['Deployment', 'StatefulSet', 'DaemonSet'];
const COLUMN_GAP = 3;
const STALE_WORDS = { same: 'no', changed: 'yes', refused: 'refused', unknown: 'unknown' };

function describeRoutes({ routes }: WorkloadStatus): string {
  if (!routes) return 'unknown';
  return routes.map(({ service, routedBy }) => `${service}=${routedBy}`).join(',') || '-';
}

export type Column<Row> = [heading: string, cell: (row: Row) => string];

/** With namespaces on, the name that users write is not the one that Consul has. */
export const nameHeading = ({ namespaces }: NameSpelling): string => (namespaces ? 'NAME' : 'NAME IN CONSUL');

const columnsFor = (names: NameSpelling): Column<WorkloadStatus>[] => [
  ['NAMESPACE', ({ namespace }) => namespace],
  ['WORKLOAD', describeWorkload],
  [nameHeading(names), ({ meshName }) => meshName ?? '-'],
  ['PORT', ({ ports }) => ports.join(',') || '-'],
  ['IN ROTATION', ({ inRotation, pods, outboundOnly }) => (outboundOnly ? 'outbound-only' : `${inRotation}/${pods}`)],
  ['HELD', ({ held }) => String(held)],
  ['PROXY IMAGE', ({ proxyImages }) => proxyImages.join(',')],
  ['STALE', ({ restart }) => STALE_WORDS[restart]],
  ['ROUTED BY', describeRoutes],
];

/** The lines of a table in kubectl's style. */
export function tableOf<Row>(rows: Row[], shown: Column<Row>[]): string[] {
  const columns = shown.map(([heading, cell]) => {
    const cells = [heading, ...rows.map((row) => oneLine(cell(row)))];
    const width = cells.reduce((widest, { length }) => Math.max(widest, length), 0) + COLUMN_GAP;
    return cells.map((text) => text.padEnd(width));
  });
  return Array.from({ length: rows.length + 1 }, (_, line) =>
    columns
      .map((cells) => cells[line])
      .join('')
      .trimEnd(),
  );
}

/** A table, and under it the reasons. */
export function formatStatus(rows: WorkloadStatus[], names: NameSpelling, allNamespaces: boolean): string {
  const table = tableOf(rows, columnsFor(names).slice(allNamespaces ? 0 : 1));
  const notes = rows.flatMap((row) => {
    const subject = `${allNamespaces ? `${row.namespace} ` : ''}${describeWorkload(row)}`;
    const messages = [...row.notices.map(({ message }) => message), ...(row.restartReason ? [row.restartReason] : [])];
    return messages.map((message) => oneLine(`${subject}: ${message}`));
  });
  return `${[...table, ...(notes.length > 0 ? ['', ...new Set(notes)] : [])].join('\n')}\n`;
}

/** `stdout` has a line of arguments to `kubectl rollout restart` for each stale workload. `stderr` names the rest. */
export function formatStale(rows: WorkloadStatus[], allNamespaces: boolean): { stdout: string; stderr: string } {
  const [restartable, others] = [new Set<string>(), new Set<string>()];
  for (const row of rows) {
    const workload = describeWorkload(row);
    const subject = `${workload} in namespace ${row.namespace}`;
    if (row.restart !== 'changed') others.add(`${oneLine(`${subject} is left out: ${row.restartReason}`)}\n`);
    else if (!RESTARTABLE_KINDS.includes(row.kind))
      others.add(`${oneLine(subject)} is stale, and kubectl cannot restart it; make its pods again\n`);
    else restartable.add(`${allNamespaces ? `--namespace=${row.namespace} ` : ''}${oneLine(workload)}\n`);
  }
  return { stdout: [...restartable].join(''), stderr: [...others].join('') };
}

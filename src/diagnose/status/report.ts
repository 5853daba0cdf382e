import { groupBy } from '../../runtime/group-by.ts';
import type { NameSpelling } from '../name-spelling.ts';
import { oneLine } from '../printable.ts';
import { describeWorkload } from '../workloads.ts';
import type { ResourceNote } from './mesh-status.ts';
import type { WorkloadStatus } from './workload-status.ts';

const RESTARTABLE_KINDS = ['Deployment', 'StatefulSet', 'DaemonSet'];
const COLUMN_GAP = 3;
const MAX_SUBJECTS = 3;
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
  ['PROXY IMAGE', ({ proxyImages }) => proxyImages.join(',') || '-'],
  ['STALE', ({ restart }) => STALE_WORDS[restart]],
  ['ROUTED BY', describeRoutes],
  ['OPEN', ({ open }) => [...new Set(open.map(({ code }) => code))].join(',') || '-'],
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

/** One line for each message, which names the first few of its subjects. Default allow, say, is true of them all. */
function groupedNotes(notes: { subject: string; message: string }[]): string[] {
  return Array.from(
    groupBy(notes, ({ message }) => message),
    ([message, group]) => {
      const subjects = [...new Set(group.map(({ subject }) => subject))];
      const more = subjects.length > MAX_SUBJECTS ? ` and ${subjects.length - MAX_SUBJECTS} more` : '';
      return `${subjects.slice(0, MAX_SUBJECTS).join(', ')}${more}: ${message}`;
    },
  );
}

/** A table, and under it the reasons, what is open, and what is amiss with resources. */
export function formatStatus(
  rows: WorkloadStatus[],
  resources: ResourceNote[],
  names: NameSpelling,
  allNamespaces: boolean,
): string {
  const subjectOf = (namespace: string, object: string): string => (allNamespaces ? `${namespace} ${object}` : object);
  const workloadOf = (row: WorkloadStatus): string => subjectOf(row.namespace, describeWorkload(row));
  const reasons = rows.flatMap((row) => {
    const messages = [...row.notices.map(({ message }) => message), ...(row.restartReason ? [row.restartReason] : [])];
    return messages.map((message) => `${workloadOf(row)}: ${message}`);
  });
  const notes = [
    [...new Set(reasons)],
    groupedNotes(rows.flatMap((row) => row.open.map(({ message }) => ({ subject: workloadOf(row), message })))),
    resources.map(({ namespace, resource, message }) => `${subjectOf(namespace, resource)}: ${message}`),
  ];
  const table = rows.length > 0 ? tableOf(rows, columnsFor(names).slice(allNamespaces ? 0 : 1)) : [];
  const blocks = [table, ...notes.map((lines) => lines.map(oneLine))].filter((lines) => lines.length > 0);
  return blocks.map((lines) => `${lines.join('\n')}\n`).join('\n');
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

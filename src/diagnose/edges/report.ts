import { groupBy } from '../../runtime/group-by.ts';
import type { NameSpelling } from '../name-spelling.ts';
import { type Column, tableOf } from '../status/report.ts';
import { OUTSIDE } from './cluster-names.ts';
import type { Edge } from './edge-totals.ts';
import type { Survey } from './survey.ts';

export interface Layout {
  names: NameSpelling;
  /** The one namespace that is listed, whose names are written short. */
  namespace: string | undefined;
  /** The counts are calls a second. */
  isRate: boolean;
}

function share(part: number, { requests, connections, isEstimate }: Edge): string {
  if (requests + connections === 0) return '-';
  const percent = Math.min(100, (100 * part) / (requests + connections));
  const text = percent === 0 ? '0%' : percent < 0.1 ? '<0.1%' : `${percent.toFixed(1)}%`;
  return isEstimate && part > 0 ? `~${text}` : text;
}

function latency({ latencyMs }: Edge, percentile: 'p50' | 'p95' | 'p99'): string {
  const ms = latencyMs?.[percentile];
  if (ms === undefined) return '-';
  return ms < 1 ? '<1ms' : ms < 1000 ? `${ms}ms` : `${ms / 1000}s`;
}

export function formatEdges(edges: Edge[], { names, namespace, isRate }: Layout): string {
  const spelt = (name: string): string => (namespace ? names.within(namespace, name) : names.of(name));
  const callee = ({ to, peer, isQuery }: Edge): string => {
    if (peer) return `${to} (peer ${peer})`;
    return isQuery ? `${to} (query)` : to === OUTSIDE ? to : spelt(to);
  };
  const count = (value: number): string => (value === 0 ? '-' : isRate ? `${value.toFixed(1)}/s` : String(value));
  const columns: Column<Edge>[] = [
    ['FROM', ({ from }) => spelt(from)],
    ['TO', callee],
    ['ROUTED BY', ({ routedBy }) => routedBy.join(',') || '-'],
    ['REQUESTS', ({ requests }) => count(requests)],
    ['CONNECTIONS', ({ connections }) => count(connections)],
    ['FAILED', (edge) => share(edge.failed, edge)],
    ['DENIED', (edge) => (edge.requests > 0 ? share(edge.denied, edge) : '-')],
    ['P50', (edge) => latency(edge, 'p50')],
    ['P95', (edge) => latency(edge, 'p95')],
    ['P99', (edge) => latency(edge, 'p99')],
  ];
  return `${tableOf(edges, columns).join('\n')}\n`;
}

/** Why the rows are not the whole truth. Pods that fail in the same way, as for a missing right, share a line. */
export function gapsIn({ unread, problems }: Survey): string[] {
  const byReason = groupBy(unread, ({ proxy: { namespace, name }, reason }) =>
    reason
      .replaceAll(`pod ${namespace}/${name}`, 'the pod')
      .replaceAll(`/pods/${name}/`, '/pods/NAME/')
      .replaceAll(`pods "${name}"`, 'the pod'),
  );
  const lines = [...byReason].map(([reason, proxies]) => {
    const pods = [...new Set(proxies.map(({ proxy }) => `${proxy.namespace}/${proxy.name}`))].sort();
    return `could not read ${pods.length === 1 ? 'pod' : 'pods'} ${pods.join(', ')}: ${reason}`;
  });
  return [...lines.sort(), ...problems];
}

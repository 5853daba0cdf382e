import { expect } from 'vitest';
import { edges } from '../../../src/cli/commands/edges.ts';
import type { Edge } from '../../../src/diagnose/edges/edge-totals.ts';
import type { Laptop } from '../diagnosis/laptop.ts';
import type { Cluster } from '../harness/cluster.ts';

export const resource = (kind: string, name: string, spec: object) => ({
  apiVersion: 'consul.hashicorp.com/v1alpha1',
  kind,
  metadata: { name },
  spec,
});

export async function applyAndSync(cluster: Cluster, manifests: string) {
  await cluster.kubectl(['apply', '--filename=-'], manifests);
  await cluster.kubectl(['wait', '--for=condition=Synced', '--timeout=120s', '--filename=-'], manifests);
}

/** The output of a run that could read every pod. */
export async function runEdges(laptop: Laptop, ...args: string[]) {
  const { status, stdout, stderr } = await laptop(edges, ...args);
  expect(status, stderr).toBe(0);
  return { stdout, stderr };
}

export const edgesAsJson = async (laptop: Laptop, ...args: string[]): Promise<Edge[]> =>
  JSON.parse((await runEdges(laptop, '--output=json', ...args)).stdout);

/** By `from>to`, the requests, connections and failures that each row has gained. */
export function gainsBetween(before: Edge[], after: Edge[]) {
  const gains = after.map((edge) => {
    const earlier = before.find(({ from, to }) => from === edge.from && to === edge.to);
    const gain = (['requests', 'connections', 'failed'] as const).map((key) => edge[key] - (earlier?.[key] ?? 0));
    return [`${edge.from}>${edge.to}`, gain] as const;
  });
  return Object.fromEntries(gains.filter(([, gain]) => gain.some(Boolean)));
}

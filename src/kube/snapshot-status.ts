import type { V1ConfigMap } from '@kubernetes/client-node';
import { OWN_POD_LABEL } from '../mesh/keys.ts';
import { parseDuration } from '../runtime/duration.ts';
import type { KubeClient } from './client.ts';
import { CONFIG_MAPS, type ObjectName } from './resources.ts';

/**
 * What the snapshot agent notes in a ConfigMap, for `doctor` and the metrics. The chart makes that ConfigMap, with the
 * key `interval`, so an agent that never starts is noticed too.
 */
export interface SnapshotNote {
  newest?: string;
  /** RFC 3339. */
  takenAt?: string;
  /** Why the last try failed; empty if it did not. */
  failure: string;
}

export interface SnapshotStatus extends Partial<SnapshotNote> {
  /** That of the ConfigMap, and of the agent's Deployment and volume. */
  name: string;
  /** When the newest snapshot counts as stale: one missed turn is forgiven. */
  staleAt: number;
}

export async function noteSnapshot(
  kube: KubeClient,
  configMap: ObjectName,
  data: SnapshotNote,
  signal: AbortSignal,
): Promise<void> {
  await kube.patch(CONFIG_MAPS, configMap, 'merge', { data }, signal);
}

function statusIn({ metadata, data = {} }: V1ConfigMap): SnapshotStatus {
  const since = Date.parse(data.takenAt ?? String(metadata?.creationTimestamp));
  return { ...data, name: metadata?.name ?? '', staleAt: since + 2 * parseDuration(data.interval ?? '') };
}

/** One for each release in the namespace that takes snapshots. */
export async function readSnapshotStatuses(
  kube: KubeClient,
  namespace: string,
  signal: AbortSignal,
): Promise<SnapshotStatus[]> {
  const labelSelector = `${OWN_POD_LABEL}=true,app.kubernetes.io/component=snapshots`;
  return (await kube.list(CONFIG_MAPS, { namespace, labelSelector }, signal)).map(statusIn);
}

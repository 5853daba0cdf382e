import type { V1Container, V1Volume } from '@kubernetes/client-node';
import { checksum } from '../json-text.ts';
import type { Plan } from '../plan/plan.ts';
import type { InjectionSettings } from '../settings.ts';
import { ourContainers } from './containers.ts';
import { ownVolumes } from './volumes.ts';

/** All that we add to a pod as whole objects. Pods share it, so nothing in it may be changed. */
export interface SidecarSet {
  containers: V1Container[];
  volumes: V1Volume[];
  containerSums: Record<string, number>;
  volumeSums: Record<string, number>;
}

/** Together they bound the sets that are kept to a few MiB. */
const [MOST_KEPT, LONGEST_KEY] = [128, 4096];

const kept = new WeakMap<InjectionSettings, { caBundle?: string; sets: Map<string, SidecarSet> }>();

function checksumsOf(items: { name: string }[]): Record<string, number> {
  const sums: Record<string, number> = {};
  for (const item of items) sums[item.name] = checksum(item);
  return sums;
}

function build(plan: Plan): SidecarSet {
  const containers = ourContainers(plan);
  const volumes = [...ownVolumes(plan), ...(plan.options.userVolumes ?? [])];
  return { containers, volumes, containerSums: checksumsOf(containers), volumeSums: checksumsOf(volumes) };
}

/**
 * Pods come in bursts of replicas, whose plans are equal, so the latest sets are kept. The key is the plan itself:
 * `overrides` stands for `options`, and the CA bundle is the only setting that changes while we run.
 */
export function sidecarSet(plan: Plan): SidecarSet {
  const { settings, options: _options, naming: _naming, ...decided } = plan;
  const key = JSON.stringify(decided);
  const { caBundle } = settings.consul;
  let latest = kept.get(settings);
  if (!latest || latest.caBundle !== caBundle) kept.set(settings, (latest = { caBundle, sets: new Map() }));
  const known = latest.sets.get(key);
  if (known) return known;
  const set = build(plan);
  if (latest.sets.size === MOST_KEPT) latest.sets.clear();
  if (key.length <= LONGEST_KEY) latest.sets.set(key, set);
  return set;
}

import type { V1PodDNSConfig, V1PodDNSConfigOption } from '@kubernetes/client-node';
import type { Undo } from '../mesh/pods/record.ts';
import { nonEmptyMap, without } from './draft.ts';
import type { Pod } from './pod-schema.ts';

type Entry = string | V1PodDNSConfigOption;
const LISTS = ['nameservers', 'searches', 'options'] as const;

/** Entries are compared by content, because the API server may reorder an option's keys. */
const keyOf = (entry: Entry): string => (typeof entry === 'string' ? entry : JSON.stringify([entry.name, entry.value]));
const entriesOf = (config: V1PodDNSConfig, list: (typeof LISTS)[number]): string[] => (config[list] ?? []).map(keyOf);

/** Removes the entries that injection added from a dnsConfig that someone else has changed since. */
function withoutAddedEntries(
  now: V1PodDNSConfig,
  set: V1PodDNSConfig,
  was: V1PodDNSConfig,
): V1PodDNSConfig | undefined {
  const rest = LISTS.map((list) => {
    const theirs = new Set(entriesOf(was, list));
    const ours = new Set(entriesOf(set, list).filter((entry) => !theirs.has(entry)));
    return [list, without<Entry>(now[list], (entry) => ours.has(keyOf(entry)))];
  });
  return nonEmptyMap({ ...now, ...Object.fromEntries(rest) });
}

/** Undoes what a pod's record says of its DNS settings. Only an earlier release changed them, to put Consul first. */
export function restoreDns({ spec }: Pod, undo: Undo): void {
  if (!undo.dns || spec.dnsPolicy !== 'None') return;
  const now = spec.dnsConfig ?? {};
  const set = undo.dns.set as V1PodDNSConfig;
  const was = undo.dns.configWas as V1PodDNSConfig | undefined;
  const isUnchanged = LISTS.every((list) => entriesOf(now, list).join() === entriesOf(set, list).join());
  spec.dnsPolicy = undo.dns.policyWas;
  spec.dnsConfig = isUnchanged ? was : withoutAddedEntries(now, set, was ?? {});
}

import { MAX_META } from '../annotations/read.ts';

/** Adds the meta `version` from a pod's labels, since a resolver's subsets can filter on meta but not on labels. */
export function withVersion(annotated: Record<string, string>, labels: Record<string, string>): Record<string, string> {
  const version = labels.version || labels['app.kubernetes.io/version'];
  // With one key too many, Consul would refuse the whole registration.
  return version && Object.keys(annotated).length < MAX_META ? { version, ...annotated } : annotated;
}

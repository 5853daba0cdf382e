import type { WatchedPod } from '../../mesh/pods/watched-pod.ts';

/** Each pod's relay takes all nodes to be as full as its own. This is the most proxies that any of them counts. */
export function mostProxiesCounted(pods: Iterable<WatchedPod>): number {
  const proxiesByNode = new Map<string, number>();
  let most = 0;
  for (const { nodeName, finished, mesh } of pods) {
    if (!nodeName || finished) continue;
    const proxies = (proxiesByNode.get(nodeName) ?? 0) + (mesh?.record.services.length ?? 1);
    proxiesByNode.set(nodeName, proxies);
    most = Math.max(most, proxies);
  }
  return most * proxiesByNode.size;
}

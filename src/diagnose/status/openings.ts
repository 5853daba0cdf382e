import type { V1Pod } from '@kubernetes/client-node';
import { ANNOTATIONS } from '../../mesh/annotations/table.ts';
import { SHARE_WITH_ANNOTATION } from '../../mesh/owners/share-with.ts';
import { PORTS } from '../../mesh/pods/contract.ts';
import type { Owner } from '../../mesh/routing/stored-route.ts';
import { proxyContainers, tracedPod } from '../trace/pods/traced-pod.ts';

/** A way into a workload that no intention for its caller's own name guards. `--output json` prints these as they are. */
export interface Opening {
  code: 'excluded-ports' | 'not-redirected' | 'shared-name' | 'permissive' | 'wildcard' | 'default-allow' | 'unknown';
  message: string;
}

export const UNGUARDED = 'with no mTLS or intentions';

/** Goes by what init was told, since an annotation may have changed after the rules were set. */
export function openingsOfPod(pod: V1Pod, hasPort: boolean): Opening[] {
  const { init, mesh } = tracedPod(pod);
  if (!init || !mesh) return [];
  if (!init.redirection) {
    const message = `transparent proxy is off, so anyone can connect, ${UNGUARDED}, to each port that the app does not keep to loopback`;
    return hasPort ? [{ code: 'not-redirected', message }] : [];
  }
  const readyPorts = proxyContainers(pod).map(({ readinessProbe }) => readinessProbe?.httpGet?.port);
  const ours = [PORTS.probeRelay, mesh.record.scrapePort, ...readyPorts];
  const excluded = init.redirection.excludeInboundPorts.filter((range) => !ours.includes(Number(range)));
  if (excluded.length === 0) return [];
  const ports = `${excluded.length > 1 || excluded[0]?.includes(':') ? 'ports' : 'port'} ${excluded.join(', ').replaceAll(':', '-')}`;
  const message = `anyone can connect to ${ports}, ${UNGUARDED}; see ${ANNOTATIONS.excludeInboundPorts.key}`;
  return [{ code: 'excluded-ports', message }];
}

/** Intentions cannot tell apart the namespaces that run one name. */
export function openingsOfName(owner: Owner | undefined): Opening[] {
  const [sharers, kept] = [owner?.sharedWith?.join(', '), owner?.keptFor?.join(', ')];
  const rights = 'can run pods under its name, and so has its rights';
  return [
    owner?.isOpen && `any namespace ${rights}; see the chart's sharedNames`,
    sharers && `besides ${owner?.namespace}, namespace ${sharers} ${rights}; see ${SHARE_WITH_ANNOTATION}`,
    kept && `besides ${owner?.namespace}, namespace ${kept} still has pods under its name, with its rights`,
  ].flatMap((message) => (message ? { code: 'shared-name', message } : []));
}

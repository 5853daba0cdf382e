import type { V1Pod } from '@kubernetes/client-node';
import { READINESS_GATE } from '../keys.ts';
import { routingConditionOf } from './routing-condition.ts';

/**
 * The state of our readiness gate. Only `open` says that the pod has been ready, with checks in Consul that said so.
 * - `unset`: the controller has not written it yet.
 * - `early`: true since the pod was registered, so that Kubernetes need not wait for us once the containers are ready.
 * - `closed`: it was `early`, and then Consul or the controller failed.
 * - `open`: true for good.
 */
export type Gate = 'unset' | 'early' | 'closed' | 'open';

export const GATE_CONDITIONS = {
  early: { type: READINESS_GATE, status: 'True', reason: 'Starting' },
  closed: { type: READINESS_GATE, status: 'False', reason: 'NotInRotation' },
  // In a patch, null removes the message that said why it was closed.
  open: { type: READINESS_GATE, status: 'True', reason: 'Registered', message: null },
} as const;

export function gateOf(pod: V1Pod): Gate {
  const condition = pod.status?.conditions?.find(({ type }) => type === READINESS_GATE);
  if (!condition) return 'unset';
  if (condition.status !== 'True') return 'closed';
  // An earlier release that takes over a starting pod writes the routing condition, and leaves the reason as it is.
  return condition.reason === GATE_CONDITIONS.early.reason && !routingConditionOf(pod) ? 'early' : 'open';
}

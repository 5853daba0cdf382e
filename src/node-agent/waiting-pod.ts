import type { V1Pod } from '@kubernetes/client-node';
import { INIT_CONTAINER, type Loopback, type Redirection } from '../mesh/pods/contract.ts';
import { initConfigOf } from '../mesh/pods/init-config.ts';
import { parseIpAddress } from '../mesh/values/syntax.ts';
import { InvalidValue } from '../runtime/errors.ts';
import { parseRedirection } from './untrusted-input.ts';

/** A pod whose init has yet to prove its rules. If the agent will not set them, `fault` says why. */
export type WaitingPod = { namespace: string; name: string; uid: string } & (
  | { podIps: string[]; redirection: Redirection; loopback: Loopback }
  | { fault: string }
);

/** The kubelet runs init again in a new sandbox, so a pod can come to wait more than once. */
function isWaiting({ status }: V1Pod): boolean {
  if (status?.phase === 'Succeeded' || status?.phase === 'Failed') return false;
  return status?.initContainerStatuses?.find(({ name }) => name === INIT_CONTAINER)?.state?.terminated?.exitCode !== 0;
}

/**
 * What the agent must know of a waiting pod. Undefined for one that needs nothing of the agent now. No annotation is
 * read, as those can be edited.
 */
export function waitingPod(pod: V1Pod): WaitingPod | undefined {
  const config = isWaiting(pod) ? initConfigOf(pod) : undefined;
  if (!config?.redirection?.byNodeAgent) return undefined;
  const { namespace = '', name = '', uid = '' } = pod.metadata ?? {};
  const identity = { namespace, name, uid };
  if (pod.spec?.hostNetwork) return { ...identity, fault: "it uses hostNetwork, so they would be the node's rules" };
  try {
    return {
      ...identity,
      podIps: (pod.status?.podIPs ?? []).map(({ ip }) => parseIpAddress(ip)),
      redirection: parseRedirection(config.redirection),
      loopback: config.loopback === '::1' ? '::1' : '127.0.0.1',
    };
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    return { ...identity, fault: error.message };
  }
}

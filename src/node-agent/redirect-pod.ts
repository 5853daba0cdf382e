import { planRedirection } from '../iptables/redirection-rules.ts';
import { setRules } from '../iptables/restore.ts';
import { describePod } from '../mesh/pods/watched-pod.ts';
import type { Logger } from '../runtime/logger.ts';
import { setFirstRules } from './first-rules.ts';
import type { HostProcesses } from './host-processes.ts';
import { parseRequest } from './untrusted-input.ts';
import type { WaitingPod } from './waiting-pod.ts';

export interface RedirectContext {
  processes: HostProcesses;
  /** Where nsenter and iptables are looked for. */
  path: string | undefined;
  logger: Logger;
}

/**
 * Sets the pod's rules in the network namespace of a process that asks for them, if that namespace is the pod's. Rules
 * that are there already are kept, so an app cannot ask for looser ones later, and the agent need remember nothing.
 */
export async function redirectPod(
  pod: Exclude<WaitingPod, { fault: string }>,
  pid: string,
  { processes, path, logger }: RedirectContext,
  signal: AbortSignal,
): Promise<void> {
  const network = await processes.openPodNetwork(pid, pod);
  if (!network)
    return logger.debug({ pod: describePod(pod), pid }, "a request is not from the pod's network namespace");
  try {
    const claim = await processes.claimOf(pid);
    if (claim?.podUid !== pod.uid) return;
    const { nameservers, proxyPorts, consulServers } = parseRequest(claim.request);
    const { redirection, podIps, loopback } = pod;
    const { handle, interfaceAddresses } = network;
    const plans = planRedirection(redirection, {
      podIps,
      interfaceAddresses,
      loopback,
      nameservers,
      proxyPorts,
      consulServers,
    });
    const target = { path, namespaceFd: handle.fd };
    if (await setFirstRules(plans, target, signal)) {
      return logger.info({ pod: describePod(pod), backend: 'nft' }, 'redirected traffic');
    }
    // Step by step, rules that are half set are completed, the other backend is tried, and a failure has its cause.
    await setRules(plans, target, { existing: 'keep', logger, fields: { pod: describePod(pod) } }, signal);
  } finally {
    await network.handle.close();
  }
}

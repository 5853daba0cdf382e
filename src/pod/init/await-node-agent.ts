import { once } from 'node:events';
import { LOOPBACK } from '../../iptables/address-families.ts';
import { type PodNetwork, planRedirection } from '../../iptables/redirection-rules.ts';
import {
  POD_ENV,
  POD_PROGRAM,
  REQUEST_COMMAND,
  type Redirection,
  type RulesRequest,
} from '../../mesh/pods/contract.ts';
import type { PodContext } from '../context.ts';
import { awaitProof } from './proof.ts';

/**
 * Asks the node agent for the rules, and waits until they are proved. The request is the command line of a process that
 * ends with init, so it cannot outlast its network namespace as a file would, and the agent opens no file of the pod's.
 *
 * The wait has no time limit: a failed init would fail a Job's pod for good, and leave any other in the kubelet's backoff.
 */
export async function awaitNodeAgent(
  redirection: Redirection,
  network: PodNetwork,
  { env, clock, logger }: PodContext,
  signal: AbortSignal,
): Promise<void> {
  const { nameservers, proxyPorts, consulServers } = network;
  const request: RulesRequest = { v: 1, podUid: env[POD_ENV.podUid] ?? '', nameservers, proxyPorts, consulServers };
  const plans = planRedirection(redirection, network).filter(({ isOptional }) => !isOptional);
  const { spawn } = process.getBuiltinModule('node:child_process');
  const asking = spawn(POD_PROGRAM, [REQUEST_COMMAND, JSON.stringify(request)], {
    stdio: ['pipe', 'ignore', 'inherit'],
  });
  try {
    await once(asking, 'spawn');
    logger.info({ node: env[POD_ENV.nodeName] }, 'waiting for the node agent to redirect traffic');
    for (const { family } of plans) {
      await awaitProof(LOOPBACK[family], clock, signal);
      logger.info({ family: `IPv${family}` }, 'proved that traffic is redirected to the proxy');
    }
  } finally {
    asking.kill();
  }
}

import { type PodNetwork, planRedirection } from '../../iptables/redirection-rules.ts';
import { setRules } from '../../iptables/restore.ts';
import type { Redirection } from '../../mesh/pods/contract.ts';
import { PermanentError } from '../../runtime/errors.ts';
import type { PodContext } from '../context.ts';
import { OWN_FILES } from '../volume/pod-volume.ts';

/** Sets the rules as the privileged init does: by itself, in place of those of an earlier run. */
export async function redirect(
  redirection: Redirection,
  network: PodNetwork,
  { env, volume, logger }: PodContext,
  signal: AbortSignal,
): Promise<void> {
  const target = { path: env.PATH, lockFile: volume.path(OWN_FILES.iptablesLock) };
  const plans = planRedirection(redirection, network);
  await setRules(plans, target, { existing: 'replace', logger }, signal).catch((error: unknown) => {
    if (!(error instanceof PermanentError)) throw error;
    throw new PermanentError(
      error.message,
      `${error.remedy} This container needs to run as root with NET_ADMIN and NET_RAW. Otherwise set consul.hashicorp.com/transparent-proxy to "false" and name the upstreams.`,
    );
  });
}

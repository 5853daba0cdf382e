import type { V1Job } from '@kubernetes/client-node';
import { readSecretKey } from '../../acl/secret-key.ts';
import type { Installation } from '../../diagnose/installation.ts';
import { aclInit } from '../commands/acl-init.ts';
import { deployedFlags } from '../flags/deployed-flags.ts';

/** The token in the Secret that an ACL Job reads. Empty until Consul's ACLs are bootstrapped. */
export function bootstrapTokenOf(job: V1Job, { kube, namespace }: Installation, signal: AbortSignal): Promise<string> {
  const { bootstrapSecret, bootstrapSecretKey, bootstrapSecretNamespace } = aclInit.flags;
  const flags = { bootstrapSecret, bootstrapSecretKey, bootstrapSecretNamespace };
  const given = deployedFlags(flags, job.spec?.template.spec?.containers[0]);
  const secret = { name: given.bootstrapSecret, key: given.bootstrapSecretKey };
  return readSecretKey(kube, { namespace: given.bootstrapSecretNamespace ?? namespace, ...secret }, signal);
}

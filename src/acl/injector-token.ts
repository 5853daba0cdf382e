import { identifyToken } from '../consul/acl-admin.ts';
import { MANAGED_MARK } from '../consul/owner-mark.ts';
import { SECRETS } from '../kube/resources.ts';
import { injectorPolicy, type PolicySpec } from './policy-specs.ts';
import { ensureToken, deletePolicyAndToken } from './policies.ts';
import type { Run } from './progress.ts';
import { describeSecret, isMadeByAclInit, type SecretKey, textOf, writeSecret } from './secret-key.ts';

export async function ensureInjectorToken(run: Run, policy: PolicySpec, place: SecretKey): Promise<void> {
  const { kube, progress } = run;
  await progress.until("the injector's token", async (signal) => {
    const token = await ensureToken(run, policy, signal);
    const secret = await kube.get(SECRETS, place, signal);
    const stored = textOf(secret, place.key);
    if (stored === token) return;
    // A token that acl-init made for another cluster, as in a restored namespace, is replaced.
    const other = await identifyToken(run.consul, stored, signal);
    if (other && !other.Description.includes(MANAGED_MARK)) {
      progress.say('warning', `${describeSecret(place)} holds someone else's working token, so it is left as it is`);
      return;
    }
    await writeSecret(kube, place, secret, { values: { [place.key]: token } }, signal);
    progress.say(secret ? 'updated' : 'created', `${describeSecret(place)}, with the injector's token`);
  });
}

/** Clears the Secret before deleting the token, because only the live token shows that the Secret's value is ours. */
export async function removeInjectorToken(run: Run, clusterId: string, place: SecretKey): Promise<void> {
  const { kube, consul, progress } = run;
  const spec = injectorPolicy(clusterId);
  await progress.until("the injector's token to be removed", async (signal) => {
    const secret = await kube.get(SECRETS, place, signal);
    const stored = await identifyToken(consul, textOf(secret, place.key), signal);
    if (isMadeByAclInit(secret)) {
      await kube.delete(SECRETS, place, signal);
      progress.say('removed', describeSecret(place));
    } else if (stored?.Description === spec.description) {
      await writeSecret(kube, place, secret, { values: { [place.key]: '' } }, signal);
      progress.say('removed', `the token from ${describeSecret(place)}`);
    }
    await deletePolicyAndToken(run, spec, signal);
  });
}

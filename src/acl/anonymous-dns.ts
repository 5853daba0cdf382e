import { ANONYMOUS_ACCESSOR, readAcl } from '../consul/acl-admin.ts';
import { dnsGrant } from './grants.ts';
import { attachPolicy, ensurePolicy } from './policies.ts';
import { NotYet } from './progress.ts';
import type { Run } from './run.ts';

/** A DNS query carries no token, so Consul answers it with what the anonymous token may read. */
export async function allowAnonymousDns(run: Run, clusterId: string): Promise<void> {
  await run.progress.until("the anonymous token's DNS policy", async (signal) => {
    const policy = await ensurePolicy(run, dnsGrant(clusterId), signal);
    const anonymous = await readAcl(run.consul, 'token', ANONYMOUS_ACCESSOR, signal);
    if (!anonymous) throw new NotYet('Consul has not made its anonymous token yet');
    await attachPolicy(run, anonymous, policy, signal);
  });
}

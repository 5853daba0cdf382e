import { identifyToken } from '../consul/acl-admin.ts';
import { SECRETS } from '../kube/resources.ts';
import { defaultAuthMethod } from '../mesh/names.ts';
import { allowAnonymousDns } from './anonymous-dns.ts';
import { type AuthMethodSettings, ensureAuthMethod, removeAuthMethods } from './auth-method.ts';
import { ensureBootstrapSecret, obtainBootstrapToken } from './bootstrap.ts';
import { dnsGrant } from './grants.ts';
import { ensureInjectorToken, removeInjectorToken } from './injector-token.ts';
import { revoke } from './policies.ts';
import { awaitServers } from './quorum.ts';
import { obtainReviewer, type ReviewerSecret, removeReviewer } from './reviewer.ts';
import type { Run } from './run.ts';
import { describeSecret, type SecretKey, textOf } from './secret-key.ts';
import { giveServersTokens } from './server-tokens.ts';
import { tryLogin } from './trial-login.ts';

export interface AclPlan {
  /** With one, the bootstrap Secret is neither read nor written. */
  managementToken: string | undefined;
  bootstrapSecret: SecretKey;
  /** How long another run gets to store the bootstrap token that Consul has just handed it. */
  rivalPatienceMs: number;
  serverTokens: boolean;
  mesh: boolean;
  anonymousDns: boolean;
  tokenSecret: SecretKey;
  reviewerSecret: ReviewerSecret;
  authMethod: Omit<AuthMethodSettings, 'name'> & { name: string | undefined };
}

const withToken = (run: Run, token: string): Run => ({ ...run, consul: run.consul.with({ token: () => token }) });

const readClusterId = ({ kube, progress }: Run): Promise<string> =>
  progress.until('the cluster id', (signal) => kube.clusterId(signal));

/** The management token that was given, or else the Secret's. Nothing is bootstrapped. */
function existingToken({ kube, consul, progress }: Run, plan: AclPlan): Promise<string> {
  const { managementToken, bootstrapSecret: place } = plan;
  return progress.until('a management token', async (signal) => {
    const token = managementToken ?? textOf(await kube.get(SECRETS, place, signal), place.key);
    if (await identifyToken(consul, token, signal)) return token;
    const source = managementToken ? 'CONSUL_HTTP_TOKEN or --consul-token-file' : describeSecret(place);
    throw new Error(`${source} holds no token that Consul knows`);
  });
}

export async function setUpAcls(start: Run, plan: AclPlan, expectedServers: number): Promise<void> {
  if (!plan.managementToken) await ensureBootstrapSecret(start, plan.bootstrapSecret);
  await awaitServers(start, expectedServers);
  const token = plan.managementToken
    ? await existingToken(start, plan)
    : await obtainBootstrapToken(start, plan.bootstrapSecret, plan.rivalPatienceMs);
  const run = withToken(start, token);
  if (plan.serverTokens) await giveServersTokens(run, expectedServers);
  if (plan.anonymousDns) await allowAnonymousDns(run, await readClusterId(run));
  if (!plan.mesh) return;
  const clusterId = await readClusterId(run);
  const name = plan.authMethod.name ?? defaultAuthMethod(clusterId);
  const reviewer = await obtainReviewer(run, plan.reviewerSecret);
  await ensureAuthMethod(run, clusterId, { ...plan.authMethod, name }, reviewer);
  await ensureInjectorToken(run, clusterId, plan.tokenSecret);
  await tryLogin(run, clusterId, name, reviewer);
}

/** Removes what was made for this cluster. The bootstrap Secret and the servers' tokens are Consul's, and stay. */
export async function removeAcls(start: Run, plan: AclPlan): Promise<void> {
  const run = withToken(start, await existingToken(start, plan));
  const clusterId = await readClusterId(run);
  await removeAuthMethods(run, clusterId);
  await removeInjectorToken(run, clusterId, plan.tokenSecret);
  await run.progress.until('the DNS policy to be removed', (signal) => revoke(run, dnsGrant(clusterId), signal));
  await removeReviewer(run, plan.reviewerSecret);
}

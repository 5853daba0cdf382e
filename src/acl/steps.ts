import { identifyToken } from '../consul/acl-admin.ts';
import { defaultAuthMethod } from '../mesh/catalog/names.ts';
import { type AuthMethodSettings, ensureAuthMethod, removeAuthMethods } from './auth-method.ts';
import { removeOutdatedRules } from './binding-rules.ts';
import { ensureBootstrapSecret, obtainBootstrapToken } from './bootstrap.ts';
import { ensureGatewayRoles, removeGatewayRoles } from './gateways.ts';
import { dnsPolicy, injectorPolicy, syncOnlyPolicy } from './policy-specs.ts';
import { ensureInjectorToken, removeInjectorToken } from './injector-token.ts';
import { allowAnonymousDns, deletePolicyAndToken } from './policies.ts';
import { awaitServers } from './quorum.ts';
import { obtainReviewer, type ReviewerSecret, removeReviewer } from './reviewer.ts';
import type { Run } from './progress.ts';
import { describeSecret, readSecretKey, type SecretKey } from './secret-key.ts';
import { offerServersTokens } from './server-tokens.ts';
import { tryLogin } from './trial-login.ts';

export interface AclPlan {
  /** A token that the user gave. If it is set, the bootstrap Secret is neither read nor written. */
  managementToken: string | undefined;
  bootstrapSecret: SecretKey;
  /** How long another run gets to store the bootstrap token that Consul has just handed it. */
  otherRunWaitMs: number;
  serverTokens: boolean;
  dnsToken: boolean;
  mesh: boolean;
  /** What the features add to the injector's policy. */
  featureRules: string;
  /** The Consul node of catalog sync. The mesh's token may write it anyway. */
  syncNode: string | undefined;
  anonymousDns: boolean;
  tokenSecret: SecretKey;
  reviewerSecret: ReviewerSecret;
  authMethod: Omit<AuthMethodSettings, 'clusterId' | 'name'> & { name: string | undefined };
}

const withToken = (run: Run, token: string): Run => ({ ...run, consul: run.consul.with({ token: () => token }) });

const readClusterId = ({ kube, progress }: Run): Promise<string> =>
  progress.until('the cluster id', (signal) => kube.clusterId(signal));

/** The management token that was given, or else the Secret's. Nothing is bootstrapped. */
function existingToken({ kube, consul, progress }: Run, plan: AclPlan): Promise<string> {
  const { managementToken, bootstrapSecret: place } = plan;
  return progress.until('a management token', async (signal) => {
    const token = managementToken ?? (await readSecretKey(kube, place, signal));
    if (await identifyToken(consul, token, signal)) return token;
    const source = managementToken ? 'CONSUL_HTTP_TOKEN or --consul-token-file' : describeSecret(place);
    throw new Error(`${source} holds no token that Consul knows`);
  });
}

/**
 * How many servers must be up before set-up begins. Raft drops a dead server, so a run that already has a token begins
 * with a majority, and waits for the other servers at its end.
 */
async function serversToBegin({ kube, progress }: Run, plan: AclPlan, expected: number): Promise<number> {
  const { managementToken, bootstrapSecret: place } = plan;
  const stored = (signal: AbortSignal): Promise<string> => readSecretKey(kube, place, signal);
  const token = managementToken ?? (await progress.until(describeSecret(place), stored));
  return token ? Math.floor(expected / 2) + 1 : expected;
}

async function setUpMesh(run: Run, plan: AclPlan): Promise<void> {
  const clusterId = await readClusterId(run);
  const name = plan.authMethod.name ?? defaultAuthMethod(clusterId);
  const reviewer = await obtainReviewer(run, plan.reviewerSecret);
  const settings = { ...plan.authMethod, clusterId, name };
  const { gateways } = settings;
  await ensureGatewayRoles(run, gateways ?? [], clusterId);
  await ensureAuthMethod(run, settings, reviewer);
  await ensureInjectorToken(run, injectorPolicy(clusterId, plan.featureRules), plan.tokenSecret);
  await removeOutdatedRules(run, name, settings);
  if (gateways) await removeGatewayRoles(run, { kept: gateways, links: false }, clusterId);
  await tryLogin(run, clusterId, name, reviewer);
}

export async function setUpAcls(start: Run, plan: AclPlan, expectedServers: number): Promise<void> {
  if (!plan.managementToken) await ensureBootstrapSecret(start, plan.bootstrapSecret);
  const firstServers = await serversToBegin(start, plan, expectedServers);
  await awaitServers(start, firstServers);
  const token = plan.managementToken
    ? await existingToken(start, plan)
    : await obtainBootstrapToken(start, plan.bootstrapSecret, plan.otherRunWaitMs);
  const run = withToken(start, token);
  const awaitServersTokens = plan.serverTokens
    ? await offerServersTokens(run, expectedServers, plan.dnsToken)
    : undefined;
  if (plan.anonymousDns) await allowAnonymousDns(run, await readClusterId(run));
  if (plan.mesh) await setUpMesh(run, plan);
  else if (plan.syncNode)
    await ensureInjectorToken(run, syncOnlyPolicy(await readClusterId(run), plan.syncNode), plan.tokenSecret);
  if (awaitServersTokens) await awaitServersTokens();
  else if (firstServers < expectedServers) await awaitServers(start, expectedServers);
}

/** Removes what was made for this cluster. The bootstrap Secret and the servers' tokens are Consul's, and stay. */
export async function removeAcls(start: Run, plan: AclPlan): Promise<void> {
  const run = withToken(start, await existingToken(start, plan));
  const clusterId = await readClusterId(run);
  await removeAuthMethods(run, clusterId);
  await removeGatewayRoles(run, { kept: [], links: true }, clusterId);
  await removeInjectorToken(run, clusterId, plan.tokenSecret);
  await run.progress.until('the DNS policy to be removed', (signal) =>
    deletePolicyAndToken(run, dnsPolicy(clusterId), signal),
  );
  await removeReviewer(run, plan.reviewerSecret);
}

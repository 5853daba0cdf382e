import {
  ANONYMOUS_ACCESSOR,
  deleteAcl,
  findPolicy,
  type Policy,
  readAcl,
  type Token,
  writeAcl,
} from '../consul/acl-admin.ts';
import { isConsulError } from '../consul/errors.ts';
import { listTokens } from '../consul/tokens.ts';
import { dnsPolicy, type PolicySpec } from './policy-specs.ts';
import { NotYet, type Run } from './progress.ts';

export async function ensurePolicy({ consul, progress }: Run, spec: PolicySpec, signal: AbortSignal): Promise<Policy> {
  const what = `policy ${spec.name}`;
  const wanted = { Name: spec.name, Description: spec.description, Rules: spec.rules };
  const found = await findPolicy(consul, spec.name, signal);
  if (found && found.Description !== spec.description) {
    throw new Error(`${what} exists, but consul-injector did not make it; rename or delete it`);
  }
  if (found?.Rules === spec.rules) return found;
  try {
    const policy = await writeAcl(consul, 'policy', found?.ID, { ...found, ...wanted }, signal);
    progress.say(found ? 'updated' : 'created', what);
    return policy;
  } catch (error) {
    const lostRace = !found && isConsulError(error, 'invalid') && (await findPolicy(consul, spec.name, signal));
    throw lostRace ? new NotYet(`another run has just made ${what}`) : error;
  }
}

/** Adds a policy to a token, which keeps all else that it has. */
async function attachPolicy(run: Run, token: Token, policy: Policy, signal: AbortSignal): Promise<void> {
  const attached = token.Policies ?? [];
  if (attached.some(({ ID }) => ID === policy.ID)) return;
  const Policies = [...attached, { ID: policy.ID }];
  await writeAcl(run.consul, 'token', token.AccessorID, { ...token, Policies }, signal);
  run.progress.say('updated', `token ${token.AccessorID}, which now has policy ${policy.Name}`);
}

/** A DNS query carries no token, so Consul answers it with what the anonymous token may read. */
export async function allowAnonymousDns(run: Run, clusterId: string): Promise<void> {
  await run.progress.until("the anonymous token's DNS policy", async (signal) => {
    const policy = await ensurePolicy(run, dnsPolicy(clusterId), signal);
    const anonymous = await readAcl(run.consul, 'token', ANONYMOUS_ACCESSOR, signal);
    if (!anonymous) throw new NotYet('Consul has not made its anonymous token yet');
    await attachPolicy(run, anonymous, policy, signal);
  });
}

/** The tokens that acl-init made for this policy, oldest first. */
async function tokensFor({ consul }: Run, spec: PolicySpec, signal: AbortSignal): Promise<Token[]> {
  const listed = (await listTokens(consul, {}, signal)).filter(({ Description }) => Description === spec.description);
  const tokens = await Promise.all(listed.map(({ AccessorID }) => readAcl(consul, 'token', AccessorID, signal)));
  return tokens.filter((token) => token !== undefined).sort((a, b) => a.CreateIndex - b.CreateIndex);
}

/**
 * Returns the secret of the policy's token, and makes the token if there is none. Two concurrent runs may each make
 * one, even with the same accessor, so a run lists the tokens again after making its own, and every run keeps the
 * oldest.
 */
export async function ensureToken(run: Run, spec: PolicySpec, signal: AbortSignal): Promise<string> {
  const policy = await ensurePolicy(run, spec, signal);
  const [token, ...duplicates] = await tokensFor(run, spec, signal);
  if (!token) {
    const wanted = { Description: spec.description, Policies: [{ ID: policy.ID }] };
    const { AccessorID } = await writeAcl(run.consul, 'token', undefined, wanted, signal);
    run.progress.say('created', `token ${AccessorID}, with policy ${spec.name}`);
    return ensureToken(run, spec, signal);
  }
  for (const { AccessorID } of duplicates) await deleteAcl(run.consul, 'token', AccessorID, signal);
  await attachPolicy(run, token, policy, signal);
  return token.SecretID;
}

/** Deletes a policy and the token made for it. Consul takes a deleted policy off any other token that has it. */
export async function deletePolicyAndToken(run: Run, spec: PolicySpec, signal: AbortSignal): Promise<void> {
  const { consul, progress } = run;
  for (const token of await tokensFor(run, spec, signal)) {
    await deleteAcl(consul, 'token', token.AccessorID, signal);
    progress.say('removed', `token ${token.AccessorID}`);
  }
  const policy = await findPolicy(consul, spec.name, signal);
  if (policy?.Description === spec.description) {
    await deleteAcl(consul, 'policy', policy.ID, signal);
    progress.say('removed', `policy ${policy.Name}`);
  }
}

import { deleteAcl, findPolicy, type Policy, readAcl, type Token, writeAcl } from '../consul/acl-admin.ts';
import { isConsulError } from '../consul/errors.ts';
import { listTokens } from '../consul/tokens.ts';
import type { Grant } from './grants.ts';
import { NotYet } from './progress.ts';
import type { Run } from './run.ts';

export async function ensurePolicy({ consul, progress }: Run, grant: Grant, signal: AbortSignal): Promise<Policy> {
  const what = `policy ${grant.name}`;
  const wanted = { Name: grant.name, Description: grant.description, Rules: grant.rules };
  const found = await findPolicy(consul, grant.name, signal);
  if (found && found.Description !== grant.description) {
    throw new Error(`${what} exists, but consul-injector did not make it; rename or delete it`);
  }
  if (found?.Rules === grant.rules) return found;
  try {
    const policy = await writeAcl(consul, 'policy', found?.ID, { ...found, ...wanted }, signal);
    progress.say(found ? 'updated' : 'created', what);
    return policy;
  } catch (error) {
    const overtaken = !found && isConsulError(error, 'invalid') && (await findPolicy(consul, grant.name, signal));
    throw overtaken ? new NotYet(`another run has just made ${what}`) : error;
  }
}

/** Adds a policy to a token, which keeps all else that it has. */
export async function attachPolicy(run: Run, token: Token, policy: Policy, signal: AbortSignal): Promise<void> {
  const attached = token.Policies ?? [];
  if (attached.some(({ ID }) => ID === policy.ID)) return;
  const Policies = [...attached, { ID: policy.ID }];
  await writeAcl(run.consul, 'token', token.AccessorID, { ...token, Policies }, signal);
  run.progress.say('updated', `token ${token.AccessorID}, which now has policy ${policy.Name}`);
}

/** Oldest first. */
async function holdersOf({ consul }: Run, grant: Grant, signal: AbortSignal): Promise<Token[]> {
  const listed = (await listTokens(consul, {}, signal)).filter(({ Description }) => Description === grant.description);
  const tokens = await Promise.all(listed.map(({ AccessorID }) => readAcl(consul, 'token', AccessorID, signal)));
  return tokens.filter((token) => token !== undefined).sort((a, b) => a.CreateIndex - b.CreateIndex);
}

/**
 * Gives the secret of the one token that holds this grant. Two runs may make one each, even with the same accessor,
 * so a run looks again before it uses its own, and both agree that the older stays.
 */
export async function ensureToken(run: Run, grant: Grant, signal: AbortSignal): Promise<string> {
  const policy = await ensurePolicy(run, grant, signal);
  const [token, ...duplicates] = await holdersOf(run, grant, signal);
  if (!token) {
    const wanted = { Description: grant.description, Policies: [{ ID: policy.ID }] };
    const { AccessorID } = await writeAcl(run.consul, 'token', undefined, wanted, signal);
    run.progress.say('created', `token ${AccessorID}, with policy ${grant.name}`);
    return ensureToken(run, grant, signal);
  }
  for (const { AccessorID } of duplicates) await deleteAcl(run.consul, 'token', AccessorID, signal);
  await attachPolicy(run, token, policy, signal);
  return token.SecretID;
}

/** Deletes the grant's token and policy. Consul takes a deleted policy off any other token that has it. */
export async function revoke(run: Run, grant: Grant, signal: AbortSignal): Promise<void> {
  const { consul, progress } = run;
  for (const token of await holdersOf(run, grant, signal)) {
    await deleteAcl(consul, 'token', token.AccessorID, signal);
    progress.say('removed', `token ${token.AccessorID}`);
  }
  const policy = await findPolicy(consul, grant.name, signal);
  if (policy?.Description === grant.description) {
    await deleteAcl(consul, 'policy', policy.ID, signal);
    progress.say('removed', `policy ${policy.Name}`);
  }
}

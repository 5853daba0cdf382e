import { deleteAcl, findRole, listPolicies, listRoles, writeAcl } from '../consul/acl-admin.ts';
import { ensureLinksPolicy } from '../consul/links-policy.ts';
import { isOwnedBy, ownerMark } from '../consul/owner-mark.ts';
import { type Gateway, gatewayRoleName } from '../mesh/gateways/gateway.ts';
import { readyRoleName } from '../mesh/owners/roles.ts';
import { ensurePolicy } from './policies.ts';
import type { PolicySpec } from './policy-specs.ts';
import type { Run } from './progress.ts';

const READ_SERVICES = 'service_prefix "" { policy = "read" }\n';

/** What each kind needs beside its own name. A terminating gateway gets the rest from the policy of its links. */
const RULES: Record<Gateway['kind'], string> = {
  'mesh-gateway': `mesh = "write"\npeering = "read"\n${READ_SERVICES}`,
  'ingress-gateway': READ_SERVICES,
  'terminating-gateway': '',
};

/** The policy that lets a pod be the gateway. It is named like the role that holds it. */
function gatewayPolicy({ name, kind }: Gateway, clusterId: string): PolicySpec {
  return {
    name: gatewayRoleName(name, clusterId),
    description: `Lets a pod be the gateway ${name}. ${ownerMark(clusterId)}`,
    rules: `service ${JSON.stringify(name)} { policy = "write" }\nnode_prefix "" { policy = "read" }\n${RULES[kind]}`,
  };
}

async function ensureRole(run: Run, gateway: Gateway, clusterId: string, signal: AbortSignal): Promise<void> {
  const { consul, progress } = run;
  const spec = gatewayPolicy(gateway, clusterId);
  const policies = [await ensurePolicy(run, spec, signal)];
  if (gateway.kind === 'terminating-gateway')
    policies.push(await ensureLinksPolicy(consul, clusterId, gateway.name, signal));
  const found = await findRole(consul, spec.name, signal);
  if (found && !isOwnedBy(found, clusterId))
    throw new Error(`role ${spec.name} exists, but consul-injector did not make it; rename or delete it`);
  const attached = found?.Policies ?? [];
  const missing = policies.filter(({ ID }) => !attached.some((policy) => policy.ID === ID));
  if (missing.length === 0) return;
  // What an operator has added to the role stays.
  const Policies = [...attached, ...missing.map(({ ID }) => ({ ID }))];
  const role = { ...found, Name: spec.name, Description: spec.description, Policies };
  await writeAcl(consul, 'role', found?.ID, role, signal);
  progress.say(found ? 'updated' : 'created', `role ${spec.name}`);
}

export async function ensureGatewayRoles(run: Run, gateways: readonly Gateway[], clusterId: string): Promise<void> {
  for (const gateway of gateways)
    await run.progress.until(`the role of gateway ${gateway.name}`, (signal) =>
      ensureRole(run, gateway, clusterId, signal),
    );
}

/** Deletes the role and the policy of every gateway but these. With `links`, the policies of links go too. */
export async function removeGatewayRoles(
  { consul, progress }: Run,
  { kept, links }: { kept: readonly Gateway[]; links: boolean },
  clusterId: string,
): Promise<void> {
  const keptNames = kept.map(({ name }) => gatewayRoleName(name, clusterId));
  const isUnwanted = ({ Name }: { Name: string }): boolean =>
    Name.startsWith(gatewayRoleName('', clusterId))
      ? !keptNames.includes(Name)
      : links && Name.startsWith(`${readyRoleName(clusterId)}-links-`);
  await progress.until('the roles of former gateways to be removed', async (signal) => {
    const listed = { role: await listRoles(consul, signal), policy: await listPolicies(consul, signal) };
    for (const kind of ['role', 'policy'] as const) {
      for (const object of listed[kind]) {
        if (!isOwnedBy(object, clusterId) || !isUnwanted(object)) continue;
        await deleteAcl(consul, kind, object.ID, signal);
        progress.say('removed', `${kind} ${object.Name}`);
      }
    }
  });
}

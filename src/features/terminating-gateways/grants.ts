import { findRole, listPolicies, readAcl, writeAcl } from '../../consul/acl-admin.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { readEntry } from '../../consul/config-entries.ts';
import { ensureLinksPolicy, isLinksPolicy, linkRule, linksPolicyName } from '../../consul/links-policy.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import { valuesAt } from '../../mesh/config-entries/spec-fields.ts';
import { gatewayRoleName } from '../../mesh/gateways/gateway.ts';
import type { Logger } from '../../runtime/logger.ts';
import { inheritedLinks } from './inherited-links.ts';
import { GATEWAY_KIND, type Links } from './links.ts';

/** Keeps each gateway's policy to its links. */
export class Grants {
  readonly #context: { consul: ConsulClient; clusterId: string; logger: Logger };
  readonly #links: Links;
  /** By gateway, the rules as they last were in Consul. */
  readonly #rules = new Map<string, Set<string>>();

  constructor(context: { consul: ConsulClient; clusterId: string; logger: Logger }, links: Links) {
    this.#context = context;
    this.#links = links;
  }

  has(gateway: string, name: string): boolean {
    return this.#rules.get(gateway)?.has(linkRule(name)) ?? false;
  }

  /**
   * Updates the gateway's ACL policy. Rules are added only for links that a resource asks for, or that consul-k8s has
   * granted, so a link written in Consul by hand gains no right. A rule is removed only after its link has left the entry,
   * so a link never lacks its right.
   */
  async sync(gateway: string, signal: AbortSignal): Promise<void> {
    const { consul, clusterId, logger } = this.#context;
    const policy = await ensureLinksPolicy(consul, clusterId, gateway, signal);
    const entry = await readEntry(consul, GATEWAY_KIND.consulKind, gateway, signal);
    const granted = new Set(policy.Rules.split('\n'));
    const linked = valuesAt(entry, 'Services.Name').map(String);
    const kept = linked.filter((name) => granted.has(linkRule(name)) && !this.#links.meshOwnerOf(name));
    const wanted = this.#links.resourcesOf(gateway).flatMap((resource) => this.#links.allowed(resource));
    const inherited = await inheritedLinks(consul, this.#links, entry, signal);
    const rules = new Set(
      [...kept, ...inherited, ...wanted.map(({ name }) => name)].filter(Boolean).sort().map(linkRule),
    );
    const Rules = [...rules].join('\n');
    if (Rules !== policy.Rules) {
      const { ID, Name, Description } = policy;
      await writeAcl(consul, 'policy', ID, { ID, Name, Description, Rules }, signal);
      logger.info({ gateway, services: rules.size }, "changed a terminating gateway's rights");
    }
    this.#rules.set(gateway, rules);
  }

  /** Empties the policies of gateways that have left the chart. One is not deleted, as a newer release may have just made it. */
  async revokeFormer(gateways: readonly string[], signal: AbortSignal): Promise<void> {
    const { consul, clusterId } = this.#context;
    const current = gateways.map((gateway) => linksPolicyName(clusterId, gateway));
    for (const listed of await listPolicies(consul, signal)) {
      if (!isLinksPolicy(listed, clusterId) || current.includes(listed.Name)) continue;
      const { ID, Name, Description } = listed;
      if ((await readAcl(consul, 'policy', ID, signal))?.Rules)
        await writeAcl(consul, 'policy', ID, { ID, Name, Description, Rules: '' }, signal);
    }
  }
}

/** With no role, the gateway's pods cannot log in, which their own status says. */
export async function roleProblem(
  { consul, clusterId }: { consul: ConsulClient; clusterId: string },
  gateway: string,
  signal: AbortSignal,
): Promise<Problem | undefined> {
  const role = await findRole(consul, gatewayRoleName(gateway, clusterId), signal);
  const policy = linksPolicyName(clusterId, gateway);
  if (!role || role.Policies?.some(({ Name }) => Name === policy)) return undefined;
  return {
    reason: 'NoRights',
    message: `the role ${role.Name} lacks the policy ${policy}, so the gateway gets no certificate for what it links, and those calls fail; run the ACL Job again`,
  };
}

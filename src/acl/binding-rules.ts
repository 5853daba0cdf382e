import { type BindingRule, deleteAcl, listBindingRules, listRoles, writeAcl } from '../consul/acl-admin.ts';
import { PROXY_SUFFIX } from '../mesh/catalog/names.ts';
import { type Gateway, gatewayRoleName } from '../mesh/gateways/gateway.ts';
import { type ConsulNamespaces, NAMESPACE_SEPARATOR } from '../mesh/namespaces/names.ts';
import { readyRoleName, roleNameOf } from '../mesh/owners/roles.ts';
import { isOwnedBy, ownerMark } from '../consul/owner-mark.ts';
import { NotYet, type Run } from './progress.ts';

export const DEFAULT_SELECTOR = 'serviceaccount.name!=default';

/**
 * Consul's template for the name of a service account. An annotation on the account overrides the name, so a tenant can
 * make it any text.
 */
export const ACCOUNT_NAME = '${serviceaccount.name}';
const NAMESPACE = '${serviceaccount.namespace}';
export const NAMESPACED_NAME = ACCOUNT_NAME + NAMESPACE_SEPARATOR + NAMESPACE;
/** With `--` in its name, an account in `b` could pass for one in the namespace `a--b`. */
const HAS_SHORT_NAME = 'serviceaccount.name matches "^[a-z0-9]+(-[a-z0-9]+)*$"';
/** The account `web` in the namespace `prod-sidecar-proxy` would get the name of the proxies of `web` in `prod`. */
const IS_NO_PROXY = `serviceaccount.namespace not matches "${PROXY_SUFFIX}$"`;

export interface LoginSettings {
  clusterId: string;
  /** Which accounts may log in at all. */
  selector: string;
  namespaces: ConsulNamespaces | undefined;
  /** `--shared-names always`. It is ignored with Consul namespaces on. */
  sharesAllNames: boolean;
  /** Undefined leaves the gateways' rules as they are. */
  gateways: readonly Gateway[] | undefined;
}

/** A binding rule that should exist. We recognise each of our rules by its description. */
type WantedRule = Pick<BindingRule, 'Description' | 'Selector' | 'BindType' | 'BindName'>;

/** The binding rule that lets a service account of any namespace log in under the account's own name. */
function openRule({ clusterId, selector, gateways = [] }: LoginSettings): WantedRule {
  const Description = `Names a pod's service after its service account. ${ownerMark(clusterId)}`;
  const others = gateways.map(({ name }) => `serviceaccount.name != ${JSON.stringify(name)}`);
  const Selector = others.length > 0 ? [`(${selector})`, ...others].join(' and ') : selector;
  return { Description, Selector, BindType: 'service', BindName: ACCOUNT_NAME };
}

/** Only the namespace counts as proof: an annotation can give an account any name, but only within its own namespace. */
function gatewayRule({ name, namespace, account }: Gateway, clusterId: string): WantedRule {
  return {
    Description: `Gives the gateway ${name} its role. ${ownerMark(clusterId)}`,
    Selector: `serviceaccount.namespace == ${JSON.stringify(namespace)} and serviceaccount.name == ${JSON.stringify(account)}`,
    BindType: 'role',
    BindName: gatewayRoleName(name, clusterId),
  };
}

export function ownersBindName(clusterId: string): string {
  return roleNameOf({ namespace: NAMESPACE, name: ACCOUNT_NAME }, clusterId);
}

function ownersRule({ clusterId, selector }: LoginSettings): WantedRule {
  return {
    Description: `Gives an account the name that its namespace owns or shares. ${ownerMark(clusterId)}`,
    Selector: selector,
    BindType: 'role',
    BindName: ownersBindName(clusterId),
  };
}

function namespacedRules({ clusterId, selector }: LoginSettings, { flatNamespace }: ConsulNamespaces): WantedRule[] {
  const flat = JSON.stringify(flatNamespace);
  // The default selector keeps out the account `default`. With a namespace in its name, that account needs no keeping
  // out.
  const chosen = selector === DEFAULT_SELECTOR ? [] : [`(${selector})`];
  return [
    {
      Description: `Names a pod's service after its service account and namespace. ${ownerMark(clusterId)}`,
      Selector: [`serviceaccount.namespace != ${flat}`, HAS_SHORT_NAME, IS_NO_PROXY, ...chosen].join(' and '),
      BindType: 'service',
      BindName: NAMESPACED_NAME,
    },
    {
      Description: `Gives flat names to the accounts of one namespace. ${ownerMark(clusterId)}`,
      Selector: [`serviceaccount.namespace == ${flat}`, HAS_SHORT_NAME, `(${selector})`].join(' and '),
      BindType: 'service',
      BindName: ACCOUNT_NAME,
    },
  ];
}

/** Few rules, since Consul parses the selector of each at every login. */
function bindingRulesFor(settings: LoginSettings): WantedRule[] {
  const { namespaces, sharesAllNames, gateways = [], clusterId } = settings;
  // The gateways' rules are made first, so that no gateway logs in and gets only its account's name.
  const ofGateways = gateways.map((gateway) => gatewayRule(gateway, clusterId));
  if (!namespaces) return [...ofGateways, sharesAllNames ? openRule(settings) : ownersRule(settings)];
  // The owners' rule stays, for pods that still run under flat names (names without a namespace).
  return [...ofGateways, ownersRule(settings), ...namespacedRules(settings, namespaces)];
}

async function ownRules(run: Run, method: string, clusterId: string, signal: AbortSignal): Promise<BindingRule[]> {
  const rules = await listBindingRules(run.consul, method, signal);
  return rules.filter((rule) => isOwnedBy(rule, clusterId)).sort((a, b) => a.CreateIndex - b.CreateIndex);
}

async function ensureRule(
  run: Run,
  { method, clusterId }: { method: string; clusterId: string },
  wanted: WantedRule,
  signal: AbortSignal,
): Promise<void> {
  const { consul, progress } = run;
  const rules = await ownRules(run, method, clusterId, signal);
  const [rule, ...duplicates] = rules.filter(({ Description }) => Description === wanted.Description);
  for (const { ID } of duplicates) await deleteAcl(consul, 'binding-rule', ID, signal);
  if (rule?.Selector === wanted.Selector && rule.BindType === wanted.BindType && rule.BindName === wanted.BindName)
    return;
  await writeAcl(consul, 'binding-rule', rule?.ID, { ...wanted, AuthMethod: method }, signal);
  progress.say(rule ? 'updated' : 'created', `the binding rule of ${method} for ${wanted.BindType} ${wanted.BindName}`);
  // Two concurrent runs may each create a rule. Both list the rules again, and both keep the older one.
  if (!rule) await ensureRule(run, { method, clusterId }, wanted, signal);
}

export async function ensureBindingRules(
  run: Run,
  method: string,
  settings: LoginSettings,
  signal: AbortSignal,
): Promise<void> {
  for (const wanted of bindingRulesFor(settings))
    await ensureRule(run, { method, clusterId: settings.clusterId }, wanted, signal);
}

/** The open rule goes only once the injector has made the owners' roles, so that an upgrade refuses no owner's login. */
export async function removeOutdatedRules(run: Run, method: string, settings: LoginSettings): Promise<void> {
  const { consul, progress } = run;
  const { clusterId } = settings;
  const wanted = bindingRulesFor(settings).map(({ Description }) => Description);
  await progress.until('outdated binding rules to be removed', async (signal) => {
    const rules = await ownRules(run, method, clusterId, signal);
    for (const rule of rules.filter(({ Description }) => !wanted.includes(Description))) {
      if (!settings.gateways && rule.BindName.startsWith(gatewayRoleName('', clusterId))) continue;
      const isOpen = rule.Description === openRule(settings).Description;
      if (isOpen && !(await listRoles(consul, signal)).some(({ Name }) => Name === readyRoleName(clusterId))) {
        throw new NotYet(
          "the injector has not made the roles of the names' owners yet; it must run this release, with its controller not paused",
        );
      }
      await deleteAcl(consul, 'binding-rule', rule.ID, signal);
      progress.say('removed', `the binding rule of ${method} for ${rule.BindType} ${rule.BindName}`);
    }
  });
}

import { decodeJwt } from 'jose';
import { ACCOUNT_NAME, NAMESPACED_NAME, ownersBindName } from '../../../acl/binding-rules.ts';
import { expiryOf } from '../../../acl/reviewer.ts';
import {
  type AuthMethod,
  type BindingRule,
  listBindingRules,
  readAcl,
  tokenReviewFailure,
} from '../../../consul/acl-admin.ts';
import { isOwnedBy } from '../../../consul/owner-mark.ts';
import { missingPermissions } from '../access-review.ts';
import { type Check, error, type Finding, NotApplicable, warning } from '../check.ts';
import { hasAcls, reachConsul } from '../consul-access.ts';
import { requireSettings, type Installation } from '../../installation.ts';

const RUN_ACL_INIT = 'Run acl-init, which makes the auth method and mends it.';

async function* checkReviewer(
  installation: Installation,
  { Name, Config }: AuthMethod,
  signal: AbortSignal,
): AsyncGenerator<Finding> {
  const jwt = Config.ServiceAccountJWT ?? '';
  const expiry = expiryOf(jwt);
  if (expiry !== undefined) {
    const end = new Date(expiry).toISOString();
    yield warning(`the reviewer token of auth method ${Name} is good only until ${end}`, RUN_ACL_INIT);
  }
  const [, , namespace = '', name = ''] = decodeJwt(jwt).sub?.split(':') ?? [];
  const required = [
    { group: 'authentication.k8s.io', resource: 'tokenreviews', verbs: ['create'] },
    { resource: 'serviceaccounts', verbs: ['get'] },
  ];
  const missing = await missingPermissions(installation.kube, { namespace, name }, required, signal);
  if (missing.length === 0) return;
  yield error(
    `the reviewer account ${namespace}/${name} may not ${missing.join(', ')}`,
    "Apply the chart again, which holds that account's role and binding.",
  );
}

/** The rules may be a user's own, or older than the settings, as after a restored snapshot. */
function* checkRules(
  { settings, clusterId }: Installation,
  method: AuthMethod,
  rules: BindingRule[],
): Generator<Finding> {
  const { consulNamespaces, sharedNames } = settings;
  const remedy = (rule: string): string =>
    isOwnedBy(method, clusterId) ? RUN_ACL_INIT : `Give it a rule of ${rule} instead, as in docs/tasks/acls.md.`;
  const isOpen = rules.some(
    ({ BindType, BindName, Selector }) =>
      BindType === 'service' && BindName === ACCOUNT_NAME && !/serviceaccount\.namespace\s*==/.test(Selector),
  );
  if (consulNamespaces && !rules.some(({ BindName }) => BindName === NAMESPACED_NAME)) {
    yield error(
      `auth method ${method.Name} gives no token for names that hold their namespace`,
      remedy(`type service for ${NAMESPACED_NAME}`),
    );
  } else if (isOpen && (consulNamespaces || sharedNames !== 'always')) {
    yield warning(
      `auth method ${method.Name} lets an account of any namespace log in under any name`,
      remedy(`type role for ${ownersBindName(clusterId)}`),
    );
  }
}

export const authMethod: Check = {
  id: 'auth-method',
  title: 'pods can log in to Consul',
  async *run(installation, signal) {
    const consul = await reachConsul(installation, signal);
    const name = installation.settings.consul.authMethod;
    const acls = await hasAcls(consul, signal);
    if (!acls && !name) throw new NotApplicable('Consul has ACLs off');
    if (!name) requireSettings(installation);
    if (!acls || !name) {
      return yield (acls ? warning : error)(
        acls ? 'Consul has ACLs on, but pods do not log in' : 'pods are told to log in, but Consul has ACLs off',
        "Make the chart's acls.enabled, or the injector's --acls, agree with Consul.",
      );
    }
    const method = await readAcl(consul, 'auth-method', name, signal);
    if (!method) return yield error(`Consul has no auth method ${name}`, RUN_ACL_INIT);
    const rules = await listBindingRules(consul, name, signal);
    if (rules.length === 0) {
      yield error(`auth method ${name} has no binding rule, so every login is refused`, RUN_ACL_INIT);
    } else yield* checkRules(installation, method, rules);
    if (method.Type !== 'kubernetes') throw new Error(`auth method ${name} is of type ${method.Type}, not kubernetes`);
    const failure = await tokenReviewFailure(consul, name, signal);
    if (failure) {
      yield error(
        `auth method ${name} cannot have tokens reviewed at ${method.Config.Host}: ${failure}`,
        "Run acl-init, with an --auth-method-host that Consul's servers can reach. It also renews the reviewer token.",
      );
    }
    yield* checkReviewer(installation, method, signal);
  },
};

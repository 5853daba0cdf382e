import { IN_CLUSTER_API_SERVER } from '../../acl/auth-method.ts';
import { DEFAULT_SELECTOR } from '../../acl/binding-rules.ts';
import { Progress } from '../../acl/progress.ts';
import { type AclPlan, removeAcls, setUpAcls } from '../../acl/steps.ts';
import { FEATURE_ACL_RULES } from '../../features/wiring.ts';
import { parseGateways } from '../../mesh/gateways/gateway.ts';
import { parseObjectName, parseText, wholeNumber } from '../../mesh/values/scalars.ts';
import { parseConsulName } from '../../mesh/values/syntax.ts';
import { systemClock as clock } from '../../runtime/clock.ts';
import { formatDuration } from '../../runtime/duration.ts';
import { InvalidValue, quote, UsageError } from '../../runtime/errors.ts';
import { silentLogger as logger } from '../../runtime/logger.ts';
import { CLUSTER_FLAGS, type ClusterConnection, connectToCluster } from '../wiring/cluster-connection.ts';
import { defineCommand, type FlagValues, type Terminal } from '../command.ts';
import { CONSUL_FLAGS, connectConsul } from '../wiring/consul-connection.ts';
import { readCaFile } from '../wiring/consul-credentials.ts';
import { bool, defaulted, duration, optional, toggle } from '../flags/flag.ts';
import { INJECTION_FLAGS } from '../flags/injection-flags.ts';
import { consulNamespacesOf, NAMESPACE_FLAGS } from '../flags/namespace-flags.ts';

const MAX_OTHER_RUN_WAIT_MS = 30_000;

function parseSecretKey(text: string): string {
  if (/^\w[\w.-]{0,200}$/.test(text)) return text;
  throw new InvalidValue(`${quote(text)} is not a Secret's key; use letters, digits, "-", "_" and "."`);
}

function parseApiServer(text: string): string {
  if (text.startsWith('https://') && URL.canParse(text)) return text;
  throw new InvalidValue(`${quote(text)} is not an API server's address; write https://host:port`);
}

const FLAGS = {
  expectServers: optional('N', wholeNumber(1, 99), 'How many Consul servers to wait for', { shownDefault: 'required' }),
  timeout: duration('10m', 'How long the whole run may take'),
  bootstrapSecret: defaulted('NAME', parseObjectName, 'consul-bootstrap-acl-token', "The bootstrap token's Secret"),
  bootstrapSecretKey: defaulted('KEY', parseSecretKey, 'token', "The bootstrap token's key in that Secret"),
  bootstrapSecretNamespace: optional('NAME', parseObjectName, "That Secret's namespace", { shownDefault: 'our own' }),
  serverTokens: bool(true, 'Give each server its agent token'),
  dnsToken: toggle('Also give each server a token with which it answers DNS queries; needs Consul 1.17'),
  mesh: bool(true, "Make the auth method and the injector's token"),
  syncNode: optional('NAME', parseConsulName, 'With --mesh=false, make a token for catalog sync to this Consul node'),
  tokenSecret: defaulted('NAME', parseObjectName, 'consul-injector-acl-token', "The Secret for the injector's token"),
  reviewerSecret: defaulted(
    'NAME',
    parseObjectName,
    'consul-injector-auth-method',
    'The service-account token Secret with which Consul reviews logins',
  ),
  authMethodHost: optional('URL', parseApiServer, "The API server, as Consul's servers reach it", {
    shownDefault: `unchanged; at first ${IN_CLUSTER_API_SERVER} in a pod, else the kubeconfig's`,
  }),
  authMethodCaFile: optional('FILE', readCaFile, 'The CA of that address', {
    shownDefault: "unchanged while an address outside the cluster is; else the cluster's",
  }),
  bindingRuleSelector: defaulted('EXPRESSION', parseText, DEFAULT_SELECTOR, 'Which accounts may log in'),
  anonymousDns: toggle(
    'Let the anonymous token read nodes and services. DNS needs it before Consul 1.19 or dataplane 1.5',
  ),
  remove: toggle("Remove this cluster's auth method, policies, token and token Secret instead"),
  ...NAMESPACE_FLAGS,
  sharedNames: INJECTION_FLAGS.sharedNames,
  gateways: optional(
    'JSON',
    parseGateways,
    'The gateways that get a role, as serve takes them. Any other loses its role',
    {
      shownDefault: 'unchanged',
    },
  ),
  ...CLUSTER_FLAGS,
  ...CONSUL_FLAGS,
};

function planFrom(
  flags: FlagValues<typeof FLAGS>,
  { kube, namespace }: ClusterConnection,
  env: Terminal['env'],
): Omit<AclPlan, 'managementToken'> {
  const bootstrapSecret = {
    namespace: flags.bootstrapSecretNamespace ?? namespace,
    name: flags.bootstrapSecret,
    key: flags.bootstrapSecretKey,
  };
  if (bootstrapSecret.namespace === namespace && bootstrapSecret.name === flags.tokenSecret) {
    throw new UsageError('--token-secret and --bootstrap-secret name the same Secret; give each its own');
  }
  return {
    bootstrapSecret,
    otherRunWaitMs: Math.min(MAX_OTHER_RUN_WAIT_MS, flags.timeout / 4),
    serverTokens: flags.serverTokens,
    dnsToken: flags.dnsToken,
    mesh: flags.mesh,
    featureRules: FEATURE_ACL_RULES,
    syncNode: flags.syncNode,
    anonymousDns: flags.anonymousDns,
    tokenSecret: { namespace, name: flags.tokenSecret, key: 'token' },
    reviewerSecret: { namespace, name: flags.reviewerSecret },
    authMethod: {
      name: flags.aclAuthMethod,
      host: flags.authMethodHost,
      defaultHost: env.KUBERNETES_SERVICE_HOST ? IN_CLUSTER_API_SERVER : kube.server,
      caBundle: flags.authMethodCaFile,
      selector: flags.bindingRuleSelector,
      namespaces: consulNamespacesOf(flags),
      sharesAllNames: flags.sharedNames === 'always',
      gateways: flags.gateways,
    },
  };
}

function endingAfter(ms: number, parent: AbortSignal): AbortSignal {
  const limit = new AbortController();
  void clock
    .sleep(ms, parent)
    .then(() => limit.abort(parent.reason ?? new Error(`gave up after ${formatDuration(ms)}`)));
  return limit.signal;
}

export const aclInit = defineCommand({
  name: 'acl-init',
  summary: "Bring Consul's ACLs to what the mesh needs; safe to run again at any point",
  flags: FLAGS,
  async run(flags, { env, stdout, signal }) {
    const servers = flags.remove ? undefined : flags.expectServers;
    if (!flags.remove && !servers) throw new UsageError('--expect-servers: is required');
    const consul = connectConsul(flags, { env, clock, logger }, { retries: 0 });
    const managementToken = consul.token();
    if (flags.consulTokenFile && !managementToken) {
      throw new UsageError(`--consul-token-file: found no token in ${flags.consulTokenFile}`);
    }
    const cluster = await connectToCluster(flags, env);
    // A person's login does not count against --timeout.
    await cluster.kube.logIn(signal);
    await consul.followCaSecret(cluster.kube, signal);
    const plan = { ...planFrom(flags, cluster, env), managementToken };
    const progress = new Progress(clock, endingAfter(flags.timeout, signal), (line) => stdout.write(`${line}\n`));
    const run = { kube: cluster.kube, consul: consul.client, progress };
    await (servers ? setUpAcls(run, plan, servers) : removeAcls(run, plan));
    progress.say('ok', servers ? "Consul's ACLs are set up" : "nothing of this cluster is left in Consul's ACLs");
    return 0;
  },
});

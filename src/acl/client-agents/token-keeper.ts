import { randomBytes } from 'node:crypto';
import type { V1Pod } from '@kubernetes/client-node';
import type { JWK } from 'jose';
import { deleteAcl, listPolicies, type Policy, readAcl, writeAcl } from '../../consul/acl-admin.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { ownerMark } from '../../consul/owner-mark.ts';
import { listTokens } from '../../consul/tokens.ts';
import type { KubeClient, Selection } from '../../kube/client.ts';
import { watchOf } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import { PODS, SECRETS } from '../../kube/resources.ts';
import { collectFailures } from '../../runtime/concurrency.ts';
import type { Logger } from '../../runtime/logger.ts';
import { agentPolicy } from '../policy-specs.ts';
import { describeSecret, readSecretKey, type SecretKey, textOf, writeSecret } from '../secret-key.ts';
import { derivedUuid } from './derived-uuid.ts';
import { isSealedFor, reportedKeyOf, SEALED_TOKEN_ANNOTATION, sealToken } from './sealed-token.ts';

/** There is one key for all pods, so that a node's policy is never removed while its next pod is given a token. */
const ALL_AGENTS = 'all';

/** What DNS needs beyond an agent's rules. */
const DNS_RULES = `node_prefix "" { policy = "read" }
query_prefix "" { policy = "read" }
`;

export interface TokenKeeper {
  kube: KubeClient;
  consul: ConsulClient;
  logger: Logger;
  namespace: string;
  /** The agents' service account, which is how their pods are found. */
  account: string;
  bootstrapSecret: SecretKey;
  /** Tokens' secrets are derived from this, so one that Consul loses can be made again for its running agent. */
  seedSecret: SecretKey;
  resyncMs: number;
}

/** One pass over all agents. `consul` has the management token. */
interface Pass extends TokenKeeper {
  seed: string;
  /** Ends the description of each policy and token of these agents. */
  mark: string;
  policies: Omit<Policy, 'Rules'>[];
  accessors: Set<string>;
}

interface AgentPod {
  name: string;
  uid: string;
  node: string;
  reportedKey: string | undefined;
  sealedToken: string | undefined;
}

function agentPodOf(pod: V1Pod): AgentPod | undefined {
  const { name, uid, annotations } = pod.metadata ?? {};
  const node = pod.spec?.nodeName;
  if (!name || !uid || !node) return undefined;
  return { name, uid, node, reportedKey: reportedKeyOf(pod), sealedToken: annotations?.[SEALED_TOKEN_ANNOTATION] };
}

function selectionOf({ namespace, account }: TokenKeeper): Selection {
  return { namespace, fieldSelector: `spec.serviceAccountName=${account}` };
}

const describeAgent = (node: string, mark: string): string => `Node ${node}, ${mark}`;

async function ensureSeed({ kube, seedSecret }: TokenKeeper, signal: AbortSignal): Promise<string> {
  const seen = await kube.get(SECRETS, seedSecret, signal);
  const values = { [seedSecret.key]: randomBytes(32).toString('hex') };
  const secret = textOf(seen, seedSecret.key) ? seen : await writeSecret(kube, seedSecret, seen, { values }, signal);
  return textOf(secret, seedSecret.key);
}

async function startPass(keeper: TokenKeeper, signal: AbortSignal): Promise<Pass> {
  const { kube, bootstrapSecret, namespace, account } = keeper;
  const managementToken = await readSecretKey(kube, bootstrapSecret, signal);
  if (!managementToken) throw new Error(`${describeSecret(bootstrapSecret)} has no token yet; the ACL Job stores it`);
  const consul = keeper.consul.with({ token: () => managementToken });
  const mark = `a client agent of ${namespace}/${account}. ${ownerMark(await kube.clusterId(signal))}`;
  const isMarked = ({ Description }: { Description: string }): boolean => Description.endsWith(mark);
  const policies = await listPolicies(consul, signal);
  const tokens = await listTokens(consul, { keep: isMarked }, signal);
  const accessors = new Set(tokens.map(({ AccessorID }) => AccessorID));
  const seed = await ensureSeed(keeper, signal);
  return { ...keeper, consul, seed, mark, policies: policies.filter(isMarked), accessors };
}

async function ensurePolicy({ consul, mark, policies }: Pass, node: string, signal: AbortSignal): Promise<string> {
  const Description = describeAgent(node, mark);
  const { name, rules } = agentPolicy(node, mark);
  const found = policies.find((policy) => policy.Description === Description);
  const wanted = { Name: name, Description, Rules: rules + DNS_RULES };
  return (found ?? (await writeAcl(consul, 'policy', undefined, wanted, signal))).ID;
}

/** A token's accessor is its pod's UID. */
async function giveToken(pass: Pass, pod: AgentPod, signal: AbortSignal): Promise<void> {
  const { consul, kube, logger, namespace } = pass;
  if (!pod.reportedKey) return;
  if (!pass.accessors.has(pod.uid)) {
    const wanted = {
      AccessorID: pod.uid,
      SecretID: derivedUuid(pass.seed, pod.uid),
      Description: describeAgent(pod.node, pass.mark),
      Policies: [{ ID: await ensurePolicy(pass, pod.node, signal) }],
    };
    await writeAcl(consul, 'token', undefined, wanted, signal);
    logger.info({ pod: pod.name, node: pod.node }, "made a client agent's token");
  }
  const key: JWK = JSON.parse(pod.reportedKey);
  if (await isSealedFor(pod.sealedToken, key)) return;
  const token = await readAcl(consul, 'token', pod.uid, signal);
  if (!token) throw new Error(`the token of pod ${pod.name} has just been deleted`);
  const annotations = { [SEALED_TOKEN_ANNOTATION]: await sealToken(token.SecretID, key) };
  await kube.patch(PODS, { namespace, name: pod.name }, 'merge', { metadata: { uid: pod.uid, annotations } }, signal);
}

async function removeUnused(pass: Pass, pods: AgentPod[], signal: AbortSignal): Promise<void> {
  const uids = new Set(pods.map(({ uid }) => uid));
  for (const accessor of [...pass.accessors].filter((each) => !uids.has(each))) {
    await deleteAcl(pass.consul, 'token', accessor, signal);
    pass.logger.info({ accessor }, 'deleted the token of a client agent that has gone');
  }
  const inUse = new Set(pods.map(({ node }) => describeAgent(node, pass.mark)));
  for (const { ID } of pass.policies.filter(({ Description }) => !inUse.has(Description))) {
    await deleteAcl(pass.consul, 'policy', ID, signal);
  }
}

async function keepTokens(keeper: TokenKeeper, signal: AbortSignal): Promise<void> {
  const pass = await startPass(keeper, signal);
  // From the API server, as nothing is removed on the word of a cache.
  const listed = await keeper.kube.list(PODS, selectionOf(keeper), signal);
  const pods = listed.flatMap((pod) => agentPodOf(pod) ?? []);
  const failures = await collectFailures(pods, (pod) => giveToken(pass, pod, signal), signal);
  await removeUnused(pass, pods, signal);
  if (failures.length > 0) throw failures[0];
}

/** Gives each client agent a token that may write only its own node, and deletes the token when its pod has gone. */
export function addTokenKeeper(builder: Builder, keeper: TokenKeeper): void {
  const pods = builder.cache({ resource: PODS, selection: selectionOf(keeper), project: agentPodOf });
  builder.controller({
    name: 'client-tokens',
    watches: [watchOf(pods, () => [ALL_AGENTS])],
    resync: { keys: () => [ALL_AGENTS], intervalMs: keeper.resyncMs },
    backoff: { initialMs: 200, maxMs: 5000 },
    reconcile: (_, signal) => keepTokens(keeper, signal),
  });
}

import { randomBytes } from 'node:crypto';
import type { KubeContext } from '../kube/client.ts';
import { VOLUME_CLAIMS } from '../kube/resources.ts';
import { readSecret, type SecretName } from './secrets.ts';

/** The key in the Secret, as consul-k8s names it. */
export const GOSSIP_KEY = 'key';

/** Marks a server's claim once a key exists. The claim alone tells nothing, as a first install makes it before the key. */
const HAS_KEY_ANNOTATION = 'consul-injector/has-gossip-key';

export interface GossipKeyPlan {
  secret: SecretName;
  /** The claims of the servers' volumes, which need not exist yet. */
  claims: { namespace: string; name: string }[];
}

export const newGossipKey = (): string => randomBytes(32).toString('base64');

/** Makes the gossip key on a first install. It is never replaced, not even if lost, as the servers' volumes hold it too. */
export async function ensureGossipKey(
  { kube, logger }: KubeContext,
  plan: GossipKeyPlan,
  signal: AbortSignal,
): Promise<void> {
  const marked: string[] = [];
  const unmarked: GossipKeyPlan['claims'] = [];
  for (const name of plan.claims) {
    const claim = await kube.get(VOLUME_CLAIMS, name, signal);
    if (claim?.metadata?.annotations?.[HAS_KEY_ANNOTATION]) marked.push(name.name);
    else if (claim) unmarked.push(name);
  }
  const secret = await readSecret(kube, plan.secret, signal);
  if (!secret.text(GOSSIP_KEY)) {
    if (marked.length > 0) {
      throw new Error(
        `the gossip key is lost: ${secret.description} has none, and a new one would not match that on the volumes ` +
          `of ${marked.join(', ')}. Restore the Secret, or copy the key from a server as docs/tasks/servers.md shows`,
      );
    }
    await secret.write({ [GOSSIP_KEY]: newGossipKey() });
    logger.info({ secret: plan.secret.name }, 'made the gossip key');
  }
  const metadata = { annotations: { [HAS_KEY_ANNOTATION]: 'true' } };
  for (const name of unmarked) await kube.patch(VOLUME_CLAIMS, name, 'merge', { metadata }, signal);
}

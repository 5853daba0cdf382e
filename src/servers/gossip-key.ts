import { randomBytes } from 'node:crypto';
import type { KubeContext } from '../kube/client.ts';
import { readSecret, type SecretName } from './secrets.ts';

/** The key in the Secret, as consul-k8s names it. */
export const GOSSIP_KEY = 'key';

export const newGossipKey = (): string => randomBytes(32).toString('base64');

/** Makes the gossip key if there is none. An existing one is never replaced, as the servers' volumes hold it too. */
export async function ensureGossipKey(
  { kube, logger }: KubeContext,
  name: SecretName,
  signal: AbortSignal,
): Promise<void> {
  const secret = await readSecret(kube, name, signal);
  if (secret.text(GOSSIP_KEY)) return;
  await secret.write({ [GOSSIP_KEY]: newGossipKey() });
  logger.info({ secret: name.name }, 'made the gossip key');
}

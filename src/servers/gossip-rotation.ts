import type { ConsulClient } from '../consul/client.ts';
import { changeKeyring, gossipKeys } from '../consul/keyring.ts';
import type { KubeClient } from '../kube/client.ts';
import { newGossipKey } from './gossip-key.ts';
import { readSecret } from './secrets.ts';
import type { ServerSet } from './server-set.ts';

export interface GossipRotation {
  kube: KubeClient;
  /** With a token that may write the keyring. */
  consul: ConsulClient;
  servers: ServerSet;
  /** Take the key that the Secret holds, which someone else has changed, in place of making one. */
  fromSecret: boolean;
  say(line: string): void;
}

/** Leaves every agent, and the Secret, with one new key. A run that is stopped leaves gossip working. */
export async function rotateGossipKey(rotation: GossipRotation, signal: AbortSignal): Promise<void> {
  const { kube, consul, servers, fromSecret } = rotation;
  const place = servers.gossipKey;
  if (!place) throw new Error("the servers' gossip is not encrypted, so there is no key to change");
  if (servers.readyReplicas < servers.replicas) {
    throw new Error(
      `only ${servers.readyReplicas} of ${servers.replicas} servers are Ready, and one that misses the new key ` +
        'cannot join again; nothing was changed',
    );
  }
  const secret = await readSecret(kube, place, signal);
  const key = fromSecret ? secret.text(place.key).trim() : newGossipKey();
  if (![16, 24, 32].includes(Buffer.from(key, 'base64').length)) {
    throw new Error(`key ${place.key} of ${secret.description} is not a gossip key; \`consul keygen\` prints one`);
  }
  await changeKeyring(consul, 'install', key, signal);
  if (!fromSecret) {
    await secret.write({ [place.key]: key });
    // An agent may have started with the Secret's old key meanwhile.
    await changeKeyring(consul, 'install', key, signal);
  }
  rotation.say(`every agent has the new key, which is in ${secret.description}`);
  await changeKeyring(consul, 'use', key, signal);
  const others = (await gossipKeys(consul, signal)).filter((other) => other !== key);
  for (const other of others) await changeKeyring(consul, 'remove', other, signal);
  rotation.say(`every agent uses the new key, and has dropped ${others.length} other key(s)`);
}

// A DaemonSet's pods share one account and one list of Secrets, so Kubernetes cannot hand each its own token. A pod
// therefore makes a key, and reports the public half as its first container's termination message, which only its
// kubelet can write. Its token comes back in an annotation, encrypted for that key.
import { generateKeyPairSync } from 'node:crypto';
import type { V1Pod } from '@kubernetes/client-node';
import { CompactEncrypt, calculateJwkThumbprint, compactDecrypt, decodeProtectedHeader, type JWK } from 'jose';
import { OWN_PREFIX } from '../../mesh/keys.ts';

export const SEALED_TOKEN_ANNOTATION = `${OWN_PREFIX}sealed-agent-token`;

const KEY_CONTAINER = 'make-key';

export function makeKeyPair(): { publicKey: JWK; privateKey: JWK } {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return { publicKey: publicKey.export({ format: 'jwk' }), privateKey: privateKey.export({ format: 'jwk' }) };
}

/** The public key that a pod has reported, as text. Undefined until its first container has succeeded. */
export function reportedKeyOf({ status }: V1Pod): string | undefined {
  const ended = status?.initContainerStatuses?.find(({ name }) => name === KEY_CONTAINER)?.state?.terminated;
  return ended?.exitCode === 0 ? ended.message : undefined;
}

export async function sealToken(token: string, publicKey: JWK): Promise<string> {
  return new CompactEncrypt(Buffer.from(token))
    .setProtectedHeader({ alg: 'ECDH-ES', enc: 'A256GCM', kid: await calculateJwkThumbprint(publicKey) })
    .encrypt(publicKey);
}

/** A pod makes a new key when its node restarts, and the annotation is then for the earlier one. */
export async function isSealedFor(sealed: string | undefined, key: JWK): Promise<boolean> {
  const keyId = await calculateJwkThumbprint(key);
  try {
    return sealed !== undefined && decodeProtectedHeader(sealed).kid === keyId;
  } catch {
    return false;
  }
}

export async function openToken(sealed: string, privateKey: JWK): Promise<string> {
  return Buffer.from((await compactDecrypt(sealed, privateKey)).plaintext).toString();
}

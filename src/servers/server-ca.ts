import type { KubeClient } from '../kube/client.ts';
import { certificatesIn, type KeyPair, whyUnusable } from '../tls/key-pair.ts';
import { readSecret, type SecretName, type SeenSecret } from './secrets.ts';

export const CA_LIFETIME_MS = 10 * 365 * 24 * 3_600_000;

/**
 * Where the CA of Consul's servers is kept. Many pods read the bundle, so the key has a Secret of its own. That one
 * also gets a copy of the certificate, so that one write stores a whole new CA.
 */
export interface CaPlace {
  bundle: SecretName & { key: string };
  key: SecretName & { key: string };
}

export const SIGNER_CERT = 'tls.crt';

export interface StoredCa {
  bundleSecret: SeenSecret;
  keySecret: SeenSecret;
  /** The CAs that agents and pods trust. There are two while the CA is being changed. */
  trusted: string[];
  /** The CA whose key we have. */
  signer: KeyPair | undefined;
}

export async function readCa(kube: KubeClient, place: CaPlace, signal: AbortSignal): Promise<StoredCa> {
  const bundleSecret = await readSecret(kube, place.bundle, signal);
  const keySecret = await readSecret(kube, place.key, signal);
  const trusted = certificatesIn(bundleSecret.text(place.bundle.key));
  const key = keySecret.text(place.key.key);
  const signer = [...trusted, ...certificatesIn(keySecret.text(SIGNER_CERT))]
    .map((cert) => ({ cert, key }))
    .find((pair) => !whyUnusable(pair));
  return { bundleSecret, keySecret, trusted, signer };
}

import type { KubeContext } from '../kube/client.ts';
import { createAuthority, issueCertificate, whyCannotSign } from '../tls/authority.ts';
import { isValidAt, type KeyPair, whyUnusable } from '../tls/key-pair.ts';
import { needsCertificate } from '../tls/rotation.ts';
import { readSecret, type SecretName, type SeenSecret } from './secrets.ts';
import { CA_LIFETIME_MS, type CaPlace, readCa, SIGNER_CERT, type StoredCa } from './server-ca.ts';

export interface CertificatePlan {
  ca: CaPlace;
  /** False if the CA is the user's, and is only read. */
  makeCa: boolean;
  /** The Secret of the one certificate that all servers share. */
  secret: SecretName;
  hosts: readonly string[];
  certLifetimeMs: number;
}

export const CERT = 'tls.crt';
const KEY = 'tls.key';
/** The bundle as it was when the certificate was issued. consul-k8s's Secret lacks it. */
export const TRUSTED_AT_ISSUE = 'ca.crt';

function lostCaError({ bundleSecret, keySecret }: StoredCa, { ca, makeCa }: CertificatePlan): Error {
  const remedy = makeCa
    ? 'Restore them. If only the key is lost, change the CA with `consul-injector rotate ca`'
    : 'Check global.tls.caCert and global.tls.caKey';
  return new Error(
    `the servers' certificate cannot be issued: key ${ca.key.key} of ${keySecret.description} does not hold the ` +
      `private key of a CA in key ${ca.bundle.key} of ${bundleSecret.description}. ${remedy}`,
  );
}

/** The CA to sign with. A new one is made only on a first install: running pods trust the CA that they started with. */
async function ensureSigner(
  context: KubeContext,
  plan: CertificatePlan,
  certificate: SeenSecret,
  signal: AbortSignal,
): Promise<{ signer: KeyPair; bundle: string }> {
  const stored = await readCa(context.kube, plan.ca, signal);
  const { bundleSecret, keySecret, trusted } = stored;
  let { signer } = stored;
  const traces = [bundleSecret.text(plan.ca.bundle.key), keySecret.text(plan.ca.key.key), certificate.text(CERT)];
  if (plan.makeCa && traces.every((text) => text === '')) {
    signer = await createAuthority(context.clock.now(), CA_LIFETIME_MS);
    await keySecret.write({ [plan.ca.key.key]: signer.key, [SIGNER_CERT]: signer.cert });
    context.logger.info({ secret: plan.ca.key.name }, "made the servers' CA");
  }
  if (!signer) throw lostCaError(stored, plan);
  if (trusted.includes(signer.cert)) return { signer, bundle: trusted.join('') };
  if (!plan.makeCa) throw lostCaError(stored, plan);
  const bundle = [...trusted, signer.cert].join('');
  await bundleSecret.write({ [plan.ca.bundle.key]: bundle });
  context.logger.info({ secret: plan.ca.bundle.name }, "published the servers' CA");
  return { signer, bundle };
}

/**
 * Issues the servers' certificate if it is missing, due, lacks a name, or is not from the CA that signs now. A changed
 * bundle brings a new one too, by which `rotate ca` sees that a server has loaded that bundle.
 */
export async function ensureServerCertificate(
  context: KubeContext,
  plan: CertificatePlan,
  signal: AbortSignal,
): Promise<void> {
  const secret = await readSecret(context.kube, plan.secret, signal);
  const { signer, bundle } = await ensureSigner(context, plan, secret, signal);
  const now = context.clock.now();
  const problem = whyCannotSign(signer) ?? (isValidAt(signer.cert, now) ? undefined : 'it is not valid at this time');
  if (problem) throw new Error(`the CA whose key is in Secret ${plan.ca.key.name} cannot sign: ${problem}`);

  const pair = { cert: secret.text(CERT), key: secret.text(KEY) };
  if (!needsCertificate({ serving: whyUnusable(pair) ? undefined : pair }, signer, plan, now)) {
    if (secret.text(TRUSTED_AT_ISSUE) === '') return secret.write({ [TRUSTED_AT_ISSUE]: bundle });
    if (secret.text(TRUSTED_AT_ISSUE) === bundle) return;
  }
  // Servers call each other, so each is a client too.
  const issued = await issueCertificate(signer, plan.hosts, now, plan.certLifetimeMs, { alsoForClients: true });
  await secret.write({ [CERT]: issued.cert, [KEY]: issued.key, [TRUSTED_AT_ISSUE]: bundle });
  context.logger.info({ secret: plan.secret.name }, "issued the servers' certificate");
}

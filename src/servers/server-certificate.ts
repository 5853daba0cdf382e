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

const CERT = 'tls.crt';
const KEY = 'tls.key';

function lostCaError({ bundleSecret, keySecret }: StoredCa, { ca, makeCa }: CertificatePlan): Error {
  const remedy = makeCa
    ? 'Restore the two Secrets, or change the CA with `consul-injector rotate ca`'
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
): Promise<KeyPair> {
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
  if (trusted.includes(signer.cert)) return signer;
  if (!plan.makeCa) throw lostCaError(stored, plan);
  await bundleSecret.write({ [plan.ca.bundle.key]: [...trusted, signer.cert].join('') });
  context.logger.info({ secret: plan.ca.bundle.name }, "published the servers' CA");
  return signer;
}

/** Issues the servers' certificate if it is missing, due, lacks a name, or is not from the CA that signs now. */
export async function ensureServerCertificate(
  context: KubeContext,
  plan: CertificatePlan,
  signal: AbortSignal,
): Promise<void> {
  const secret = await readSecret(context.kube, plan.secret, signal);
  const signer = await ensureSigner(context, plan, secret, signal);
  const now = context.clock.now();
  const problem = whyCannotSign(signer) ?? (isValidAt(signer.cert, now) ? undefined : 'it is not valid at this time');
  if (problem) throw new Error(`the CA whose key is in Secret ${plan.ca.key.name} cannot sign: ${problem}`);

  const pair = { cert: secret.text(CERT), key: secret.text(KEY) };
  if (!needsCertificate({ serving: whyUnusable(pair) ? undefined : pair }, signer, plan, now)) return;
  // Servers call each other, so each is a client too.
  const issued = await issueCertificate(signer, plan.hosts, now, plan.certLifetimeMs, { alsoForClients: true });
  await secret.write({ [CERT]: issued.cert, [KEY]: issued.key });
  context.logger.info({ secret: plan.secret.name }, "issued the servers' certificate");
}

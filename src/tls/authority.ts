import { createPrivateKey, KeyObject, randomBytes, webcrypto, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { whyUnusable, type KeyPair, validityOf } from './key-pair.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
/** An API server whose clock runs behind ours must accept a certificate made just now. */
const BACKDATE_MS = 5 * 60_000;

/** Loaded on first use: most runs of the command never make a certificate, and the library is slow to start. */
async function loadX509(): Promise<typeof import('@peculiar/x509')> {
  await import('reflect-metadata');
  return import('@peculiar/x509');
}

function generateKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

function toPem(certificate: { rawData: ArrayBuffer }, key: webcrypto.CryptoKey): KeyPair {
  return {
    cert: new X509Certificate(Buffer.from(certificate.rawData)).toString(),
    key: KeyObject.from(key).export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}

/** How a CA's key signs, by its curve or else its type. */
const SIGNING: Record<string, { name: string; hash: string; namedCurve?: string }> = {
  prime256v1: ALGORITHM,
  secp384r1: { name: 'ECDSA', namedCurve: 'P-384', hash: 'SHA-384' },
  secp521r1: { name: 'ECDSA', namedCurve: 'P-521', hash: 'SHA-512' },
  rsa: { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' },
};

function keyKindOf(cert: string): string {
  const { asymmetricKeyType, asymmetricKeyDetails } = new X509Certificate(cert).publicKey;
  return asymmetricKeyDetails?.namedCurve ?? String(asymmetricKeyType);
}

/** Why `issueCertificate` cannot sign with the pair, whatever the date. */
export function whyCannotSign(pair: KeyPair): string | undefined {
  const problem = whyUnusable(pair);
  if (problem) return problem;
  if (!new X509Certificate(pair.cert).ca) return "its certificate is not a CA's";
  const kind = keyKindOf(pair.cert);
  return SIGNING[kind] ? undefined : `its key is ${kind}; use RSA, or ECDSA with P-256, P-384 or P-521`;
}

export function isAuthority(pair: KeyPair): boolean {
  return !whyCannotSign(pair);
}

export async function createAuthority(now: number, lifetimeMs: number): Promise<KeyPair> {
  const x509 = await loadX509();
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    // Two CAs share a bundle during a rotation, and some verifiers pick the issuer by name alone.
    name: [{ CN: [`consul-injector CA ${randomBytes(4).toString('hex')}`] }],
    notBefore: new Date(now - BACKDATE_MS),
    notAfter: new Date(now + lifetimeMs),
    signingAlgorithm: ALGORITHM,
    keys,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return toPem(certificate, keys.privateKey);
}

/** A server certificate for DNS names and IP addresses. It never outlives its authority. */
export async function issueCertificate(
  authority: KeyPair,
  hosts: readonly string[],
  now: number,
  lifetimeMs: number,
  { alsoForClients = false } = {},
): Promise<KeyPair> {
  const x509 = await loadX509();
  const issuer = new x509.X509Certificate(authority.cert);
  const issuerKey = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  const signing = SIGNING[keyKindOf(authority.cert)] ?? ALGORITHM;
  // Verifiers look for the issuer by this id, and each maker of CAs derives it in its own way.
  const issuerId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.create({
    subject: [{ CN: ['consul-injector'] }],
    issuer: issuer.subjectName,
    notBefore: new Date(now - BACKDATE_MS),
    notAfter: new Date(Math.min(now + lifetimeMs, validityOf(authority.cert).notAfter)),
    signingAlgorithm: signing,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', issuerKey, signing, false, ['sign']),
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(alsoForClients ? [serverAuth, clientAuth] : [serverAuth]),
      new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }))),
      ...(issuerId ? [new x509.AuthorityKeyIdentifierExtension(issuerId)] : []),
    ],
  });
  return toPem(certificate, keys.privateKey);
}

import 'reflect-metadata';
import { KeyObject, randomUUID, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const HOUR_MS = 3_600_000;

const newKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
const lifetime = (ms: number) => ({
  notBefore: new Date(Date.now() + Math.min(ms, 0) - HOUR_MS),
  notAfter: new Date(Date.now() + ms),
});

/** A throw-away CA. `issue` gives a certificate and key, in PEM, for host names and IP addresses. */
export async function createAuthority() {
  const keys = await newKeys();
  const ca = await x509.X509CertificateGenerator.createSelfSigned({
    name: `CN=test CA ${randomUUID()}`,
    keys,
    signingAlgorithm: ALGORITHM,
    ...lifetime(10_000 * HOUR_MS),
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ],
  });
  async function issue(names: string[], { validForMs = 8760 * HOUR_MS } = {}) {
    const { publicKey, privateKey } = await newKeys();
    const certificate = await x509.X509CertificateGenerator.create({
      subject: 'CN=test server',
      issuer: ca.subject,
      publicKey,
      signingKey: keys.privateKey,
      signingAlgorithm: ALGORITHM,
      ...lifetime(validForMs),
      extensions: [
        new x509.SubjectAlternativeNameExtension(names.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value }))),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth, x509.ExtendedKeyUsage.clientAuth]),
      ],
    });
    const key = KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' }) as string;
    return { cert: `${certificate.toString('pem')}\n`, key };
  }
  return { caPem: `${ca.toString('pem')}\n`, issue };
}

import { createAuthority, issueCertificate } from './authority.ts';
import { coversHosts, isSignedBy, isValidAt, type KeyPair, validityOf } from './key-pair.ts';
import { type Keyring, trustedBy } from './keyring.ts';

export interface RotationPolicy {
  hosts: readonly string[];
  certLifetimeMs: number;
  caLifetimeMs: number;
  /** How long every API server gets to learn of a new CA before it is used. */
  trustDelayMs: number;
}

/** What the leader sees beside the Secret. */
export interface RotationState {
  now: number;
  /** How long the caBundle has held the next signer; undefined if it does not. */
  nextSignerTrustedMs: number | undefined;
  /** Whether this replica has a valid pair, which it keeps when the Secret is lost. */
  stillServing: boolean;
}

/** One write to the Secret. After any of them, another leader can carry on from the Secret alone. */
export interface Step {
  name: 'add-ca' | 'switch-ca' | 'renew-certificate' | 'drop-old-ca';
  keyring: Keyring;
}

/** When a lost CA is replaced we cannot tell what it signed, so it stays trusted for this many trust delays. */
const LOST_CA_DELAYS = 10;

/** Renewal begins with a third of the lifetime left, which leaves time to notice that it fails. */
export function isDue({ cert }: KeyPair, lifetimeMs: number, now: number): boolean {
  return !isValidAt(cert, now) || validityOf(cert).notAfter - now < lifetimeMs / 3;
}

function retire({ retired }: Keyring, certs: string[], until: number, now: number): Keyring['retired'] {
  const valid = [...new Set([...(retired?.certs ?? []), ...certs])].filter((cert) => isValidAt(cert, now));
  return valid.length > 0 ? { certs: valid, until: Math.max(until, retired?.until ?? 0) } : undefined;
}

/**
 * With the signer lost, replicas still serve what it signed, so whatever was trusted until now stays so for a while.
 * This also covers a move from another source of certificates.
 */
export function withLostCas(keyring: Keyring, trusted: string[], policy: RotationPolicy, now: number): Keyring {
  if (keyring.signer) return keyring;
  const known = trustedBy(keyring);
  const lost = trusted.filter((cert) => !known.includes(cert) && isValidAt(cert, now));
  if (lost.length === 0) return keyring;
  return { ...keyring, retired: retire(keyring, lost, now + LOST_CA_DELAYS * policy.trustDelayMs, now) };
}

async function switchCa(keyring: Keyring, signer: KeyPair, policy: RotationPolicy, now: number): Promise<Step> {
  const serving = await issueCertificate(signer, policy.hosts, now, policy.certLifetimeMs);
  // A replica that cannot read the Secret goes on with the old certificate, so that stays trusted to its end.
  const oldCertificateEnd = keyring.signer && keyring.serving ? validityOf(keyring.serving.cert).notAfter : 0;
  const until = Math.max(oldCertificateEnd, now + LOST_CA_DELAYS * policy.trustDelayMs);
  const retired = retire(keyring, keyring.signer ? [keyring.signer.cert] : [], until, now);
  return { name: 'switch-ca', keyring: { serving, signer, retired } };
}

export function needsCertificate(
  { serving }: Keyring,
  signer: KeyPair,
  policy: Pick<RotationPolicy, 'hosts' | 'certLifetimeMs'>,
  now: number,
): boolean {
  if (!serving || !isValidAt(serving.cert, now)) return true;
  if (!isSignedBy(serving.cert, signer.cert) || !coversHosts(serving.cert, policy.hosts)) return true;
  const canLastLonger = validityOf(serving.cert).notAfter < validityOf(signer.cert).notAfter;
  return canLastLonger && isDue(serving, policy.certLifetimeMs, now);
}

/** The write that the Secret needs now, if any. */
export async function nextStep(
  keyring: Keyring,
  policy: RotationPolicy,
  { now, nextSignerTrustedMs, stillServing }: RotationState,
): Promise<Step | undefined> {
  const valid = (pair: KeyPair | undefined): KeyPair | undefined =>
    pair && isValidAt(pair.cert, now) ? pair : undefined;
  const signer = valid(keyring.signer);
  const nextSigner = valid(keyring.nextSigner);

  if (signer && needsCertificate(keyring, signer, policy, now)) {
    const serving = await issueCertificate(signer, policy.hosts, now, policy.certLifetimeMs);
    return { name: 'renew-certificate', keyring: { ...keyring, serving } };
  }
  if (!nextSigner && (!signer || isDue(signer, policy.caLifetimeMs, now))) {
    return { name: 'add-ca', keyring: { ...keyring, nextSigner: await createAuthority(now, policy.caLifetimeMs) } };
  }
  if (nextSigner && nextSignerTrustedMs !== undefined) {
    // The delay protects admissions that work. On a first install, or after expiry, there are none.
    const delayMs = stillServing || valid(keyring.serving) ? policy.trustDelayMs : 0;
    if (nextSignerTrustedMs >= delayMs) return switchCa(keyring, nextSigner, policy, now);
  }
  if (keyring.retired && keyring.retired.until <= now && !nextSigner) {
    return { name: 'drop-old-ca', keyring: { ...keyring, retired: undefined } };
  }
  return undefined;
}

import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createAuthority, issueCertificate } from './authority.ts';
import { readCertificateFiles } from './certificate-files.ts';
import { certificatesIn, coversHosts, isSignedBy, isValidAt, type KeyPair } from './key-pair.ts';

const HOSTS = ['localhost', '127.0.0.1', '::1'];
const DAY_MS = 24 * 3_600_000;
const LIFETIME_MS = 365 * DAY_MS;

async function reusablePair(dir: string, caFile: string, now: number): Promise<KeyPair | undefined> {
  const pair = await readCertificateFiles(dir).catch(() => undefined);
  if (!pair || !isValidAt(pair.cert, now) || !isValidAt(pair.cert, now + DAY_MS)) return undefined;
  const authorities = certificatesIn(await readFile(caFile, 'utf8').catch(() => ''));
  const trusted = authorities.some((authority) => isSignedBy(pair.cert, authority));
  return trusted && coversHosts(pair.cert, HOSTS) ? pair : undefined;
}

/** Written aside and renamed, which also sets the mode of a file that was there before. */
async function replaceFile(path: string, text: string, mode: number): Promise<void> {
  const draft = `${path}.${process.pid}`;
  await writeFile(draft, text, { mode });
  await rename(draft, path);
}

/** A certificate for this machine's loopback, kept in `dir` and made anew when it has less than a day left. */
export async function ensureDevelopmentCertificate(
  dir: string,
  now: number,
): Promise<{ pair: KeyPair; caFile: string }> {
  const caFile = join(dir, 'ca.crt');
  const kept = await reusablePair(dir, caFile, now);
  if (kept) return { pair: kept, caFile };
  // The CA's key is never stored, so trusting this CA trusts one certificate only.
  const authority = await createAuthority(now, LIFETIME_MS);
  const pair = await issueCertificate(authority, HOSTS, now, LIFETIME_MS);
  await mkdir(dir, { recursive: true });
  await replaceFile(join(dir, 'tls.key'), pair.key, 0o600);
  await replaceFile(join(dir, 'tls.crt'), pair.cert, 0o644);
  await replaceFile(caFile, authority.cert, 0o644);
  return { pair, caFile };
}

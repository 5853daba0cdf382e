import { describe, expect, test } from 'vitest';
import { createAuthority, issueCertificate } from '../../../src/tls/authority.ts';
import { coversHosts, isSignedBy, isValidAt, type KeyPair, validityOf } from '../../../src/tls/key-pair.ts';
import { readKeyring, trustedBy, writeKeyring } from '../../../src/tls/keyring.ts';
import { nextStep, withLostCas } from '../../../src/tls/rotation.ts';

const MINUTE = 60_000;
const DAY = 1440 * MINUTE;
const START = Date.parse('2030-01-01T00:00:00Z');
const POLICY = { hosts: ['injector.mesh.svc'], certLifetimeMs: 30 * DAY, caLifetimeMs: 90 * DAY, trustDelayMs: MINUTE };

/** The Secret and the caBundle through years, with a leader that remembers nothing but when it saw the next CA. */
class History {
  now = START;
  policy = POLICY;
  data: Record<string, string> = {};
  published: string[] = [];
  served: KeyPair | undefined;
  steps: string[] = [];
  #seen: { cert: string; at: number } | undefined;

  get keyring() {
    const stored = readKeyring(this.data);
    if (stored.kind !== 'ours') throw new Error(`the Secret is ${stored.kind}`);
    return stored.keyring;
  }

  async pass(ms = 0) {
    this.now += ms;
    for (;;) {
      const { now } = this;
      const keyring = withLostCas(this.keyring, this.published, this.policy, now);
      this.published = trustedBy(keyring);
      const cert = keyring.nextSigner?.cert;
      if (cert !== this.#seen?.cert) this.#seen = cert ? { cert, at: now } : undefined;
      const step = await nextStep(keyring, this.policy, {
        now,
        nextSignerTrustedMs: this.#seen && now - this.#seen.at,
        stillServing: this.served !== undefined && isValidAt(this.served.cert, now),
      });
      this.data = Object.fromEntries(Object.entries(writeKeyring(step?.keyring ?? keyring)).filter(([, text]) => text));
      if (!step) return;
      if (this.steps.push(step.name) > 200) throw new Error(`the steps never end: ${this.steps.slice(-5).join(', ')}`);
      this.served = step.keyring.serving ?? this.served;
    }
  }

  accepts({ cert }: KeyPair, bundle = this.published) {
    return isValidAt(cert, this.now) && bundle.some((ca) => isValidAt(ca, this.now) && isSignedBy(cert, ca));
  }
}

async function installed() {
  const history = new History();
  await history.pass();
  history.steps = [];
  return history;
}

describe('rotation', () => {
  test('an empty Secret gets a CA, and then a certificate with no delay', async () => {
    const history = new History();
    await history.pass();
    expect(history.steps).toEqual(['add-ca', 'switch-ca']);
    expect(history.accepts(history.served)).toBe(true);
  });

  test('the certificate is renewed under the same CA with a third of its life left', async () => {
    const history = await installed();
    const { published } = history;
    await history.pass(20 * DAY - MINUTE);
    expect(history.steps).toEqual([]);
    await history.pass(2 * MINUTE);
    expect(history.steps).toEqual(['renew-certificate']);
    expect(history.published).toEqual(published);
    expect(validityOf(history.served.cert).notAfter).toBe(history.now + 30 * DAY);
  });

  test('a new CA is trusted for the delay before it signs, and the old one until its last certificate ends', async () => {
    const history = await installed();
    await history.pass(45 * DAY);
    const old = history.served;
    await history.pass(15 * DAY + MINUTE);
    expect(history.published).toHaveLength(2);
    await history.pass(MINUTE - 1000);
    expect(history.served).toEqual(old);
    await history.pass(1000);
    expect(history.served).not.toEqual(old);
    await history.pass(validityOf(old.cert).notAfter - history.now - 1000);
    expect(history.accepts(old)).toBe(true);
    await history.pass(1000);
    expect(history.published).toHaveLength(1);
    expect(history.accepts(history.served)).toBe(true);
  });

  test('after everything has expired it starts again with no delay', async () => {
    const history = await installed();
    await history.pass(400 * DAY);
    expect(history.steps).toEqual(['add-ca', 'switch-ca']);
    expect(history.accepts(history.served)).toBe(true);
    expect(history.published).toHaveLength(1);
  });

  test('a certificate made by a clock far ahead is replaced', async () => {
    const history = await installed();
    await history.pass(-DAY);
    expect(history.accepts(history.served)).toBe(true);
  });

  test('a new name gets a new certificate', async () => {
    const history = await installed();
    history.policy = { ...POLICY, hosts: ['other.mesh.svc', '127.0.0.1'] };
    await history.pass();
    expect(history.steps).toEqual(['renew-certificate']);
    expect(coversHosts(history.served.cert, history.policy.hosts)).toBe(true);
  });

  describe.each([
    ['at rest', DAY],
    ['in the middle of a rotation', 16 * DAY],
  ])('%s', (_, age) => {
    test.each([['tls.key'], ['signer.key'], ['next-signer.crt'], ['format'], ['tls.crt', 'signer.crt']])(
      'damage to %s is mended, and neither a replica nor an API server that lags is refused',
      async (...damaged) => {
        const history = await installed();
        await history.pass(45 * DAY);
        await history.pass(age);
        for (const key of damaged) history.data[key] = btoa('damaged');
        for (const ms of [0, MINUTE]) {
          const { served, published } = history;
          await history.pass(ms);
          expect(history.accepts(served), 'a replica that lags').toBe(true);
          expect(history.accepts(history.served, published), 'an API server that lags').toBe(true);
        }
        const { serving, signer, nextSigner } = history.keyring;
        expect(isSignedBy(serving.cert, signer.cert)).toBe(true);
        expect(nextSigner).toBeUndefined();
      },
    );
  });
});

describe("the Secret's format", async () => {
  const signer = await createAuthority(START, DAY);
  const serving = await issueCertificate(signer, POLICY.hosts, START, DAY);
  const data = writeKeyring({ serving, signer });

  test('a later format gives only the keys that every format has', () => {
    expect(readKeyring({ ...data, format: btoa('2') })).toEqual({
      kind: 'newer',
      serving,
      trusted: [signer.cert],
    });
  });

  test("a pair with no sign of our format is someone else's", () => {
    expect(readKeyring({ 'tls.crt': data['tls.crt'], 'tls.key': data['tls.key'] })).toEqual({ kind: 'foreign' });
  });

  test('a certificate that is no CA is not taken for the signer', () => {
    const swapped = { ...data, 'signer.crt': data['tls.crt'], 'signer.key': data['tls.key'] };
    expect(readKeyring(swapped)).toEqual({ kind: 'ours', keyring: { serving }, trusted: [signer.cert] });
  });
});

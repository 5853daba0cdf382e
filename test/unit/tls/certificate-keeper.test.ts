import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { SECRETS } from '../../../src/kube/resources.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { silentLogger } from '../../../src/runtime/logger.ts';
import { createAuthority } from '../../../src/tls/authority.ts';
import { CertificateKeeper } from '../../../src/tls/certificate-keeper.ts';
import { writeKeyring } from '../../../src/tls/keyring.ts';
import { ServingCertificate } from '../../../src/tls/serving-certificate.ts';

const DAY = 86_400_000;

test('while every write of the caBundle is undone, the leader stops to back off and never uses the new CA', async () => {
  const data = writeKeyring({ nextSigner: await createAuthority(Date.now(), DAY) });
  const written = new Set<string>();
  const kube: any = {
    get: async (resource) => (resource === SECRETS ? { data } : { webhooks: [{ name: 'pods', clientConfig: {} }] }),
    patch: async ({ plural }) => written.add(plural),
  };
  const parts = { clock: systemClock, logger: silentLogger, registry: new Registry() };
  const keeper = new CertificateKeeper({
    ...parts,
    kube,
    serving: new ServingCertificate(parts),
    secret: { namespace: 'mesh', name: 'tls' },
    webhookConfiguration: 'injector',
    policy: { hosts: ['webhook.test'], certLifetimeMs: DAY, caLifetimeMs: DAY, trustDelayMs: 1 },
  });
  await expect(keeper.settle(new AbortController().signal)).rejects.toThrow('something else keeps changing');
  expect([...written]).toEqual(['mutatingwebhookconfigurations']);
});

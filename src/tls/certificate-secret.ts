import type { KubeClient } from '../kube/client.ts';
import { type ObjectName, SECRETS } from '../kube/resources.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Logger } from '../runtime/logger.ts';
import { pairIn } from './keyring.ts';
import { runObjectLoop } from './object-loop.ts';
import type { ServingCertificate } from './serving-certificate.ts';

const POLL_MS = 30_000;

/** Offers each new pair in the Secret until `signal` aborts. Every replica does so, the leader too. */
export function followCertificateSecret(
  name: ObjectName,
  parts: { kube: KubeClient; serving: ServingCertificate; clock: Clock; logger: Logger },
  signal: AbortSignal,
): Promise<void> {
  const { kube, serving, logger } = parts;
  return runObjectLoop(
    {
      objects: [{ resource: SECRETS, name }],
      intervalMs: POLL_MS,
      async pass() {
        const pair = pairIn((await kube.get(SECRETS, name, signal))?.data ?? {}, 'tls');
        if (pair.cert) serving.offer(pair);
        else if (serving.current()) serving.refuse(`Secret ${name.name} holds no certificate`);
        else logger.info({ secret: name.name }, 'waiting for the leader to issue a certificate');
      },
      onFailure: (reason) => logger.warn({ secret: name.name, reason }, 'cannot read the certificate'),
    },
    parts,
    signal,
  );
}

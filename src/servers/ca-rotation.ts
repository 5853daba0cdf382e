import type { KubeClient } from '../kube/client.ts';
import { PODS } from '../kube/resources.ts';
import type { Clock } from '../runtime/clock.ts';
import { createAuthority } from '../tls/authority.ts';
import { certificatesIn, isSignedBy, validityOf } from '../tls/key-pair.ts';
import { readSecret, type SecretName } from './secrets.ts';
import { CA_LIFETIME_MS, type CaPlace, readCa, SIGNER_CERT, type StoredCa } from './server-ca.ts';
import { CERT, TRUSTED_AT_ISSUE } from './server-certificate.ts';
import type { ServerSet } from './server-set.ts';

/** Keys of the CA key's Secret that exist only during a change. They say which step is next. */
const NEXT = { cert: 'next.crt', key: 'next.key', since: 'next-since' };
const RETIRED = 'retired.crt';

const POLL_MS = 3000;
const PATIENCE_MS = 5 * 60_000;
const SHOWN_PODS = 10;

export interface CaRotation {
  kube: KubeClient;
  clock: Clock;
  servers: ServerSet;
  /** The injected pods that do not trust all these CAs, as `NAMESPACE/NAME`. */
  podsLackingACa(trusted: string[]): Promise<string[]>;
  /** When the certificate begins that each running server presents. */
  servedSince(): Promise<number[]>;
  /** Has the kubelet bring changed Secrets to the servers and the injector now. */
  refreshVolumes(): Promise<void>;
  say(line: string): void;
}

type Run = CaRotation & { ca: CaPlace; certificate: SecretName; signal: AbortSignal };

/**
 * The keeper issues a certificate after each change to the bundle or the signer, and a server loads it together with
 * the bundle. So a server that presents the latest certificate has both.
 */
async function untilServersFollow(run: Run): Promise<void> {
  const { kube, clock, servers, signal } = run;
  const deadline = clock.now() + PATIENCE_MS;
  for (;;) {
    const { trusted, signer } = await readCa(kube, run.ca, signal);
    const secret = await readSecret(kube, run.certificate, signal);
    const cert = secret.text(CERT);
    const isIssued = secret.text(TRUSTED_AT_ISSUE) === trusted.join('') && signer && isSignedBy(cert, signer.cert);
    let problem = `Deployment ${servers.prefix}-secret-keeper has not issued the servers' certificate; read its log`;
    if (isIssued) {
      await run.refreshVolumes();
      const served = await run.servedSince();
      const following = served.filter((since) => since === validityOf(cert).notBefore).length;
      if (following >= servers.replicas) return;
      problem = `only ${following} of ${servers.replicas} servers have loaded their new certificate`;
    }
    if (clock.now() > deadline) throw new Error(`${problem}. Nothing is broken; run this again to go on`);
    await clock.sleep(POLL_MS, signal);
    signal.throwIfAborted();
  }
}

/** Adds the next CA to the bundle, unless an earlier run has, and waits until the servers trust it. */
async function trustNext(run: Run, { bundleSecret, trusted, signer }: StoredCa, next: string): Promise<void> {
  if (!trusted.includes(next)) await bundleSecret.write({ [run.ca.bundle.key]: [...trusted, next].join('') });
  // With the old key lost, the keeper can issue nothing to tell by.
  await (signer ? untilServersFollow(run) : run.refreshVolumes());
}

/** Client agents read the CA only when they start. */
async function clientsStartedBefore({ kube, servers, signal }: Run, since: number): Promise<string[]> {
  const { namespace, prefix } = servers;
  const pods = await kube.list(PODS, { namespace, labelSelector: 'component=client' }, signal);
  return pods.flatMap(({ metadata: { name = '', creationTimestamp } = {} }) =>
    name.startsWith(`${prefix}-client-`) && Date.parse(String(creationTimestamp)) < since ? `${namespace}/${name}` : [],
  );
}

async function begin(run: Run, stored: StoredCa): Promise<void> {
  const next = await createAuthority(run.clock.now(), CA_LIFETIME_MS);
  const since = new Date(run.clock.now()).toISOString();
  await stored.keySecret.write({ [NEXT.cert]: next.cert, [NEXT.key]: next.key, [NEXT.since]: since });
  await trustNext(run, stored, next.cert);
  run.say('made a new CA, which the servers and new pods trust beside the old one');
  run.say('next: restart every injected pod and client agent, give the bundle to other callers, and run this again');
}

async function switchSigner(run: Run, stored: StoredCa, next: string): Promise<void> {
  const { keySecret, trusted } = stored;
  await trustNext(run, stored, next);
  const since = Date.parse(keySecret.text(NEXT.since));
  const stale = [...(await run.podsLackingACa([next])), ...(await clientsStartedBefore(run, since))];
  if (stale.length > 0) {
    const shown = stale.slice(0, SHOWN_PODS).join(', ') + (stale.length > SHOWN_PODS ? ', ...' : '');
    throw new Error(`${stale.length} pod(s) do not trust the new CA yet: ${shown}. Restart them, and run this again`);
  }
  await keySecret.write({
    [run.ca.key.key]: keySecret.text(NEXT.key),
    [SIGNER_CERT]: next,
    [RETIRED]: trusted.filter((cert) => cert !== next).join(''),
    ...Object.fromEntries(Object.values(NEXT).map((key) => [key, null])),
  });
}

async function dropRetired(run: Run): Promise<void> {
  await untilServersFollow(run);
  run.say('every server presents a certificate from the new CA');
  const { bundleSecret, keySecret, trusted } = await readCa(run.kube, run.ca, run.signal);
  const retired = certificatesIn(keySecret.text(RETIRED));
  await bundleSecret.write({ [run.ca.bundle.key]: trusted.filter((cert) => !retired.includes(cert)).join('') });
  await untilServersFollow(run);
  await keySecret.write({ [RETIRED]: null });
  run.say('done: the servers and new pods no longer trust the old CA');
}

/** A change takes two runs, as pods must be restarted in between. A run that was stopped is taken up by the next. */
export async function rotateCa(rotation: CaRotation, signal: AbortSignal): Promise<void> {
  const { keptTls } = rotation.servers;
  if (!keptTls)
    throw new Error('the chart did not make the CA of these servers; docs/tasks/servers.md shows how to change yours');
  const run = { ...rotation, ...keptTls, signal };
  const stored = await readCa(run.kube, run.ca, signal);
  if (stored.trusted.length === 0) {
    throw new Error(`${stored.bundleSecret.description} holds no CA; restore it first, or running pods are cut off`);
  }
  const next = stored.keySecret.text(NEXT.cert);
  if (next) await switchSigner(run, stored, next);
  await (next || stored.keySecret.text(RETIRED) ? dropRetired(run) : begin(run, stored));
}

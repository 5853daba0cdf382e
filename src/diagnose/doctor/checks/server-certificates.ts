import { type ServedCertificate, servedCertificates } from '../../../consul/server-health.ts';
import { addressOf, describeServer } from '../../../consul/servers.ts';
import { type Check, error, NotApplicable, warning } from '../check.ts';

/** A fifth of a CA's ten years would be too early to act on. The alert has the same two limits. */
const LONGEST_NOTICE_MS = 30 * 24 * 3600_000;

const REMEDIES = {
  server:
    "The chart renews its own when a third of its life is left: see the log of the secret keeper's Deployment. Renew one of your own in its Secret. consul-k8s renews only at `helm upgrade`, and its servers then need `consul reload`.",
  ca: 'Change the CA, as docs/tasks/servers.md shows. Pods must be restarted on the way, so begin now.',
};

function expiresSoon({ notBefore, notAfter }: ServedCertificate, now: number): boolean {
  return notAfter - now < Math.min((notAfter - notBefore) / 5, LONGEST_NOTICE_MS);
}

export const serverCertificates: Check = {
  id: 'server-certificates',
  title: 'no certificate of a Consul server is near its end',
  async *run(installation, signal) {
    if (!installation.settings.consul.addresses.some((url) => addressOf(url).tls)) {
      throw new NotApplicable('Consul is called without TLS');
    }
    const tls = await installation.consulTls(signal);
    const forwards = await installation.consulForward(signal);
    const now = installation.clock.now();
    for (const server of await (await installation.consul(signal)).servers(signal)) {
      const certificates = await servedCertificates((await forwards?.forward(server)) ?? server, tls, signal);
      for (const { role, notAfter } of certificates.filter((each) => expiresSoon(each, now))) {
        const what = role === 'ca' ? 'CA' : 'certificate';
        const [report, ends] = notAfter <= now ? [error, 'expired'] : [warning, 'expires'];
        yield report(
          `the ${what} of the Consul server at ${describeServer(server)} ${ends} at ${new Date(notAfter).toISOString()}`,
          REMEDIES[role],
        );
      }
    }
  },
};

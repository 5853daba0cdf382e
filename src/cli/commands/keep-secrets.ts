import { Registry } from 'prom-client';
import { ControllerManager } from '../../kube/controller/manager.ts';
import { parseObjectName, parseText } from '../../mesh/values/scalars.ts';
import { systemClock as clock } from '../../runtime/clock.ts';
import { UsageError } from '../../runtime/errors.ts';
import { keepProcessSmall } from '../../runtime/heap.ts';
import { secretKeeper } from '../../servers/secret-keeper.ts';
import type { CertificatePlan } from '../../servers/server-certificate.ts';
import { startOpsServer } from '../../webhook/ops-server.ts';
import { defineCommand, type FlagValues } from '../command.ts';
import { bool, duration, optional, repeated } from '../flags/flag.ts';
import { SERVER_FLAGS } from '../flags/server-flags.ts';
import { CLUSTER_FLAGS, connectServerToCluster } from '../wiring/cluster-connection.ts';
import { serverLogger } from '../wiring/server-logger.ts';

function secretAndKey(defaultKey: string): (text: string) => { name: string; key: string } {
  return (text) => {
    const [name = '', key] = text.split('/');
    return { name: parseObjectName(name), key: key || defaultKey };
  };
}

const FLAGS = {
  gossipKeySecret: optional('NAME', parseObjectName, 'The Secret to make a gossip key in, unless it has one'),
  serverClaim: repeated(
    'NAME',
    parseObjectName,
    [],
    "The claim of a server's volume. No new gossip key is made once it has had one; repeatable",
  ),
  serverCertSecret: optional('NAME', parseObjectName, "The Secret to keep the servers' certificate in"),
  serverHost: repeated('HOST', parseText, [], 'A name or IP address that the certificate must have; repeatable'),
  certLifetime: duration('8760h', 'How long a certificate lasts. It is renewed with a third of that left'),
  caCertSecret: optional('NAME[/KEY]', secretAndKey('tls.crt'), "The Secret of the CA's certificate"),
  caKeySecret: optional('NAME[/KEY]', secretAndKey('tls.key'), "The Secret of the CA's key"),
  makeCa: bool(true, 'Make the CA on a first install. Otherwise its Secrets are only read'),
  ...CLUSTER_FLAGS,
  ...SERVER_FLAGS,
};

function certificatePlan(flags: FlagValues<typeof FLAGS>, namespace: string): CertificatePlan | undefined {
  const { serverCertSecret, caCertSecret, caKeySecret, serverHost } = flags;
  if (!serverCertSecret) return undefined;
  if (!caCertSecret || !caKeySecret || serverHost.length === 0) {
    throw new UsageError('--server-cert-secret also needs --ca-cert-secret, --ca-key-secret and --server-host');
  }
  return {
    ca: { bundle: { namespace, ...caCertSecret }, key: { namespace, ...caKeySecret } },
    makeCa: flags.makeCa,
    secret: { namespace, name: serverCertSecret },
    hosts: serverHost,
    certLifetimeMs: flags.certLifetime,
  };
}

export const keepSecrets = defineCommand({
  name: 'keep-secrets',
  summary: "Make the CA, certificate and gossip key of Consul's servers, and renew the certificate",
  flags: FLAGS,
  async run(flags, { env, signal }) {
    if (!flags.gossipKeySecret && !flags.serverCertSecret) {
      throw new UsageError('there is nothing to keep; give --gossip-key-secret or --server-cert-secret');
    }
    const connection = await connectServerToCluster(flags, env);
    if (!connection) throw new UsageError('found no cluster; run this in a pod, or give --kubeconfig');
    const { kube, namespace } = connection;
    const claims = flags.serverClaim.map((name) => ({ namespace, name }));
    const plan = {
      gossipKey: flags.gossipKeySecret ? { secret: { namespace, name: flags.gossipKeySecret }, claims } : undefined,
      certificate: certificatePlan(flags, namespace),
    };
    keepProcessSmall();
    const context = { kube, clock, logger: serverLogger(flags.logLevel), registry: new Registry() };
    const keeper = secretKeeper(plan, context);
    const ops = await startOpsServer(flags.opsListen, context.registry, () => keeper.problem());
    context.logger.info({ ops: ops.url }, 'listening');
    await new ControllerManager(context).run([keeper.setUp], signal);
    await ops.close();
    return 0;
  },
});

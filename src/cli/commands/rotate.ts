import type { ConsulClient } from '../../consul/client.ts';
import { servedCertificates } from '../../consul/server-health.ts';
import { podsLackingCas } from '../../diagnose/doctor/checks/consul-ca.ts';
import { reachConsul } from '../../diagnose/doctor/consul-access.ts';
import type { Installation } from '../../diagnose/installation.ts';
import { liveInjectedPods } from '../../diagnose/live-pods.ts';
import { PODS } from '../../kube/resources.ts';
import { refreshVolumes } from '../../kube/volume-refresh.ts';
import { OWN_POD_LABEL } from '../../mesh/keys.ts';
import { oneOf } from '../../mesh/values/scalars.ts';
import { UsageError } from '../../runtime/errors.ts';
import { type CaRotation, rotateCa } from '../../servers/ca-rotation.ts';
import { rotateGossipKey } from '../../servers/gossip-rotation.ts';
import { findServerSet, type ServerSet } from '../../servers/server-set.ts';
import { findAclJob } from '../../snapshots/acl-job.ts';
import { defineCommand } from '../command.ts';
import { readSetting, toggle } from '../flags/flag.ts';
import { bootstrapTokenOf } from '../wiring/bootstrap-token.ts';
import { findInstallation, INSTALLATION_FLAGS } from '../wiring/installation.ts';

const FLAGS = {
  fromSecret: toggle('Give the agents the gossip key that you have put in its Secret, in place of a new one'),
  ...INSTALLATION_FLAGS,
};

const CA_READERS = `${OWN_POD_LABEL}=true,app.kubernetes.io/component in (server,injector)`;

/** The injector's token may not write the keyring. */
async function withBootstrapToken(installation: Installation, signal: AbortSignal): Promise<ConsulClient> {
  const consul = await reachConsul(installation, signal);
  const job = await findAclJob(installation.kube, installation.namespace, signal);
  const token = job && (await bootstrapTokenOf(job, installation, signal));
  return token ? consul.with({ token: () => token }) : consul;
}

function caObservers(
  installation: Installation,
  servers: ServerSet,
  signal: AbortSignal,
): Pick<CaRotation, 'podsLackingACa' | 'servedSince' | 'refreshVolumes'> {
  const { kube } = installation;
  return {
    async podsLackingACa(trusted) {
      const names: string[] = [];
      for await (const { pod } of podsLackingCas(liveInjectedPods(installation.kube, {}, signal), trusted)) {
        names.push(`${pod.metadata?.namespace}/${pod.metadata?.name}`);
      }
      return names;
    },
    async servedSince() {
      const tls = await installation.consulTls(signal);
      const forwards = await installation.consulForward(signal);
      const answers = await Promise.allSettled(
        (await (await installation.consul(signal)).servers(signal)).map(async (server) =>
          servedCertificates((await forwards?.forward(server)) ?? server, tls, signal),
        ),
      );
      return answers.flatMap((answer) => (answer.status === 'fulfilled' ? (answer.value[0]?.notBefore ?? []) : []));
    },
    async refreshVolumes() {
      for (const namespace of new Set([servers.namespace, installation.namespace])) {
        for (const { metadata } of await kube.list(PODS, { namespace, labelSelector: CA_READERS }, signal)) {
          if (metadata?.deletionTimestamp) continue;
          await refreshVolumes(installation, { namespace, name: metadata?.name ?? '' }, signal);
        }
      }
    },
  };
}

export const rotate = defineCommand({
  name: 'rotate',
  summary: "Change the CA or the gossip key of the chart's Consul servers, while they run",
  operands: '<ca|gossip-key>',
  flags: FLAGS,
  async run(flags, terminal, [typed = '']) {
    const { env, stdout, signal } = terminal;
    const what = readSetting('rotate', () => oneOf('ca', 'gossip-key')(typed));
    if (what === 'ca' && flags.fromSecret) throw new UsageError('--from-secret is only for gossip-key');
    const installation = await findInstallation(flags, terminal);
    const { kube, clock, settings } = installation;
    const servers = await findServerSet(kube, settings.consul.addresses, signal);
    const say = (line: string): void => void stdout.write(`${line}\n`);
    if (what === 'ca') {
      await rotateCa({ kube, clock, servers, say, ...caObservers(installation, servers, signal) }, signal);
    } else {
      const hasOwnToken = flags.consulTokenFile.length > 0 || env.CONSUL_HTTP_TOKEN;
      const consul = await (hasOwnToken ? reachConsul : withBootstrapToken)(installation, signal);
      await rotateGossipKey({ kube, consul, servers, fromSecret: flags.fromSecret, say }, signal);
    }
    return 0;
  },
});

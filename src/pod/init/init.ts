import { addressOf } from '../../consul/servers.ts';
import type { PodNetwork } from '../../iptables/redirection-rules.ts';
import { type ConsulServers, type InitConfig, MAX_CONSUL_SERVERS } from '../../mesh/pods/contract.ts';
import { PermanentError } from '../../runtime/errors.ts';
import type { PodContext } from '../context.ts';
import { awaitDnsForwarders } from '../dns/await-forwarder.ts';
import { forwardedNameservers, RESOLV_CONF } from '../dns/nameservers.ts';
import { causeAndRemedy } from '../join/failure.ts';
import { readSettings } from '../settings.ts';
import { OWN_FILES } from '../volume/pod-volume.ts';
import { awaitJoin } from './await-join.ts';
import { awaitNodeAgent } from './await-node-agent.ts';
import { awaitProxies } from './await-proxies.ts';
import { checkProxyFamily, readPodAddresses } from './pod-addresses.ts';
import { redirect } from './redirect.ts';

export type InitOutcome = { kind: 'joined' } | { kind: 'stopped' } | { kind: 'failed'; cause: string; remedy: string };

function consulServersOf({ consulRelay, consulAddresses }: InitConfig, ips: string[]): ConsulServers | undefined {
  if (!consulRelay) return undefined;
  const ports = new Set([consulRelay.grpcPort, ...consulAddresses.map((url) => addressOf(url).port)]);
  return { ips: ips.slice(0, MAX_CONSUL_SERVERS), ports: [...ports].slice(0, MAX_CONSUL_SERVERS) };
}

async function prepareForApp(context: PodContext, stop: AbortSignal): Promise<void> {
  const { env, volume, logger } = context;
  const settings = readSettings(env);
  const { redirection, loopback, proxyTimeoutMs, outwaitsProxy } = settings.config;
  const addresses = readPodAddresses(settings.podIps, volume);
  if (redirection) checkProxyFamily(redirection, loopback, addresses, context);

  const { proxyPorts, serverIps } = await awaitJoin(settings, context, stop);
  if (redirection) {
    const network: PodNetwork = {
      ...addresses,
      loopback,
      nameservers: forwardedNameservers(volume.read(RESOLV_CONF) ?? ''),
      proxyPorts,
      consulServers: consulServersOf(settings.config, serverIps),
    };
    if (redirection.dns === 'forwarder') await awaitDnsForwarders(network, context, stop);
    await (redirection.byNodeAgent ? awaitNodeAgent : redirect)(redirection, network, context, stop);
  }
  logger.info({ services: settings.state.services.map(({ name }) => name) }, 'ready for the proxy');
  if (!proxyTimeoutMs) return;
  for (;;) {
    try {
      await awaitProxies(settings.state, proxyTimeoutMs, context, stop);
      break;
    } catch (error) {
      if (!outwaitsProxy || !(error instanceof PermanentError)) throw error;
      logger.warn({ remedy: error.remedy }, `${error.message} Waiting on, as this pod gets no second try.`);
    }
  }
  logger.info({}, 'ready for the app');
}

/** Holds the app until the pod has joined the mesh, its traffic is redirected and its proxies are ready. Safe to run again. */
export async function init(context: PodContext, stop: AbortSignal): Promise<InitOutcome> {
  // As PID 1, Node ignores a SIGTERM that arrives before its handler is set. The hook's marker file covers that case.
  if (context.volume.has(OWN_FILES.leaving)) return { kind: 'stopped' };
  try {
    await prepareForApp(context, stop);
    return { kind: 'joined' };
  } catch (error) {
    return stop.aborted ? { kind: 'stopped' } : { kind: 'failed', ...causeAndRemedy(error) };
  }
}

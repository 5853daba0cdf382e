import { type DnsForwarderConfig, POD_ENV, type ProbeRelayConfig } from '../../mesh/pods/contract.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { PodContext } from '../context.ts';
import { forwardedNameservers, RESOLV_CONF } from '../dns/nameservers.ts';
import type { PodSettings } from '../settings.ts';

const RETRY_MS = 1000;

/** Resolves once the server listens. A port that is taken must not end the process, whose other jobs go on. */
async function listen(
  server: string,
  start: (signal: AbortSignal) => Promise<void>,
  { clock, logger }: PodContext,
): Promise<void> {
  for (let tries = 1; ; tries++) {
    const attempt = new AbortController();
    try {
      return await start(attempt.signal);
    } catch (error) {
      attempt.abort();
      if (tries === 1) logger.error({ cause: messageOf(error) }, `cannot start ${server}; trying again each second`);
    }
    await clock.sleep(RETRY_MS, new AbortController().signal);
  }
}

/** Starts what the app depends on. Each server's code is loaded only in a pod that uses it. */
export async function serveApp(context: PodContext): Promise<void> {
  const { env, volume } = context;
  const dns = JSON.parse(env[POD_ENV.dnsForwarder] || 'null') as DnsForwarderConfig | null;
  const probes = JSON.parse(env[POD_ENV.probeRelay] || 'null') as ProbeRelayConfig | null;
  const forwardDns = async (config: DnsForwarderConfig): Promise<void> => {
    const { startDnsForwarder } = await import('../dns/forwarder.ts');
    const nameservers = forwardedNameservers(volume.read(RESOLV_CONF) ?? '');
    await listen('the DNS forwarder', (signal) => startDnsForwarder(config, nameservers, context, signal), context);
  };
  const relayProbes = async (config: ProbeRelayConfig): Promise<void> => {
    const { startProbeRelay } = await import('../probes/relay.ts');
    await listen('the probe relay', (signal) => startProbeRelay(config, context, signal), context);
  };
  await Promise.all([probes && relayProbes(probes), dns && forwardDns(dns)]);
}

/** Opens the dataplanes' way to Consul. */
export async function serveDataplanes({ config, state }: PodSettings, context: PodContext): Promise<void> {
  if (!config.consulRelay) return;
  const { startConsulRelay } = await import('../consul-relay/relay.ts');
  const { podRelayCertificate } = await import('../consul-relay/certificate.ts');
  const { port, grpcPort, skipServerWatch = false } = config.consulRelay;
  const caBundle = context.env[POD_ENV.caBundle] || undefined;
  const relay = {
    listen: { host: config.loopback, port },
    certificate: podRelayCertificate(context.volume),
    addresses: state.consulAddresses,
    grpcPort,
    tls: { caBundle: () => caBundle, tlsServerName: state.tlsServerName },
    skipServerWatch,
    consulNode: state.consulNode,
  };
  await listen('the relay to Consul', (signal) => startConsulRelay(relay, context, signal), context);
}

import { once, setMaxListeners } from 'node:events';
import {
  createSecureServer,
  type IncomingHttpHeaders,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from 'node:http2';
import { RELAY_STATUS_PATH } from '../../mesh/pods/consul-relay.ts';
import type { PodContext } from '../context.ts';
import { GRPC_STATUS, RelayedCall, refuse } from './call.ts';
import type { ConsulRelaySettings } from './settings.ts';
import { Uplink } from './uplink.ts';

type Context = Pick<PodContext, 'clock' | 'logger'>;

/** The services that a dataplane calls. The app can dial the relay too, and gets no more of Consul than these. */
const XDS = '/envoy.service.discovery.v3.AggregatedDiscoveryService/';
const DNS = '/hashicorp.consul.dns.DNSService/';
const DATAPLANE = '/hashicorp.consul.dataplane.DataplaneService/';

/** The DNS forwarder has failed the query by then, but the dataplane would wait a minute, and queries would pile up. */
const DNS_TIMEOUT_MS = 1000;
/** A pod has one dataplane for each of its services. */
const MAX_DATAPLANES = 64;
/** Calls at once on one connection, nearly all of them DNS queries. A dataplane queues any further ones. */
const MAX_CALLS = 256;

/** Each dataplane has an uplink of its own, since a server that has room for one proxy may have none for the next. */
function uplinkFor(session: ServerHttp2Session, settings: ConsulRelaySettings, context: Context): Uplink {
  const stop = new AbortController();
  // A search has a question and a timer for each server.
  setMaxListeners(Infinity, stop.signal);
  session.on('close', () => stop.abort());
  const uplink = new Uplink(settings, context, stop.signal);
  void uplink.run();
  return uplink;
}

function relay(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, path: string, uplink: Uplink): void {
  uplink.token ??= headers['x-consul-token']?.toString();
  const call = new RelayedCall(stream, headers, uplink, path.startsWith(XDS));
  call.start();
  if (!path.startsWith(DNS)) return;
  const timer = setTimeout(() => call.giveUp(), DNS_TIMEOUT_MS);
  stream.on('close', () => clearTimeout(timer));
}

/**
 * Serves the pod's dataplanes, on loopback, as the one Consul server that they know. Their calls, and with them Envoy's
 * stream, go on to a real server that hears from a leader.
 */
export async function startConsulRelay(
  settings: ConsulRelaySettings,
  context: Context,
  signal: AbortSignal,
): Promise<void> {
  const uplinks = new Map<ServerHttp2Session, Uplink | undefined>();
  const server = createSecureServer({ ...settings.certificate, settings: { maxConcurrentStreams: MAX_CALLS } });
  server.maxConnections = MAX_DATAPLANES;
  server.on('session', (session) => {
    uplinks.set(session, undefined);
    session.on('close', () => uplinks.delete(session));
    session.on('stream', (stream, headers) => {
      // Every error is followed by `close`, which is where it is dealt with.
      stream.on('error', () => {});
      const path = headers[':path'] ?? '';
      if (path === RELAY_STATUS_PATH) {
        const isHealthy = [...uplinks.values()].every((uplink) => uplink?.isHealthy ?? true);
        return stream.respond({ ':status': isHealthy ? 200 : 503 }, { endStream: true });
      }
      if (![XDS, DNS, DATAPLANE].some((service) => path.startsWith(service))) {
        return refuse(stream, GRPC_STATUS.unimplemented, "the relay takes only a dataplane's calls");
      }
      const uplink = uplinks.get(session) ?? uplinkFor(session, settings, context);
      uplinks.set(session, uplink);
      relay(stream, headers, path, uplink);
    });
  });
  signal.addEventListener('abort', () => {
    for (const session of uplinks.keys()) session.destroy();
  });
  await once(server.listen({ ...settings.listen, signal }), 'listening');
}

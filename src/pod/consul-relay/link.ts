import { once } from 'node:events';
import { type ClientHttp2Session, connect } from 'node:http2';
import { EMPTY_MESSAGE, FEATURES_METHOD } from '../../consul/grpc-port.ts';
import { describeServer, hostAndPort } from '../../consul/servers.ts';
import { tlsOptions } from '../../consul/transport.ts';
import { messageOf } from '../../runtime/errors.ts';
import { withTimeLimit } from '../../runtime/time-limit.ts';
import type { ServerApi } from './server-api.ts';
import type { ConsulRelaySettings } from './settings.ts';

const CONNECT_TIMEOUT_MS = 3000;

/** A gRPC connection to one server. */
export interface Link {
  api: ServerApi;
  session: ClientHttp2Session;
  /** A load balancer may route by these. */
  origin: { ':scheme': string; ':authority': string };
  /** The servers' own addresses, as this one gave them. */
  peerIps: string[];
  /**
   * False behind a load balancer. A question over HTTP might then reach another server than `session` does, and
   * Consul would count all pods' connections against one client's limit.
   */
  isDirect: boolean;
  /** How often its server has been polled. */
  polls: number;
}

export async function openLink(api: ServerApi, settings: ConsulRelaySettings, signal: AbortSignal): Promise<Link> {
  const peerIps = await api.peerIps();
  const server = { ...api.server, port: settings.grpcPort };
  const origin = { ':scheme': server.tls ? 'https' : 'http', ':authority': hostAndPort(server.host, server.port) };
  const url = `${origin[':scheme']}://${hostAndPort(server.ip, server.port)}`;
  // Every error is followed by `close`, which is where it is dealt with.
  const session = connect(url, server.tls ? tlsOptions(settings.tls, server) : {}).on('error', () => {});
  try {
    const greeted = (limit: AbortSignal): Promise<unknown> => once(session, 'remoteSettings', { signal: limit });
    await withTimeLimit(CONNECT_TIMEOUT_MS, signal, greeted, 'no gRPC connection');
  } catch (error) {
    session.destroy();
    throw new Error(`${describeServer(server)}: ${messageOf((error as Error).cause ?? error).trim()}`);
  }
  return { api, session, origin, peerIps, isDirect: peerIps.includes(server.ip), polls: 0 };
}

/**
 * A server that has come back at a new address is listed under its old one for a while, and so looks like a load
 * balancer. Such a link is therefore judged again, ever more rarely: at its first poll, second, fourth and so on.
 */
export async function rereadPeersIfDue(link: Link): Promise<void> {
  if (link.isDirect || !Number.isInteger(Math.log2(link.polls))) return;
  link.peerIps = await link.api.peerIps().catch(() => link.peerIps);
  link.isDirect = link.peerIps.includes(link.api.server.ip);
  if (!link.isDirect) link.api.disconnect();
}

/** Whether the server answers on the gRPC connection itself. A ping would do, but Consul drops those who send many. */
export function answersOverGrpc({ session, origin }: Link, timeoutMs: number): Promise<boolean> {
  return new Promise((resolve) => {
    if (session.closed || session.destroyed) return resolve(false);
    const headers = { ':method': 'POST', ':path': FEATURES_METHOD, 'content-type': 'application/grpc', te: 'trailers' };
    const call = session.request({ ...headers, ...origin }).on('error', () => {});
    const timer = setTimeout(() => call.destroy(), timeoutMs);
    call.on('response', () => resolve(true));
    call.on('close', () => {
      clearTimeout(timer);
      resolve(false);
    });
    call.resume().end(EMPTY_MESSAGE);
  });
}

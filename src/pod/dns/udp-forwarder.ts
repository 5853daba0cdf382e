import type { RemoteInfo } from 'node:dgram';
import { once } from 'node:events';
import type { Clock } from '../../runtime/clock.ts';
import { HEADER_BYTES } from './messages.ts';
import { CONSUL_TIMEOUT_MS, type DnsRoutes, MAX_WAITING_FOR_CONSUL } from './routes.ts';
import { UdpUpstream, udpSocket } from './udp-upstream.ts';

/** Twice a resolver's usual timeout. */
const NAMESERVER_TIMEOUT_MS = 10_000;
const MAX_WAITING_FOR_NAMESERVER = 1000;
/** Room for a burst of queries. The kernel grants no more than its `rmem_max`. */
const RECEIVE_BUFFER_BYTES = 1 << 20;

export async function forwardUdp(routes: DnsRoutes, clock: Clock, signal: AbortSignal): Promise<void> {
  const socket = udpSocket(routes.listen.host, { recvBufferSize: RECEIVE_BUFFER_BYTES, signal });
  const reply = (message: Buffer, { port, address }: RemoteInfo): void => socket.send(message, port, address);
  // Each has its own limit, so queries that wait for Consul take nothing from the others.
  const consul = new UdpUpstream(
    {
      server: routes.consul,
      timeoutMs: CONSUL_TIMEOUT_MS,
      failsLateQueries: true,
      maxWaiting: MAX_WAITING_FOR_CONSUL,
      reply,
    },
    clock,
  );
  const nameserver = new UdpUpstream(
    {
      server: routes.nameserver,
      timeoutMs: NAMESERVER_TIMEOUT_MS,
      failsLateQueries: false,
      maxWaiting: MAX_WAITING_FOR_NAMESERVER,
      reply,
    },
    clock,
  );
  socket.on('message', (query, client) => {
    if (query.length < HEADER_BYTES || client.port === 0) return;
    (routes.isForConsul(query) ? consul : nameserver).forward(query, client);
  });
  socket.on('close', () => {
    consul.close();
    nameserver.close();
  });
  // A packet that cannot be read is lost, and its resolver asks again.
  socket.on('error', () => {});
  const listening = once(socket, 'listening');
  socket.bind(routes.listen.port, routes.listen.host);
  await listening;
}

import { createSocket, type RemoteInfo, type Socket } from 'node:dgram';
import { isIPv6 } from 'node:net';
import type { Clock } from '../../runtime/clock.ts';
import { HEADER_BYTES, idOf, serverFailure } from './messages.ts';
import type { DnsServer } from './routes.ts';

/**
 * A socket takes new queries only for this long, and only so many. Each socket has a new source port, so a cluster's
 * DNS Service spreads the pod's queries over its replicas, and a retry is not tied to a replica that has gone.
 */
const SOCKET_OPEN_MS = 100;
const QUERIES_PER_SOCKET = 128;

export interface UdpUpstreamSettings {
  server: DnsServer;
  timeoutMs: number;
  /** Whether a query that times out gets SERVFAIL. If not, the app's own timeout decides, as with no mesh. */
  failsLateQueries: boolean;
  maxWaiting: number;
  reply: (message: Buffer, client: RemoteInfo) => void;
}

/** The queries that share a socket. They keep their ids, so no two of them may have the same. */
interface Batch {
  socket: Socket;
  openUntil: number;
  /** An answered query keeps its key, so that a repeated answer cannot be taken for a later query's. */
  queries: Map<number, { query: Buffer; client: RemoteInfo } | undefined>;
  waiting: number;
  /** Undefined once the socket is connected. */
  unsent: Buffer[] | undefined;
  timer: NodeJS.Timeout;
}

/** A UDP socket for addresses only. Node's own look-up would put off each send until the next tick. */
export function udpSocket(host: string, options: { recvBufferSize?: number; signal?: AbortSignal } = {}): Socket {
  const family = isIPv6(host) ? 6 : 4;
  return createSocket({ ...options, type: `udp${family}`, lookup: (address, _, done) => done(null, address, family) });
}

/** Sends queries to one server over UDP, and its answers back unchanged. */
export class UdpUpstream {
  readonly #settings: UdpUpstreamSettings;
  readonly #clock: Clock;
  readonly #batches = new Set<Batch>();
  #newest: Batch | undefined;
  #waiting = 0;

  constructor(settings: UdpUpstreamSettings, clock: Clock) {
    this.#settings = settings;
    this.#clock = clock;
  }

  forward(query: Buffer, client: RemoteInfo): void {
    if (this.#waiting >= this.#settings.maxWaiting) return this.#settings.reply(serverFailure(query), client);
    const id = idOf(query);
    const batch = this.#batchFor(id);
    batch.queries.set(id, { query, client });
    batch.waiting++;
    this.#waiting++;
    if (batch.unsent) batch.unsent.push(query);
    else batch.socket.send(query);
  }

  close(): void {
    for (const batch of this.#batches) this.#end(batch, false);
  }

  #batchFor(id: number): Batch {
    const batch = this.#newest;
    const hasRoom = batch && batch.queries.size < QUERIES_PER_SOCKET && !batch.queries.has(id);
    return hasRoom && this.#clock.now() < batch.openUntil ? batch : this.#open();
  }

  #open(): Batch {
    const { server, timeoutMs, failsLateQueries } = this.#settings;
    const socket = udpSocket(server.host);
    const batch: Batch = {
      socket,
      openUntil: this.#clock.now() + SOCKET_OPEN_MS,
      queries: new Map(),
      waiting: 0,
      unsent: [],
      timer: setTimeout(() => this.#end(batch, failsLateQueries), timeoutMs),
    };
    socket.on('message', (answer) => this.#answered(batch, answer));
    // Such as a closed port. The failure is put off until the query that opened this socket is in the batch.
    socket.on('error', () => queueMicrotask(() => this.#end(batch, true)));
    socket.on('connect', () => {
      if (!this.#batches.has(batch)) return;
      for (const query of batch.unsent ?? []) socket.send(query);
      batch.unsent = undefined;
    });
    // A connected socket takes answers from that server alone.
    socket.connect(server.port, server.host);
    this.#batches.add(batch);
    this.#newest = batch;
    return batch;
  }

  #answered(batch: Batch, answer: Buffer): void {
    if (answer.length < HEADER_BYTES) return;
    const id = idOf(answer);
    const asked = batch.queries.get(id);
    if (!asked) return;
    batch.queries.set(id, undefined);
    batch.waiting--;
    this.#waiting--;
    this.#settings.reply(answer, asked.client);
    if (batch.waiting === 0) this.#end(batch, false);
  }

  #end(batch: Batch, failsWaiting: boolean): void {
    if (!this.#batches.delete(batch)) return;
    if (this.#newest === batch) this.#newest = undefined;
    this.#waiting -= batch.waiting;
    clearTimeout(batch.timer);
    batch.socket.close();
    if (!failsWaiting) return;
    for (const asked of batch.queries.values()) {
      if (asked) this.#settings.reply(serverFailure(asked.query), asked.client);
    }
  }
}

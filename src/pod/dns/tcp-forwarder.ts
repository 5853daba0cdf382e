import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { HEADER_BYTES, serverFailure } from './messages.ts';
import { CONSUL_TIMEOUT_MS, type DnsRoutes, type DnsServer, MAX_WAITING_FOR_CONSUL } from './routes.ts';

/** Over TCP, each message follows its length. */
const LENGTH_BYTES = 2;
const MAX_CONNECTIONS = 1000;
const IDLE_MS = 30_000;
/** A side that leaves this much unread is not reading, and its connection is closed. */
const MAX_UNREAD_BYTES = 1 << 20;

/** Calls `take` with each whole message, its length included. */
function onFrames(socket: Socket, take: (frame: Buffer) => void): void {
  let rest: Buffer | undefined;
  socket.on('data', (chunk: Buffer) => {
    let bytes = rest ? Buffer.concat([rest, chunk]) : chunk;
    while (bytes.length >= LENGTH_BYTES) {
      const end = LENGTH_BYTES + bytes.readUInt16BE(0);
      if (bytes.length < end) break;
      take(bytes.subarray(0, end));
      bytes = bytes.subarray(end);
    }
    rest = bytes.length > 0 ? bytes : undefined;
  });
}

function send(socket: Socket, frame: Buffer): void {
  if (socket.writableLength > MAX_UNREAD_BYTES) socket.destroy();
  else if (socket.writable) socket.write(frame);
}

function failureOf(frame: Buffer): Buffer {
  const failure = serverFailure(frame.subarray(LENGTH_BYTES));
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt16BE(failure.length);
  return Buffer.concat([length, failure]);
}

/** Every error is followed by `close`, which is where it is dealt with. */
const ignoreError = (): void => {};

/** Each query has a connection of its own, since the dataplane answers those of one connection in turn. */
function askConsul(server: DnsServer, frame: Buffer): Promise<Buffer> {
  return new Promise((resolve) => {
    const socket = connect(server).on('error', ignoreError);
    const timer = setTimeout(() => socket.destroy(), CONSUL_TIMEOUT_MS);
    let answer: Buffer | undefined;
    onFrames(socket, (received) => {
      answer = received;
      socket.destroy();
    });
    socket.on('close', () => {
      clearTimeout(timer);
      resolve(answer ?? failureOf(frame));
    });
    socket.write(frame);
  });
}

/** A client has one connection to the nameserver, as with no mesh, and ends when the nameserver ends that. */
function serve(client: Socket, routes: DnsRoutes, allClients: { waitingForConsul: number }): void {
  let nameserver: Socket | undefined;
  let waitingForConsul = 0;
  const endIfDone = (): void => {
    const isOver = nameserver ? nameserver.destroyed : client.readableEnded;
    if (isOver && waitingForConsul === 0) client.end();
  };
  const toNameserver = (frame: Buffer): void => {
    if (!nameserver) {
      nameserver = connect({ ...routes.nameserver, noDelay: true });
      onFrames(nameserver.on('error', ignoreError).on('close', endIfDone), (answer) => send(client, answer));
    }
    send(nameserver, frame);
  };
  const toConsul = async (frame: Buffer): Promise<void> => {
    if (allClients.waitingForConsul >= MAX_WAITING_FOR_CONSUL) return send(client, failureOf(frame));
    allClients.waitingForConsul++;
    waitingForConsul++;
    send(client, await askConsul(routes.consul, frame));
    allClients.waitingForConsul--;
    waitingForConsul--;
    endIfDone();
  };
  onFrames(client, (frame) => {
    if (frame.length < LENGTH_BYTES + HEADER_BYTES) client.destroy();
    else if (routes.isForConsul(frame.subarray(LENGTH_BYTES))) void toConsul(frame);
    else toNameserver(frame);
  });
  client.on('end', () => {
    nameserver?.end();
    endIfDone();
  });
  client.on('error', ignoreError).on('close', () => nameserver?.destroy());
  client.setTimeout(IDLE_MS, () => client.destroy());
}

export async function forwardTcp(routes: DnsRoutes, signal: AbortSignal): Promise<void> {
  const allClients = { waitingForConsul: 0 };
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => serve(client, routes, allClients));
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen({ ...routes.listen, backlog: MAX_CONNECTIONS, signal }), 'listening');
}

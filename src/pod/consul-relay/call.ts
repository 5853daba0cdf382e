import type { ClientHttp2Stream, IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { Link } from './link.ts';
import type { Uplink } from './uplink.ts';

export const GRPC_STATUS = { resourceExhausted: '8', unimplemented: '12', unavailable: '14' } as const;

/** Envoy's first requests name all that it has. One that goes beyond this is sent only once. */
const MAX_REPLAY_BYTES = 1 << 20;

/** The app can call the relay too, and Node throws on some headers that it has itself let in. */
const PASSED_HEADERS = /^(:path|content-type|user-agent|grpc-[a-z-]+|x-consul-[a-z-]+)$/;

function headersToPass(headers: IncomingHttpHeaders): OutgoingHttpHeaders {
  const passed = Object.entries(headers).filter(([name]) => PASSED_HEADERS.test(name));
  return { ...Object.fromEntries(passed), ':method': 'POST', te: 'trailers' };
}

/** Ends a call with a status of the relay's own, unless its answer has begun. */
export function refuse(stream: ServerHttp2Stream, status: string, message: string): void {
  if (stream.closed || stream.destroyed || stream.headersSent) return;
  const headers = { 'content-type': 'application/grpc', 'grpc-status': status, 'grpc-message': message };
  stream.respond({ ':status': 200, ...headers }, { endStream: true });
  stream.resume();
}

/**
 * Passes one gRPC call to Consul. Until a server begins to answer, the call waits and is repeated from server to server.
 * The dataplane and Envoy therefore see no failed attempts, and their back-offs, which grow to a minute, never start.
 * The calls that a dataplane makes only read, so they are safe to repeat.
 */
export class RelayedCall {
  readonly #caller: ServerHttp2Stream;
  readonly #headers: OutgoingHttpHeaders;
  readonly #uplink: Uplink;
  readonly #isXds: boolean;
  /** What the caller has sent so far. Undefined once the call can no longer be repeated. */
  #sent: Buffer[] | undefined = [];
  #sentBytes = 0;
  #stopAttempt = (): void => {};

  constructor(caller: ServerHttp2Stream, headers: IncomingHttpHeaders, uplink: Uplink, isXds: boolean) {
    this.#caller = caller;
    this.#headers = headersToPass(headers);
    this.#uplink = uplink;
    this.#isXds = isXds;
  }

  start(): void {
    this.#caller.pause().on('data', (chunk: Buffer) => {
      this.#sentBytes += chunk.length;
      if (this.#sentBytes > MAX_REPLAY_BYTES) this.#sent = undefined;
      this.#sent?.push(chunk);
    });
    this.#caller.on('close', () => this.#stopAttempt());
    this.#awaitLink();
  }

  /** Fails the call, unless a server has begun to answer it. */
  giveUp(): void {
    if (this.#caller.headersSent) return;
    this.#stopAttempt();
    refuse(this.#caller, GRPC_STATUS.unavailable, 'no Consul server answered');
  }

  get #isOver(): boolean {
    return this.#caller.closed || this.#caller.destroyed || this.#caller.headersSent;
  }

  #awaitLink(): void {
    let hasLink = false;
    const stopWaiting = this.#uplink.whenLinked(this.#isXds, (link) => {
      hasLink = true;
      try {
        if (!this.#isOver) this.#send(link);
      } catch {
        // One call that Node refuses to send must not end the process.
        this.giveUp();
      }
    });
    if (!hasLink) this.#stopAttempt = stopWaiting;
  }

  #send(link: Link): void {
    const cancel = new AbortController();
    this.#stopAttempt = () => cancel.abort();
    const server = link.session.request({ ...this.#headers, ...link.origin }, { signal: cancel.signal });
    server.on('error', () => {});
    if (this.#isXds) this.#uplink.noteSent();
    let isRefused = false;
    server.on('response', (headers) => {
      isRefused = this.#isRefusal(headers, link);
      if (isRefused) server.destroy();
      else if (!this.#isOver) this.#answer(server, headers, link);
    });
    server.on('close', () => {
      this.#caller.unpipe(server);
      if (this.#isOver) return void this.#caller.resume();
      const isLinkLost = link.session.closed || link.session.destroyed;
      if (this.#sent && (isRefused || isLinkLost)) this.#awaitLink();
      else this.giveUp();
    });
    for (const chunk of this.#sent ?? []) server.write(chunk);
    this.#caller.pipe(server);
  }

  /** Tells the uplink if the server has no room for the proxy. */
  #isRefusal(headers: IncomingHttpHeaders, link: Link): boolean {
    const isRefusal = this.#isXds && headers['grpc-status'] === GRPC_STATUS.resourceExhausted;
    if (isRefusal) this.#uplink.noteFull(link);
    return isRefusal;
  }

  #answer(server: ClientHttp2Stream, headers: IncomingHttpHeaders, link: Link): void {
    const caller = this.#caller;
    this.#sent = undefined;
    if (this.#isXds) this.#uplink.noteAnswered();
    // A call that fails at once has its status in the headers, and nothing after them.
    if (headers['grpc-status'] !== undefined) {
      caller.respond(headers, { endStream: true });
      return void server.destroy();
    }
    const moved = { 'grpc-status': GRPC_STATUS.unavailable, 'grpc-message': 'moving to another Consul server' };
    let trailers: OutgoingHttpHeaders = moved;
    server.on('trailers', (received) => {
      // The dataplane would take that refusal as its cue to back off.
      if (!this.#isRefusal(received, link)) trailers = received;
    });
    caller.respond(headers, { waitForTrailers: true });
    caller.on('wantTrailers', () => {
      caller.sendTrailers(trailers);
      server.destroy();
    });
    server.on('close', () => caller.end()).pipe(caller);
  }
}

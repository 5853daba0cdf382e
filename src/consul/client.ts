import { setMaxListeners } from 'node:events';
import { type Backoff, backoffDelay } from '../runtime/backoff.ts';
import { type Clock, MAX_TIMER_MS } from '../runtime/clock.ts';
import { withTimeLimit } from '../runtime/time-limit.ts';
import { answeredError, ConsulError } from './errors.ts';
import { type ResolveHost, systemResolver } from './resolver.ts';
import { type ConsulServer, describeServer, ServerRotation } from './servers.ts';
import { type HttpResponse, type Streams, type TlsSettings, Transport } from './transport.ts';

/** How calls are made. `ConsulClient.with` changes any of it. */
export interface CallPolicy {
  /** Returns the ACL token. It is called before each try, so a rotated token is picked up. */
  token: () => string | undefined;
  attemptTimeoutMs: number;
  /** Tries after the first. */
  retries: number;
  /** The time limit for a call, including all its retries. */
  timeoutMs: number;
  backoff: Backoff;
  /** If set, a try that Consul refuses for its rate limit uses up no retry, and is repeated after this pause. */
  rateLimitBackoff?: Backoff;
  /** Sends every try to this server, with no rotation. */
  server?: ConsulServer;
  /** Called before each retry, with the error that caused it. */
  onRetry?: (error: ConsulError) => void;
}

export interface ConsulClientOptions extends TlsSettings, Partial<CallPolicy> {
  /** The URLs of Consul's servers. */
  addresses: readonly string[];
  clock: Clock;
  resolve?: ResolveHost;
  /** Gives the address to dial in place of a server's own, such as that of a port-forward. */
  forward?: (server: ConsulServer) => Promise<ConsulServer>;
}

export interface ConsulRequest extends Streams {
  method: 'GET' | 'PUT' | 'POST' | 'DELETE';
  /** Pass what a user wrote through `encodeURIComponent`. */
  path: string;
  query?: Record<string, string | readonly string[] | undefined>;
  body?: unknown;
  /** Reads the answer, in place of `JSON.parse`. */
  parse?: (text: string) => unknown;
  /** How long the server may hold the request. It is added to both timeouts. `blockingQuery` sets it for a read. */
  holdMs?: number;
  /** Which failures are tried again; the transient ones by default. Narrow it for a call that is unsafe to repeat. */
  retryIf?: (error: ConsulError) => boolean;
}

export interface ConsulResponse<T> {
  body: T;
  /** For the next blocking query; 0 where the endpoint has none. */
  index: number;
  /** ACLs hid part of the result. Servers before 1.11 never say so. */
  filtered: boolean;
  server: ConsulServer;
}

const DEFAULT_POLICY: CallPolicy = {
  token: () => undefined,
  attemptTimeoutMs: 10_000,
  retries: 3,
  timeoutMs: 30_000,
  backoff: { initialMs: 100, maxMs: 2000 },
};
/**
 * A server that takes longer than this to accept a connection counts as down. If all servers are that slow, they are
 * overloaded, and abandoned handshakes would add to the load. So each round of failures raises the limit by this much.
 */
const CONNECT_MS = 3000;
/**
 * Some 1.22 releases drop an answer that is not written 30 s after the request. Jitter comes on top of the wait, and so
 * may the 7 s for which a server holds a request while there is no leader.
 */
const MAX_BLOCKING_MS = 20_000;

/** The parts of a request whose answer is held until the result has changed since `index`, or `waitMs` have passed. */
export function blockingQuery(
  index: number,
  waitMs = MAX_BLOCKING_MS,
): { query: { index: string; wait: string }; holdMs: number } {
  const wait = Math.ceil(Math.min(waitMs, MAX_BLOCKING_MS));
  // Index 0 never blocks. Consul adds up to a sixteenth of the wait as jitter.
  return { query: { index: String(Math.max(index, 1)), wait: `${wait}ms` }, holdMs: Math.ceil((wait * 17) / 16) };
}

function targetOf({ path, query = {} }: ConsulRequest): string {
  const pairs = Object.entries(query).flatMap(([key, values]) =>
    [values ?? []].flat().map((value) => `${key}=${encodeURIComponent(value)}`),
  );
  return pairs.length > 0 ? `${path}?${pairs.join('&')}` : path;
}

async function readAnswer<T>(
  { status, headers, text }: HttpResponse,
  server: ConsulServer,
  { method, path, parse = JSON.parse }: ConsulRequest,
): Promise<ConsulResponse<T>> {
  if (status !== 200) throw answeredError(describeServer(server), { method, path, status, text });
  try {
    return {
      body: (await parse(text || 'null')) as T,
      index: Number(headers['x-consul-index']) || 0,
      filtered: headers['x-consul-results-filtered-by-acls'] === 'true',
      server,
    };
  } catch {
    // The parser's message quotes the text, which may hold a token.
    const message = `${describeServer(server)} did not answer in JSON; is it Consul's HTTP port?`;
    throw new ConsulError('server-error', message, status);
  }
}

/** Calls throw a `ConsulError` (the last one, when tries or time run out), or the reason of an aborted signal. */
export class ConsulClient {
  readonly #options: ConsulClientOptions & CallPolicy;
  readonly #rotation: ServerRotation;
  readonly #transport: Transport;

  constructor(options: ConsulClientOptions, sharingWith?: ConsulClient) {
    const { addresses, resolve = systemResolver, clock } = options;
    this.#options = { ...DEFAULT_POLICY, ...options };
    this.#rotation = sharingWith ? sharingWith.#rotation : new ServerRotation(addresses, resolve, clock);
    this.#transport = sharingWith ? sharingWith.#transport : new Transport(options);
  }

  /** A client with another policy that shares this one's connections and its knowledge of the servers. */
  with(policy: Partial<CallPolicy>): ConsulClient {
    return new ConsulClient({ ...this.#options, ...policy }, this);
  }

  /** False while calls would be anonymous, as they are until `acl-init` has filled our token's Secret. */
  get hasToken(): boolean {
    return this.#options.token() !== undefined;
  }

  /** Every server that the addresses resolve to now. */
  servers(signal: AbortSignal): Promise<ConsulServer[]> {
    return withTimeLimit(this.#connectTimeoutMs(), signal, (limit) => this.#rotation.all(limit));
  }

  async request<T>(request: ConsulRequest, signal: AbortSignal): Promise<ConsulResponse<T>> {
    const { clock, retries, timeoutMs, backoff, rateLimitBackoff, server, onRetry } = this.#options;
    const { holdMs = 0, retryIf = (error) => error.transient } = request;
    const deadline = clock.now() + timeoutMs + holdMs;
    // Any number of calls may share one signal.
    setMaxListeners(0, signal);
    let failures = 0;
    let refusals = 0;
    for (;;) {
      signal.throwIfAborted();
      try {
        return await this.#try<T>(request, deadline, signal);
      } catch (error) {
        signal.throwIfAborted();
        if (!(error instanceof ConsulError) || !retryIf(error)) throw error;
        let delay: number;
        if (rateLimitBackoff && error.kind === 'rate-limited') {
          delay = backoffDelay(rateLimitBackoff, ++refusals);
        } else {
          if (++failures > retries) throw error;
          // The wait grows with each round of the servers, not with each server.
          delay = backoffDelay(backoff, Math.ceil(failures / (server ? 1 : this.#rotation.knownCount)));
        }
        if (clock.now() + delay >= deadline) throw error;
        onRetry?.(error);
        await clock.sleep(delay, signal);
      }
    }
  }

  /** Sends a GET and returns the body. Consul answers `null` for some empty lists. */
  async get<T>(path: string, signal: AbortSignal, query?: ConsulRequest['query']): Promise<T> {
    return (await this.request<T>({ method: 'GET', path, query }, signal)).body;
  }

  /** Closes the connections, also those of clients made by `with`. Idle ones never keep the process alive. */
  close(): void {
    this.#transport.close();
  }

  async #try<T>(request: ConsulRequest, deadline: number, signal: AbortSignal): Promise<ConsulResponse<T>> {
    const { clock, attemptTimeoutMs, token } = this.#options;
    const limited = (ms: number): number => Math.max(Math.min(ms, deadline - clock.now(), MAX_TIMER_MS), 1);
    const server =
      this.#options.server ??
      this.#rotation.current ??
      (await withTimeLimit(limited(this.#connectTimeoutMs()), signal, (limit) => this.#rotation.next(limit)));
    signal.throwIfAborted();
    const outgoing = {
      server,
      method: request.method,
      target: targetOf(request),
      body: request.body === undefined ? undefined : JSON.stringify(request.body),
      upload: request.upload,
      download: request.download,
      token: token(),
      connectTimeoutMs: limited(this.#connectTimeoutMs()),
      answerTimeoutMs: limited(attemptTimeoutMs + (request.holdMs ?? 0)),
    };
    try {
      if (this.#options.forward) outgoing.server = await this.#options.forward(server);
      const answer = await this.#transport.send(outgoing, signal);
      this.#rotation.answered();
      return await readAnswer<T>(answer, server, request);
    } catch (error) {
      if (error instanceof ConsulError && error.transient && !signal.aborted) this.#rotation.failed(server);
      throw error;
    }
  }

  #connectTimeoutMs(): number {
    return Math.min(this.#options.attemptTimeoutMs, CONNECT_MS * (1 + this.#rotation.failedRounds));
  }
}

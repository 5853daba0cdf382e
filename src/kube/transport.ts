import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { type Dispatcher, Pool, ProxyAgent, WebSocket } from 'undici';
import type { Clock } from '../runtime/clock.ts';
import type { ClusterAccess, Credentials } from './cluster-access.ts';
import { unlessAborted } from './deadline.ts';

/** As client-go does for token files. */
const CREDENTIALS_KEPT_MS = 60_000;
/** Shorter than the idle limit of the usual load balancers, which drop connections without a word. */
const IDLE_CONNECTION_MS = 20_000;

interface Session {
  credentials: Credentials;
  dispatcher: Dispatcher;
}

export interface RawRequest {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  headers: Record<string, string>;
  body?: string;
}

/** The server closed a pooled connection as we took it. */
function isStaleConnection(error: unknown): boolean {
  return error instanceof Error && 'code' in error && ['UND_ERR_SOCKET', 'ECONNRESET'].includes(String(error.code));
}

/** Pooled connections to the API server, under credentials that are kept fresh. */
export class Transport {
  readonly #access: ClusterAccess;
  readonly #clock: Clock;
  readonly #origin: string;
  /** Some gateways serve the API under a path. */
  readonly #prefix: string;
  #latest?: Session;
  #session?: Promise<Session>;
  #readAt = 0;
  #wasRefused = false;

  constructor(access: ClusterAccess, clock: Clock) {
    const url = new URL(access.server);
    this.#access = access;
    this.#clock = clock;
    this.#origin = url.origin;
    this.#prefix = url.pathname.replace(/\/$/, '');
  }

  /** Waits until there are credentials. */
  async logIn(signal: AbortSignal): Promise<void> {
    await unlessAborted(this.#currentSession(), signal);
  }

  /** After a 401, the next request gets new credentials. */
  async send(request: RawRequest, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    const session = this.#currentSession();
    const response = await this.#sendIn(session, request, signal).catch((error: unknown) => {
      if (request.method === 'GET' && isStaleConnection(error)) return this.#sendIn(session, request, signal);
      throw error;
    });
    if (response.statusCode === 401 && this.#session === session) {
      this.#session = undefined;
      this.#wasRefused = true;
    }
    return response;
  }

  /** A WebSocket that is still connecting. */
  async webSocket(path: string, protocol: string, signal: AbortSignal): Promise<WebSocket> {
    const { credentials, dispatcher } = await unlessAborted(this.#currentSession(), signal);
    const url = this.#origin.replace(/^http/, 'ws') + this.#prefix + path;
    // WebSocket's own `headers` would join a header's values with commas, and so make one group of several.
    const withCredentials = dispatcher.compose(
      (dispatch) => (request, handler) =>
        dispatch({ ...request, headers: Object.assign({}, request.headers, credentials.headers) }, handler),
    );
    return new WebSocket(url, { protocols: [protocol], dispatcher: withCredentials });
  }

  async close(): Promise<void> {
    await this.#latest?.dispatcher.destroy();
  }

  async #sendIn(session: Promise<Session>, request: RawRequest, signal: AbortSignal): Promise<Dispatcher.ResponseData> {
    const { credentials, dispatcher } = await unlessAborted(session, signal);
    const response = dispatcher.request({
      ...request,
      origin: this.#origin,
      path: this.#prefix + request.path,
      headers: { ...credentials.headers, ...request.headers },
      signal,
    });
    // undici does not heed the signal while it is still connecting.
    return unlessAborted(response, signal);
  }

  #currentSession(): Promise<Session> {
    if (this.#session && this.#clock.now() - this.#readAt <= CREDENTIALS_KEPT_MS) return this.#session;
    this.#readAt = this.#clock.now();
    this.#session = this.#access.credentials(this.#wasRefused).then(
      (credentials) => this.#adopt(credentials),
      (error: unknown) => {
        this.#session = undefined;
        throw error;
      },
    );
    this.#wasRefused = false;
    return this.#session;
  }

  #adopt(credentials: Credentials): Session {
    const earlier = this.#latest;
    const unchanged = earlier && isDeepStrictEqual(earlier.credentials.tls, credentials.tls);
    if (!unchanged) earlier?.dispatcher.close().catch(() => {});
    this.#latest = { credentials, dispatcher: unchanged ? earlier.dispatcher : this.#connect(credentials) };
    return this.#latest;
  }

  #connect(credentials: Credentials): Dispatcher {
    const { ca, cert, key, ...checks } = credentials.tls;
    // kubectl trusts every CA that is listed, also an intermediate whose root is not.
    const allowPartialTrustChain = ca !== undefined;
    // Each port-forward is a connection of its own, and Node would parse the certificates again for each.
    const tls = { ...checks, secureContext: createSecureContext({ ca, cert, key, allowPartialTrustChain }) };
    // No cap on connections, so that calls which hang hold up no other; every call brings its own deadline.
    const options = { keepAliveTimeout: IDLE_CONNECTION_MS, headersTimeout: 0, bodyTimeout: 0 };
    const uri = this.#access.proxyUrl;
    return uri
      ? new ProxyAgent({ ...options, uri, requestTls: tls })
      : new Pool(this.#origin, { ...options, connect: tls });
  }
}

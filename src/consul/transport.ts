import { type ClientRequest, Agent as HttpAgent, request as httpRequest, type IncomingHttpHeaders } from 'node:http';
import { Agent as HttpsAgent, request as httpsRequest } from 'node:https';
import { isIP } from 'node:net';
import type { Readable } from 'node:stream';
import { text as readText } from 'node:stream/consumers';
import { type ConnectionOptions, checkServerIdentity } from 'node:tls';
import { formatDuration } from '../runtime/duration.ts';
import { messageOf } from '../runtime/errors.ts';
import { ClientCertificateRefused, ConsulError, type ConsulErrorKind, refusesClientCertificate } from './errors.ts';
import { type ConsulServer, describeServer, hostAndPort } from './servers.ts';

/** For a body that is not text, and may be too large for memory. Each is called anew for each try. */
export interface Streams {
  /** Opens the request's body. */
  upload?: () => Readable;
  /** Consumes the body of a successful answer. */
  download?: (body: Readable) => Promise<void>;
}

export interface HttpRequest extends Streams {
  server: ConsulServer;
  method: string;
  /** The URL's path and query. */
  target: string;
  body: string | undefined;
  token: string | undefined;
  connectTimeoutMs: number;
  /** Counted from the start of the request, so it includes the time to connect. */
  answerTimeoutMs: number;
}

export interface HttpResponse {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

/** A certificate and its private key, in PEM. */
export interface ClientCertificate {
  cert: string;
  key: string;
}

export interface TlsSettings {
  /** PEM; the system's CAs if there is none. */
  caBundle?: (() => string | undefined) | undefined;
  tlsServerName?: string | undefined;
  /** For servers that have `verify_incoming` on. */
  clientCertificate?: (() => ClientCertificate | undefined) | undefined;
}

export function tlsOptions(settings: TlsSettings, server: ConsulServer): ConnectionOptions {
  const name = settings.tlsServerName ?? server.host;
  const ca = settings.caBundle?.();
  return {
    ...settings.clientCertificate?.(),
    ca,
    // Consul and the dataplane trust every CA that is listed, also an intermediate whose root is not.
    allowPartialTrustChain: ca !== undefined,
    servername: isIP(name) ? '' : name,
    checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
  };
}

/** Idle connections close before a load balancer or NAT would silently forget them. */
const POOLING = { keepAlive: true, timeout: 30_000 };
const FAILURE_BY_STAGE = {
  connecting: 'unreachable',
  handshake: 'tls',
  sent: 'no-answer',
} as const satisfies Record<string, ConsulErrorKind>;
type Stage = keyof typeof FAILURE_BY_STAGE;

function connectionError(error: NodeJS.ErrnoException, stage: Stage, server: ConsulServer): ConsulError {
  const where = describeServer(server);
  // In TLS 1.3 the server judges our certificate after our side of the handshake is over, so the stage says nothing.
  if (refusesClientCertificate(error)) return new ClientCertificateRefused(where);
  if (stage === 'handshake' && (error.code === 'ECONNRESET' || error.code === 'EPIPE')) {
    return new ConsulError(
      'unreachable',
      `${where} closed the connection during the TLS handshake, as Consul does when one address has more connections than limits.http_max_conns_per_client allows`,
    );
  }
  return new ConsulError(FAILURE_BY_STAGE[stage], `${where}: ${messageOf(error).trim()}`);
}

/** Sends one HTTP request to one server, over pooled connections. It never retries. */
export class Transport {
  readonly #plain = new HttpAgent(POOLING);
  readonly #secure = new HttpsAgent(POOLING);
  readonly #tls: TlsSettings;

  constructor(tls: TlsSettings) {
    this.#tls = tls;
  }

  send(outgoing: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
    const { server, connectTimeoutMs, answerTimeoutMs } = outgoing;
    return new Promise((resolve, reject) => {
      const request = this.#open(outgoing);
      let stage: Stage = 'connecting';
      const release = (): void => {
        clearTimeout(connectTimer);
        clearTimeout(answerTimer);
        signal.removeEventListener('abort', abort);
      };
      const failWith = (error: ConsulError): void => {
        release();
        request.destroy();
        reject(error);
      };
      const fail = (cause: string, kind: ConsulErrorKind = FAILURE_BY_STAGE[stage]): void =>
        failWith(new ConsulError(kind, `${describeServer(server)}: ${cause}`));
      const expire = (ms: number): void =>
        stage === 'sent'
          ? fail(`no answer within ${formatDuration(ms)}`)
          : fail(`no connection within ${formatDuration(ms)}`, 'unreachable');
      const abort = (): void => fail('cancelled');
      const connected = (): void => {
        stage = 'sent';
        clearTimeout(connectTimer);
      };
      const connectTimer = setTimeout(expire, connectTimeoutMs, connectTimeoutMs);
      const answerTimer = setTimeout(expire, answerTimeoutMs, answerTimeoutMs);
      signal.addEventListener('abort', abort);

      request.on('socket', (socket) => {
        if (!socket.connecting) connected();
        else if (server.tls) socket.once('connect', () => (stage = 'handshake')).once('secureConnect', connected);
        else socket.once('connect', connected);
      });
      request.on('error', (error) => failWith(connectionError(error, stage, server)));
      request.on('response', (response) => {
        const answer = { status: response.statusCode ?? 0, headers: response.headers };
        const download = answer.status === 200 ? outgoing.download : undefined;
        (download ? download(response).then(() => '') : readText(response))
          .then((text) => {
            release();
            resolve({ ...answer, text });
          })
          .catch((error: unknown) => fail(download ? messageOf(error) : 'the answer was cut off'));
      });
      const upload = outgoing.upload?.().on('error', (error) => fail(messageOf(error)));
      if (upload) upload.pipe(request.on('close', () => upload.destroy()));
      else request.end(outgoing.body);
    });
  }

  close(): void {
    this.#plain.destroy();
    this.#secure.destroy();
  }

  #open({ server, method, target, token, body }: HttpRequest): ClientRequest {
    const headers = {
      host: hostAndPort(server.host, server.port),
      ...(token && { 'x-consul-token': token }),
      // Node would give a DELETE's body no length, and Consul would then read none.
      ...(body !== undefined && { 'content-length': Buffer.byteLength(body) }),
    };
    const options = { host: server.ip, port: server.port, method, path: target, headers };
    if (!server.tls) return httpRequest({ ...options, agent: this.#plain });
    // The agent pools by `ca` and `cert` too, so a new bundle or certificate gets new connections.
    return httpsRequest({ ...tlsOptions(this.#tls, server), ...options, agent: this.#secure });
  }
}

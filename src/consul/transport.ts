import { type ClientRequest, Agent as HttpAgent, request as httpRequest, type IncomingHttpHeaders } from 'node:http';
import { Agent as HttpsAgent, request as httpsRequest } from 'node:https';
import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { formatDuration } from '../runtime/duration.ts';
import { messageOf } from '../runtime/errors.ts';
import { ConsulError, type ConsulErrorKind } from './errors.ts';
import { type ConsulServer, describeServer, hostAndPort } from './servers.ts';

export interface Exchange {
  server: ConsulServer;
  method: string;
  /** With its query. */
  target: string;
  body: string | undefined;
  token: string | undefined;
  connectTimeoutMs: number;
  /** Counted from the start, like the other. */
  answerTimeoutMs: number;
}

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

export interface TlsSettings {
  /** PEM; the system's CAs if there is none. */
  caBundle?: (() => string | undefined) | undefined;
  tlsServerName?: string | undefined;
}

/** Idle connections close before a load balancer or NAT would silently forget them. */
const POOLING = { keepAlive: true, timeout: 30_000 };
const FAILURE_BY_STAGE = {
  connecting: 'unreachable',
  handshake: 'tls',
  sent: 'no-answer',
} as const satisfies Record<string, ConsulErrorKind>;

/** One try against one server, over pooled connections. */
export class Transport {
  readonly #plain = new HttpAgent(POOLING);
  readonly #secure = new HttpsAgent(POOLING);
  readonly #tls: TlsSettings;

  constructor(tls: TlsSettings) {
    this.#tls = tls;
  }

  send(exchange: Exchange, signal: AbortSignal): Promise<Answer> {
    const { server, connectTimeoutMs, answerTimeoutMs } = exchange;
    return new Promise((resolve, reject) => {
      const request = this.#open(exchange);
      let stage: keyof typeof FAILURE_BY_STAGE = 'connecting';
      const release = (): void => {
        clearTimeout(connectTimer);
        clearTimeout(answerTimer);
        signal.removeEventListener('abort', abort);
      };
      const fail = (cause: string, kind: ConsulErrorKind = FAILURE_BY_STAGE[stage]): void => {
        release();
        request.destroy();
        reject(new ConsulError(kind, `${describeServer(server)}: ${cause}`));
      };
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
      request.on('error', (error) => fail(messageOf(error).trim()));
      request.on('response', (response) => {
        const chunks: Buffer[] = [];
        response.on('data', (chunk: Buffer) => chunks.push(chunk));
        response.on('error', () => fail('the answer was cut off'));
        response.on('end', () => {
          release();
          resolve({
            status: response.statusCode ?? 0,
            headers: response.headers,
            text: Buffer.concat(chunks).toString(),
          });
        });
      });
      request.end(exchange.body);
    });
  }

  close(): void {
    this.#plain.destroy();
    this.#secure.destroy();
  }

  #open({ server, method, target, token }: Exchange): ClientRequest {
    const headers = { host: hostAndPort(server.host, server.port), ...(token && { 'x-consul-token': token }) };
    const options = { host: server.ip, port: server.port, method, path: target, headers };
    if (!server.tls) return httpRequest({ ...options, agent: this.#plain });
    const name = this.#tls.tlsServerName ?? server.host;
    // The agent pools by `ca` too, so a new bundle gets new connections.
    return httpsRequest({
      ...options,
      agent: this.#secure,
      ca: this.#tls.caBundle?.(),
      servername: isIP(name) ? '' : name,
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
    });
  }
}

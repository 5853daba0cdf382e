import type { OutgoingHttpHeaders } from 'node:http';
import type { Server } from 'node:https';
import { finished } from 'node:stream';
import { type FastifyError, type FastifyInstance, type FastifyReply, fastify } from 'fastify';
import type { Clock } from '../runtime/clock.ts';
import type { Logger } from '../runtime/logger.ts';
import { largeBodyBudget, parsedReviewBudget } from './budgets.ts';
import type { CallerCheck } from './callers.ts';
import { type AdmissionRequest, decodeReview, MAX_BODY_BYTES } from './decode.ts';
import { HttpError } from './http-error.ts';
import { type ListenAddress, listen } from './listen.ts';
import type { WebhookMetrics } from './metrics.ts';
import { type AdmissionResponse, encodeReview } from './response.ts';

/** The API server gives up on a webhook after ten seconds, so nothing slower is worth waiting for. */
const CLIENT_TIMEOUT_MS = 10_000;
/** The API server closes idle connections after 90 s. We wait longer, so it never writes to one that we closed. */
const IDLE_CONNECTION_MS = 120_000;
const MAX_CONNECTIONS = 2048;
/** At shutdown, responses carry `Connection: close` for this long, so busy connections end between two requests. */
const LINGER_MS = 1000;

const FASTIFY_ERROR_MESSAGES: Record<string, string> = {
  FST_ERR_CTP_BODY_TOO_LARGE: `the body is larger than ${MAX_BODY_BYTES / 2 ** 20} MiB`,
  FST_ERR_CTP_INVALID_MEDIA_TYPE: 'expected Content-Type: application/json',
};

export type AdmissionHandler = (request: AdmissionRequest) => Promise<AdmissionResponse>;

export interface WebhookOptions {
  address: ListenAddress;
  /** The handler of each path, such as `/mutate`. All share the caller check and the limits on memory. */
  routes: Record<string, AdmissionHandler>;
  clock: Clock;
  logger: Logger;
  metrics: WebhookMetrics;
  callers?: { check: CallerCheck; caBundle?: string };
}

export interface WebhookServer {
  url: string;
  /** Sets the certificate for new connections. Until the first call, TLS handshakes fail. */
  serve(keyPair: { cert: string; key: string }): void;
  /** Finishes the requests in flight. */
  close(): Promise<void>;
}

/**
 * Sends the error at once, but ends the response only after the rest of the request has been read and dropped. A caller
 * that is still sending would otherwise see a broken pipe and not the error.
 */
function sendError(reply: FastifyReply, status: number, message: string): void {
  // The API server passes a cause on to its user only from a 403 in plain text.
  const [type, body] = status === 403 ? ['text/plain', message] : ['application/json', JSON.stringify({ message })];
  // Hang up, or unauthorized callers could hold every connection.
  if (status === 401 || status === 403) reply.header('connection', 'close');
  reply.headers({ 'content-type': `${type}; charset=utf-8`, 'content-length': Buffer.byteLength(body) }).hijack();
  reply.raw.writeHead(status, reply.getHeaders() as OutgoingHttpHeaders).write(body);
  finished(reply.request.raw.resume(), () => reply.raw.end());
}

function setErrorHandlers(app: FastifyInstance<Server>, { routes, logger, metrics }: WebhookOptions): void {
  app.setNotFoundHandler(({ url }, reply) => {
    const paths = Object.keys(routes);
    const path = paths.find((known) => known === url.split('?')[0]);
    if (!path) throw new HttpError(404, `no such path; reviews go to POST ${paths.join(' or ')}`);
    reply.header('allow', 'POST');
    throw new HttpError(405, `wrong method; reviews go to POST ${path}`);
  });
  app.setErrorHandler((error: FastifyError, { ip }, reply) => {
    const status = error.statusCode ?? 400;
    const message = FASTIFY_ERROR_MESSAGES[error.code] ?? error.message;
    metrics.refused(status);
    logger.warn({ status, from: ip, cause: message }, 'refused a request');
    sendError(reply, status, message);
  });
}

/** A connection past the limit is closed before its handshake, so only the log can say why. */
function limitConnections(server: Server, { clock, logger }: WebhookOptions): void {
  server.maxConnections = MAX_CONNECTIONS;
  let loggedAt = Number.NEGATIVE_INFINITY;
  server.on('drop', () => {
    if (clock.now() - loggedAt < CLIENT_TIMEOUT_MS) return;
    loggedAt = clock.now();
    logger.warn({ most: MAX_CONNECTIONS }, 'too many connections are open, so new ones are closed');
  });
}

export async function startWebhook(options: WebhookOptions): Promise<WebhookServer> {
  const { clock, callers } = options;
  const ca = callers?.caBundle;
  const app = fastify({
    // A missing or wrong client certificate is refused over HTTP, where the answer can say why.
    https: {
      requestCert: ca !== undefined,
      rejectUnauthorized: false,
      handshakeTimeout: CLIENT_TIMEOUT_MS,
      headersTimeout: CLIENT_TIMEOUT_MS,
      connectionsCheckingInterval: 1000,
    },
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: CLIENT_TIMEOUT_MS,
    keepAliveTimeout: IDLE_CONNECTION_MS,
    return503OnClosing: false,
  });
  limitConnections(app.server, options);
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, (_request, body, done) => done(null, body));
  setErrorHandlers(app, options);
  if (callers) app.addHook('onRequest', ({ raw }) => callers.check(raw));
  app.addHook('onRequest', largeBodyBudget());
  const reserveParsed = parsedReviewBudget();

  let isClosing = false;
  let lastReviewAt = Number.NEGATIVE_INFINITY;
  for (const [path, handle] of Object.entries(options.routes)) {
    app.post<{ Body?: Buffer }>(path, async ({ body = Buffer.alloc(0) }, reply) => {
      lastReviewAt = clock.now();
      const release = reserveParsed(body.length, reply);
      try {
        const request = decodeReview(body);
        const response = await handle(request);
        if (isClosing) reply.header('connection', 'close');
        reply.type('application/json; charset=utf-8');
        return encodeReview(request, response);
      } finally {
        release();
      }
    });
  }

  return {
    url: await listen(app, options.address),
    serve: ({ cert, key }) => app.server.setSecureContext({ cert, key, ca }),
    async close() {
      isClosing = true;
      if (clock.now() - lastReviewAt < LINGER_MS) await clock.sleep(LINGER_MS, new AbortController().signal);
      // Node stops timing slow clients once it closes, and one of them would hold the process for ever.
      const cutOff = setTimeout(() => app.server.closeAllConnections(), CLIENT_TIMEOUT_MS);
      await app.close();
      clearTimeout(cutOff);
    },
  };
}

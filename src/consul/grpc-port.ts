import { connect } from 'node:http2';
import { messageOf } from '../runtime/errors.ts';
import { withTimeLimit } from '../runtime/time-limit.ts';
import { ClientCertificateRefused, ConsulError, refusesClientCertificate } from './errors.ts';
import { type ConsulServer, describeServer, hostAndPort } from './servers.ts';
import { type TlsSettings, tlsOptions } from './transport.ts';

const TIMEOUT_MS = 5000;
/** The first call that a dataplane makes. It changes nothing. */
export const FEATURES_METHOD = '/hashicorp.consul.dataplane.DataplaneService/GetSupportedDataplaneFeatures';
/** A gRPC frame that holds an empty message: one byte of flags, and four of length. */
export const EMPTY_MESSAGE = Buffer.alloc(5);

async function contentTypeOfAnswer(server: ConsulServer, tls: TlsSettings, signal: AbortSignal): Promise<string> {
  const origin = `${server.tls ? 'https' : 'http'}://${hostAndPort(server.ip, server.port)}`;
  const session = connect(origin, server.tls ? tlsOptions(tls, server) : {});
  try {
    return await new Promise((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason));
      session.on('error', reject);
      session
        .request({ ':method': 'POST', ':path': FEATURES_METHOD, 'content-type': 'application/grpc', te: 'trailers' })
        .on('response', (headers) => resolve(headers['content-type'] ?? ''))
        .on('error', (error) => reject(error.cause ?? error))
        .on('close', () => reject(new Error('the connection was closed')))
        .end(EMPTY_MESSAGE);
    });
  } finally {
    session.destroy();
  }
}

/** Throws a `ConsulError` unless gRPC is served at `server`. It sends no token: a refusal in gRPC is proof enough. */
export async function callGrpcPort(server: ConsulServer, tls: TlsSettings, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  const where = describeServer(server);
  const call = (limit: AbortSignal): Promise<string> => contentTypeOfAnswer(server, tls, limit);
  const contentType = await withTimeLimit(TIMEOUT_MS, signal, call, 'no answer').catch((error: unknown) => {
    signal.throwIfAborted();
    if (error instanceof Error && refusesClientCertificate(error)) throw new ClientCertificateRefused(where);
    throw new ConsulError('unreachable', `${where}: ${messageOf(error).trim()}`);
  });
  if (!contentType.startsWith('application/grpc')) throw new ConsulError('invalid', `${where} does not answer in gRPC`);
}

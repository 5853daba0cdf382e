import { fastify } from 'fastify';
import type { Registry } from 'prom-client';
import { type ListenAddress, listen } from './listen.ts';

export interface OpsServer {
  url: string;
  close(): Promise<void>;
}

/** `awaited` says what keeps this replica from admitting, or gives undefined once nothing does. */
export async function startOpsServer(
  address: ListenAddress,
  registry: Registry,
  awaited: () => string | undefined,
): Promise<OpsServer> {
  const app = fastify({ forceCloseConnections: true, requestTimeout: 10_000 });
  app.get('/healthz', () => 'ok\n');
  app.get('/readyz', (_request, reply) => {
    const reason = awaited();
    return reason === undefined ? 'ok\n' : reply.code(503).send(`${reason}\n`);
  });
  app.get('/metrics', async (_request, reply) => reply.type(registry.contentType).send(await registry.metrics()));
  return { url: `http://${await listen(app, address)}`, close: () => app.close() };
}

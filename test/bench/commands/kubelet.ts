// A stand-in for the kubelets and Envoys of more pods than one machine can run. The API server in front of it is real.
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { WebSocketServer } from 'ws';
import { createAuthority } from '../../support/authority.ts';

/** What each pod has sent to each name that it calls. */
export const REQUESTS = 1000;
const LATENCY_BUCKETS = 40;
const DOMAIN = '11111111-2222-3333-4444-555555555555.consul';
const CHANNEL = { data: 0, error: 1 };

/** Envoy's statistics, as they are after HTTP calls to these names. */
function statsAfterCalling(callees: string[]) {
  const prefixOf = (name: string) => `cluster.${name}.default.dc1.internal.${DOMAIN}.upstream_`;
  const counts = { cx_total: 4, cx_http1_total: 4, rq_total: REQUESTS, rq_completed: REQUESTS, rq_5xx: 3 };
  const counters = callees.flatMap((callee) => [
    ...Object.entries(counts).map(([counter, value]) => ({ name: prefixOf(callee) + counter, value })),
    { name: `http.upstream.${callee}.default.default.dc1.downstream_cx_total`, value: 4 },
  ]);
  const totals = Array.from({ length: LATENCY_BUCKETS }, (_, ms) => ({
    lower_bound: ms,
    width: 1,
    count: REQUESTS / LATENCY_BUCKETS,
  }));
  const details = callees.map((callee) => ({ name: `${prefixOf(callee)}rq_time`, totals }));
  return JSON.stringify({ stats: [...counters, { name: 'server.uptime', value: 3600 }, { histograms: { details } }] });
}

/** Takes port-forwards on loopback, and answers only a request for Envoy's statistics. */
export async function startKubelet(calleesOf: (pod: string) => string[]) {
  const server = createServer(await (await createAuthority()).issue(['127.0.0.1']));
  const verifyClient = ({ req }) => req.url.startsWith('/portForward/');
  new WebSocketServer({ server, verifyClient }).on('connection', (socket, { url }) => {
    const pod = url.split(/[/?]/)[3];
    // Each channel begins with two bytes for the port, which the client skips.
    for (const channel of Object.values(CHANNEL)) socket.send(Buffer.of(channel, 0, 0));
    socket.once('message', (request: Buffer) => {
      const [status, body] = request.includes('GET /stats?') ? [200, statsAfterCalling(calleesOf(pod))] : [404, ''];
      const answer = `HTTP/1.1 ${status} \r\ncontent-length: ${body.length}\r\n\r\n${body}`;
      socket.send(Buffer.concat([Buffer.of(CHANNEL.data), Buffer.from(answer)]));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const nodeStatus = {
    addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
    daemonEndpoints: { kubeletEndpoint: { Port: (server.address() as AddressInfo).port } },
  };
  return { nodeStatus, stop: () => server.close() };
}

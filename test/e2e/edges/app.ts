// An app that serves one protocol, and its client. Both run in pods, as `node -e`.
import type { Pod, TestNamespace } from '../harness/test-namespace.ts';
import { APP_PORT } from '../harness/workloads.ts';

export type Protocol = 'tcp' | 'http' | 'grpc';

/** Answers with the pod's name. HTTP and gRPC answer with an error at a path that ends in `Fail`. */
const SERVER = `
  process.on('SIGTERM', () => process.exit(0));
  const answer = (request, response) => {
    const fails = request.url.endsWith('Fail');
    if (request.httpVersionMajor === 1) return response.writeHead(fails ? 500 : 200).end(os.hostname());
    response.addTrailers({ 'grpc-status': fails ? '13' : '0' });
    response.writeHead(200, { 'content-type': 'application/grpc' });
    response.end(Buffer.concat([Buffer.of(0, 0, 0, 0, os.hostname().length), Buffer.from(os.hostname())]));
  };
  const servers = {
    tcp: () => net.createServer((socket) => socket.on('error', () => {}).end(os.hostname())),
    http: () => http.createServer(answer),
    grpc: () => http2.createServer(answer),
  };
  servers[process.argv[1]]().listen(${APP_PORT});
`;

/** Makes each call on a connection of its own, with no retry, and prints who answered. */
const CLIENT = `
  const { text } = require('node:stream/consumers');
  const signal = () => AbortSignal.timeout(30_000);
  const clients = {
    tcp: ({ host, port }) => text(net.connect({ host, port, signal: signal() })),
    async http({ host, port, path }) {
      const [response] = await events.once(http.get({ host, port, path, agent: false, signal: signal() }), 'response');
      const body = await text(response);
      return response.statusCode === 200 && body;
    },
    async grpc({ host, port, path }) {
      const session = http2.connect('http://' + host + ':' + port).on('error', () => {});
      const headers = { ':method': 'POST', ':path': path, 'content-type': 'application/grpc', te: 'trailers' };
      let status;
      const stream = session.request(headers, { signal: signal() }).on('trailers', (all) => (status = all['grpc-status']));
      const body = await text(stream.end(Buffer.alloc(5))).finally(() => session.close());
      return status === '0' && body.slice(5);
    },
  };
  (async () => {
    const answers = [];
    for (const call of JSON.parse(process.argv[1])) {
      for (let made = 0; made < call.times; made++) {
        answers.push([call.host, (await clients[call.protocol](call).catch(() => '')) || 'failed']);
      }
    }
    console.log(JSON.stringify(answers));
  })();
`;

export const serving = (protocol: Protocol) => ({
  command: ['node', '-e', SERVER, protocol],
  readinessProbe: { tcpSocket: { port: APP_PORT }, periodSeconds: 2, timeoutSeconds: 30 },
});

export interface Call {
  protocol: Protocol;
  host: string;
  port?: number;
  path?: string;
  times?: number;
}

/** For each call that was made, its host and the pod that answered, or `failed`. */
export async function makeCalls(namespace: TestNamespace, from: Pod, calls: Call[]): Promise<[string, string][]> {
  const plan = calls.map((call) => ({ port: 80, path: '/shop.v1.Shop/Get', times: 1, ...call }));
  return JSON.parse(await namespace.exec(from, 'node', '-e', CLIENT, JSON.stringify(plan)));
}

export const failedHosts = (answers: [string, string][]) =>
  answers.flatMap(([host, pod]) => (pod === 'failed' ? host : []));

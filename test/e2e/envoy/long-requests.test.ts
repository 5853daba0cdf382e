import { beforeAll, describe, expect } from 'vitest';
import { parseObjects } from '../../support/chart.ts';
import { resource } from '../../support/config-entries.ts';
import { eventually } from '../../support/eventually.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import { yamlBlocksOf } from '../harness/guides.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { APP_PORT } from '../harness/workloads.ts';

/** Answers a path that ends in /slow after 17 s, which is over Envoy's default limit. */
const SLOW_SERVER = `process.on('SIGTERM', () => process.exit(0));
http.createServer((request, response) => {
  setTimeout(() => response.end(), request.url.endsWith('/slow') ? 17000 : 0);
}).listen(${APP_PORT})`;
/** Sends a request as it is written, and prints the head of the answer. */
const SEND = `const [host, request] = process.argv.slice(1);
const socket = net.connect(80, host, () => socket.write(request));
socket.once('data', (answer) => process.stdout.write(answer, () => process.exit(0)))`;

const namespace = await fileNamespace({ 'consul.hashicorp.com/transparent-proxy': 'true' });
const [web, server, shop, plain] = ['web', 'server', 'shop', 'plain'].map(namespace.unique);
const canary = `${shop}-canary`;
let client: any;

const send = (host: string, line: string, ...headers: string[]) =>
  namespace.exec(client, 'node', '-e', SEND, host, [line, `Host: ${host}`, ...headers, '', ''].join('\r\n'));
const allowWeb = (name: string) =>
  resource('ServiceIntentions', name, { destination: { name }, sources: [{ name: web, action: 'allow' }] });

/** The guide's example that sets a protocol, with this file's names. */
function exampleOf(page: string) {
  const example = yamlBlocksOf(page).find((block) => block.includes('protocol: http'))!;
  return parseObjects(example.replace(/(?<=(?:name|service): )(web|server|shop)\b/g, namespace.unique));
}

beforeAll(async () => {
  const readinessProbe = { httpGet: { port: APP_PORT }, periodSeconds: 1, timeoutSeconds: 30 };
  const container = { command: ['node', '-e', SLOW_SERVER], readinessProbe };
  const items = [
    ...exampleOf('tasks/protocols.md'),
    ...exampleOf('tasks/config-entries.md'),
    resource('ServiceDefaults', plain, { protocol: 'http' }),
    ...[server, canary, plain].map(allowWeb),
  ];
  const files = [`--namespace=${namespace.name}`, '--filename=-'];
  const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  await cluster.kubectl(['apply', ...files], list);
  await cluster.kubectl(['wait', '--for=condition=Synced', '--timeout=120s', ...files], list);
  [client] = await Promise.all([
    namespace.startPod(web),
    ...[server, shop, canary, plain].map((name) => namespace.startPod(name, { container })),
  ]);
  // The header shows that the proxies speak HTTP. As TCP, any request would work.
  for (const name of [server, shop, canary, plain]) {
    await eventually(
      async () => expect(await send(name, 'GET /cart HTTP/1.1')).toMatch(/^HTTP\/1.1 200 .*x-envoy-upstream/s),
      PATIENCE,
    );
  }
});

describe.concurrent('with an HTTP protocol', () => {
  test('a request of 17 s ends in 504 when only the protocol is set', async () => {
    expect(await send(plain, 'GET /slow HTTP/1.1')).toMatch(/^HTTP\/1.1 504 /);
  });

  test('it works with the example of "Set the protocol"', async () => {
    expect(await send(server, 'GET /slow HTTP/1.1')).toMatch(/^HTTP\/1.1 200 /);
  });

  test('it works with the example of "Route by request", through the splitter and to the canary', async () => {
    for (const answer of await Promise.all([shop, canary].map((name) => send(name, 'GET /cart/slow HTTP/1.1'))))
      expect(answer).toMatch(/^HTTP\/1.1 200 /);
  });

  test('HTTP/1.0 gets 426 and an upgrade to TLS gets 403, as the guide says', async () => {
    expect(await send(server, 'GET / HTTP/1.0')).toMatch(/^HTTP\/1.1 426 /);
    expect(await send(server, 'GET / HTTP/1.1', 'Upgrade: TLS/1.2', 'Connection: Upgrade')).toMatch(/^HTTP\/1.1 403 /);
  });
});

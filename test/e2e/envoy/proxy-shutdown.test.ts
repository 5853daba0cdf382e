import { describe } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { test } from '../harness/fixtures.ts';
import type { MeshConsul } from '../harness/mesh-consul.ts';
import { exitStatuses, PATIENCE, type TestNamespace } from '../harness/test-namespace.ts';
import { account, APP_PORT, job } from '../harness/workloads.ts';

const MEGABYTE = 2 ** 20;
const DOWNLOAD_MEGABYTES = 200;
const BOUND = 'consul.hashicorp.com/sidecar-proxy-lifecycle-shutdown-grace-period-seconds';
/** Longer than a test may take, so a proxy that waits for the grace period fails the test. */
const ENDLESS_GRACE = { terminationGracePeriodSeconds: 3600 };

/** On SIGTERM it finishes writing its downloads, and exits. With EXIT_AT_ONCE it abandons them. */
const SERVER = `
  const megabyte = Buffer.alloc(${MEGABYTE});
  const server = require('http').createServer((request, response) => {
    if (request.url !== '/download') return response.end('ok');
    response.writeHead(200, { 'content-length': ${DOWNLOAD_MEGABYTES * MEGABYTE}, connection: 'close' });
    require('stream').Readable.from(Array(${DOWNLOAD_MEGABYTES}).fill(megabyte)).pipe(response);
  }).listen(${APP_PORT});
  process.on('SIGTERM', () => (process.env.EXIT_AT_ONCE ? process.exit(0) : server.close(() => process.exit(0))));`;

/** Reads 30 MB a second, and prints how many bytes came. */
const DOWNLOAD = `
  require('http').get(process.argv[1], async (response) => {
    require('fs').writeFileSync('/tmp/begun', '');
    const began = Date.now();
    let bytes = 0;
    try {
      for await (const chunk of response) {
        bytes += chunk.length;
        const ahead = bytes / 30000 - (Date.now() - began);
        if (ahead > 10) await require('timers/promises').setTimeout(ahead);
      }
    } finally {
      console.log(bytes);
      process.exit(0);
    }
  });`;

/** Makes one request, and then neither reads from its connection nor closes it. */
const KEEP_CONNECTION = `
  const [host, path] = process.argv.slice(1);
  const socket = require('net').connect({ host, port: 80, allowHalfOpen: true }).on('error', () => {});
  socket.write('GET ' + path + ' HTTP/1.1\\r\\nHost: ' + host + '\\r\\n\\r\\n');
  socket.once('readable', () => require('fs').writeFileSync('/tmp/begun', ''));
  setInterval(() => {}, 1000);`;

interface PairOptions {
  meshed?: boolean;
  protocol?: string;
  annotations?: Record<string, string>;
  env?: object[];
}

async function startPair(namespace: TestNamespace, consul: MeshConsul, options: PairOptions) {
  const { meshed = true, protocol = 'tcp', env } = options;
  const [name, clientName] = ['server', 'client'].map(namespace.unique);
  const annotations = {
    'consul.hashicorp.com/connect-inject': String(meshed),
    'consul.hashicorp.com/transparent-proxy': 'true',
  };
  // By default each of the two Envoys would end an HTTP request after 15 s.
  const defaults = { Kind: 'service-defaults', Name: name, Protocol: protocol, LocalRequestTimeoutMs: 300_000 };
  await consul.ok('PUT', '/v1/config', defaults);
  await consul.ok('PUT', '/v1/config', { Kind: 'service-resolver', Name: name, RequestTimeout: '5m' });
  await consul.setIntention(clientName, name, 'allow');
  const [server, client] = await Promise.all([
    namespace.startPod(name, {
      annotations: { ...annotations, ...options.annotations },
      container: { command: ['node', '-e', SERVER], env },
      spec: ENDLESS_GRACE,
    }),
    namespace.startPod(clientName, { annotations }),
  ]);
  await eventually(() => namespace.call(client, `http://${name}/`), PATIENCE);
  const untilBegun = () => namespace.exec(client, 'sh', '-c', 'until [ -e /tmp/begun ]; do sleep 0.1; done');
  async function keepConnection(path: string) {
    await namespace.exec(client, 'sh', '-c', 'node -e "$@" >/dev/null 2>&1 &', 'sh', KEEP_CONNECTION, name, path);
    await untilBegun();
  }
  return { name, server, client, untilBegun, keepConnection };
}

describe.concurrent('when a pod is deleted', () => {
  test.for([
    ['with no mesh', { meshed: false }],
    ['over tcp', { protocol: 'tcp' }],
    ['over http', { protocol: 'http' }],
  ] as const)(
    'a download that its app has written arrives whole %s',
    async ([, options], { namespace, consul, expect }) => {
      const { name, server, client, untilBegun } = await startPair(namespace, consul, options);
      const download = namespace.exec(client, 'node', '-e', DOWNLOAD, `http://${name}/download`);
      await untilBegun();

      const last = await namespace.deletePod(server);
      expect(Number(await download)).toBe(DOWNLOAD_MEGABYTES * MEGABYTE);
      const { initContainerStatuses = [], containerStatuses } = last.status;
      expect(new Set(exitStatuses({ status: { initContainerStatuses, containerStatuses } }))).toEqual(new Set([0]));
    },
  );

  test('a connection that a caller leaves open and idle does not keep it', async ({ namespace, consul, expect }) => {
    const { server, keepConnection } = await startPair(namespace, consul, {});
    await keepConnection('/');
    const log = await namespace.followLog(server, 'consul-lifecycle');

    expect(exitStatuses(await namespace.deletePod(server))).toEqual([0, 0, 0, 0]);
    expect(await log.whole).toMatch(/stopping the proxy.*logged out/s);
  });

  test('a caller that stops reading keeps it no longer than the annotation says', async ({
    namespace,
    consul,
    expect,
  }) => {
    // On a busy node the hook needs some seconds to see that data is stuck.
    const options = { annotations: { [BOUND]: '15' }, env: [{ name: 'EXIT_AT_ONCE', value: '1' }] };
    const { server, keepConnection } = await startPair(namespace, consul, options);
    await keepConnection('/download');
    const log = await namespace.followLog(server, 'consul-lifecycle');

    expect(exitStatuses(await namespace.deletePod(server))).toEqual([0, 0, 0, 0]);
    expect(await log.whole).toMatch(/still has data to deliver.*logged out/s);
    expect(await log.whole).not.toContain('stopping the proxy');
  });
});

test.concurrent("a Job's proxy does not wait for the grace period", async ({ namespace, expect }) => {
  const name = namespace.unique('task');
  await namespace.apply(account(name), job(name, { container: { command: ['true'] }, spec: ENDLESS_GRACE }));

  await namespace.kubectl('wait', `job/${name}`, '--for=condition=Complete', '--timeout=3m');
  expect(exitStatuses((await namespace.podsOf(name))[0])).toEqual([0, 0, 0, 0]);
});

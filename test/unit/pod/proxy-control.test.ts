import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import { type AddressInfo, connect, createServer as createTcpServer } from 'node:net';
import { readFile } from 'node:fs/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { restartProxy } from '../../../src/pod/login/restart-proxy.ts';
import { listsQueuedData } from '../../../src/pod/pre-stop/socket-queues.ts';
import { stopProxyWhenDone } from '../../../src/pod/pre-stop/stop-proxy.ts';
import { OWN_FILES, PodVolume } from '../../../src/pod/volume/pod-volume.ts';
import { systemClock as clock } from '../../../src/runtime/clock.ts';
import { silentLogger as logger } from '../../../src/runtime/logger.ts';
import { eventually } from '../../support/eventually.ts';
import { podFolder } from '../../support/pod-sandbox.ts';

async function serve(where: object, listener: RequestListener) {
  const server = createServer(listener);
  await once(server.listen(where), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return server;
}

/** A pod with a stand-in for Envoy, which CI lacks. test/e2e/envoy has the same cases with the real one. */
async function newPod() {
  const { root } = podFolder();
  const volume = new PodVolume(root);
  volume.prepare();
  const stop = new AbortController();
  onTestFinished(() => {
    stop.abort();
    rmSync(root, { recursive: true });
  });
  const envoy = { state: 'LIVE', isDraining: false, activeRequests: 0, drainChecks: 0, statsReads: 0, hasQuit: false };
  const admin = await serve({ host: '127.0.0.1', port: 0 }, ({ url }, response) => {
    if (url === '/quitquitquit') envoy.hasQuit = true;
    if (!url.startsWith('/stats')) return response.end(envoy.state);
    envoy.statsReads++;
    return response.end(`http.public_listener.downstream_rq_active: ${envoy.activeRequests}\n`);
  });
  const adminUrl = `http://127.0.0.1:${(admin.address() as AddressInfo).port}/`;
  const access = { adminUrl, waitsAtShutdown: true };
  return {
    envoy,
    admin,
    signal: stop.signal,
    context: { env: {}, volume, clock, logger },
    service: { name: 'web', index: 0, proxyPort: 0, shutdownUrl: `${adminUrl}unused`, envoy: access },
    openDrainSocket: () =>
      serve({ path: volume.path(OWN_FILES.drainSocket(0)) }, (_, response) => {
        envoy.drainChecks++;
        response.writeHead(200, envoy.isDraining ? { connection: 'close' } : {}).end();
      }),
  };
}

describe('the hook', () => {
  test('stops Envoy only when the app has exited, no request is active and no data is queued', async () => {
    const { envoy, service, context, signal, openDrainSocket } = await newPod();
    await openDrainSocket();
    const queues = { hasData: true, reads: 0 };
    const stopped = stopProxyWhenDone(service, context, signal, () => ++queues.reads > 0 && queues.hasData);
    async function expectWaiting(looks: () => number) {
      await eventually(() => expect(looks()).toBeGreaterThan(1));
      expect(envoy.hasQuit).toBe(false);
    }

    await expectWaiting(() => envoy.drainChecks);
    expect(queues.reads).toBe(0);
    envoy.isDraining = true;
    await expectWaiting(() => queues.reads);
    envoy.activeRequests = 1;
    queues.hasData = false;
    await expectWaiting(() => envoy.statsReads);
    envoy.activeRequests = 0;
    await stopped;
    expect(envoy.hasQuit).toBe(true);
  });

  test('stops an Envoy that has not started at once', async () => {
    const { envoy, service, context, signal } = await newPod();
    envoy.state = 'PRE_INITIALIZING';
    await stopProxyWhenDone(service, context, signal, () => true);
    expect(envoy.hasQuit).toBe(true);
  });
});

describe("the kernel's socket table", () => {
  test('shows data that the peer has not read, and nothing for an idle or half-closed connection', async () => {
    const server = createTcpServer({ allowHalfOpen: true, pauseOnConnect: true }).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const { port } = server.address() as AddressInfo;
    const client = connect(port, '127.0.0.1');
    const [accepted] = await once(server, 'connection');
    onTestFinished(() => {
      client.destroy();
      accepted.destroy();
      server.close();
    });
    const ourPort = `:${port.toString(16).toUpperCase().padStart(4, '0')} `;
    const isQueued = async () => {
      const lines = (await readFile('/proc/net/tcp', 'latin1')).split('\n');
      return listsQueuedData(lines.filter((line) => line.includes(ourPort)).join('\n'));
    };

    expect(await isQueued()).toBe(false);
    client.end('unread');
    await eventually(async () => expect(await isQueued()).toBe(true));
    await once(accepted.resume(), 'end');
    await eventually(async () => expect(await isQueued()).toBe(false));
  });

  test('shows nothing for a peer that has stopped acknowledging', () => {
    const line = (retransmissions: string) =>
      `   3: 0500F40A:4E20 0600F40A:C350 01 00010000:00000000 01:00000050 ${retransmissions}  5995 0 1234 1`;
    expect([line('00000001'), line('00000006')].map(listsQueuedData)).toEqual([true, false]);
  });
});

describe('for a new token', () => {
  test('a running Envoy is told to quit', async () => {
    const { envoy, service, context, signal } = await newPod();
    expect([await restartProxy(service, context, signal), envoy.hasQuit]).toEqual([true, true]);
  });

  test('a dataplane with no Envoy cannot be reached', async () => {
    const { admin, service, context, signal } = await newPod();
    admin.close();
    expect(await restartProxy(service, context, signal)).toBe(false);
  });
});

import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { proxyId } from '../../../src/mesh/catalog/names.ts';
import { POD_ENV, POD_FILES } from '../../../src/mesh/pods/contract.ts';
import { PORT_START_FILE } from '../../../src/pod/join/low-ports.ts';
import { startConsulFront } from '../../support/consul-front.ts';
import { type Consul, consulVersion, startConsul } from '../../support/consul.ts';
import { type PodSandbox, podSandbox as newSandbox, type SandboxOptions } from '../../support/pod-sandbox.ts';

const MERGES_CENTRAL_CONFIG = (await consulVersion()).atLeast(1, 13);

let consul: Consul;
beforeAll(async () => {
  consul = await startConsul();
});
const pods: PodSandbox[] = [];
afterAll(async () => {
  await Promise.all(pods.map((pod) => pod.stop()));
  await consul?.stop();
});

async function podSandbox(options: SandboxOptions) {
  const pod = await newSandbox(options);
  pods.push(pod);
  return pod;
}

/** Runs init to its end in a pod whose ports below `portStart` are privileged. */
function initWithPortStart(pod: PodSandbox, portStart: number) {
  mkdirSync(dirname(pod.root + PORT_START_FILE), { recursive: true });
  pod.write(PORT_START_FILE, `${portStart}\n`);
  return pod.startInit().done;
}

describe.concurrent('in a pod, with ACLs off', () => {
  test('the hook outlasts a rate limit that refuses more tries than it has retries', async () => {
    const front = await startConsulFront(consul);
    const env = { [POD_ENV.preStopRetries]: '1' };
    const pod = await podSandbox({ consul, env, config: { consulAddresses: [front.url] } });
    await pod.join();
    let refusals = 4;
    front.fault = () => (refusals-- > 0 ? { status: 429, text: 'rate limit exceeded' } : undefined);

    const { logs } = await pod.runHook();
    front.stop();
    expect(logs).toMatch(/(rate limit exceeded.*){4}out of rotation.*deregistered/s);
  });

  test('the pod joins and leaves with no token', async () => {
    const pod = await podSandbox({ consul, withRelay: true });
    await pod.join();
    expect(pod.token()).toBe('');
    expect(await pod.dataplaneConfig()).toEqual({
      consul: { addresses: '127.0.0.1' },
      proxy: { id: proxyId(pod.identity, 'web'), nodeName: pod.consulNode },
    });

    expect(await pod.runHook()).toEqual({ status: 0, logs: expect.not.stringContaining('could not') });
    expect([await pod.instances(), await pod.checks()]).toEqual([[], []]);
  });

  test('init waits in a blocking query, also for a node that does not exist yet', async ({ onTestFinished }) => {
    const front = await startConsulFront(consul);
    onTestFinished(() => front.stop());
    const pod = await podSandbox({ consul, config: { consulAddresses: [front.url] } });

    expect((await pod.startInit({ timeoutMs: 4000 }).done).status).toBe(1);
    expect(front.calls.length).toBeLessThan(4);
  });

  test('init says so when the injector expects ACLs', async () => {
    const pod = await podSandbox({ consul, config: { authMethod: 'method' } });
    const claims = { sub: 'system:serviceaccount:default:web', 'kubernetes.io': { pod: pod.identity } };
    pod.write(POD_FILES.accountToken, `e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.AAAA`);

    expect((await pod.startInit().done).status).toBe(1);
    expect(pod.terminationMessage()).toMatch(/ACL support disabled\n.*without --acls/);
  });

  test('init fails while the proxy could not listen for an upstream', async () => {
    const pod = await podSandbox({ consul });
    Object.assign(pod.entries[1].Proxy, { Upstreams: [{ DestinationName: 'api', LocalBindPort: 80 }] });
    await pod.register();

    expect((await initWithPortStart(pod, 1024)).status).toBe(1);
    expect(pod.terminationMessage()).toMatch(/port 80 for the upstream "api".*\n.*ip_unprivileged_port_start/);
    expect((await initWithPortStart(pod, 80)).status).toBe(0);
  });

  test("init's next run has the resident process try again", async () => {
    const pod = await podSandbox({ consul });
    Object.assign(pod.entries[1].Proxy, { Upstreams: [{ DestinationName: 'api', LocalBindPort: 80 }] });
    await pod.register();
    expect((await initWithPortStart(pod, 1024)).status).toBe(1);

    pod.write(PORT_START_FILE, '0\n');
    await pod.openProxyPort();
    expect((await pod.run('init', pod.initEnv)).status).toBe(0);
  });

  test('init holds the app until every proxy is ready, and names one that is not', async () => {
    const pod = await podSandbox({ consul, services: ['web', 'web-admin'] });
    await pod.register();
    await pod.startLifecycle();
    await pod.openProxyPort(0);
    expect((await pod.run('init', { ...pod.initEnv, ...pod.configured({ proxyTimeoutMs: 300 }) })).status).toBe(1);
    expect(pod.terminationMessage()).toMatch(/proxy of "web-admin" was not ready within 300ms.\n.*consul-dataplane/);

    const init = pod.start('init', pod.initEnv);
    await init.logged('ready for the proxy');
    await pod.openProxyPort(1);
    expect((await init.done).status).toBe(0);
  });

  test('in a pod that gets no second try, init names a late proxy and waits on', async () => {
    const pod = await podSandbox({ consul });
    await pod.register();
    await pod.startLifecycle();
    const init = pod.start('init', { ...pod.initEnv, ...pod.configured({ proxyTimeoutMs: 300, outwaitsProxy: true }) });
    await init.logged('was not ready within 300ms');
    await pod.openProxyPort(0);
    expect((await init.done).status).toBe(0);
  });

  test.skipIf(!MERGES_CENTRAL_CONFIG)('init fails for a low port that only a service-defaults names', async () => {
    const Paths = [{ Path: '/health', LocalPathPort: 8080, ListenerPort: 81 }];
    await consul.ok('PUT', '/v1/config', { Kind: 'service-defaults', Name: 'exposing', Expose: { Paths } });
    const pod = await podSandbox({ consul, services: ['exposing'] });
    await pod.register();

    expect((await initWithPortStart(pod, 1024)).status).toBe(1);
    expect(pod.terminationMessage()).toMatch(/port 81 for the exposed path "\/health".*\n.*ServiceDefaults/);
  });

  test('the hook does not bring back a node that has been removed', async () => {
    const pod = await podSandbox({ consul });
    await pod.join();
    await consul.ok('PUT', '/v1/catalog/deregister', { Node: pod.consulNode });

    expect(await pod.runHook()).toEqual({ status: 0, logs: expect.not.stringContaining('could not') });
    expect(await consul.ok('GET', `/v1/catalog/node/${pod.consulNode}`)).toBeNull();
  });

  test('the hook marks the instance that is left, and does not bring back the other', async () => {
    const pod = await podSandbox({ consul });
    await pod.join();
    const [service, proxy] = pod.entries;
    await consul.ok('PUT', '/v1/catalog/deregister', { Node: pod.consulNode, ServiceID: service.ID });
    const close = await pod.openProxyPort();
    const hook = pod.startHook();
    await hook.logged('waiting for the proxy');

    expect(await pod.checks()).toMatchObject([{ ServiceID: proxy.ID, Status: 'critical' }]);
    expect(await pod.instances()).toMatchObject([{ ID: proxy.ID }]);
    close();
    await hook.done;
    expect(await pod.instances()).toEqual([]);
  });
});

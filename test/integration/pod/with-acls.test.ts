import { once, setMaxListeners } from 'node:events';
import { statSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname } from 'node:path';
import tls from 'node:tls';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { ownersBindName } from '../../../src/acl/binding-rules.ts';
import { loginMeta, proxyId, terminatingOutput } from '../../../src/mesh/catalog/names.ts';
import { roleNameOf } from '../../../src/mesh/owners/roles.ts';
import { POD_ENV, POD_FILES } from '../../../src/mesh/pods/contract.ts';
import { beginJoining, join } from '../../../src/pod/join/join.ts';
import { readSettings } from '../../../src/pod/settings.ts';
import { OWN_FILES, PodVolume } from '../../../src/pod/volume/pod-volume.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { silentLogger } from '../../../src/runtime/logger.ts';
import { createAuthority } from '../../support/authority.ts';
import { startConsulFront } from '../../support/consul-front.ts';
import { type Consul, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { freePort } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';
import { type PodSandbox, podSandbox, type SandboxOptions } from '../../support/pod-sandbox.ts';

vi.setConfig({ maxConcurrency: 8 });
// Some systems' OpenSSL settings prefer P-384, which costs Consul twenty times the CPU for each connection.
tls.DEFAULT_ECDH_CURVE = 'X25519:P-256';

let consul: Consul;
let cluster: ControlPlane;
let authMethod: string;
const started: { stop(): unknown }[] = [];

beforeAll(async () => {
  await Promise.all([
    startConsul({ acls: true, tls: true, config: { limits: { https_handshake_timeout: '2m' } } }).then(
      (it) => (consul = it),
    ),
    startControlPlane().then((it) => (cluster = it)),
  ]);
  authMethod = await consul.addAuthMethod(cluster);
});

afterAll(async () => {
  await Promise.all(started.map(async (each) => each.stop()));
  await Promise.all([consul?.stop(), cluster?.stop()]);
});

async function newPod({ config, ...options }: Partial<SandboxOptions> = {}) {
  const pod = await podSandbox({ consul, cluster, config: { authMethod, ...config }, ...options });
  started.push(pod);
  return pod;
}

async function newFront() {
  const front = await startConsulFront(consul);
  started.push(front);
  return front;
}

async function deleteTokens(pod: PodSandbox) {
  for (const { AccessorID } of await pod.tokens()) await consul.ok('DELETE', `/v1/acl/token/${AccessorID}`);
}

const works = async (token?: string) =>
  (await consul.request('GET', '/v1/acl/token/self', undefined, { token })).status === 200;
const tokenOfDataplane = async (pod: PodSandbox) => (await pod.dataplaneConfig()).consul.credentials.static.token;

/** Starts a pod as an earlier release injected it: its lifecycle container has no settings, and init precedes the proxy. */
async function joinInEarlierOrder(pod: PodSandbox) {
  await pod.register();
  await pod.startEarlierLifecycle();
  const { status, logs } = await pod.run('init', { ...pod.initEnv, ...pod.configured({ proxyTimeoutMs: undefined }) });
  expect(status, logs).toBe(0);
}

/** Runs init until it gives up. On a slow machine its time may run out at an earlier step, so it gets more each run. */
async function expectTimeout(pod: PodSandbox, message: RegExp, ...[changes, env]: Parameters<PodSandbox['startInit']>) {
  let timeoutMs = 1000;
  await eventually(
    async () => {
      timeoutMs *= 2;
      expect((await pod.startInit({ ...changes, timeoutMs }, env).done).status).toBe(1);
      expect(pod.terminationMessage()).toMatch(message);
    },
    { timeout: 40_000 },
  );
}

describe.concurrent('in a pod, with ACLs and TLS', () => {
  test('200 pods that start together all come up, with one token each', async () => {
    // A Consul of their own, so that they delay no other test.
    const consul = await startConsul({ acls: true });
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    started.push(consul, { stop: () => stop.abort() });
    const method = await consul.addAuthMethod(cluster, 'crowd');
    const pods: PodSandbox[] = [];
    while (pods.length < 200) {
      const options = { consul, cluster, node: `node-${pods.length % 8}`, config: { authMethod: method } };
      pods.push(...(await Promise.all(Array.from({ length: 10 }, () => podSandbox(options)))));
    }
    const outcomes = pods.map(({ initEnv: env, root }) => {
      const [settings, volume] = [readSettings(env), new PodVolume(root)];
      volume.prepare();
      const logins = beginJoining(settings, { env, volume, clock: systemClock, logger: silentLogger });
      return join(logins, settings, () => {}, stop.signal);
    });
    for (let next = 0; next < pods.length; next += 10) {
      await Promise.all(pods.slice(next, next + 10).map((pod) => pod.register()));
    }

    expect(await Promise.all(outcomes)).toMatchObject(pods.map(() => ({ kind: 'joined' })));
    const tokens = await consul.ok('GET', '/v1/acl/tokens?authmethod=crowd');
    const holders = tokens.map(({ Description }) => /"pod-uid":"(.*?)"/.exec(Description)?.[1]);
    expect(holders).toHaveLength(pods.length);
    expect(new Set(holders)).toEqual(new Set(pods.map(({ identity }) => identity.uid)));
  });

  describe('joining', () => {
    test("logs in, waits for both instances and writes the dataplane's files for other users to read", async () => {
      const pod = await newPod({ withRelay: true });
      await pod.register(pod.entries.slice(0, 1));
      const run = pod.startInit();
      await run.logged('waiting for the registration');
      // A dataplane that starts now waits for its config.
      const config = pod.dataplaneConfig();
      expect(pod.read(POD_FILES.envoyConfig(0))).toBeUndefined();
      await pod.register();

      const { status, logs } = await run.done;
      expect(status).toBe(0);
      expect(await config).toEqual({
        consul: { addresses: '127.0.0.1', credentials: { type: 'static', static: { token: pod.token() } } },
        proxy: { id: proxyId(pod.identity, 'web'), nodeName: pod.consulNode },
      });
      expect(pod.read(POD_FILES.proxyId(0))).toBe(proxyId(pod.identity, 'web'));
      expect(pod.read(POD_FILES.caBundle)).toBe(consul.caPem);
      const [token, ...others] = await pod.tokens();
      expect(others).toEqual([]);
      expect(JSON.parse(token.Description.replace(/^[^{]*/, ''))).toEqual(loginMeta(pod.identity));
      expect(await works(pod.token())).toBe(true);
      expect(logs).not.toContain(pod.token());
      expect(logs).not.toContain(pod.read(POD_FILES.accountToken));
      expect(statSync(pod.root + POD_FILES.token(0)).mode & 0o7777).toBe(0o644);
      expect(statSync(pod.root + dirname(POD_FILES.token(0))).mode & 0o7777).toBe(0o777);
    });

    test('run again, keeps a token that works and replaces one that is gone', async () => {
      const pod = await newPod({ withRelay: true });
      await pod.join();
      const first = pod.token();
      await pod.join();
      expect(pod.token()).toBe(first);
      expect(await pod.tokens()).toHaveLength(1);

      await deleteTokens(pod);
      await pod.join();
      expect(await works(await tokenOfDataplane(pod))).toBe(true);
      expect(await pod.tokens()).toHaveLength(1);
    });

    test('keeps a new token that a follower refuses for a moment', async () => {
      const front = await newFront();
      let refusals = 3;
      front.fault = ({ token }) => (token && refusals-- > 0 ? { status: 403, text: 'ACL not found' } : undefined);
      const pod = await newPod({ config: { consulAddresses: [front.url] } });
      await pod.join();

      expect(refusals).toBeLessThan(0);
      expect(front.callsTo('/login')).toHaveLength(1);
      expect(await works(pod.token())).toBe(true);
    });

    test('sends no login to a silent server', async () => {
      const silent = await newFront();
      silent.fault = () => 'silence';
      const pod = await newPod({ config: { consulAddresses: [silent.url, `https://localhost:${consul.port}`] } });
      await pod.join();

      expect(silent.calls).not.toEqual([]);
      expect(silent.callsTo('/login')).toEqual([]);
    });

    test('gives up a login whose server has gone silent, and logs in at the next', async () => {
      const freezing = await newFront();
      freezing.fault = () => (freezing.callsTo('/login').length > 0 ? 'silence' : undefined);
      const pod = await newPod({ config: { consulAddresses: [freezing.url, `https://localhost:${consul.port}`] } });
      await pod.join();

      expect(freezing.callsTo('/login')).toHaveLength(1);
      expect(await works(pod.token())).toBe(true);
    });

    test("in an earlier release's pod, is done by init, which gives the dataplane the host that answered", async () => {
      const closed = `https://127.0.0.1:${await freePort()}`;
      const pod = await newPod({ config: { consulAddresses: [closed, `https://localhost:${consul.port}`] } });
      await joinInEarlierOrder(pod);
      expect((await pod.dataplaneConfig()).consul.addresses).toBe('localhost');

      await deleteTokens(pod);
      pod.write(POD_FILES.tokenLostMark, '2030-01-01T00:00:00Z');
      await pod.lifecycle().logged('it gets the new token at its next start');
      expect(await works(await tokenOfDataplane(pod))).toBe(true);

      await pod.runHook();
      expect([await pod.instances(), await pod.tokens()]).toEqual([[], []]);
    });

    test('when the pod is deleted, init does not report success, and the hook logs out', async () => {
      const pod = await newPod();
      const run = pod.startInit();
      await run.logged('waiting for the registration');
      expect(await pod.tokens()).toHaveLength(1);

      expect((await run.stop()).status).toBe(143);
      await pod.runHook();
      expect(await pod.tokens()).toEqual([]);
    });

    test('both containers exit on SIGTERM although Consul has fallen silent', async () => {
      const front = await newFront();
      const pod = await newPod({ config: { consulAddresses: [front.url] } });
      const run = pod.startInit();
      await run.logged('waiting for the registration');
      front.fault = () => 'silence';

      expect([(await run.stop()).status, (await pod.lifecycle().stop()).status]).toEqual([143, 0]);
    });
  });

  describe('after a crash, the resident process', () => {
    test('keeps its token, starts a dataplane, and finishes the hook', async () => {
      const pod = await newPod({ withRelay: true });
      await pod.join();
      const token = pod.token();
      process.kill(pod.residentPid(), 'SIGKILL');
      await pod.lifecycle().logged('starting it again');
      expect(await tokenOfDataplane(pod)).toBe(token);

      const close = await pod.openProxyPort();
      const hook = pod.startHook();
      await hook.logged('waiting for the proxy');
      process.kill(pod.residentPid(), 'SIGKILL');
      await hook.logged('starting it again');
      close();
      expect(await hook.done).toEqual({ status: 0, logs: expect.stringContaining('logged out') });
      expect([await pod.instances(), await pod.tokens()]).toEqual([[], []]);
    });

    test('goes on joining, with no second login', async () => {
      const pod = await newPod();
      const run = pod.startInit();
      await run.logged('waiting for the registration');
      process.kill(pod.residentPid(), 'SIGKILL');
      await run.logged('keeping the token');
      await pod.register();

      expect((await run.done).status).toBe(0);
      expect(await pod.tokens()).toHaveLength(1);
    });
  });

  describe('when init gives up, its termination message', () => {
    test('points to the controller if the pod is never registered', async () => {
      const pod = await newPod();
      await expectTimeout(pod, /"web" was not registered on the Consul node .* within \d+s\.\n.*controller is running/);
    });

    test('names the address that cannot be reached', async () => {
      const url = `https://127.0.0.1:${await freePort()}`;
      const message = new RegExp(`Could not reach Consul within .*${url}.*ECONNREFUSED.*\n.*--consul-address`);
      await expectTimeout(await newPod(), message, { consulAddresses: [url] });
    });

    test('points to the CA if the certificate is not trusted', async () => {
      const env = { [POD_ENV.caBundle]: (await createAuthority()).caPem };
      await expectTimeout(await newPod(), /certificate.*\n.*--consul-ca-file/, {}, env);
    });

    test('points to acl-init if the auth method is missing', async () => {
      await expectTimeout(await newPod(), /no auth method "absent": run `consul-injector acl-init`/, {
        authMethod: 'absent',
      });
    });

    test('points to the token review if Kubernetes rejects the token', async () => {
      const pod = await newPod();
      pod.write(POD_FILES.accountToken, pod.read(POD_FILES.accountToken)?.replace(/[^.]*$/, 'AAAA') ?? '');
      await expectTimeout(pod, /Could not log in to Consul as "web".*\n.*could not have Kubernetes review/);
    });

    test("points to the account's annotation if that changes the token's service", async () => {
      const metadata = { name: 'renamed', annotations: { 'consul.hashicorp.com/service-name': 'other' } };
      await cluster.ok('POST', '/api/v1/namespaces/default/serviceaccounts', { metadata });
      const pod = await newPod({ services: ['renamed'] });
      await pod.register();

      expect((await pod.startInit().done).status).toBe(1);
      expect(pod.terminationMessage()).toMatch(/a token for "other".*\n.*consul.hashicorp.com\/service-name/);
      expect(await pod.tokens()).toEqual([]);
    });

    test('points to --acls if the pod does not log in', async () => {
      const pod = await newPod();
      await pod.register();
      await expectTimeout(pod, /ACLs on, the injector needs --acls/, { authMethod: undefined });
    });

    test('names the account that no binding rule admits', async () => {
      const pod = await newPod({ services: ['default'] });
      await expectTimeout(pod, /No binding rule .* admits the service account "default"/);
    });

    test('waits for the role of its name, which may come after the pod', async () => {
      const method = await consul.addAuthMethod(cluster, 'by-role');
      const [rule] = await consul.ok('GET', `/v1/acl/binding-rules?authmethod=${method}`);
      const byRole = { ...rule, BindType: 'role', BindName: ownersBindName(cluster.clusterId) };
      await consul.ok('PUT', `/v1/acl/binding-rule/${rule.ID}`, byRole);
      const pod = await newPod({ services: ['first'], config: { authMethod: method } });
      await pod.register();
      const run = pod.startInit();
      await run.logged('Permission denied');
      const Name = roleNameOf({ namespace: pod.identity.namespace, name: 'first' }, cluster.clusterId);
      await consul.ok('PUT', '/v1/acl/role', { Name, ServiceIdentities: [{ ServiceName: 'first' }] });
      expect((await run.done).status).toBe(0);
    });

    test("refuses another pod's token without calling Consul", async () => {
      const front = await newFront();
      const [pod, other] = [await newPod({ config: { consulAddresses: [front.url] } }), await newPod()];
      pod.write(POD_FILES.accountToken, other.read(POD_FILES.accountToken) ?? '');

      expect((await pod.startInit().done).status).toBe(1);
      expect(pod.terminationMessage()).toContain(`bound to the pod ${other.identity.name}`);
      expect(front.calls).toEqual([]);
    });
  });

  describe('the hook', () => {
    test('marks the checks at once, and deregisters and logs out only when every proxy has gone', async () => {
      const pod = await newPod({ services: ['web', 'web-admin'], config: { proxy: 'builtin' } });
      await pod.join();
      const closers = [await pod.openProxyPort(0), await pod.openProxyPort(1)];
      const hook = pod.startHook();
      await hook.logged('waiting for the proxy');
      const critical = { Status: 'critical', Output: terminatingOutput(pod.identity), Type: 'kubernetes-readiness' };
      expect(await pod.checks()).toMatchObject([critical, critical, critical, critical]);

      closers[0]();
      const repeated = pod.startHook();
      await repeated.logged(`"port":${pod.proxyPorts[1]}`);
      expect(await pod.instances()).toHaveLength(4);
      expect(await pod.tokens()).toHaveLength(2);

      closers[1]();
      expect(await Promise.all([hook.done, repeated.done])).toMatchObject([{ status: 0 }, { status: 0 }]);
      expect([await pod.instances(), await pod.checks(), await pod.tokens()]).toEqual([[], [], []]);
    });

    test('can be repeated, and init can follow it as in a restarted sandbox', async () => {
      const pod = await newPod();
      await pod.join();
      for (const _ of ['first', 'repeated']) {
        expect(await pod.runHook()).toEqual({ status: 0, logs: expect.not.stringContaining('could not') });
        expect([await pod.instances(), await pod.tokens()]).toEqual([[], []]);
      }

      await pod.startLifecycle();
      expect(pod.read(OWN_FILES.leaving)).toBeUndefined();
      await pod.join();
      expect(await works(pod.token())).toBe(true);
    });

    test('logs out the token of an init that failed, although the node was never made', async () => {
      const pod = await newPod();
      const run = pod.startInit();
      await run.logged('waiting for the registration');
      await run.stop('SIGKILL');

      expect((await pod.runHook()).status).toBe(0);
      expect(await pod.tokens()).toEqual([]);
    });

    test('moves on from a silent server', async () => {
      const front = await newFront();
      const env = { [POD_ENV.preStopAttemptTimeout]: '2s', [POD_ENV.preStopRetries]: '30' };
      const pod = await newPod({ env, config: { consulAddresses: [front.url, consul.url] } });
      await pod.join();
      front.fault = () => 'silence';

      expect(await pod.runHook()).toEqual({ status: 0, logs: expect.stringContaining('no answer within 2s') });
      expect([await pod.instances(), await pod.tokens()]).toEqual([[], []]);
    });

    test('with every server silent, is ended by the grace period rather than by its own long timeouts', async () => {
      const front = await newFront();
      const forever = {
        [POD_ENV.preStopTimeout]: '1h',
        [POD_ENV.preStopAttemptTimeout]: '1h',
        [POD_ENV.preStopRetries]: '1000',
      };
      const pod = await newPod({
        env: { ...forever, [POD_ENV.gracePeriod]: '4s' },
        config: { consulAddresses: [front.url] },
      });
      await pod.join();
      front.fault = () => 'silence';

      const { status, logs } = await pod.runHook();
      expect(status).toBe(0);
      for (const step of ['mark the checks critical', 'deregister', 'log out'])
        expect(logs).toContain(`could not ${step}`);
    });

    test('never logs out while the proxy runs', async () => {
      const pod = await newPod({ env: { [POD_ENV.gracePeriod]: '3s' } });
      await pod.join();
      const close = await pod.openProxyPort();

      expect(await pod.runHook()).toEqual({ status: 0, logs: expect.stringContaining('the proxy still runs') });
      close();
      expect(await pod.instances()).toHaveLength(2);
      expect(await works(pod.token())).toBe(true);
    });
  });

  describe('a lost token', () => {
    test('is replaced once the pod is marked, the dataplane restarts, and the hook logs out the new one', async () => {
      const front = await newFront();
      const pod = await newPod({ withRelay: true, config: { consulAddresses: [front.url] } });
      await pod.join();
      const tokensAtRestart: string[] = [];
      const dataplane = createServer((_, response) => {
        tokensAtRestart.push(pod.token());
        // The first request fails, so that the restart is still owed when the token works again.
        response.writeHead(tokensAtRestart.length === 1 ? 500 : 200, { connection: 'close' }).end();
      });
      await once(dataplane.listen(pod.proxyPorts[0], '127.0.0.1').unref(), 'listening');
      const idle = pod.lifecycle();
      await deleteTokens(pod);
      pod.write(POD_FILES.tokenLostMark, '2030-01-01T00:00:00Z');

      await idle.logged('restarting the proxy');
      expect(tokensAtRestart).toEqual([pod.token(), pod.token()]);
      expect(await works(await tokenOfDataplane(pod))).toBe(true);
      expect(front.callsTo('/login')).toHaveLength(2);

      dataplane.close();
      await pod.runHook();
      expect([await pod.instances(), await pod.tokens()]).toEqual([[], []]);
    });

    test('is replaced before a dataplane that restarts gets it, with no word from the controller', async () => {
      const pod = await newPod({ withRelay: true });
      await pod.join();
      const lost = await tokenOfDataplane(pod);
      await deleteTokens(pod);

      const renewed = await tokenOfDataplane(pod);
      expect([renewed === lost, await works(renewed)]).toEqual([false, true]);
      expect(await pod.tokens()).toHaveLength(1);
    });

    test('is checked first, and only the builtin proxy that lost its token is restarted', async () => {
      const pod = await newPod({ services: ['web', 'web-admin'], config: { proxy: 'builtin' } });
      await pod.join();
      const kept = pod.token(0);
      await consul.ok('POST', '/v1/acl/logout', undefined, { token: pod.token(1) });
      pod.write(POD_FILES.tokenLostMark, '2030-01-01T00:00:00Z');
      const idle = pod.lifecycle();

      await idle.logged('restarting the proxy');
      await idle.logged('the token still works');
      expect([pod.read(POD_FILES.restartRequest(0)), pod.read(POD_FILES.restartRequest(1))]).toEqual([undefined, '']);
      expect(pod.token(0)).toBe(kept);
      expect(await works(pod.token(1))).toBe(true);
    });

    test('is not looked at once the hook has begun', async () => {
      const front = await newFront();
      const pod = await newPod({ env: { [POD_ENV.gracePeriod]: '4s' }, config: { consulAddresses: [front.url] } });
      await pod.join();
      const close = await pod.openProxyPort();
      const hook = pod.startHook();
      await hook.logged('waiting for the proxy');
      pod.write(POD_FILES.tokenLostMark, '2030-01-01T00:00:00Z');
      // The open port keeps the hook for three seconds, in which the mark would have been seen.
      await hook.done;
      close();

      expect(front.callsTo('/token/self')).toEqual([]);
    });

    test('leaves no token behind when the hook begins during the login', async () => {
      const front = await newFront();
      const pod = await newPod({ config: { proxy: 'builtin', consulAddresses: [front.url] } });
      await pod.join();
      await deleteTokens(pod);
      front.fault = async ({ path }) => {
        if (path.endsWith('/login')) await pod.runHook();
        return undefined;
      };
      pod.write(POD_FILES.tokenLostMark, '2030-01-01T00:00:00Z');
      const idle = pod.lifecycle();

      await eventually(() => expect(idle.logs()).toMatch(/no longer knows the token.*"logged in".*"logged out"/s));
      expect(await pod.tokens()).toEqual([]);
      expect(pod.read(POD_FILES.restartRequest(0))).toBeUndefined();
    });
  });
});

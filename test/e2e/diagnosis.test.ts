import { beforeAll, describe, expect } from 'vitest';
import { doctor } from '../../src/cli/commands/doctor.ts';
import { explain } from '../../src/cli/commands/explain.ts';
import { status } from '../../src/cli/commands/status.ts';
import { trace } from '../../src/cli/commands/trace.ts';
import { eventually } from '../support/eventually.ts';
import { laptopWithRoles, NAMING_THE_INJECTOR, openLaptop } from './diagnosis/laptop.ts';
import { ONLY_AT_POD_ADDRESS, READY_UNLESS_TOLD, type SetUp, traceKit, UNREADY_FILE } from './diagnosis/set-ups.ts';
import { cluster, fileNamespace, test } from './harness/fixtures.ts';
import { RELEASE_NAMESPACE } from './harness/installation.ts';
import { openConsul } from './harness/mesh-consul.ts';
import { proxyKind } from './harness/test-images.ts';
import { PATIENCE } from './harness/test-namespace.ts';
import { APP_PORT, account, deployment } from './harness/workloads.ts';

const UPSTREAMS = 'consul.hashicorp.com/connect-service-upstreams';
const NOT_INJECTED = { 'consul.hashicorp.com/connect-inject': 'false' };
const NOT_REDIRECTED = { 'consul.hashicorp.com/transparent-proxy': 'false' };

const namespace = await fileNamespace();
const consul = await openConsul(cluster);
const laptop = await openLaptop(cluster, NAMING_THE_INJECTOR);
const { deleteToken, inOrder, inPod, replace, setTarget, traced } = traceKit(namespace, laptop);
const names = ['shop', 'orders', 'hidden', 'moved', 'held', 'legacy', 'typo', 'outsider'];
const [shop, orders, hidden, moved, held, legacy, typo, outsider] = names.map(namespace.unique);
const misspelt = orders.replace('orders', 'ordres');
const hiddenApp = {
  command: ['node', '-e', ONLY_AT_POD_ADDRESS],
  readinessProbe: { tcpSocket: { port: APP_PORT }, periodSeconds: 1 },
};
const movedApp = { command: ['app', 'serve', '9090'] };
const callees = [orders, hidden, moved, held, legacy];
const localPort = (name: string) => 1234 + callees.indexOf(name);
const call = (to: string) => ({ from: shop, url: `http://127.0.0.1:${localPort(to)}/`, to });
const toOrders = call(orders);

beforeAll(async () => {
  const start = namespace.startPod;
  await Promise.all([
    start(shop, { annotations: { [UPSTREAMS]: callees.map((name) => `${name}:${localPort(name)}`).join(',') } }),
    start(orders, { container: READY_UNLESS_TOLD, annotations: NOT_REDIRECTED }),
    start(hidden, { container: hiddenApp }),
    start(moved, { container: movedApp }),
    start(held),
    start(legacy, { annotations: NOT_INJECTED }),
    start(typo, { upstream: misspelt }),
    start(outsider, { annotations: NOT_INJECTED }),
  ]);
  for (const callee of [hidden, moved, held, legacy]) await consul.setIntention(shop, callee, 'allow');
  for (const caller of [typo, outsider]) await consul.setIntention(caller, orders, 'allow');
});

const userWith = (name: string, ...kinds: string[]) =>
  laptopWithRoles(cluster, namespace, name, kinds, NAMING_THE_INJECTOR);

describe.concurrent("with the chart's roles for diagnosis", () => {
  let user: typeof laptop;
  beforeAll(async () => {
    const run = await userWith('operator', 'ClusterRole', 'Role');
    // No command may print a token, in any format.
    user = async (...args) => {
      const result = await run(...args);
      const tokens = await consul.ok('GET', '/v1/acl/tokens');
      expect(tokens.length).toBeGreaterThan(0);
      const printed = result.stdout + result.stderr;
      for (const { AccessorID } of tokens) {
        // An old Consul lists tokens without their secrets. Other tests delete tokens meanwhile.
        const token = await consul.ok('GET', `/v1/acl/token/${AccessorID}`).catch(() => undefined);
        if (token && token.SecretID !== 'anonymous') expect(printed).not.toContain(token.SecretID);
      }
      return result;
    };
  });

  test("trace finds an app that listens only on its pod's address", async () => {
    const { stdout } = await eventually(async () => {
      const result = await user(trace, `pod/${shop}`, 'localhost:1235', `-n${namespace.name}`);
      expect(result.stdout).toMatch(/^> FAILED +port +.* only at the pod's address/m);
      return result;
    }, PATIENCE);
    expect(stdout).toMatch(/The call stops at the step port\.\n\nRemedy for port:\n.*app-address: pod.*\n$/);
  });

  test('doctor reaches Consul, and finds the misspelt upstream', async () => {
    // The first of these is slow, and the second needs a version in the proxy image's tag.
    const args = ['-o=json', '-n', RELEASE_NAMESPACE, '--skip=agent-tokens', '--skip=consul-version'];
    const { checks } = JSON.parse((await user(doctor, ...args)).stdout);
    const unable = checks.filter((check) => check.status === 'could-not-run');
    // These need the webhook's private key, or the right to create pods, which the roles leave out.
    expect(
      unable.map(({ id }) => id),
      JSON.stringify(unable),
    ).toEqual(['webhook-certificate', 'webhook-ca-bundle', 'dry-run']);
    expect(checks.find(({ id }) => id === 'consul-servers').status).toBe('passed');
    expect(checks.find(({ id }) => id === 'upstreams').findings).toContainEqual({
      severity: 'warning',
      message: `pod/${typo} in namespace ${namespace.name} lists the upstream ${misspelt}, which is no service in Consul`,
      remedy: expect.stringContaining(`Did you mean ${orders}?`),
    });
  });

  test('status lists the workloads, of which a restart would change none', async () => {
    const rows = JSON.parse((await user(status, '-n', namespace.name, '-o', 'json')).stdout);
    const expected = { kind: 'Pod', ports: [APP_PORT], pods: 1, inRotation: 1, held: 0, restart: 'same' };
    expect(rows).toMatchObject(
      [held, hidden, moved, orders, shop, typo].map((name) => ({ ...expected, name, service: name })),
    );
  });

  test('a missing right makes a step unknown, and is named', async () => {
    const result = await traced(toOrders, await userWith('no-secrets', 'ClusterRole'));
    expect(result.arrives).toBe(null);
    expect(result.steps.map((step) => step.status)).toEqual(Array(6).fill('unknown'));
    expect(result.steps[1].message).toContain('you lack the right to get resource "secrets"');
    const { steps } = await traced(toOrders, await userWith('nobody'));
    expect(steps[0]).toMatchObject({ status: 'unknown', message: expect.stringContaining('get resource "pods"') });
  });
});

test('status --stale names a Deployment as kubectl rollout restart takes it, and explain takes it too', async () => {
  // Its pods are never scheduled, which these commands do not need.
  const name = namespace.unique('idle');
  await namespace.apply(account(name), deployment(name, 1, { spec: { schedulerName: 'none' } }));
  await eventually(async () => expect(await namespace.podsOf(name)).toHaveLength(1), PATIENCE);
  const stale = (...args: string[]) => laptop(status, `deploy/${name}`, '--stale', ...args);
  expect(await stale('-n', namespace.name)).toEqual({ status: 0, stdout: '', stderr: '' });
  const { stdout } = await stale('-A', '--proxy-image=proxy:next');
  expect(stdout).toBe(`--namespace=${namespace.name} deployment/${name}\n`);
  const explained = await laptop(explain, `deploy/${name}`, '-n', namespace.name, '-o', 'json');
  expect(JSON.parse(explained.stdout)).toMatchObject([{ injected: true, services: [{ name }] }]);
  expect(await cluster.kubectl(['rollout', 'restart', ...stdout.trim().split(' ')])).toContain('restarted');
});

// A Consul that is too old for ServiceIntentions has these intentions too, so the resource is only read here.
const allowAsPrinted = {
  remedy: new RegExp(`destination:\\s+name: (${orders})[^]*name: (${shop})\\s+action: allow`),
  follow: ([, destination, source]) => consul.setIntention(source, destination, 'allow'),
};

inOrder('a listed upstream', [
  { name: 'with no intention', ...toOrders, stopsAt: 'intention', says: /no intention allows/, ...allowAsPrinted },
  { name: 'that is allowed', ...toOrders, says: /local port 1234 is the upstream orders/ },
  {
    name: 'that is denied',
    ...toOrders,
    arrange: () => consul.setIntention(shop, orders, 'deny'),
    stopsAt: 'intention',
    says: /denies the call/,
    ...allowAsPrinted,
  },
  {
    name: 'dialled at another port',
    ...toOrders,
    url: 'http://127.0.0.1:4321/',
    stopsAt: 'destination',
    says: /no upstream .* is at 127.0.0.1:4321; it has orders-\w+ at localhost:1234/,
    remedy: /Dial an upstream's port/,
    redial: () => toOrders.url,
  },
  {
    name: 'with no ready instance',
    ...toOrders,
    arrange: () => inPod(orders, 'touch', UNREADY_FILE),
    stopsAt: 'instances',
    says: /0 of 1 instances in rotation: .* not ready/,
    remedy: /Make container app ready/,
    follow: () => inPod(orders, 'rm', UNREADY_FILE),
  },
  {
    name: "dialled by its Service's name, with no transparent proxy",
    ...toOrders,
    url: `http://${orders}/`,
    says: /is reached outside the mesh/,
  },
]);

inOrder('a callee', [
  {
    name: "that listens only on its pod's address",
    ...call(hidden),
    stopsAt: 'port',
    says: /only at the pod's address/,
    remedy: /with (consul-injector\/app-address): (pod)/,
    follow: ([, key, value]) => replace(hidden, { container: hiddenApp, annotations: { [key]: value } }),
  },
]);

inOrder('an app', [
  {
    name: 'that listens on another port',
    ...call(moved),
    stopsAt: 'port',
    says: /nothing listens on 127.0.0.1:8080 .* listens on port 9090$/,
    remedy: /Set the Service's targetPort to (\d+)(, and delete pod)?/,
    async follow([, port, restart]) {
      await setTarget(moved, Number(port));
      if (restart) await replace(moved, { container: movedApp });
    },
  },
]);

inOrder('a pod', [
  {
    name: 'that is held, as it lacks the port that its Service names',
    ...call(held),
    arrange: () => setTarget(held, 'web'),
    stopsAt: 'instances',
    says: /held out of rotation: Service \S+ sends to the port named web/,
    remedy: /give its TCP port that name/,
    follow: () => replace(held, { container: { ports: [{ name: 'web', containerPort: APP_PORT }] } }),
  },
]);

inOrder('a callee outside the mesh', [
  {
    name: 'that is listed as an upstream',
    ...call(legacy),
    stopsAt: 'destination',
    says: /the pods of Service \S+ are not injected/,
    remedy: /with (\S+connect-inject): "(true)"/,
    follow: ([, key, value]) => replace(legacy, { annotations: { [key]: value } }),
  },
]);

// Envoy goes on with the configuration that it has, which envoy/trace.test.ts covers.
const builtinWithNoToken: SetUp = {
  name: 'whose builtin proxy has lost its token',
  skip: proxyKind() !== 'builtin',
  ...toOrders,
  from: typo,
  keepBroken: () => deleteToken(consul, typo),
  stopsAt: 'caller',
  says: /no longer has the token/,
  remedy: /delete pod \S+ and make it again/,
  follow: () => replace(typo, { upstream: orders }),
};

inOrder('a caller', [
  {
    name: 'with a misspelt upstream',
    ...toOrders,
    from: typo,
    stopsAt: 'destination',
    says: /Consul has no service named ordres/,
    remedy: /Did you mean (\S+)\? Write that in consul.hashicorp.com\/connect-service-upstreams/,
    follow: ([, name]) => replace(typo, { upstream: name }),
  },
  builtinWithNoToken,
]);

inOrder('a caller outside the mesh', [
  {
    name: 'that dials an upstream',
    ...toOrders,
    from: outsider,
    stopsAt: 'caller',
    says: /is not injected/,
    remedy: /with (\S+connect-inject): "(true)"/,
    follow: ([, key, value]) => replace(outsider, { upstream: orders, annotations: { [key]: value } }),
  },
]);

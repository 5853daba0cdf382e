import { randomUUID } from 'node:crypto';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, it } from 'vitest';
import { runProgram } from '../../../src/cli/program.ts';
import { sweep as command } from '../../../src/cli/commands/sweep.ts';
import { runCli } from '../../support/cli.ts';
import { startConsul } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import { type Cluster, shareServers } from './fixture.ts';

const newCluster = shareServers();

const envOf = (c: Cluster) => ({
  KUBECONFIG: c.kubeconfig,
  CONSUL_HTTP_ADDR: c.consulProxy.url,
  CONSUL_HTTP_TOKEN: c.token,
});

/** In this process, which spares a second of start-up each time. */
async function sweep(c: Cluster, args: string[] = [], input = '') {
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const terminal: any = {
    env: envOf(c),
    stdin: Readable.from([input]),
    stdout,
    stderr,
    signal: new AbortController().signal,
  };
  const status = await runProgram([command], ['sweep', ...args], terminal);
  return { status, stdout: await text(stdout.end()), stderr: await text(stderr.end()) };
}

/** Pods that a controller, now stopped, has registered. */
async function registered(c: Cluster, nodeByPod: Record<string, string>, clusterId = c.id) {
  const controller = await c.startController({ clusterId });
  const pods = [];
  for (const [name, node] of Object.entries(nodeByPod)) {
    const pod = await c.createPod(name, { node, clusterId });
    pods.push({ ...pod, token: c.authMethod && (await c.login(pod, { cluster: clusterId })) });
    await c.report(pod, { ready: true });
    await eventually(async () => expect(await c.gate(pod)).toBe('True'));
  }
  await controller.stop();
  c.consulProxy.calls.length = 0;
  return pods;
}

describe.concurrent('sweep', () => {
  it('shows with --dry-run what it then removes, and spares the living', async (test) => {
    const c = await newCluster(test);
    const [live, dead] = await registered(c, { live: 'node-a', dead: 'node-b' });
    await c.removePod(dead);

    const dry = await sweep(c, ['--dry-run']);
    expect(dry).toMatchObject({ status: 0, stderr: '' });
    expect(dry.stdout).toContain(`would remove token ${dead.token}: pod ${c.namespace}/dead is gone\n`);
    expect(dry.stdout).toContain('Would remove 2 instances, 1 token, 1 node.');
    expect(c.consulProxy.writes()).toEqual([]);

    expect((await runCli(['sweep'], { env: envOf(c) })).stdout).toContain('Removed 2 instances, 1 token, 1 node.');
    expect([await c.health(live), await c.tokens()]).toEqual([['passing', 'passing'], [live.token]]);
    expect(await c.nodes()).toMatchObject([{ Node: c.nodeOf(live) }]);
  });

  it('fails and removes nothing when it cannot ask Kubernetes about a pod', async (test) => {
    const c = await newCluster(test);
    const [dead] = await registered(c, { dead: 'node-a' });
    await c.removePod(dead);
    c.kubeProxy.fault = ({ path }) => (path.endsWith('/dead') ? { status: 503, body: 'overloaded' } : undefined);
    expect(await sweep(c)).toMatchObject({ status: 1, stderr: expect.stringContaining('503: overloaded') });
    expect(c.consulProxy.writes()).toEqual([]);
  });

  it.for(['nodes', 'node-services'])('fails when ACLs hide some of the %s', async (endpoint, test) => {
    const c = await newCluster(test);
    const [live] = await registered(c, { live: 'node-a' });
    if (c.consul.atLeast(1, 11)) {
      const policy = await c.consul.ok('GET', `/v1/acl/policy/name/${c.namespace}`);
      const hidden = endpoint === 'nodes' ? `node "${c.nodeOf(live)}"` : 'service "web"';
      const Rules = `${policy.Rules}\n${hidden} { policy = "deny" }`;
      await c.consul.ok('PUT', `/v1/acl/policy/${policy.ID}`, { ...policy, Rules });
    } else {
      // An older Consul does not say that it has hidden anything, so a stand-in does.
      const hidden = { status: 200, body: 'null', headers: { 'x-consul-results-filtered-by-acls': 'true' } };
      c.consulProxy.fault = ({ path }) => (path.startsWith(`/v1/catalog/${endpoint}`) ? hidden : undefined);
    }
    expect(await sweep(c)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('ACLs hide part of the catalog'),
    });
    expect(c.consulProxy.writes()).toEqual([]);
    const { warnings } = await c.startController();
    await eventually(() => expect(JSON.stringify(warnings)).toContain('ACLs hide part of the catalog'));
  });

  it('removes an empty node whose Node remains only with --remove-empty-nodes, also with ACLs off', async (test) => {
    const consul = await startConsul();
    test.onTestFinished(() => consul.stop());
    const c = await newCluster(test, consul);
    await c.cp.ok('POST', '/api/v1/nodes', { metadata: { name: c.namespace } });
    const [dead] = await registered(c, { dead: c.namespace });
    await c.removePod(dead);
    expect((await sweep(c)).stdout).toContain('Removed 2 instances, 0 tokens, 0 nodes.');
    expect((await sweep(c, ['--remove-empty-nodes'])).status).toBe(0);
    expect(await c.nodes()).toEqual([]);
  });

  it('retires another cluster once that is confirmed, and never its own', async (test) => {
    const c = await newCluster(test);
    const oldId = randomUUID();
    await registered(c, { theirs: 'node-a' }, oldId);
    const [ours] = await registered(c, { ours: 'node-a' });

    const [own, short, declined, unanswered] = await Promise.all([
      sweep(c, [`--retire-cluster=${c.id.toUpperCase()}`, '--yes']),
      sweep(c, [`--retire-cluster=${oldId.slice(0, 8)}`, '--yes']),
      sweep(c, [`--retire-cluster=${oldId}`], 'no\n'),
      sweep(c, [`--retire-cluster=${oldId}`]),
    ]);
    expect(own).toMatchObject({ status: 2, stderr: expect.stringContaining('still exists') });
    expect(short).toMatchObject({ status: 2, stderr: expect.stringContaining('not a cluster id') });
    for (const { status, stdout } of [declined, unanswered]) {
      expect([status, stdout]).toEqual([1, expect.stringContaining('Would remove 2 instances, 1 token, 1 node')]);
    }
    expect(c.consulProxy.writes()).toEqual([]);

    expect((await sweep(c, [`--retire-cluster=${oldId}`], 'yes\n')).status).toBe(0);
    expect([await c.nodes(oldId), await c.tokens()]).toEqual([[], [ours.token]]);
    expect(await c.health(ours)).toEqual(['passing', 'passing']);
  });
});

// One at a time: these entries name no cluster, so each sweep sees those of the other tests.
describe('sweep --consul-k8s', () => {
  /** A pod as consul-k8s leaves it in Consul. With `object`, Kubernetes has it too. */
  async function peerPod(c: Cluster, name: string, { node = c.namespace, ip = '10.1.0.5', object = false } = {}) {
    const draft = { metadata: { name }, spec: { serviceAccountName: 'web', containers: [{ name: 'a', image: 'a' }] } };
    await c.cp.createAccount(c.namespace, 'web');
    const pod = object
      ? await c.cp.ok('POST', `${c.home}/pods`, draft)
      : { ...draft, metadata: { name, uid: randomUUID() } };
    const Meta = {
      'managed-by': 'consul-k8s-endpoints-controller',
      'k8s-namespace': c.namespace,
      'pod-name': name,
      'pod-uid': pod.metadata.uid,
    };
    const register = () =>
      c.consul.ok('PUT', '/v1/catalog/register', {
        Node: `${node}-virtual`,
        Address: '192.0.2.1',
        NodeMeta: { 'synthetic-node': 'true' },
        Service: { ID: name, Service: 'web', Address: ip, Meta },
      });
    await register();
    return { Meta, register, login: (meta = {}) => c.login(pod, { cluster: undefined, ...meta }) };
  }
  const createNode = async (c: Cluster) => {
    await c.cp.ok('POST', '/api/v1/nodes', { metadata: { name: c.namespace }, spec: { podCIDR: '10.1.0.0/24' } });
    const addresses = [{ type: 'InternalIP', address: '192.0.2.1' }];
    await c.cp.ok('PATCH', `/api/v1/nodes/${c.namespace}/status`, { status: { addresses } });
  };
  const changeMethod = async (c: Cluster, change: object = {}) => {
    const path = `/v1/acl/auth-method/${c.authMethod}`;
    const { Name, Type, Config } = await c.consul.ok('GET', path);
    await c.consul.ok('PUT', path, { Name, Type, Description: 'changed', Config: { ...Config, ...change } });
  };

  it("removes only what is shown to be this cluster's and dead", async (test) => {
    const c = await newCluster(test);
    await createNode(c);
    const vanished = `${c.namespace}-vanished`;
    // Another cluster had the auth method first, and has a Node of the same name.
    const elsewhere = await (await peerPod(c, 'elsewhere', { ip: '10.9.0.5' })).login();
    await changeMethod(c);
    const live = await peerPod(c, 'live', { object: true });
    const kept = [elsewhere, await live.login(), await live.login({ 'pod-uid': undefined })];
    await peerPod(c, 'known-by-node');
    const byToken = await peerPod(c, 'known-by-token', { node: vanished });
    await Promise.all([byToken.login(), byToken.login({ 'pod-uid': undefined })]);
    await peerPod(c, 'unknown', { node: vanished });

    expect((await sweep(c)).stdout).toBe('Removed 0 instances, 0 tokens, 0 nodes.\n');
    const { status, stdout } = await sweep(c, [`--consul-k8s-auth-method=${c.authMethod}`]);
    expect([status, stdout]).toEqual([0, expect.stringContaining('Removed 2 instances, 2 tokens, 0 nodes.')]);
    expect(stdout).toMatch(/leaving \d+ pod\(s\) of consul-k8s/);
    expect(await c.idsOn(`${c.namespace}-virtual`)).toEqual(['elsewhere', 'live']);
    expect(await c.idsOn(`${vanished}-virtual`)).toEqual(['unknown']);
    expect(await c.tokens()).toEqual(kept.sort());
  });

  it("refuses another cluster's auth method", async (test) => {
    const c = await newCluster(test);
    await (await peerPod(c, 'theirs')).login();
    // An account of the same name as ours, with another UID.
    const jwt = await c.cp.accountToken(c.namespace, 'reviewer');
    await c.cp.ok('DELETE', `${c.home}/serviceaccounts/reviewer`);
    await c.cp.createAccount(c.namespace, 'reviewer');
    await changeMethod(c, { ServiceAccountJWT: jwt });
    const { status, stderr } = await sweep(c, [`--consul-k8s-auth-method=${c.authMethod}`]);
    expect([status, stderr]).toEqual([1, expect.stringContaining("may be another cluster's")]);
    expect(c.consulProxy.writes()).toEqual([]);
  });

  it('leaves an instance that a successor takes over after the verdict', async (test) => {
    const c = await newCluster(test);
    await createNode(c);
    const { Meta, register } = await peerPod(c, 'db-0');
    c.consulProxy.fault = async ({ path }) => {
      if (path !== '/v1/txn') return;
      Meta['pod-uid'] = randomUUID();
      await register();
    };
    expect(await sweep(c, ['--consul-k8s'])).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('0 instances'),
    });
    expect([c.consulProxy.writes().length, await c.idsOn(`${c.namespace}-virtual`)]).toEqual([1, ['db-0']]);
  });
});

// The tests run in order: the first turns the agent on, and the last turns it off.
import { afterAll, beforeAll } from 'vitest';
import { INIT_CONTAINER } from '../../../../src/mesh/pods/contract.ts';
import { eventually } from '../../../support/eventually.ts';
import { signalContainer } from '../../harness/consul-faults.ts';
import { cluster, fileNamespace, test } from '../../harness/fixtures.ts';
import { RELEASE, RELEASE_NAMESPACE, upgradeMesh } from '../../harness/installation.ts';
import { openConsul } from '../../harness/mesh-consul.ts';
import { inRelease, runDoctor } from '../../harness/operator.ts';
import { containerId, containerStatus, PATIENCE, type TestNamespace } from '../../harness/test-namespace.ts';
import { APP_PORT, account, pod, service, type WorkloadOptions } from '../../harness/workloads.ts';
import {
  agentPods,
  PRIVILEGED_INIT,
  pidOf,
  RESTRICTED,
  restricted,
  rulesOf,
  untilAgentReady,
  untilEvent,
} from '../../node-agent/agent.ts';
import { forgedPod } from '../../node-agent/forged-pod.ts';

const CUT_OFF = /ECONNRESET|socket hang up/;
const EXPOSED_PORT = 21500;
const DAEMON_SET = `/apis/apps/v1/namespaces/${RELEASE_NAMESPACE}/daemonsets/${RELEASE}-node-agent`;

const guarded = await fileNamespace(RESTRICTED);
const open = await fileNamespace();
const [serverName, clientName] = ['server', 'client'].map(guarded.unique);
const [oldServerName, oldClientName] = ['server', 'client'].map(open.unique);

let server: any, client: any, oldServer: any, oldClient: any;
/** Calls between pods with the privileged init, and between the agent's. Both go on until the last test. */
const loads: Awaited<ReturnType<TestNamespace['startLoad']>>[] = [];

async function applyGuarded(name: string, options?: WorkloadOptions) {
  return guarded.apply(account(name), service(name), restricted(pod(name, options)));
}

async function startCalls(namespace: TestNamespace, from: any, to: string) {
  await eventually(() => namespace.call(from, `http://${to}/`), PATIENCE);
  loads.push(await namespace.startLoad(from, `http://${to}/`));
}

/** Takes the agent off the node, and gives what brings it back. */
async function removeAgent() {
  const select = (pool: string | null) =>
    cluster.ok('PATCH', DAEMON_SET, { spec: { template: { spec: { nodeSelector: { pool } } } } });
  await select('none');
  await eventually(async () => {
    if ((await agentPods(cluster)).length > 0) throw new Error('the agent is still there');
  }, PATIENCE);
  return async () => {
    await select(null);
    await untilAgentReady(cluster);
  };
}

const untilInitWaits = (name: string) =>
  eventually(async () => {
    const log = await guarded.kubectl('logs', name, `--container=${INIT_CONTAINER}`);
    if (!/waiting for the node agent/.test(log) || /ready for the proxy/.test(log))
      throw new Error(`init said: ${log}`);
    const waiting = await guarded.getPod(name);
    if (!containerStatus(waiting, INIT_CONTAINER).state.running) throw new Error('init is not reported as running');
    return waiting;
  }, PATIENCE);

/** The ids of the pod's containers that run now, by the runtime's word and not the kubelet's. */
async function runningContainers({ metadata }: any, ...filters: string[]) {
  const ctr = (...args: string[]) => cluster.run(['ctr', '--namespace=k8s.io', ...args]);
  const filter = [`labels."io.kubernetes.pod.uid"==${metadata.uid}`, ...filters].join();
  const [ids, tasks] = await Promise.all([ctr('containers', 'list', '--quiet', filter), ctr('tasks', 'list')]);
  return ids.split('\n').filter((id) => id && new RegExp(`^${id} .*RUNNING`, 'm').test(tasks));
}
const runningApps = (of: any) => runningContainers(of, 'labels."io.kubernetes.container.name"==app');

const callFromOutside = ({ status }: any) => cluster.get(`http://${status.podIP}:${APP_PORT}/`);

beforeAll(async () => {
  const consul = await openConsul(cluster);
  await consul.setIntention(clientName, serverName, 'allow');
  await consul.setIntention(oldClientName, oldServerName, 'allow');
  await consul.ok('PUT', '/v1/config', {
    Kind: 'service-defaults',
    Name: serverName,
    Expose: { Paths: [{ Path: '/healthz', LocalPathPort: APP_PORT, ListenerPort: EXPOSED_PORT }] },
  });
  await consul.ok('PUT', '/v1/config', {
    Kind: 'service-defaults',
    Name: clientName,
    TransparentProxy: { OutboundListenerPort: 15002 },
  });
  [oldServer, oldClient] = await Promise.all([open.startPod(oldServerName), open.startPod(oldClientName)]);
  await startCalls(open, oldClient, oldServerName);
});

afterAll(() => upgradeMesh(cluster));

test('with the agent, restricted pods call by Service name, and a plain caller is refused', async ({ expect }) => {
  await expect(applyGuarded(serverName)).rejects.toThrow(/nodeAgent.enabled=true/);
  await upgradeMesh(cluster, { connectInject: { cni: { enabled: true } } });
  await Promise.all([applyGuarded(serverName), applyGuarded(clientName)]);
  [server, client] = await Promise.all([serverName, clientName].map(guarded.untilReady));
  expect(await eventually(() => guarded.call(client, `http://${serverName}/`), PATIENCE)).toBe(serverName);
  await expect(callFromOutside(server)).rejects.toThrow(CUT_OFF);
  await expect(guarded.call(server, `http://${clientName}/`)).rejects.toThrow(CUT_OFF);
  expect(await runDoctor(cluster, 'node-agent')).toMatchObject({ status: 'passed' });
  await startCalls(guarded, client, serverName);
});

test("Consul's settings reach the agent's rules", async ({ expect }) => {
  expect((await cluster.get(`http://${server.status.podIP}:${EXPOSED_PORT}/healthz`)).status).toBe(200);
  expect(await rulesOf(cluster, client)).toContain('-A CONSUL_OUTBOUND -p tcp -j REDIRECT --to-ports 15002');
});

test('with no agent a pod waits and says why, others start, and it starts when the agent comes', async ({ expect }) => {
  const restore = await removeAgent();
  const name = guarded.unique('late');
  // A failure of init would be final for this pod, and its wait outlasts the timeout.
  await applyGuarded(name, {
    spec: { restartPolicy: 'Never' },
    annotations: { 'consul-injector/init-timeout': '15s' },
  });
  const waiting = await untilInitWaits(name);
  await untilEvent(cluster, waiting, 'WaitingForNodeAgent');
  expect(await guarded.kubectl('describe', 'pod', name)).toContain('Node node has no ready node agent');
  expect(await runDoctor(cluster, 'node-agent')).toMatchObject({
    status: 'failed',
    findings: [{ message: expect.stringMatching(/^node node has no ready node agent, which 3 meshed/) }],
  });
  await Promise.all([
    open.startPod('outside', { annotations: { 'consul.hashicorp.com/connect-inject': 'false' } }),
    open.startPod(open.unique('opted-out'), { annotations: { [PRIVILEGED_INIT]: 'true' } }),
  ]);
  const startedAt = Date.parse(containerStatus(waiting, INIT_CONTAINER).state.running.startedAt);
  await eventually(() => expect(Date.now() - startedAt).toBeGreaterThan(20_000), PATIENCE);
  expect([await runningApps(waiting), await rulesOf(cluster, waiting)]).toEqual([[], []]);

  await restore();
  const started = await guarded.untilReady(name);
  expect(await runningApps(started)).toHaveLength(1);
  await expect(callFromOutside(started)).rejects.toThrow(CUT_OFF);
  await guarded.deletePod(started);
});

test('an agent that is killed between two tables leaves the app unstarted, and the next one finishes', async ({
  expect,
}) => {
  const agent = await untilAgentReady(cluster);
  // In this agent's container alone, the program for IPv6 becomes one that hangs.
  const inAgent = ['nsenter', '--mount', `--target=${await pidOf(cluster, agent, 'node-agent')}`];
  await cluster.run([
    ...inAgent,
    'sh',
    '-c',
    `printf '#!/bin/sh\\nexec sleep 600\\n' >/dev/shm/hang && chmod +x /dev/shm/hang`,
  ]);
  await cluster.run([
    ...inAgent,
    'sh',
    '-c',
    'mount -t tmpfs tmpfs /usr/local/sbin && cp /dev/shm/hang /usr/local/sbin/ip6tables-nft-restore',
  ]);
  const name = guarded.unique('half');
  await applyGuarded(name);
  const waiting = await untilInitWaits(name);
  await eventually(async () => {
    expect(await guarded.kubectl('logs', name, `--container=${INIT_CONTAINER}`)).toMatch(/IPv4.*proved/);
  }, PATIENCE);
  const half = await rulesOf(cluster, waiting);
  expect(half.filter((rule) => rule.startsWith('-A PREROUTING'))).toHaveLength(1);
  expect(await runningApps(waiting)).toEqual([]);

  await signalContainer(cluster, agent, 'node-agent', 'SIGKILL');
  const started = await guarded.untilReady(name);
  const whole = await rulesOf(cluster, started);
  expect(whole.slice(0, half.length)).toEqual(half);
  expect(whole.filter((rule) => rule.startsWith('-A PREROUTING'))).toHaveLength(2);
  await guarded.deletePod(started);
});

test('after its sandbox restarts, the app waits for rules in the new one', async ({ expect }) => {
  const name = guarded.unique('restarted');
  await applyGuarded(name);
  const before = await guarded.untilReady(name);
  const rules = await rulesOf(cluster, before);
  const killSandbox = async () => {
    const [sandbox] = await runningContainers(before, 'labels."io.cri-containerd.kind"==sandbox');
    await cluster.run(['ctr', '--namespace=k8s.io', 'tasks', 'kill', '--signal=SIGKILL', sandbox]);
  };
  const untilRestarted = (earlier: any) =>
    eventually(async () => {
      const now = await guarded.untilReady(name);
      expect(await runningApps(now)).toEqual([containerId(now, 'app')]);
      expect(containerId(now, 'app')).not.toBe(containerId(earlier, 'app'));
      return now;
    }, PATIENCE);

  // First under the agent that set the old sandbox's rules, and then with none.
  await killSandbox();
  const second = await untilRestarted(before);
  expect(second.status.podIP).not.toBe(before.status.podIP);
  expect(await rulesOf(cluster, second)).toEqual(rules);

  const restore = await removeAgent();
  await killSandbox();
  const waiting = await untilInitWaits(name);
  await untilEvent(cluster, waiting, 'WaitingForNodeAgent');
  expect([await runningApps(waiting), await rulesOf(cluster, waiting)]).toEqual([[], []]);
  await restore();
  const third = await untilRestarted(second);
  expect(await rulesOf(cluster, third)).toEqual(rules);
  await expect(callFromOutside(third)).rejects.toThrow(CUT_OFF);
  await guarded.deletePod(third);
});

test("forged pods and annotations change no rule outside the pod's own network namespace", async ({ expect }) => {
  const restore = await removeAgent();
  const name = guarded.unique('honest');
  const honest = await applyGuarded(name).then(() => untilInitWaits(name));
  const lineBreak = '80\n-F\nCOMMIT\n*filter\n-A INPUT -p tcp --dport 9 -j DROP';
  const edits = Object.fromEntries(
    [...Object.keys(honest.metadata.annotations), 'consul.hashicorp.com/transparent-proxy-exclude-inbound-ports'].map(
      (key) => [key, lineBreak],
    ),
  );
  const asHonest = { podUid: honest.metadata.uid, proxyPorts: { inbound: 1, outbound: 1, exposed: [APP_PORT] } };
  const forgeries = {
    'on-host': forgedPod(honest, { spec: { hostNetwork: true } }),
    'on-host-as-another': forgedPod(honest, { spec: { hostNetwork: true }, request: asHonest }),
    'as-another': forgedPod(honest, { request: asHonest }),
    'damaged-settings': forgedPod(honest, { redirection: { excludeInboundPorts: [lineBreak] } }),
    'damaged-request': forgedPod(honest, { request: { nameservers: [lineBreak] } }),
    // Shows that the others fail only for what is wrong with them.
    'well-formed': forgedPod(honest, { annotations: edits }),
  };
  const forged: Record<string, any> = {};
  for (const [forgery, { metadata, ...rest }] of Object.entries(forgeries)) {
    await open.apply({ ...rest, metadata: { ...metadata, name: forgery } });
    forged[forgery] = await eventually(async () => {
      const found = await open.getPod(forgery);
      expect(containerStatus(found, INIT_CONTAINER).state).toHaveProperty('running');
      return found;
    }, PATIENCE);
  }
  // kube-proxy has then written its rules for the Services of this file, and has none to add.
  const elsewhere = () => Promise.all([rulesOf(cluster), rulesOf(cluster, server), rulesOf(cluster, oldServer)]);
  await guarded.kubectl('delete', 'service', name);
  const before = await eventually(async () => {
    const rules = await elsewhere();
    expect(rules[0].join('\n')).not.toMatch(/honest|restarted.*DNAT/);
    return rules;
  }, PATIENCE);
  await cluster.ok('PATCH', `/api/v1/namespaces/${guarded.name}/pods/${name}`, { metadata: { annotations: edits } });

  await restore();
  const refusalOf = (forgery: string) => untilEvent(cluster, forged[forgery], 'RedirectionRefused');
  expect(await refusalOf('on-host')).toContain('it uses hostNetwork');
  expect(await refusalOf('damaged-settings')).toContain('is damaged at excludeInboundPorts.0');
  expect(await refusalOf('damaged-request')).toContain('is damaged at nameservers.0');
  const rulesIn = (forgery: string) => rulesOf(cluster, forged[forgery], INIT_CONTAINER);
  await eventually(
    async () => expect(await rulesIn('well-formed')).toContain('-A OUTPUT -j CONSUL_OUTBOUND'),
    PATIENCE,
  );
  await eventually(async () => expect(await runningApps(honest)).toHaveLength(1), PATIENCE);

  expect(await rulesOf(cluster, honest)).toEqual(before[1].filter((rule) => !rule.includes(`${EXPOSED_PORT}`)));
  for (const forgery of ['as-another', 'damaged-settings', 'damaged-request']) {
    expect(await rulesIn(forgery), forgery).toEqual([]);
  }
  expect(await elsewhere()).toEqual(before);
  expect(await rulesOf(cluster, await untilAgentReady(cluster), 'node-agent')).toEqual([]);
  await Promise.all([guarded.deletePod(honest), ...Object.values(forged).map((each) => open.deletePod(each))]);
});

test('a pod that has its rules cannot ask for others', async ({ expect }) => {
  const loose = { proxyPorts: { inbound: 20000, outbound: 15001, exposed: [APP_PORT] } };
  const { metadata, ...rest } = forgedPod(server);
  await open.apply({ ...rest, metadata: { ...metadata, name: 'asks-twice' } });
  const [asking, first] = await eventually(async () => {
    const found = await open.getPod('asks-twice');
    const rules = await rulesOf(cluster, found, INIT_CONTAINER);
    expect(rules.filter((rule) => rule.startsWith('-A PREROUTING'))).toHaveLength(2);
    return [found, rules] as const;
  }, PATIENCE);
  const ask = (changes: object) => {
    const request = JSON.stringify({ v: 1, podUid: asking.metadata.uid, nameservers: [], ...changes });
    const script = 'sleep 600 | consul-injector-pod request-rules "$0" >/dev/null 2>&1 &';
    return open.kubectl(
      'exec',
      'asks-twice',
      `--container=${INIT_CONTAINER}`,
      '--',
      'sh',
      '-c',
      `exec 2>/dev/null; ${script}`,
      request,
    );
  };
  await ask(loose);
  // A pod's requests are taken in order, so the refusal of a later one shows that the agent has seen this one.
  await ask({});
  await untilEvent(cluster, asking, 'RedirectionRefused');
  expect(await rulesOf(cluster, asking, INIT_CONTAINER)).toEqual(first);
  await open.deletePod(asking);
});

test('turning the agent on, upgrading it and turning it off disturb no running pod', async ({ expect }) => {
  const rules = await rulesOf(cluster, server);
  const agent = await untilAgentReady(cluster);
  await upgradeMesh(cluster, { nodeAgent: { enabled: true, logLevel: 'debug' } });
  const upgraded = await untilAgentReady(cluster, agent);
  expect(await inRelease(cluster, 'logs', upgraded.metadata.name)).not.toContain('redirected traffic');
  await upgradeMesh(cluster);
  await eventually(async () => expect(await agentPods(cluster)).toEqual([]), PATIENCE);

  for (const load of loads) {
    await load.stop();
    console.log(`${load.answeredBy.length} calls answered, ${load.failures.length} failed`);
    expect(load.failures).toEqual([]);
  }
  expect(loads).toHaveLength(2);
  expect(await rulesOf(cluster, server)).toEqual(rules);
  for (const { metadata, status } of [server, client, oldServer, oldClient]) {
    const now = await cluster.ok('GET', `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`);
    const idsIn = (of: any) => [...of.initContainerStatuses, ...of.containerStatuses].map((each) => each.containerID);
    expect(idsIn(now.status)).toEqual(idsIn(status));
  }
  expect((await runDoctor(cluster, 'node-agent')).findings).toMatchObject([
    { severity: 'warning', remedy: expect.stringContaining('The node agent is off') },
  ]);
});

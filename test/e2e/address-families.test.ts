// The test cluster's pods all have both families in `podIPs`. So init and the node agent run here without a kubelet,
// in network namespaces with the addresses that other clusters give.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { type Loopback, POD_ENV, type Redirection } from '../../src/mesh/pods/contract.ts';
import { servePod } from '../../src/node-agent/controller.ts';
import { HostProcesses } from '../../src/node-agent/host-processes.ts';
import { silentLogger } from '../../src/runtime/logger.ts';
import { type Consul, startConsul } from '../support/consul.ts';
import { LAUNCHER, podSandbox } from '../support/pod-sandbox.ts';
import { descendantsOf } from '../support/process-tree.ts';
import { linkedNamespaces, NEIGHBOUR, NETWORKS, POD } from './address-families/linked-namespaces.ts';

const { ipv4, ipv6, linkLocal } = NETWORKS;
const [INBOUND, OUTBOUND, REFUSED] = ['inbound listener', 'outbound listener', 'ECONNREFUSED'];
/** The API server refuses an Event with a longer message. */
const MAX_EVENT_LENGTH = 1024;

let consul: Consul;
beforeAll(async () => {
  consul = await startConsul();
});
afterAll(() => consul?.stop());

/** A folder for PATH in which these programs fail as on a kernel that lacks a module, which ours cannot be made to. */
function withFailing(tools: string[], folder: string) {
  const script = `#!/bin/sh
echo 'Warning: Extension REDIRECT revision 0 not supported, missing kernel module?' >&2
for line in $(seq 30); do echo "line $line: RULE_APPEND failed (No such file or directory): rule in chain" >&2; done
exit 4`;
  mkdirSync(folder);
  for (const program of tools.flatMap((tool) => [`${tool}-nft-restore`, `${tool}-legacy-restore`]))
    writeFileSync(`${folder}/${program}`, script, { mode: 0o755 });
  return folder;
}

interface Layout {
  /** The network of the one address that Kubernetes knows. */
  listed: string;
  unlisted?: string[];
  loopback?: Loopback;
  excluded?: string[];
  failing?: string[];
}

async function startPod(byNodeAgent: boolean, layout: Layout) {
  const { listed, unlisted = [], loopback = '127.0.0.1', excluded = [], failing = [] } = layout;
  const redirection: Redirection = {
    proxyUid: 5995,
    lifecycleUid: 5996,
    lifecycleGid: 5996,
    dns: false,
    excludeInboundPorts: [],
    excludeOutboundPorts: [],
    excludeOutboundCidrs: excluded,
    excludeUids: [],
    byNodeAgent: byNodeAgent || undefined,
  };
  // The stand-in for the proxy's inbound listener is what init waits for.
  const services = [{ name: 'web', shutdownUrl: 'http://127.0.0.1:20000/' }];
  const sandbox = await podSandbox({ consul, config: { loopback, redirection, services } });
  onTestFinished(() => void sandbox.stop());
  symlinkSync('/proc', `${sandbox.root}/proc`);
  const { pod, neighbour } = await linkedNamespaces({
    networks: [listed, ...unlisted],
    loopback,
    consulPort: Number(new URL(consul.url).port),
    folder: sandbox.root,
  });
  await sandbox.register();
  const path = [withFailing(failing, `${sandbox.root}/bin`), dirname(LAUNCHER), process.env.PATH].join(':');
  const podIps = [listed + POD];
  // The proof is for init's user alone. That user may have no way to this checkout, so it keeps root's access to files.
  const capability = '+dac_override';
  const asInit = ['setpriv', '--reuid=5996', `--inh-caps=${capability}`, `--ambient-caps=${capability}`];
  const env = { ...sandbox.initEnv, [POD_ENV.podIps]: podIps.join(), PATH: path };
  await sandbox.startLifecycle(env, pod.enter);
  const init = sandbox.start('init', env, [...pod.enter, ...(byNodeAgent ? asInit : [])]);

  /** Answers init's request once, as the agent does, and gives the messages of its Events. */
  async function runAgent() {
    await init.logged('waiting for the node agent');
    // The agent sees only this pod's processes, and this test's as the node's first.
    const hostProc = `${sandbox.root}/host-proc`;
    mkdirSync(hostProc);
    symlinkSync(`/proc/${process.pid}`, `${hostProc}/1`);
    const pids = descendantsOf(init.child.pid).map(String);
    for (const pid of pids) symlinkSync(`/proc/${pid}`, `${hostProc}/${pid}`);
    const processes = new HostProcesses(hostProc);
    const messages: string[] = [];
    const events = { record: (_pod, _type, _reason, message) => messages.push(message) };
    const context = { processes, path, events, logger: silentLogger } as any;
    const waiting = { ...sandbox.identity, podIps, redirection, loopback };
    await servePod(waiting, pids, context, new AbortController().signal).catch((error) => {
      if (messages.length === 0) throw error;
    });
    return messages;
  }

  return {
    init,
    terminationMessage: sandbox.terminationMessage,
    /** Who answers the neighbour's call to the pod, and the pod's call to the neighbour. */
    whoAnswers: (network: string) => Promise.all([neighbour.call(network + POD), pod.call(network + NEIGHBOUR)]),
    async untilJoined() {
      if (byNodeAgent) expect(await runAgent()).toEqual([]);
      const { status, logs } = await init.done;
      expect(status, logs).toBe(0);
    },
    /** What `kubectl describe` would show of rules that could not be set. */
    async untilFailed() {
      if (byNodeAgent) return (await runAgent()).join();
      expect((await init.done).status).toBe(1);
      return sandbox.terminationMessage();
    },
  };
}

describe.for([
  ['the privileged init', false],
  ['the node agent', true],
] as const)('with %s', ([, byNodeAgent]) => {
  test.for([
    { family: 'IPv4', listed: ipv6, other: ipv4, loopback: '::1' },
    { family: 'IPv6', listed: ipv4, other: ipv6, loopback: '127.0.0.1' },
  ] as const)('an $family address that is not in podIPs is no way round the proxy', async (given) => {
    const { family, listed, other, loopback } = given;
    const pod = await startPod(byNodeAgent, { listed, unlisted: [other], loopback });
    await pod.untilJoined();
    expect(await pod.whoAnswers(listed)).toEqual([INBOUND, OUTBOUND]);
    expect(await pod.whoAnswers(other)).toEqual([INBOUND, REFUSED]);
    expect(pod.terminationMessage()).toMatch(new RegExp(`over ${family} is refused.*\n.*exclude-outbound-cidrs`));
  });

  test('an IPv6 pod keeps its IPv4 egress if that is excluded', async () => {
    const pod = await startPod(byNodeAgent, {
      listed: ipv6,
      unlisted: [ipv4],
      loopback: '::1',
      excluded: ['0.0.0.0/0'],
    });
    await pod.untilJoined();
    expect(await pod.whoAnswers(ipv4)).toEqual([INBOUND, 'neighbour']);
    expect(pod.terminationMessage()).toBeUndefined();
  });

  test("an IPv4 pod's link-local IPv6 address is closed to callers, and its own calls still arrive", async () => {
    const pod = await startPod(byNodeAgent, { listed: ipv4, unlisted: [linkLocal] });
    await pod.untilJoined();
    expect(await pod.whoAnswers(linkLocal)).toEqual([INBOUND, 'neighbour']);
    expect(pod.terminationMessage()).toBeUndefined();
  });

  test('on a node with no ip6tables, a pod whose only IPv6 address is link-local starts', async () => {
    const pod = await startPod(byNodeAgent, { listed: ipv4, unlisted: [linkLocal], failing: ['ip6tables'] });
    await pod.untilJoined();
    expect(await pod.whoAnswers(ipv4)).toEqual([INBOUND, OUTBOUND]);
  });

  test.for([
    { family: 'IPv4', tool: 'iptables' },
    { family: 'IPv6', tool: 'ip6tables' },
  ])('a pod whose $family rules cannot be set is told the modules and their package', async ({ family, tool }) => {
    const pod = await startPod(byNodeAgent, { listed: ipv4, unlisted: [ipv6], failing: [tool] });
    const message = await pod.untilFailed();
    expect(message).toContain(`Cannot redirect ${family} traffic`);
    expect(message).toMatch(/Extension REDIRECT.*nft_compat.*xt_REDIRECT, xt_owner.*xt_CT.*kernel-modules-extra/s);
    if (byNodeAgent) expect(message.length).toBeLessThanOrEqual(MAX_EVENT_LENGTH);
    expect(pod.init.logs()).not.toContain('ready for the proxy');
  });

  test.for([
    { family: 'IPv6', listed: ipv6, unlisted: [ipv4], loopback: '127.0.0.1', dualStack: true },
    { family: 'IPv4', listed: ipv4, loopback: '::1', dualStack: false },
  ] satisfies (Layout & Record<string, unknown>)[])(
    'an $family-only pod whose proxy listens on $loopback is told to set dualStack to $dualStack',
    async ({ family, dualStack, ...layout }) => {
      const pod = await startPod(byNodeAgent, layout);
      expect((await pod.init.done).status).toBe(1);
      expect(pod.terminationMessage()).toMatch(new RegExp(`is ${family} only.*\n.*dualStack .* to ${dualStack}`));
    },
  );
});

test('an IPv6-only pod that excludes ::/0 starts without dualStack, and is still closed to callers', async () => {
  const pod = await startPod(false, { listed: ipv6, excluded: ['::/0'] });
  await pod.untilJoined();
  expect(await pod.whoAnswers(ipv6)).toEqual([INBOUND, 'neighbour']);
});

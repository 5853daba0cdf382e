// A folder stands in for /proc, to show layouts that the end-to-end node lacks. Linked files are one namespace.
import { execFileSync } from 'node:child_process';
import { link, mkdir, mkdtemp, open, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it } from 'vitest';
import { HostProcesses } from '../../../src/node-agent/host-processes.ts';
import { RequestScanner } from '../../../src/node-agent/request-scanner.ts';

const UID = '0c1d2e3f-0000-4000-8000-00000000000a';
const OTHER_UID = '0c1d2e3f-0000-4000-8000-00000000000b';
const pod = { uid: UID, podIps: ['10.244.0.7'] };
const asking = (json: string) =>
  ['/bin/sh', '/usr/local/bin/consul-injector-pod', 'request-rules', json, ''].join('\0');
const routes = (local: string) =>
  `Main:\n  +-- 0.0.0.0/0 3 0 5\n     |-- 10.244.0.1\n        /32 link UNICAST\n     |-- ${local}\n        /32 host LOCAL\n`;

let root: string;
let processes: HostProcesses;

async function addProcess(pid: string, files: Record<string, string> = {}) {
  for (const folder of ['ns', 'net']) await mkdir(join(root, pid, folder), { recursive: true });
  const usual = {
    comm: 'consul-injector\n',
    cmdline: asking(JSON.stringify({ podUid: UID })),
    cgroup: `0::/kubepods/burstable/pod${UID}/abc\n`,
    'ns/net': '',
    'net/fib_trie': routes('10.244.0.7'),
    'net/if_inet6': 'fd000244000000000000000000000007 02 40 00 80     eth0\n',
  };
  for (const [name, text] of Object.entries({ ...usual, ...files })) await writeFile(join(root, pid, name), text);
}

async function opens(pid: string, asPod = pod) {
  const network = await processes.openPodNetwork(pid, asPod);
  await network?.handle.close();
  return network !== undefined;
}

/** Gives the pods that the scan reports. */
async function scan(scanner: RequestScanner) {
  const claimed: string[] = [];
  await scanner.scan((podUid) => claimed.push(podUid));
  return claimed;
}

/** Adds processes of one other pod, which claim to be that pod. */
async function addNeighbours(pids: string[]) {
  for (const pid of pids) {
    await addProcess(pid, { cmdline: asking(JSON.stringify({ podUid: OTHER_UID })) });
    if (pid === pids[0]) continue;
    await rm(join(root, pid, 'ns/net'));
    await link(join(root, pids[0], 'ns/net'), join(root, pid, 'ns/net'));
  }
}

beforeEach(async () => {
  root = await mkdtemp(join(tmpdir(), 'proc-'));
  processes = new HostProcesses(root);
  await addProcess('1', { comm: 'systemd\n' });
});
afterEach(() => rm(root, { recursive: true }));

describe("a process's network namespace", () => {
  it.each([
    ['cgroupfs', `0::/kubepods/burstable/pod${UID}/abc`],
    ['systemd', `0::/../../kubepods-burstable-pod${UID.replaceAll('-', '_')}.slice/cri-containerd-abc.scope`],
    ['a node that is itself a pod', `0::/kubepods/pod${OTHER_UID}/def/kubepods/pod${UID}/abc`],
    ['no cgroups for pods', '4:memory:/k8s.io/abc'],
  ])('is opened under %s', async (_, cgroup) => {
    await addProcess('7', { cgroup });
    expect(await opens('7')).toBe(true);
  });

  it("is not opened if it is the node's, although all else fits", async () => {
    await addProcess('7');
    await rm(join(root, '7/ns/net'));
    await link(join(root, '1/ns/net'), join(root, '7/ns/net'));
    expect(await opens('7')).toBe(false);
  });

  it("is not opened while the node's own is unknown", async () => {
    await addProcess('7');
    await rm(join(root, '1'), { recursive: true });
    await expect(opens('7')).rejects.toThrow('1/ns/net');
  });

  it("is not opened for another pod's process, or one that has ended", async () => {
    await addProcess('7', { cgroup: `0::/kubepods/pod${OTHER_UID}/abc` });
    expect([await opens('7'), await opens('8')]).toEqual([false, false]);
  });

  it.each([
    [['fd00:244::7'], true],
    [['fd00:244::8'], false],
    [['10.244.0.70'], false],
    [['10.244.0.1'], false],
    [[], false],
  ])("must have the pod's address as its own: %j", async (podIps, expected) => {
    await addProcess('7');
    expect(await opens('7', { uid: UID, podIps })).toBe(expected);
  });

  it('comes with the addresses of its interfaces, also on a kernel with IPv6 turned off', async () => {
    const addresses = async () => {
      const network = await processes.openPodNetwork('7', pod);
      await network.handle.close();
      return network.interfaceAddresses;
    };
    await addProcess('7');
    expect(await addresses()).toEqual(['10.244.0.7', 'fd00:0244:0000:0000:0000:0000:0000:0007']);
    await rm(join(root, '7/net/if_inet6'));
    expect(await addresses()).toEqual(['10.244.0.7']);
  });
});

describe('the scan', () => {
  it('reports a request once, passes over what is none, and forgets one that has ended', async () => {
    const scanner = new RequestScanner(processes);
    await addProcess('7');
    await addProcess('8', { cmdline: asking('{"podUid":') });
    await addProcess('9', { cmdline: asking(JSON.stringify({ podUid: UID, padding: 'x'.repeat(100_000) })) });
    await addProcess('10', { cmdline: '/bin/sh\0consul-injector-pod\0idle\0' });
    await mkdir(join(root, '11'));
    expect([await scan(scanner), await scan(scanner)]).toEqual([[UID], []]);
    expect(scanner.pidsClaiming(UID)).toEqual(['7']);
    await rm(join(root, '7'), { recursive: true });
    await scan(scanner);
    expect(scanner.pidsClaiming(UID)).toEqual([]);
  });

  it('remembers no claim that is longer than a UID', async () => {
    await addProcess('7', { cmdline: asking(JSON.stringify({ podUid: 'x'.repeat(60_000) })) });
    expect(await scan(new RequestScanner(processes))).toEqual([]);
  });

  it("does not keep a pod's request behind another pod's many", async () => {
    await addNeighbours(Array.from({ length: 100 }, (_, index) => `${100 + index}`));
    await addProcess('900');
    const claimed = await scan(new RequestScanner(processes));
    expect(claimed).toHaveLength(101);
    expect(claimed.indexOf(UID)).toBeLessThan(50);
  });

  it("finds a request while another pod's command lines cannot be read", async () => {
    // More than Node has threads for files. Reading a pipe hangs until it has a writer.
    const pids = ['2', '3', '4', '5', '6'];
    await addNeighbours(pids);
    const pipes = pids.map((pid) => join(root, pid, 'cmdline'));
    await Promise.all(pipes.map((pipe) => rm(pipe)));
    execFileSync('mkfifo', pipes);
    const scanner = new RequestScanner(processes);
    const hanging = scan(scanner);
    try {
      await addProcess('7');
      expect(await scan(scanner)).toEqual([UID]);
    } finally {
      const writer = await open(pipes[0], 'w');
      await Promise.all(pids.map((pid) => rm(join(root, pid), { recursive: true })));
      await writer.close();
    }
    expect(await hanging).toEqual([]);
  });

  it.each([
    [1, 1],
    [10, 40],
  ])('finds a process that had another name for %i scans within %i more', async (before, within) => {
    const scanner = new RequestScanner(processes);
    await addProcess('7', { comm: 'node\n' });
    for (let scans = 0; scans < before; scans++) expect(await scan(scanner)).toEqual([]);
    await addProcess('7');
    const found = [];
    for (let scans = 0; scans < within; scans++) found.push(...(await scan(scanner)));
    expect(found).toEqual([UID]);
  });
});

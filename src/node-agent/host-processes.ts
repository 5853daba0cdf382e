import { createReadStream, readdirSync, readFileSync, type Stats, statSync } from 'node:fs';
import { type FileHandle, open, stat } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { ADDRESS_FILES, type Family, parseInterfaceAddresses } from '../iptables/address-families.ts';
import { POD_PROGRAM, REQUEST_COMMAND } from '../mesh/pods/contract.ts';
import { isObject } from '../mesh/values/json.ts';
import { isInRange } from '../runtime/ip-range.ts';

/** A process decides how long its own files are. */
const MAX_FILE_BYTES = 64 * 1024;
/** A claimed UID is remembered for each process, so it may be no longer than a real one. */
const UID_LENGTH = 36;
/** The kernel keeps this much of a program's name. */
const PROGRAM_NAME = `${POD_PROGRAM.slice(0, 15)}\n`;
const UNKNOWN_NETWORK = 0;
/** The systemd cgroup driver writes underscores for the dashes. */
const POD_CGROUP = /pod([\da-f]{8}(?:[-_][\da-f]{4}){3}[-_][\da-f]{12})/g;

/** What a process asks for. Only the pod that it claims to be has been looked at. */
export interface Claim {
  podUid: string;
  request: unknown;
}

/** A pod's network namespace, held open. */
export interface OpenNetwork {
  handle: FileHandle;
  interfaceAddresses: string[];
}

const isSameFile = (a: Stats, b: Stats): boolean => a.dev === b.dev && a.ino === b.ino;

/** A process may end between any two reads. */
function unlessGone(error: unknown): undefined {
  if (['ENOENT', 'ESRCH'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
  throw error;
}

/** The node's processes, as its /proc shows them. Nothing is read from a pod's own file systems. */
export class HostProcesses {
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  pids(): string[] {
    return readdirSync(this.#root).filter((name) => /^\d+$/.test(name));
  }

  /**
   * A number for the network namespace of a process that has our program's name, and undefined for any other. It comes
   * before `claimOf`: reading the command line of a process that hangs in the kernel can hang too.
   */
  networkOfCandidate(pid: string): number | undefined {
    try {
      if (readFileSync(`${this.#root}/${pid}/comm`, 'utf8') !== PROGRAM_NAME) return undefined;
    } catch {
      return undefined;
    }
    try {
      return statSync(`${this.#root}/${pid}/ns/net`).ino;
    } catch {
      // Its request is still read, so that a lack of rights is reported on the pod.
      return UNKNOWN_NETWORK;
    }
  }

  /** What the process asks for. Undefined for any process but the one by which an init asks for rules. */
  async claimOf(pid: string): Promise<Claim | undefined> {
    try {
      const [, , command, json = ''] = (await this.#read(pid, 'cmdline')).split('\0');
      const request: unknown = command === REQUEST_COMMAND && JSON.parse(json);
      const podUid = isObject(request) && request.podUid;
      return typeof podUid === 'string' && podUid.length <= UID_LENGTH ? { podUid, request } : undefined;
    } catch {
      // It has ended, or is none of ours. One process must not keep the others from being looked at.
      return undefined;
    }
  }

  /** The node's own network namespace, which is that of its first process. */
  nodeNetwork(): Promise<Stats> {
    return stat(`${this.#root}/1/ns/net`);
  }

  /**
   * Opens the process's network namespace, if that is this pod's and not the node's. The handle then stands for the
   * namespace whatever becomes of the process, whose id may be given to another.
   */
  async openPodNetwork(pid: string, pod: { uid: string; podIps: string[] }): Promise<OpenNetwork | undefined> {
    const path = `${this.#root}/${pid}/ns/net`;
    const nodeNetwork = await this.nodeNetwork();
    const handle = await open(path).catch(unlessGone);
    if (!handle) return undefined;
    let network: OpenNetwork | undefined;
    try {
      const opened = await handle.stat();
      if (isSameFile(opened, nodeNetwork) || !(await this.#mayBeIn(pid, pod.uid))) return undefined;
      const interfaceAddresses = await this.#interfaceAddresses(pid);
      const [primary = ''] = pod.podIps;
      const belongsToPod =
        interfaceAddresses.some((address) => isInRange(address, primary)) &&
        // Otherwise the addresses were those of another namespace than the one that is open.
        isSameFile(opened, await stat(path));
      if (belongsToPod) network = { handle, interfaceAddresses };
    } catch (error) {
      unlessGone(error);
    } finally {
      if (!network) await handle.close();
    }
    return network;
  }

  /** A process cannot leave its cgroup. With the kubelet's cgroupsPerQOS off, that names no pod. */
  async #mayBeIn(pid: string, podUid: string): Promise<boolean> {
    const named = [...(await this.#read(pid, 'cgroup')).matchAll(POD_CGROUP)];
    return named.length === 0 || named.some(([, uid]) => uid?.replaceAll('_', '-') === podUid);
  }

  async #interfaceAddresses(pid: string): Promise<string[]> {
    // A kernel with IPv6 turned off has no file for it.
    const read = async (family: Family): Promise<string> =>
      (await this.#read(pid, ADDRESS_FILES[family]).catch(unlessGone)) ?? '';
    return parseInterfaceAddresses({ 4: await read(4), 6: await read(6) });
  }

  #read(pid: string, file: string): Promise<string> {
    return text(createReadStream(`${this.#root}/${pid}/${file}`, { end: MAX_FILE_BYTES, highWaterMark: 4096 }));
  }
}

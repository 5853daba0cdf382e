import { chmodSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { DATA_DIR, POD_FILES } from '../../mesh/pods/contract.ts';

/** Put before every path, so that tests can run the programs outside a container. */
export const ROOT_ENV = 'CONSUL_INJECTOR_POD_ROOT';

const STATE_DIR = dirname(POD_FILES.token(0));
const RUN_DIR = dirname(POD_FILES.builtinMayStart);

/** Files that only our own programs read. */
export const OWN_FILES = {
  initState: `${STATE_DIR}/membership.json`,
  relayKey: `${STATE_DIR}/relay-key.pem`,
  /** Exists from before a token is replaced until its proxy has been restarted with the new one. */
  restartOwed: (index: number): string => `${STATE_DIR}/restart-owed-${index}`,
  /** Envoy listens here, for the preStop hook. */
  drainSocket: (index: number): string => `${STATE_DIR}/drain-${index}.sock`,
  /** The launcher empties this folder when the lifecycle container starts. */
  run: RUN_DIR,
  /** The resident process's id, once it handles the hook's signal. */
  pid: `${RUN_DIR}/pid`,
  hookRequestPrefix: `${RUN_DIR}/hook-`,
  joinReport: `${RUN_DIR}/join.json`,
  /** Init changes this file to have the resident process check the pod's tokens. */
  tokenDoubted: `${RUN_DIR}/token-doubted`,
  iptablesLock: `${STATE_DIR}/xtables.lock`,
  /** The launcher creates this file when the preStop hook begins. */
  leaving: `${DATA_DIR}/leaving`,
  terminationLog: '/dev/termination-log',
} as const;

/**
 * The volume that the injected containers share. They run as different users, and root among them cannot override
 * permissions, so modes are set explicitly.
 */
export class PodVolume {
  readonly #root: string;

  constructor(root = '') {
    this.#root = root;
  }

  path(file: string): string {
    return this.#root + file;
  }

  /** The launcher may have made the folder, and then only its user can change the mode. */
  prepare(): void {
    if (mkdirSync(this.path(STATE_DIR), { recursive: true })) chmodSync(this.path(STATE_DIR), 0o777);
  }

  has(file: string): boolean {
    return existsSync(this.path(file));
  }

  read(file: string): string | undefined {
    try {
      return readFileSync(this.path(file), 'utf8');
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
      throw error;
    }
  }

  /** Writes a file atomically: readers see the old content or the new. */
  write(file: string, content: string, mode = 0o644): void {
    const aside = this.path(`${file}.${Math.random().toString(36).slice(2)}`);
    writeFileSync(aside, content, { flag: 'wx', mode });
    chmodSync(aside, mode);
    renameSync(aside, this.path(file));
  }

  /** Sets the text that `kubectl describe` shows for the container. The kubelet mounts the file, so it is written in place. */
  setTerminationMessage(cause: string, remedy: string): void {
    writeFileSync(this.path(OWN_FILES.terminationLog), `${cause}\n${remedy}\n`);
  }

  remove(file: string): void {
    rmSync(this.path(file), { force: true });
  }
}

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { eventually } from '../../support/eventually.ts';
import { FIRST_NODE, type NodeAddresses } from './addresses.ts';
import { writeClusterFiles } from './cluster-files.ts';

const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));

/**
 * Starts an empty cluster of one node. Kubernetes takes a node as lost once it has been silent for `nodeGracePeriod`.
 * That is long by default, because a starved kubelet is late, not lost.
 */
export async function startCluster({ nodeGracePeriod = '10m' } = {}) {
  const folder = await mkdtemp(join(tmpdir(), 'consul-injector-e2e-'));
  await writeClusterFiles(folder);
  return { folder, ...(await startNode(folder, FIRST_NODE, { nodeGracePeriod })) };
}

interface NodeOptions {
  nodeGracePeriod?: string;
  /** Runs once the node has its namespaces. */
  connect?: () => Promise<unknown>;
}

/** Runs the node whose files are in `folder`. It lasts until `stop` or until this process ends, however that happens. */
export async function startNode(folder: string, node: NodeAddresses, { nodeGracePeriod = '', connect }: NodeOptions) {
  const supervisor = [process.execPath, '--import=tsx', beside('supervisor.ts'), folder, node.name, nodeGracePeriod];
  // Detached, so that Ctrl-C does not interrupt its clean-up. The end of its input is its signal to stop.
  const child = spawn('bash', [beside('isolate.sh'), folder, node.name, node.ip, ...supervisor], {
    cwd: beside('.'),
    detached: true,
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  child.stderr.pipe(process.stderr, { end: false });
  const ended = once(child, 'exit');
  const stop = async () => {
    child.stdin.end();
    await ended;
  };
  async function untilWritten(file: string) {
    await eventually(
      () => {
        if (child.exitCode === null && !existsSync(join(folder, file))) throw new Error(`${node.name} did not start`);
      },
      { timeout: 240_000 },
    );
    if (child.exitCode !== null) throw new Error(`${node.name} ended as it started, for the reason printed above.`);
  }
  try {
    await untilWritten('containerd.log');
    await connect?.();
    await untilWritten('started');
  } catch (error) {
    await stop();
    throw error;
  }
  return { stop };
}

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { eventually } from '../../support/eventually.ts';
import { NODE_IP } from './addresses.ts';
import { writeClusterFiles } from './cluster-files.ts';

const beside = (name: string) => fileURLToPath(new URL(name, import.meta.url));

/** Starts an empty cluster. It lasts until `stop` or until this process ends, however that happens. */
export async function startCluster() {
  const folder = await mkdtemp(join(tmpdir(), 'consul-injector-e2e-'));
  await writeClusterFiles(folder);
  const supervisor = [process.execPath, '--import=tsx', beside('supervisor.ts'), folder];
  // Detached, so that Ctrl-C does not interrupt its clean-up. The end of its input is its signal to stop.
  const child = spawn('bash', [beside('isolate.sh'), folder, NODE_IP, ...supervisor], {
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
  try {
    await eventually(
      () => {
        if (child.exitCode === null && !existsSync(join(folder, 'started')))
          throw new Error('the cluster did not start');
      },
      { timeout: 240_000 },
    );
    if (child.exitCode !== null) throw new Error('The cluster ended as it started, for the reason printed above.');
  } catch (error) {
    await stop();
    throw error;
  }
  return { folder, stop };
}

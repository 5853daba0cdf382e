import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { Figure } from './case.ts';

/** Runs a script in a network namespace of its own, where it may set addresses and rules. That needs root. */
export async function inOwnNetwork(script: URL): Promise<Figure[]> {
  const command = ['ip link set lo up && exec "$@"', 'sh', process.execPath, '--import=tsx', fileURLToPath(script)];
  const child = spawn('unshare', ['--net', 'sh', '-c', ...command], { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] });
  let figures: Figure[] | undefined;
  child.on('message', (message: Figure[]) => (figures = message));
  await once(child, 'close');
  if (!figures) throw new Error(`${script} gave no figures`);
  return figures;
}

/** How that script ends. */
export function report(figures: Figure[]) {
  process.send(figures, () => process.exit(0));
}

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { eventually } from '../../support/eventually.ts';

/** Runs a command line that ends in `app load URL`, and resolves once its first call has an outcome. */
export async function startLoad([program, ...args]: string[]) {
  const child = spawn(program, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const closed = once(child, 'close');
  const answeredBy: string[] = [];
  const failures: string[] = [];
  createInterface({ input: child.stdout }).on('line', (line) => {
    const { at, pod, error } = JSON.parse(line);
    if (error === undefined) answeredBy.push(pod);
    else failures.push(`${at} ${error}`);
  });
  await eventually(() => {
    if (answeredBy.length + failures.length === 0) throw new Error('the load did not start');
  });
  return {
    /** The pod that answered each call so far. */
    answeredBy,
    failures,
    /** Waits for the calls under way. It fails if the load had already ended, as that would hide failures. */
    async stop() {
      if (child.exitCode !== null) throw new Error(`the load ended early, with status ${child.exitCode}`);
      child.stdin.end();
      await closed;
    },
  };
}

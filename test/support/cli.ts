import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { eventually } from './eventually.ts';

export const CLI = fileURLToPath(new URL('../../dist/consul-injector.js', import.meta.url));

interface CliOptions {
  env?: Record<string, string>;
  input?: string | Buffer;
  cwd?: string;
  /** Another build of the command, such as an earlier release's. */
  program?: string;
}

/** Starts the built command with no inherited settings, so a developer's own cluster and Consul are never reached. */
export function startCli(args: string[], { env, input, cwd, program = CLI }: CliOptions = {}) {
  const child = spawn(process.execPath, [program, ...args], {
    cwd,
    env: { PATH: process.env.PATH, HOME: '/nonexistent', ...env },
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  child.stdin.on('error', () => {}).end(input);
  const done = once(child, 'close').then(([status]) => ({ status: status as number | null, ...output }));
  const stop = (signal: NodeJS.Signals = 'SIGTERM') => {
    child.kill(signal);
    return done;
  };
  return { child, output, done, stop };
}

export const runCli = (args: string[], options?: CliOptions) => startCli(args, options).done;

/** Starts `serve` on free loopback ports and waits until it listens. `logs()` gives its structured log so far. */
export async function startServe(args: string[] = [], options?: CliOptions) {
  const serve = startCli(['serve', '--listen=127.0.0.1:0', '--ops-listen=127.0.0.1:0', ...args], options);
  const logs = () =>
    serve.output.stdout
      .split('\n')
      .slice(0, -1)
      .filter((line) => line.startsWith('{'))
      .map((line) => JSON.parse(line));
  const listening = await Promise.race([
    eventually(() => {
      const line = logs().find(({ msg }) => msg === 'listening');
      if (!line && serve.child.exitCode === null) throw new Error(`serve is not listening: ${serve.output.stdout}`);
      return line;
    }),
    serve.done.then(() => undefined),
  ]);
  if (!listening) throw new Error(`serve ended: ${(await serve.done).stderr}`);
  return { ...serve, logs, url: listening.webhook as string, opsUrl: listening.ops as string };
}

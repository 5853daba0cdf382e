import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { eventually } from './eventually.ts';

/** The shell's input closes however the test process ends, even by SIGKILL. */
const WATCHDOG = 'trap "" INT; read -r _; kill -9 "$1"';
const START_TIMEOUT_MS = 150_000;

export type Daemon = ReturnType<typeof startDaemon>;

class PortTaken extends Error {}

/** Runs a server that cannot outlive this process. It inherits no settings from the environment. */
export function startDaemon(program: string, args: string[], env: Record<string, string> = {}) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
  const watchdog = spawn('sh', ['-c', WATCHDOG, 'sh', String(child.pid)], { stdio: ['pipe', 'ignore', 'ignore'] });
  let log = '';
  let running = true;
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (log += text));
  child.on('error', (error) => (log += error.message));
  const ended = new Promise<void>((resolve) =>
    child.on('close', () => {
      running = false;
      watchdog.kill('SIGKILL');
      resolve();
    }),
  );
  return {
    child,
    logs: () => log,
    /** Repeats `check` until it passes, and fails with the server's log if that ends first. */
    async until(check: () => unknown) {
      const failure = await eventually(async () => running && (await check()), { timeout: START_TIMEOUT_MS }).then(
        () => (running ? undefined : 'it ended'),
        (error) => error.message,
      );
      if (failure === undefined) return;
      const Failure = log.includes('address already in use') ? PortTaken : Error;
      throw new Failure(`${program} did not start: ${failure}\n${log.slice(-4000)}`);
    },
    async stop(signal: NodeJS.Signals = 'SIGKILL') {
      child.kill(signal);
      await ended;
    },
  };
}

const handedOut = new Set<number>();

/** A free port below the range that the kernel hands out, so that it is still free when its server restarts. */
export async function freePort() {
  for (;;) {
    const port = randomInt(22_000, 30_000);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    const probe = createServer();
    const free = await new Promise((resolve) =>
      probe.once('error', () => resolve(false)).listen(port, '127.0.0.1', () => probe.close(() => resolve(true))),
    );
    if (free) return port;
  }
}

/** Runs `start` again when another process took one of its ports first. */
export async function retryOnTakenPort<T>(start: () => Promise<T>) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start();
    } catch (error) {
      if (!(error instanceof PortTaken) || attempt === 5) throw error;
    }
  }
}

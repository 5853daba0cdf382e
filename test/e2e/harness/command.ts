import { execFile } from 'node:child_process';

export interface CommandOptions {
  input?: string;
  env?: NodeJS.ProcessEnv;
}

/** Gives the command's output. If it fails, the error holds the end of all that it printed. */
export function run([program, ...args]: string[], { input, env }: CommandOptions = {}) {
  return new Promise<string>((resolve, reject) => {
    const child = execFile(program, args, { env, maxBuffer: 2 ** 28 }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const output = `${stdout.slice(-4000)}${stderr.slice(-4000)}`;
      reject(new Error(`${[program, ...args].join(' ')} failed (${error.code ?? error.signal}):\n${output}`));
    });
    child.stdin?.on('error', () => {}).end(input);
  });
}

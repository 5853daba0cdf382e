import type { Command, Terminal } from '../../src/cli/command.ts';
import { runProgram } from '../../src/cli/program.ts';

/** As `runCli`, less the second of CPU that a new process costs. For a test that runs one command many times. */
export async function runInProcess(command: Command, args: string[], env: Record<string, string> = {}) {
  const output = { stdout: '', stderr: '' };
  const ended = new AbortController();
  const terminal = {
    env,
    stdout: { write: (text: string) => (output.stdout += text) },
    stderr: { write: (text: string) => (output.stderr += text) },
    signal: ended.signal,
  };
  const status = await runProgram([command], [command.name, ...args], terminal as unknown as Terminal);
  ended.abort();
  return { status, ...output };
}

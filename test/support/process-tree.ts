import { readdirSync, readFileSync } from 'node:fs';

function statOf(pid: number) {
  try {
    const [, command, state, parent] = /\((.*)\) (\S) (\d+)/.exec(readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? [];
    return state === 'Z' ? undefined : { command, parent: Number(parent) };
  } catch {
    return undefined;
  }
}

/** Undefined once the process has ended. Linux only. */
export const commandOf = (pid: number) => statOf(pid)?.command;

export function descendantsOf(ancestor: number) {
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger);
  const parents = new Map(pids.map((pid) => [pid, statOf(pid)?.parent]));
  const under = (parent: number): number[] =>
    pids.filter((pid) => parents.get(pid) === parent).flatMap((pid) => [pid, ...under(pid)]);
  return under(ancestor);
}

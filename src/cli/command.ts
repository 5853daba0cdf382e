import type { GivenFlags } from '../kube/published-settings.ts';

/** One flag. Its key in a table names it: `opsListen` is `--ops-listen` and `CONSUL_INJECTOR_OPS_LISTEN`. */
export interface Flag<T> {
  /** What stands for the value in help, such as `HOST:PORT`. A switch has none. */
  placeholder?: string;
  description: string;
  /** The default, as a user would type it. */
  shownDefault?: string;
  /** Another program's variable, read when neither the flag nor its own variable is set. */
  envAlias?: string;
  /** May be given several times; its variable then holds a comma-separated list. */
  repeatable?: boolean;
  /** From what was given (nothing, if unset) to the value. Throws `InvalidValue`. */
  read(given: string[]): T;
}

export type Flags = Record<string, Flag<unknown>>;
export type FlagValues<F extends Flags> = { [K in keyof F]: ReturnType<F[K]['read']> };

/** All that a command may touch of its process. */
export interface Terminal {
  env: NodeJS.ProcessEnv;
  stdin: NodeJS.ReadStream;
  stdout: NodeJS.WriteStream;
  stderr: NodeJS.WriteStream;
  /** Aborts on SIGTERM or SIGINT. */
  signal: AbortSignal;
}

export type ExitStatus = 0 | 1;

export interface Command<F extends Flags = Flags> {
  name: string;
  summary: string;
  /** Such as `[FILE...]`. */
  operands?: string;
  flags: F;
  /** What it throws is printed as one line: a `UsageError` exits with 2, all else with 1. */
  run(flags: FlagValues<F>, terminal: Terminal, operands: string[], given: GivenFlags): Promise<ExitStatus>;
}

export function defineCommand<F extends Flags>(command: Command<F>): Command<F> {
  return command;
}

import { CommanderError, Option, Command as Program } from 'commander';
import type { GivenFlags } from '../kube/published-settings.ts';
import { InvalidValue, messageOf, UsageError } from '../runtime/errors.ts';
import { VERSION } from '../runtime/version.ts';
import type { Command, Flag, Terminal } from './command.ts';
import { flagName, givenInEnv, readSetting } from './flags/flag.ts';

/** kubectl's short flags, in every command that has the long one. */
export const SHORT_FLAGS: Record<string, string> = {
  namespace: '-n',
  allNamespaces: '-A',
  output: '-o',
  selector: '-l',
  watch: '-w',
};

function toOption(key: string, flag: Flag<unknown>): Option {
  const short = SHORT_FLAGS[key];
  const names = short ? `${short}, ${flagName(key)}` : flagName(key);
  const usage = flag.placeholder ? `${names} <${flag.placeholder}>` : names;
  const option = new Option(usage, flag.description + (flag.shownDefault ? ` (default: ${flag.shownDefault})` : ''));
  // A switch comes with no text. kubectl also takes `-o=json`, of which commander keeps the `=`.
  const collect = (text = 'true', earlier: string[] = []): string[] => [
    ...earlier,
    short ? text.replace(/^=/, '') : text,
  ];
  return option.argParser(collect);
}

function accepts(flag: Flag<unknown> | undefined, given: string[]): boolean {
  try {
    flag?.read(given);
    return flag !== undefined;
  } catch (error) {
    if (error instanceof InvalidValue) return false;
    throw error;
  }
}

/** Commands share a flag's variable, so a value that only another command takes is meant for that one, and is ignored. */
function meantInEnv(
  key: string,
  flag: Flag<unknown>,
  commands: Command[],
  env: Terminal['env'],
): [string[], source: string] {
  const [given, variable] = givenInEnv(key, flag, env);
  const isForAnother = variable && !accepts(flag, given) && commands.some(({ flags }) => accepts(flags[key], given));
  return [isForAnother ? [] : given, variable ?? flagName(key)];
}

/** Runs the command that `args` names, and gives the exit status. */
export async function runProgram(commands: Command[], args: string[], terminal: Terminal): Promise<number> {
  const complain = (text: string): void => {
    terminal.stderr.write(`consul-injector: ${text.replace(/^error: /, '').trim()}\n`);
  };
  const program = new Program('consul-injector')
    .description('A Consul service-mesh injector for Kubernetes.')
    .version(VERSION)
    .addHelpText('afterAll', '\nEvery flag has an environment twin: --ops-listen is CONSUL_INJECTOR_OPS_LISTEN.')
    .configureOutput({ outputError: (text) => complain(text.replace(/\n(?=.)/g, ' ')) })
    .exitOverride();
  let status = 0;
  for (const command of commands) {
    const sub = program.command(command.name).description(command.summary);
    if (command.operands) sub.arguments(command.operands);
    const flags = Object.entries(command.flags);
    for (const [key, flag] of flags) sub.addOption(toOption(key, flag));
    sub.action(async () => {
      const given: GivenFlags = {};
      const values = flags.map(([key, flag]) => {
        const typed: string[] | undefined = sub.getOptionValue(key);
        const [texts, source] = typed ? [typed, flagName(key)] : meantInEnv(key, flag, commands, terminal.env);
        if (texts.length > 0) given[key] = texts;
        return [key, readSetting(source, () => flag.read(texts))];
      });
      status = await command.run(Object.fromEntries(values), terminal, sub.args, given);
    });
  }
  try {
    await program.parseAsync(args, { from: 'user' });
    return status;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
    complain(messageOf(error));
    return error instanceof UsageError ? 2 : 1;
  }
}

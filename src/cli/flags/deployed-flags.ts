import type { V1Container } from '@kubernetes/client-node';
import type { GivenFlags } from '../../kube/published-settings.ts';
import { InvalidValue } from '../../runtime/errors.ts';
import type { Flag, Flags, FlagValues } from '../command.ts';
import { flagName, givenInEnv } from './flag.ts';

export type Overrides<F extends Flags> = { [K in keyof F]: Flag<string[]> };

/** Copies of these flags that validate but return the raw text, so an omitted one can take the Deployment's value. */
export function overriding<F extends Flags>(flags: F): Overrides<F> {
  const entries = Object.entries(flags).map(([key, flag]) => {
    const read = (given: string[]): string[] => {
      flag.read(given);
      return given;
    };
    return [key, { ...flag, shownDefault: "the injector's", read }];
  });
  return Object.fromEntries(entries) as Overrides<F>;
}

/** What a container's arguments or variables give for a flag, as the kubelet passes it on. */
function givenIn({ args = [], env = [] }: V1Container, key: string, flag: Flag<unknown>): string[] {
  const name = flagName(key);
  const typed = args.flatMap((arg, position) => {
    if (arg === name) return flag.placeholder ? (args[position + 1] ?? []) : 'true';
    return arg.startsWith(`${name}=`) ? arg.slice(name.length + 1) : [];
  });
  const [inherited] = givenInEnv(key, flag, Object.fromEntries(env.map((entry) => [entry.name, entry.value])));
  return (typed.length > 0 ? typed : inherited).map((text) => text.replaceAll('$$', '$'));
}

/** The flag values that a container runs with, or that `serve` has published, unless `overrides` has others. With neither, the defaults. */
export function deployedFlags<F extends Flags>(
  flags: F,
  source: V1Container | { published: GivenFlags } | undefined,
  overrides: Partial<Record<keyof F, string[]>> = {},
): FlagValues<F> {
  const values = Object.entries(flags).map(([key, flag]) => {
    const own = overrides[key] ?? [];
    try {
      if (own.length > 0 || !source) return [key, flag.read(own)];
      return [key, flag.read('published' in source ? (source.published[key] ?? []) : givenIn(source, key, flag))];
    } catch (error) {
      if (error instanceof InvalidValue) throw new Error(`the injector's ${flagName(key)}: ${error.message}`);
      throw error;
    }
  });
  return Object.fromEntries(values) as FlagValues<F>;
}

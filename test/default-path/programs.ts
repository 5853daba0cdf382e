import { join } from 'node:path';
import { consulVersion } from '../support/consul.ts';
import { CACHE_DIR, candidatesFor } from '../support/programs.ts';

/** Apart from the programs that the tests install, since those include an old Consul. */
export const DEFAULT_PATH_DIR = join(CACHE_DIR, 'default-path');
const CURRENT_CONSUL = [1, 21] as const;

const PROGRAMS = [
  {
    variable: 'CONSUL_BIN',
    name: 'consul',
    description: `Consul ${CURRENT_CONSUL.join('.')} or later`,
    fits: async (path: string) => (await consulVersion(path)).atLeast(...CURRENT_CONSUL),
  },
  { variable: 'DATAPLANE_BIN', name: 'consul-dataplane' },
  { variable: 'ENVOY_BIN', name: 'envoy' },
];

/** Looks for each program in its variable, or else on PATH and in the tests' cache. */
export async function findDefaultPathPrograms() {
  const variables: Record<string, string> = {};
  const missing: string[] = [];
  for (const { variable, name, description = name, fits = async () => true } of PROGRAMS) {
    const named = process.env[variable];
    for (const path of named ? [named] : candidatesFor(name, DEFAULT_PATH_DIR)) {
      if (!variables[variable] && (await fits(path))) variables[variable] = path;
    }
    if (!variables[variable]) missing.push(description);
  }
  return { variables, missing };
}

import { CONFIG_KINDS } from '../../../src/mesh/config-entries/kinds.ts';
import { storedRoutes } from '../harness/stored-routes.ts';
import type { Run } from './run.ts';

export const NOTHING = {
  instances: [],
  checks: [],
  tokens: [],
  roles: [],
  addressEntries: [],
  entries: [],
  routes: [],
};

/** All that the mesh keeps of the run, found by any mention of its suffix, not by the keys that the product reads. */
export async function keptOfRun({ cluster, consul, namespace }: Run): Promise<Record<keyof typeof NOTHING, string[]>> {
  const ofRun = (found: any[]) => found.filter((each) => JSON.stringify(each).includes(namespace.unique('')));
  const get = (path: string) => consul.ok('GET', `/v1/${path}`);
  const instances = ofRun(await consul.instances()).map(({ ID }): string => ID);
  const entries = await Promise.all(CONFIG_KINDS.map(({ consulKind }) => get(`config/${consulKind}`)));
  return {
    instances,
    checks: ofRun(await get('health/state/any')).map(({ CheckID }) => CheckID),
    tokens: ofRun(await get('acl/tokens')).map(({ Description }) => Description),
    roles: ofRun(await get('acl/roles')).map(({ Name }) => Name),
    addressEntries: instances.filter((id) => id.includes('-address-')),
    entries: ofRun(entries.flat()).map(({ Kind, Name }) => `${Kind} ${Name}`),
    routes: ofRun(await storedRoutes(cluster)).map(({ name }) => name),
  };
}

/** Deletes the callers, and once they have ended, all that they called. */
export async function deleteWorkloads({ namespace, log }: Run) {
  await namespace.kubectl('delete', 'deployment', namespace.unique('caller'));
  await log.untilEnded();
  await namespace.kubectl('delete', 'services,consul,deployments,serviceaccounts', '--all');
}

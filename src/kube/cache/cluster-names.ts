import type { ClusterNames } from '../../mesh/config-entries/mentions.ts';
import { splitName } from '../../mesh/namespaces/names.ts';
import type { ConfigResources } from './config-resources.ts';
import type { MeshView } from './mesh-view.ts';

/**
 * The names that this cluster has. A name with no pods counts while its account or Service exists, as a CronJob's does
 * between runs.
 */
export function clusterNames(
  { index, holders }: Pick<MeshView, 'index' | 'holders'>,
  resources: ConfigResources,
): ClusterNames {
  return {
    has(name) {
      const split = splitName(name);
      if (index.membersNamed(name).length > 0 || index.storedRoute(name)?.owner) return true;
      return split !== undefined && holders.of(split.name, split).length > 0;
    },
    all: () => [...index.names(), ...[...index.storedRoutes()].flatMap(({ name, owner }) => (owner ? name : []))],
    resourceAt: (key) => resources.naming(key).find(({ isDeleting }) => !isDeleting),
  };
}

import type { V1Container, V1Pod } from '@kubernetes/client-node';
import type { Pod } from './pod-shape.ts';

/**
 * A copy whose `metadata` and `spec` may be assigned to. All beneath them is shared with the original and must be
 * replaced, never changed: the patch is found by skipping whatever the two still share. `undefined` removes a field.
 */
export function draftOf(pod: V1Pod): Pod {
  return { ...pod, metadata: { ...pod.metadata }, spec: { containers: [], ...pod.spec } };
}

export function allContainers({ spec }: Pod): V1Container[] {
  return spec.initContainers ? [...spec.initContainers, ...spec.containers] : spec.containers;
}

export function mapContainers({ spec }: Pod, change: (container: V1Container) => V1Container): void {
  spec.containers &&= spec.containers.map(change);
  spec.initContainers &&= spec.initContainers.map(change);
}

/** The list less some items, or undefined if they were all that it had. */
export function without<T>(list: T[] | undefined, isOurs: (item: T) => boolean): T[] | undefined {
  if (!list?.some(isOurs)) return list;
  const rest = list.filter((item) => !isOurs(item));
  return rest.length > 0 ? rest : undefined;
}

/** The map, or undefined if it holds nothing. */
export function unlessEmpty<T extends object>(map: T): T | undefined {
  return Object.values(map).some((value) => value !== undefined) ? map : undefined;
}

export function unlessNone<T>(list: T[]): T[] | undefined {
  return list.length > 0 ? list : undefined;
}

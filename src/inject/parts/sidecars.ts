import type { V1Container } from '@kubernetes/client-node';
import type { Undo } from '../../mesh/record.ts';
import { sidecarSet } from '../containers/sidecar-set.ts';
import { without } from '../draft.ts';
import type { Pod } from '../pod-shape.ts';
import type { Part } from './part.ts';

type Named = { name: string };

/** Those that were not there at first keep their places. */
function inFirstOrder(containers: V1Container[], order: string[]): V1Container[] {
  const rank = new Map(order.map((name, index) => [name, index]));
  const sorted = containers
    .filter(({ name }) => rank.has(name))
    .sort((a, b) => (rank.get(b.name) ?? 0) - (rank.get(a.name) ?? 0));
  return containers.map((container) => (rank.has(container.name) ? (sorted.pop() ?? container) : container));
}

/** Our containers and volumes, and the Secrets that pull their images. */
export const sidecars: Part = {
  add({ spec }, plan, undo) {
    const theirs = spec.initContainers ?? [];
    const ahead = theirs.filter(({ name }) => plan.ahead.has(name));
    const { containers, volumes, containerSums, volumeSums } = sidecarSet(plan);
    spec.initContainers = [...ahead, ...containers, ...theirs.filter(({ name }) => !plan.ahead.has(name))];
    undo.containers = containerSums;
    const named = ahead.map(({ name }) => name).filter((name) => plan.options.initBefore?.includes(name));
    if (named.length > 0) undo.reordered = { ahead: named, was: theirs.map(({ name }) => name) };

    spec.volumes = [...(spec.volumes ?? []), ...volumes];
    undo.volumes = volumeSums;

    const secrets = plan.settings.imagePullSecrets.filter(
      (name) => !spec.imagePullSecrets?.some((own) => own.name === name),
    );
    if (secrets.length === 0) return;
    spec.imagePullSecrets = [...(spec.imagePullSecrets ?? []), ...secrets.map((name) => ({ name }))];
    undo.pullSecrets = secrets;
  },

  remove({ spec }, { containers, volumes, pullSecrets, reordered }) {
    spec.initContainers = without(spec.initContainers, ({ name }) => Object.hasOwn(containers, name));
    if (reordered) spec.initContainers &&= inFirstOrder(spec.initContainers, reordered.was);
    spec.volumes = without(spec.volumes, ({ name }) => Object.hasOwn(volumes, name));
    spec.imagePullSecrets = without(spec.imagePullSecrets, ({ name }) => pullSecrets?.includes(name ?? '') ?? false);
  },
};

/** The init containers that stand before ours although we did not move them there. */
export function placedAhead({ spec }: Pod, { containers, reordered }: Undo): string[] {
  const names = (spec.initContainers ?? []).map(({ name }) => name);
  const first = names.findIndex((name) => Object.hasOwn(containers, name));
  return names.slice(0, Math.max(first, 0)).filter((name) => !reordered?.ahead.includes(name));
}

function keep<T extends Named>(
  wanted: T[],
  present: T[] | undefined,
  now: Record<string, number>,
  before: Record<string, number>,
): T[] {
  return wanted.map((item) => {
    const isSame = Object.hasOwn(now, item.name) && now[item.name] === before[item.name];
    return (isSame && present?.find(({ name }) => name === item.name)) || item;
  });
}

/**
 * Where a second pass would add just what the first did, the pod's own copy stays. The API server has filled in its
 * defaults there, and another webhook may have changed it on purpose, say to pull from a mirror.
 */
export function keepUnchanged({ spec }: Pod, undo: Undo, injected: Pod, earlier: Undo): void {
  spec.initContainers &&= keep(spec.initContainers, injected.spec.initContainers, undo.containers, earlier.containers);
  spec.volumes &&= keep(spec.volumes, injected.spec.volumes, undo.volumes, earlier.volumes);
}

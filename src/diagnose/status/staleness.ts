import { isDeepStrictEqual } from 'node:util';
import type { V1Pod } from '@kubernetes/client-node';
import { decide } from '../../inject/decide.ts';
import type { InjectionSettings } from '../../inject/settings.ts';
import type { Subject } from '../../inject/subject.ts';
import { findOriginal } from '../../inject/uninject.ts';
import { LIFECYCLE_CONTAINER } from '../../mesh/pods/contract.ts';
import { proxyContainers } from '../trace/pods/traced-pod.ts';

/** What a restart would make of a pod. */
export type RestartOutcome =
  | { kind: 'same' }
  | { kind: 'changed'; reason: string }
  /** A new pod like it would be denied, so it must not be restarted. */
  | { kind: 'refused'; reason: string };

function whatChanges(pod: V1Pod, settings: InjectionSettings): string {
  const lifecycle = pod.spec?.initContainers?.find(({ name }) => name === LIFECYCLE_CONTAINER);
  const changes = [
    proxyContainers(pod)[0]?.image !== settings.proxyImage && `the proxy image ${settings.proxyImage}`,
    lifecycle?.image !== settings.image && `the injector image ${settings.image}`,
  ];
  return `a restart gives it ${changes.filter(Boolean).join(' and ') || 'other settings for its sidecars'}`;
}

/**
 * Injects the pod's original again, and compares the checksums of the two records. The pod's own containers would not
 * do, since another webhook may have changed them, and would again.
 */
export function restartOutcome(pod: V1Pod, context: Omit<Subject, 'pod'>, settings: InjectionSettings): RestartOutcome {
  const original = findOriginal(pod);
  if (original.kind !== 'restored') return { kind: 'changed', reason: 'a restart gives it a record that can be read' };
  const now = decide({ ...context, pod: original.pod }, settings);
  if (now.kind === 'skip') return { kind: 'changed', reason: `a restart takes it out of the mesh: ${now.reason}` };
  if (now.kind === 'deny') {
    return {
      kind: 'refused',
      reason: `a new pod would be refused: ${now.problems.map(({ message }) => message).join('; ')}`,
    };
  }
  const [before, after] = [original.undo, now.record.undo].map(({ containers, volumes }) => ({ containers, volumes }));
  return isDeepStrictEqual(before, after) ? { kind: 'same' } : { kind: 'changed', reason: whatChanges(pod, settings) };
}

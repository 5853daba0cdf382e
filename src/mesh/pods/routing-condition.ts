import type { V1Pod } from '@kubernetes/client-node';
import { ROUTING_CONDITION } from '../keys.ts';
import type { Placement } from '../routing/placement.ts';
import { isNamedLike, type NamespacedName, shortNameIn } from '../namespaces/names.ts';

/**
 * The pod condition in which the controller says whether the pod takes calls. It has a line for each of the pod's names.
 * A name that has no stored route yet starts from the home in those lines, as does an earlier release after a rollback.
 */
export interface RoutingCondition {
  status: string;
  reason: string;
  message: string;
}

const HOME_LINE = ': in rotation behind its home, Service ';

/** Such as `OtherNamespace` for `other-namespace`. */
function reasonOf(code: string): string {
  return code.replace(/(?:^|-)(\w)/g, (_, letter: string) => letter.toUpperCase());
}

function lineFor(name: string, { role, notices }: Placement, home: string | undefined): string {
  if (role === 'home') return name + HOME_LINE + home;
  if (role === 'held') return `${name}: ${notices[0]?.message}`;
  return role === 'shared' ? `${name}: in rotation` : `${name}: outbound-only, as no Service selects it`;
}

export function routingCondition(
  names: { name: string; placement: Placement; home?: string }[],
  namespace: string,
): RoutingCondition {
  const message = names
    .map(({ name, placement, home }) => lineFor(shortNameIn(name, namespace), placement, home))
    .join('\n');
  const hold = names.find(({ placement }) => placement.role === 'held')?.placement.notices[0];
  if (hold) return { status: 'False', reason: reasonOf(hold.code), message };
  if (names.some(({ placement }) => placement.role === 'outbound-only'))
    return { status: 'False', reason: 'OutboundOnly', message };
  return { status: 'True', reason: 'InRotation', message };
}

export function routingConditionOf({ status }: V1Pod): Partial<RoutingCondition> | undefined {
  return status?.conditions?.find(({ type }) => type === ROUTING_CONDITION);
}

/** The Service that the condition's message gives as the name's home, if that Service sends to the pod. */
export function homeIn(message: string | undefined, { name, namespace }: NamespacedName): string | undefined {
  const lines = message?.split('\n').map((line) => line.split(HOME_LINE));
  return lines?.find(([shown = '']) => isNamedLike({ name: shown, namespace }, name))?.[1];
}

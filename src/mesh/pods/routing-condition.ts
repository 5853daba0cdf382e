import type { V1Pod } from '@kubernetes/client-node';
import { ROUTING_CONDITION } from '../keys.ts';
import type { Placement } from '../routing/placement.ts';
import { type NamespacedName, shortNameIn } from '../namespaces/names.ts';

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

/**
 * How the condition's message spells a name: `prod/web` if it holds its namespace. That must differ from the flat
 * `web`, as a line of the message is read back as a claim to the name.
 */
function labelOf({ name, namespace }: NamespacedName): string {
  const short = shortNameIn(name, namespace);
  return short === name ? name : `${namespace}/${short}`;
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
    .map(({ name, placement, home }) => lineFor(labelOf({ name, namespace }), placement, home))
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
export function homeIn(message: string | undefined, member: NamespacedName): string | undefined {
  return lineAbout(member, message)?.split(HOME_LINE)[1];
}

/** An earlier release wrote every name whole. */
export function lineAbout(member: NamespacedName, message: string | undefined): string | undefined {
  const starts = [`${labelOf(member)}: `, `${member.name}: `];
  return message?.split('\n').find((line) => starts.some((start) => line.startsWith(start)));
}

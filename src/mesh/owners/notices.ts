import { quote } from '../../runtime/errors.ts';
import type { Member } from '../routing/member.ts';
import { howToRename, type Notice, warning } from '../routing/notices.ts';
import type { Owner } from '../routing/stored-route.ts';
import { SHARE_WITH_ANNOTATION } from './share-with.ts';

const belongsTo = ({ name }: Member, { namespace, isOutside }: Owner): string =>
  isOutside
    ? `the name ${quote(name)} is an outside service's, which a terminating gateway links`
    : `the name ${quote(name)} belongs to namespace ${namespace}`;

function waysOut(member: Member, { namespace, service, isOutside }: Owner): string {
  if (isOutside) return `${howToRename(member)}, or have its link taken out of the TerminatingGateway in ${namespace}`;
  const holder = member.acls ? `service account ${member.name}` : `Service ${service ?? member.name}`;
  return `${howToRename(member)}, or have ${namespace} annotate its ${holder} with ${SHARE_WITH_ANNOTATION}=${member.namespace}, or turn on global.enableConsulNamespaces`;
}

/** Why admission refuses a pod. */
export function nameRefusal(member: Member, owner: Owner): string {
  return `${belongsTo(member, owner)}; ${waysOut(member, owner)}`;
}

export function nameRefused(member: Member, owner: Owner): Notice {
  return warning('other-namespace', [], `refused: ${belongsTo(member, owner)}`, waysOut(member, owner));
}

export function nameKept(member: Member, owner: Owner, isHeld: boolean): Notice {
  const cause = `${belongsTo(member, owner)}, so a new pod will be refused`;
  return isHeld
    ? warning('other-namespace', [], `held out of rotation: ${cause}`, waysOut(member, owner))
    : warning('shared-name', [], `still runs, but ${cause}`, waysOut(member, owner));
}

/** What the owner is told of a namespace that wants its name. */
export function nameWanted(name: string, namespace: string, access: 'kept' | 'refused'): string {
  const outcome =
    access === 'kept'
      ? `Namespace ${namespace} still has pods named ${quote(name)} from before the name had an owner, and gets no new ones`
      : `Namespace ${namespace} was refused the name ${quote(name)}, which is this namespace's`;
  return `${outcome}; to let it in, add it to the annotation ${SHARE_WITH_ANNOTATION} here`;
}

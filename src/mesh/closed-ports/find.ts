import type { V1Pod } from '@kubernetes/client-node';
import type { Finding } from '../annotations/read.ts';
import type { Member } from '../routing/member.ts';
import { closedByPolicies } from './by-policy.ts';
import { closedByRedirection } from './by-redirection.ts';
import { type ClosedPort, describeClosedPort, type Surroundings } from './closed-port.ts';

/**
 * The ways into a pod that the mesh closes, for admission, `explain` and `doctor` alike. `members` are the pod under its
 * names, as the forecast has them. Without the pod or its template, only the ways that other objects offer are found.
 */
export function findClosedPorts(members: Member[], surroundings: Surroundings, pod?: V1Pod): ClosedPort[] {
  return members.flatMap((member) => [
    ...closedByRedirection(member, surroundings, pod),
    ...closedByPolicies(member, surroundings),
  ]);
}

export function closedPortWarnings(members: Member[], surroundings: Surroundings, pod: V1Pod): Finding[] {
  return findClosedPorts(members, surroundings, pod).map((closed) => ({ message: describeClosedPort(closed) }));
}

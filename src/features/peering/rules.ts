import { VERSION_ANNOTATION } from '../../consul/peering-state.ts';
import type { Peering } from '../../consul/peerings.ts';
import { MARK } from '../../mesh/config-entries/ownership.ts';
import { MIGRATE_ANNOTATION } from '../../mesh/config-entries/resource.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import { NAMESPACE_NAME } from '../../mesh/namespaces/names.ts';
import { quote } from '../../runtime/errors.ts';
import { DIALER, describeResource, type PeeringResource } from './resource.ts';

/** Who may make a peering, and whose a peering is. The webhook and the controller both apply these rules. */

export interface PeeringPolicy {
  clusterId: string;
  /** The injector's own. */
  namespace: string;
  /** Where the resources count, the injector's own namespace among them. */
  namespaces: string[];
  /** The Secrets that the injector may use there. */
  secretNames: string[];
}

const SECRET_NAME = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;
const SECRET_KEY = /^(?!\.\.|\.$)[\w.-]{1,253}$/;

const invalid = (message: string): Problem => ({ reason: 'InvalidSpec', message });

export function namespaceProblem({ kind, namespace }: PeeringResource, policy: PeeringPolicy): Problem | undefined {
  if (policy.namespaces.includes(namespace)) return undefined;
  return {
    reason: 'WrongNamespace',
    message: `metadata.namespace: a ${kind.kind} opens the mesh to another cluster, so it counts only in ${policy.namespaces.join(', ')}; apply it there, or add ${namespace} to the chart's peering.namespaces`,
  };
}

export function specProblem({ name, secret, annotations }: PeeringResource): Problem | undefined {
  // Consul asks of a peer's name what Kubernetes asks of a namespace's.
  if (!NAMESPACE_NAME.test(name))
    return invalid('metadata.name: this names the peer in Consul, so give it at most 63 characters and no dot');
  if (!SECRET_NAME.test(secret.name))
    return invalid(`spec.peer.secret.name: ${quote(secret.name)} is not a Secret's name, such as peering-token`);
  if (!SECRET_KEY.test(secret.key))
    return invalid(`spec.peer.secret.key: ${quote(secret.key)} is not a key of a Secret, such as data`);
  if (secret.backend !== 'kubernetes')
    return invalid(`spec.peer.secret.backend: ${quote(secret.backend)} is not known; write kubernetes`);
  const version = annotations[VERSION_ANNOTATION] ?? '0';
  return /^\d{1,15}$/.test(version)
    ? undefined
    : invalid(`${VERSION_ANNOTATION}: ${quote(version)} is not a whole number, such as "2"`);
}

export function secretNotAllowed({ secret }: PeeringResource): Problem {
  return {
    reason: 'SecretNotAllowed',
    message: `spec.peer.secret.name: the injector has no right to the Secret ${secret.name}; add it to the chart's peering.secretNames`,
  };
}

export function duplicateProblem(owner: PeeringResource): Problem {
  return {
    reason: 'DuplicateResource',
    message: `metadata.name: ${describeResource(owner)} already stands for this peer, and Consul has one peering of a name; choose another name`,
  };
}

export function markOf({ namespace }: PeeringResource, { clusterId }: PeeringPolicy): Record<string, string> {
  return { [MARK.source]: 'kubernetes', [MARK.clusterId]: clusterId, [MARK.namespace]: namespace };
}

const isSameSide = ({ kind }: PeeringResource, { PeerID }: Peering): boolean => (kind === DIALER) === Boolean(PeerID);

/** The namespace of this cluster that made the peering, by its mark. */
export function makerOf({ Meta = {} }: Peering, clusterId: string): string | undefined {
  return Meta[MARK.clusterId] === clusterId ? Meta[MARK.namespace] : undefined;
}

/** Unlike a status, the mark cannot be forged by whoever may write the resource. */
export function isMarkedFor(resource: PeeringResource, peering: Peering, { clusterId }: PeeringPolicy): boolean {
  return isSameSide(resource, peering) && makerOf(peering, clusterId) === resource.namespace;
}

/** Whether the resource made the peering. consul-k8s marks none, so there the resource's status has to say it. */
function hasMade(resource: PeeringResource, peering: Peering | undefined, policy: PeeringPolicy): boolean {
  if (peering?.Meta?.[MARK.clusterId] !== undefined) return isMarkedFor(resource, peering, policy);
  return (!peering || isSameSide(resource, peering)) && resource.status.secret !== undefined;
}

/** Why the resource may neither change nor show the peering of its name. */
export function ownershipProblem(
  resource: PeeringResource,
  peering: Peering | undefined,
  policy: PeeringPolicy,
): Problem | undefined {
  if (!peering || hasMade(resource, peering, policy)) return undefined;
  const mayAdopt = resource.migrates && resource.namespace === policy.namespace;
  if (mayAdopt && isSameSide(resource, peering)) return undefined;
  const kind = peering.PeerID ? 'PeeringDialer' : 'PeeringAcceptor';
  return {
    reason: 'ExternallyManagedPeering',
    message: `Consul already has a peering of this name that this resource did not make, so it is left alone; choose another name, or adopt it with a ${kind} in the namespace ${policy.namespace} that has the annotation ${MIGRATE_ANNOTATION}=true`,
  };
}

/**
 * Chooses among the resources of one name in the allowed namespaces: first the one that made the peering, then one that
 * may adopt it, then the oldest.
 */
export function chooseOwner(
  resources: PeeringResource[],
  peering: Peering | undefined,
  policy: PeeringPolicy,
): PeeringResource | undefined {
  const rank = (resource: PeeringResource): number =>
    Number(!hasMade(resource, peering, policy)) + Number(ownershipProblem(resource, peering, policy) !== undefined);
  return resources
    .filter((resource) => !namespaceProblem(resource, policy))
    .sort((a, b) => rank(a) - rank(b) || a.createdAt.localeCompare(b.createdAt) || a.uid.localeCompare(b.uid))[0];
}

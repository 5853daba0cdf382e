import type { V1ObjectMeta } from '@kubernetes/client-node';
import { VERSION_ANNOTATION } from '../../consul/peering-state.ts';
import type { PeeringState } from '../../consul/peerings.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import type { Resource } from '../../kube/resources.ts';
import { CONFIG_API_VERSION } from '../../mesh/config-entries/kinds.ts';
import { type Condition, MIGRATE_ANNOTATION } from '../../mesh/config-entries/resource.ts';

export interface SecretReference {
  name: string;
  key: string;
  backend: string;
}

/** The first four fields are consul-k8s's and keep their meaning, so either controller can go on from the other's. */
export interface PeeringStatus {
  conditions?: Condition[];
  /** Set once the resource has made or adopted its peering. */
  secret?: Partial<SecretReference> & { resourceVersion?: string };
  latestPeeringVersion?: number;
  lastSyncedTime?: string;
  observedGeneration?: number;
  state?: PeeringState;
  importedServices?: number;
  exportedServices?: number;
}

/** A resource as the API server sends it. */
export interface PeeringObject {
  metadata?: V1ObjectMeta;
  spec?: { peer?: { secret?: Partial<SecretReference> } };
  status?: PeeringStatus;
}

export interface PeeringKind extends Resource<PeeringObject> {
  kind: 'PeeringAcceptor' | 'PeeringDialer';
}

export const ACCEPTOR: PeeringKind = {
  apiVersion: CONFIG_API_VERSION,
  kind: 'PeeringAcceptor',
  plural: 'peeringacceptors',
};
export const DIALER: PeeringKind = { apiVersion: CONFIG_API_VERSION, kind: 'PeeringDialer', plural: 'peeringdialers' };
export const PEERING_KINDS = [ACCEPTOR, DIALER];

export interface PeeringResource {
  kind: PeeringKind;
  namespace: string;
  /** Also the peering's name: what this cluster calls the other one. */
  name: string;
  uid: string;
  resourceVersion: string;
  generation: number;
  createdAt: string;
  isDeleting: boolean;
  finalizers: string[];
  annotations: Record<string, string>;
  /** The resource asks to adopt a peering that someone else made. */
  migrates: boolean;
  secret: SecretReference;
  status: PeeringStatus;
}

export function readResource(kind: PeeringKind, { metadata = {}, spec, status = {} }: PeeringObject): PeeringResource {
  const { namespace = '', name = '', uid = '', resourceVersion = '', generation = 1 } = metadata;
  const { finalizers = [], annotations = {} } = metadata;
  return {
    kind,
    namespace,
    name,
    uid,
    resourceVersion,
    generation,
    createdAt: String(metadata.creationTimestamp ?? ''),
    isDeleting: Boolean(metadata.deletionTimestamp),
    finalizers,
    annotations,
    migrates: annotations[MIGRATE_ANNOTATION] === 'true',
    secret: { name: '', key: '', backend: '', ...spec?.peer?.secret },
    status,
  };
}

/** The resources of both kinds in all namespaces, or those of one name. A kind that has no CRD has none. */
export async function listResources(kube: KubeClient, signal: AbortSignal, name?: string): Promise<PeeringResource[]> {
  const fieldSelector = name && `metadata.name=${name}`;
  const lists = PEERING_KINDS.map(async (kind) => {
    const objects = await kube.list(kind, { fieldSelector }, signal).catch((error: unknown) => {
      if (hasStatus(error, 404)) return [];
      throw error;
    });
    return objects.map((object) => readResource(kind, object));
  });
  return (await Promise.all(lists)).flat();
}

export const describeResource = ({ kind, namespace, name }: PeeringResource): string =>
  `${kind.kind} ${namespace}/${name}`;

/** The resource's `peering-version` annotation, as a number. */
export function versionOf({ annotations }: PeeringResource): number | undefined {
  const written = annotations[VERSION_ANNOTATION];
  return written === undefined ? undefined : Number(written);
}

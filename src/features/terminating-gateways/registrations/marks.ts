import type { StoredService } from '../../../consul/catalog.ts';
import { META } from '../../../mesh/keys.ts';

/** With the cluster's id, this meta marks an instance as a Registration's. */
export const REGISTRATION_META = {
  name: 'k8s-registration',
  /** Of the spec, so that a change to a field that is not compared, such as the node's meta, is written too. */
  hash: 'k8s-registration-hash',
  /** The id of the check that was written with the instance. Any other check on it is someone else's. */
  check: 'k8s-registration-check',
} as const;

/** On a node that a Registration wrote. It differs from the cluster id's usual key, so the pods' sweep passes the node over. */
export const NODE_MARK = 'k8s-registration-cluster';

/** The name of this cluster's Registration that wrote the instance. */
export function registrationOf({ Meta }: Pick<StoredService, 'Meta'>, clusterId: string): string | undefined {
  return Meta?.[META.clusterId] === clusterId ? Meta[REGISTRATION_META.name] : undefined;
}

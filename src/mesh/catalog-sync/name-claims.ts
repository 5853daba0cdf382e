import { quote } from '../../runtime/errors.ts';
import { nameAccessOf } from '../owners/owner.ts';
import { parseShareWith, SHARE_WITH_ANNOTATION } from '../owners/share-with.ts';
import type { Owner } from '../routing/stored-route.ts';
import { SHARE_WITH_META, SYNC_META } from './marks.ts';
import type { SyncSettings } from './settings.ts';
import type { SyncedService } from './sources.ts';

/** A Service that asks for a name in Consul. */
export interface NameClaim {
  service: SyncedService;
  /** Consul has instances of the Service under that name. */
  hasInstances: boolean;
}

export function claimOn(name: string, service: SyncedService, instances: readonly { name: string }[] = []): NameClaim {
  return { service, hasInstances: instances.some((instance) => instance.name.toLowerCase() === name.toLowerCase()) };
}

const WAYS_OUT = 'give this Service another service-name, or set service-sync to "false"';

function byPrecedence(a: NameClaim, b: NameClaim): number {
  const isAnnotated = ({ service }: NameClaim): number => Number(service.options.name !== undefined);
  return (
    Number(b.hasInstances) - Number(a.hasInstances) ||
    isAnnotated(a) - isAnnotated(b) ||
    a.service.createdAt - b.service.createdAt ||
    a.service.key.localeCompare(b.service.key)
  );
}

/**
 * The namespace that a name belongs to. The last owner keeps the name for as long as one of its Services asks for it.
 */
export function ownerAmong(claims: NameClaim[], lastOwner: string | undefined): string | undefined {
  const isKept = claims.some(({ service }) => service.namespace === lastOwner);
  return isKept ? lastOwner : claims.toSorted(byPrecedence)[0]?.service.namespace;
}

/** Why a namespace may add no instance to a name that the Services of `owner` have, if so. */
export function whyOthersName(
  name: string,
  namespace: string,
  { owner, claims }: { owner: string | undefined; claims: NameClaim[] },
  { sharedNames }: SyncSettings,
): string | undefined {
  if (owner === namespace || sharedNames === 'always') return undefined;
  const owners = claims.map(({ service }) => service).filter((service) => service.namespace === owner);
  if (!owners[0] || owners.some(({ options }) => options.sharedWith.includes(namespace))) return undefined;
  return `the name ${quote(name)} belongs to Service ${owners[0].key}, so no instance is added; have that annotated with ${SHARE_WITH_ANNOTATION}=${namespace}, or ${WAYS_OUT}`;
}

/** Whether the name is reserved for another namespace's pods, even if it has none just now. */
export function isOthersInMesh(owner: Owner | undefined, namespace: string, settings: SyncSettings): boolean {
  return !settings.consulNamespaces && nameAccessOf(owner, { namespace }) === 'refused';
}

/** Whether Consul must be asked who else has instances under the name, before this cluster adds its first. */
export function needsOwnerCheck(namespace: string, claims: NameClaim[], settings: SyncSettings): boolean {
  const isTrusted = settings.sharedNames === 'always' || namespace === settings.ownNamespace;
  return !isTrusted && !claims.some(({ hasInstances }) => hasInstances);
}

/**
 * Why a namespace may not add instances to a name whose existing instances have these `metas`, if so. A namespace of
 * another cluster counts as the same if it has the same name.
 */
export function whyOutsidersName(name: string, namespace: string, metas: Record<string, string>[]): string | undefined {
  const letsIn = (meta: Record<string, string>): boolean =>
    meta[SYNC_META.namespace] === namespace || parseShareWith(meta[SHARE_WITH_META]).namespaces.includes(namespace);
  if (metas.length === 0 || metas.some(letsIn)) return undefined;
  return `the name ${quote(name)} has instances in Consul that are not from namespace ${namespace}, so no instance is added; have one of those given the meta ${SHARE_WITH_META}=${namespace}, or ${WAYS_OUT}`;
}

export function destinationClash(name: string): string {
  return `the name ${quote(name)} is that of a destination outside the mesh, so no instance is added; ${WAYS_OUT}`;
}

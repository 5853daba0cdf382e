import type { V1ServiceAccount } from '@kubernetes/client-node';
import type { ServiceLookup } from '../routing/home.ts';
import type { Owner } from '../routing/stored-route.ts';
import { SHARE_WITH_ANNOTATION } from './share-with.ts';

/** An account or a Service by which a namespace holds a name. */
export interface Holder {
  kind: 'ServiceAccount' | 'Service';
  namespace: string;
  name: string;
  uid?: string;
  /** Its `share-with` annotation. */
  shareWith?: string;
}

/** Where to look for a name's holders. */
export type HolderPlace = Pick<Owner, 'namespace' | 'service'>;

export interface HolderSources {
  services: Pick<ServiceLookup, 'get'>;
  /** Undefined with ACLs off, where accounts have no say in names. */
  accountOf: ((namespace: string, name: string) => Holder | undefined) | undefined;
}

export function accountHolder({ metadata }: V1ServiceAccount): Holder {
  const { namespace = '', name = '', uid, annotations } = metadata ?? {};
  return { kind: 'ServiceAccount', namespace, name, uid, shareWith: annotations?.[SHARE_WITH_ANNOTATION] };
}

/**
 * The objects that keep a name for a namespace while it has no pods: its service account or, without ACLs, its Service.
 * Empty if there is none.
 */
export function holdersAmong(
  name: string,
  { namespace, service = name }: HolderPlace,
  { services, accountOf }: HolderSources,
): Holder[] {
  const found = [...new Set([service, name])]
    .flatMap((each) => services.get(namespace, each) ?? [])
    .map((each): Holder => ({ kind: 'Service', namespace, name: each.name, uid: each.uid, shareWith: each.shareWith }));
  if (!accountOf) return found;
  const account = accountOf(namespace, name);
  return account ? [account, ...found] : [];
}

/** What an Event for a name's owner is about. */
export function holderReference({ kind, namespace, name, uid }: Holder): Holder & { apiVersion: string } {
  return { apiVersion: 'v1', kind, namespace, name, uid };
}

export function accountLookup(accounts: Holder[]): NonNullable<HolderSources['accountOf']> {
  const byName = new Map(accounts.map((account) => [`${account.namespace}/${account.name}`, account]));
  return (namespace, name) => byName.get(`${namespace}/${name}`);
}

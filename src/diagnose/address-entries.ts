import type { StoredService } from '../consul/catalog.ts';
import { addressUid } from '../mesh/catalog/address-entries.ts';
import { META } from '../mesh/keys.ts';

/** Whether the instance only tells callers of a ClusterIP, of this cluster or another. It is no pod, and takes no calls. */
export function isAddressEntry({ Meta }: Pick<StoredService, 'Meta'>): boolean {
  return Meta?.[META.podUid] === addressUid(Meta?.[META.clusterIp] ?? '');
}

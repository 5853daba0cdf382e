import type { ConsulClient } from '../consul/client.ts';
import { hiddenByAcls } from '../consul/catalog.ts';
import { NearNames } from '../mesh/namespaces/near-names.ts';
import type { NameSpelling } from './name-spelling.ts';

/** The names in Consul's catalog. */
export async function catalogNames(consul: ConsulClient, signal: AbortSignal): Promise<string[]> {
  const { body, filtered } = await consul.request<object>({ method: 'GET', path: '/v1/catalog/services' }, signal);
  if (filtered) throw hiddenByAcls();
  return Object.keys(body);
}

/** The name in Consul that may have been meant: the same in another namespace, or a near miss in the same. */
export function nearService(names: NameSpelling, consulName: string, catalog: string[]): string | undefined {
  const near = new NearNames(catalog, names.namespaces);
  return near.namesakeOf(consulName) ?? near.spellingOf(consulName);
}

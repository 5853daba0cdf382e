import { OWN_PREFIX } from '../keys.ts';
import { NAMESPACE_NAME } from '../namespaces/names.ts';

/** On the account or Service of a name's owner, it lists the other namespaces that may run the name. */
export const SHARE_WITH_ANNOTATION = `${OWN_PREFIX}share-with`;

/** Each sharer costs a role in Consul. */
export const MAX_SHARERS = 100;

/** A mistake in one item takes the name from none of the others. `ignored` has those that do not count. */
export function parseShareWith(text = ''): { namespaces: string[]; ignored: string[] } {
  const items = [...new Set(text.split(',').map((item) => item.trim()))].filter(Boolean);
  const namespaces = items.filter((item) => NAMESPACE_NAME.test(item)).slice(0, MAX_SHARERS);
  return { namespaces, ignored: items.filter((item) => !namespaces.includes(item)) };
}

import {
  type ConsulNamespaces,
  consulNameOf,
  joinedNameOf,
  NAMESPACE_SEPARATOR,
  type NamespacedName,
  type NameScope,
  namespacedNameOf,
  splitName,
  writtenNameOf,
} from '../namespaces/names.ts';
import type { ConfigKind } from './kinds.ts';
import { mapReferences, type Reference, textIn, withFields } from './references.ts';

/** Between the short names and namespaces that users write in a resource, and the names in Consul. */

type Fields = Record<string, unknown>;

/**
 * Consul's own `*` is every name of the mesh. So the `*` of one namespace is stored under this short name, which no
 * service has, and the controller adds the real names beside it.
 */
export const ANY_NAME = '_any';

/** The name in Consul that stands for all the names of a namespace. */
export const wildcardOf = (namespace: string): string => joinedNameOf({ name: ANY_NAME, namespace });

/** The inverse of `wildcardOf`. Undefined for any other name. */
export function namespaceOfWildcard(consulName: string): string | undefined {
  const split = splitName(consulName);
  return split?.name === ANY_NAME ? split.namespace : undefined;
}

/** The name in Consul for a name and a namespace, either of which may be `*`. */
export function storedNameOf({ name, namespace }: NamespacedName, namespaces: ConsulNamespaces | undefined): string {
  if (!namespaces || namespace === '*') return name;
  return name === '*' ? wildcardOf(namespace) : consulNameOf({ name, namespace }, namespaces);
}

/** The inverse of `storedNameOf`. */
export function readStoredName(consulName: string, namespaces: ConsulNamespaces): NamespacedName {
  if (consulName === '*') return { name: '*', namespace: '*' };
  const { name, namespace } = namespacedNameOf(consulName, namespaces);
  return { name: name === ANY_NAME ? '*' : name, namespace };
}

/** With flat names a namespace adds nothing to a name. Users may write it all the same, ahead of turning namespaces on. */
function flatReference({ fields, name, namespace, peer }: Reference): Fields {
  const isNeedless = name !== undefined && !peer && (name === '*') === (namespace === '*');
  return isNeedless ? withFields(fields, { namespace: undefined }) : fields;
}

function storedReference(reference: Reference, ownName: string, scope: NameScope): Fields {
  const { place, name, namespace, peer } = reference;
  const isDefaultPartition = textIn(reference.fields, 'partition') === 'default';
  const fields = withFields(reference.fields, {
    namespace: undefined,
    ...(isDefaultPartition && { partition: undefined }),
  });
  const shortName = name ?? (namespace && place.nameKey === 'service' ? ownName : undefined);
  // A peer may have flat names, so its names get a namespace only where one is written.
  if (shortName === undefined || (peer && !namespace)) return fields;
  const stored = storedNameOf({ name: shortName, namespace: namespace ?? scope.namespace }, scope.consulNamespaces);
  return withFields(fields, { [place.nameKey]: stored });
}

/** The spec of a resource with Consul's names in it. `ownName` is the short name of its entry. */
export function withConsulNames(kind: ConfigKind, spec: Fields, ownName: string, scope: NameScope): Fields {
  return mapReferences(kind, spec, (reference) =>
    scope.consulNamespaces ? storedReference(reference, ownName, scope) : flatReference(reference),
  );
}

/** The inverse of `withConsulNames`. A namespace is written only where it is needed. */
export function withShortNames(kind: ConfigKind, spec: Fields, { namespace, consulNamespaces }: NameScope): Fields {
  if (!consulNamespaces) return spec;
  return mapReferences(kind, spec, ({ place, fields, name, peer }) => {
    if (name === undefined) return fields;
    const written = readStoredName(name, consulNamespaces);
    // A peer's flat name is left as it is, and so is a name that does not come back whole, such as `db--` and ours.
    if ((peer && !splitName(name)) || storedNameOf(written, consulNamespaces) !== name) return fields;
    const isOwn = written.namespace === namespace && !peer;
    return withFields(fields, { [place.nameKey]: written.name, namespace: isOwn ? undefined : written.namespace });
  });
}

const JOINED_NAME = new RegExp(`(?<![\\w.-])\\w[\\w.-]*?${NAMESPACE_SEPARATOR}[a-z0-9](?:[a-z0-9-]*[a-z0-9])?`, 'g');

/** A message about entries, such as one of Consul's, with each name as the users of a namespace know it. */
export function inShortNames(message: string, { namespace, consulNamespaces }: NameScope): string {
  if (!consulNamespaces) return message;
  return message.replace(JOINED_NAME, (name) => {
    const wildcardNamespace = namespaceOfWildcard(name);
    if (wildcardNamespace) return wildcardNamespace === namespace ? '*' : `*.${wildcardNamespace}`;
    return writtenNameOf(name, namespace, consulNamespaces);
  });
}

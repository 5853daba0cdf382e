/** How names are made when `global.enableConsulNamespaces` is on. Where this is undefined, every name is flat. */
export interface ConsulNamespaces {
  /** The namespace under which users write the names that have none in Consul, such as machines' and gateways'. */
  flatNamespace: string;
}

/** A name as users read and write it. */
export interface NamespacedName {
  name: string;
  namespace: string;
}

/** A short name may not hold it, so its first place in a name is where the namespace begins. */
export const NAMESPACE_SEPARATOR = '--';

/** The name in Consul. */
export function consulNameOf({ name, namespace }: NamespacedName, namespaces: ConsulNamespaces | undefined): string {
  return !namespaces || namespace === namespaces.flatNamespace ? name : `${name}${NAMESPACE_SEPARATOR}${namespace}`;
}

/** The inverse of `consulNameOf`. */
export function namespacedNameOf(consulName: string, { flatNamespace }: ConsulNamespaces): NamespacedName {
  const at = consulName.indexOf(NAMESPACE_SEPARATOR);
  if (at < 0) return { name: consulName, namespace: flatNamespace };
  return { name: consulName.slice(0, at), namespace: consulName.slice(at + NAMESPACE_SEPARATOR.length) };
}

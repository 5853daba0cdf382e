import { InvalidValue, quote } from '../../runtime/errors.ts';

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

/** Where a name is written: a short name means that namespace's. */
export interface NameScope {
  namespace: string;
  consulNamespaces: ConsulNamespaces | undefined;
}

/** What Kubernetes takes as the name of a namespace. */
export const NAMESPACE_NAME = /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/;

/** A short name may not hold it, so its first place in a name is where the namespace begins. */
export const NAMESPACE_SEPARATOR = '--';

/** The name in Consul. */
export function consulNameOf({ name, namespace }: NamespacedName, namespaces: ConsulNamespaces | undefined): string {
  return !namespaces || namespace === namespaces.flatNamespace ? name : joinedNameOf({ name, namespace });
}

/** The inverse of `consulNameOf`. */
export function namespacedNameOf(consulName: string, { flatNamespace }: ConsulNamespaces): NamespacedName {
  return splitName(consulName) ?? { name: consulName, namespace: flatNamespace };
}

/** As the users of `viewerNamespace` write the name in an upstream: `db` for their own, and otherwise `db.shop`. */
export function writtenNameOf(
  consulName: string,
  viewerNamespace: string,
  namespaces: ConsulNamespaces | undefined,
): string {
  if (!namespaces) return consulName;
  const { name, namespace } = namespacedNameOf(consulName, namespaces);
  return namespace === viewerNamespace ? name : `${name}.${namespace}`;
}

/** Throws for a name that could not be told from its namespace once the two are joined. */
export function parseShortName(text: string): string {
  if (!text.includes(NAMESPACE_SEPARATOR) && !text.endsWith('-')) return text;
  throw new InvalidValue(
    `${quote(text)} holds "${NAMESPACE_SEPARATOR}" or ends in "-", and in Consul "${NAMESPACE_SEPARATOR}" separates a name from its namespace; use single hyphens between words`,
  );
}

// What follows does not ask whether namespaces are on. A pod keeps its name for life, so after a change of that
// setting a namespace runs names of both forms.

/** The name in Consul that has the namespace in it. */
export function joinedNameOf({ name, namespace }: NamespacedName): string {
  return `${name}${NAMESPACE_SEPARATOR}${namespace}`;
}

/** The inverse of `joinedNameOf`. Undefined for a flat name. */
export function splitName(consulName: string): NamespacedName | undefined {
  const at = consulName.indexOf(NAMESPACE_SEPARATOR);
  if (at < 0) return undefined;
  return { name: consulName.slice(0, at), namespace: consulName.slice(at + NAMESPACE_SEPARATOR.length) };
}

/** The name without the namespace, if it is that namespace's. Any other name is returned as it is. */
export function shortNameIn(consulName: string, namespace: string): string {
  const suffix = NAMESPACE_SEPARATOR + namespace;
  return consulName.endsWith(suffix) ? consulName.slice(0, -suffix.length) : consulName;
}

/** The names in Consul that a Service or a service account is named like. */
export function namesakesOf(object: NamespacedName): string[] {
  return [joinedNameOf(object), object.name];
}

export function isNamedLike(object: NamespacedName, consulName: string): boolean {
  return namesakesOf(object).includes(consulName);
}

import { InvalidValue, quote } from '../../runtime/errors.ts';
import { NAMESPACE_NAME, parseShortName } from '../namespaces/names.ts';
import { INTENTIONS_KIND } from './kinds.ts';
import { asText, endsIn, type FieldRule } from './map-fields.ts';
import { type Reference, referencesIn, textIn } from './references.ts';
import type { ConfigResource } from './resource.ts';
import { textAt, valuesAt } from './spec-fields.ts';
import { ANY_NAME, namespaceOfWildcard } from './translation.ts';
import { ADDED_SOURCE } from './wildcards.ts';

/** What a resource may say about namespaces. Each check throws `InvalidValue` with the field's path. */

const SWITCH = 'global.enableConsulNamespaces';

function refuse(path: string, message: string): never {
  throw new InvalidValue(`${path}: ${message}`);
}

export function checkShortName(name: string): void {
  if (name.toLowerCase() === ANY_NAME) throw new InvalidValue(`${quote(name)} is kept for the injector; write "*"`);
  parseShortName(name);
}

function checkName({ path, place, name, namespace, peer }: Reference): void {
  if (name === undefined || (peer && !namespace)) return;
  try {
    checkShortName(name);
  } catch (error) {
    if (!(error instanceof InvalidValue)) throw error;
    refuse(`${path}.${place.nameKey}`, `${error.message}, and put a namespace in the field namespace`);
  }
}

function checkWildcard({ path, place, name, namespace, peer }: Reference): void {
  if (namespace === '*' && name !== '*')
    refuse(`${path}.namespace`, `"*" goes only with the ${place.nameKey} "*"; name one namespace`);
  if (name !== '*' || namespace === '*') return;
  if (peer && namespace)
    refuse(`${path}.namespace`, `the names in a peer's namespace are not known here; list them, or write "*" for all`);
  if (!place.isCaller)
    refuse(
      `${path}.${place.nameKey}`,
      `only in an intention can "*" stand for one namespace's names; list them, or add namespace: "*" for those of every namespace`,
    );
}

function checkReference(reference: Reference): void {
  const { path, namespace } = reference;
  if (namespace && namespace !== '*' && !NAMESPACE_NAME.test(namespace))
    refuse(`${path}.namespace`, `no namespace can have the name ${quote(namespace)}; write a Kubernetes namespace`);
  checkName(reference);
  checkWildcard(reference);
}

/** Flat names drop the namespace, which would widen a wildcard to the whole mesh. */
function checkFlatWildcard({ path, name, namespace }: Pick<Reference, 'path' | 'name' | 'namespace'>): void {
  if (name === '*' && namespace && namespace !== '*')
    refuse(`${path}.namespace`, `with flat names, "*" cannot stand for one namespace's names; that needs ${SWITCH}`);
}

/** Consul would refuse a peer's namespace too, but with the word that it needs Enterprise. */
function checkFlatReference(reference: Reference): void {
  const { path, namespace, peer } = reference;
  if (peer && namespace && namespace !== 'default')
    refuse(`${path}.namespace`, `with flat names, write the name that the peer has; a namespace needs ${SWITCH}`);
  checkFlatWildcard(reference);
}

/** Consul refuses permissions for its own `*`. A JWT is asked of a whole entry, so it could not be added to a name's own. */
function checkWildcardDestination({ writtenSpec }: ConfigResource): void {
  for (const path of ['sources.permissions', 'jwt.providers']) {
    if (valuesAt(writtenSpec, path).length > 0)
      refuse(`spec.${path}`, 'the destination "*" takes only actions; put this in the ServiceIntentions of each name');
  }
}

export function checkNamespaces(resource: ConfigResource): void {
  const { kind, writtenSpec, writtenName, entryName, consulNamespaces } = resource;
  referencesIn(kind, writtenSpec).forEach(consulNamespaces ? checkReference : checkFlatReference);
  if (!consulNamespaces)
    checkFlatWildcard({ path: 'spec.destination', name: writtenName, namespace: destinationNamespaceOf(resource) });
  else if (namespaceOfWildcard(entryName)) checkWildcardDestination(resource);
}

/** The namespace that an intention's destination gives. With flat names, `default` is Consul's word for none. */
export function destinationNamespaceOf({ kind, writtenSpec, consulNamespaces }: ConfigResource): string | undefined {
  const written = kind === INTENTIONS_KIND ? textAt(writtenSpec, 'destination.namespace') : undefined;
  return written === 'default' && !consulNamespaces ? undefined : written;
}

/** What the resource's namespaces may not do as their writer expects. */
export function namespaceWarnings({ kind, writtenSpec, consulNamespaces }: ConfigResource): string[] {
  return referencesIn(kind, writtenSpec).flatMap(({ path, place, fields, name, namespace, peer }) => {
    if (!consulNamespaces)
      return namespace && !['*', 'default'].includes(namespace)
        ? [`${path}.namespace has no effect while names are flat; that needs ${SWITCH}`]
        : [];
    const shutsOutNamespace =
      place.isCaller && name === '*' && namespace !== '*' && !peer && textIn(fields, 'action') === 'deny';
    return shutsOutNamespace
      ? [
          `${path} denies the names that the namespace runs, but a token of it can log in under another; to shut it out, allow only the other namespaces`,
        ]
      : [];
  });
}

function checkDescription(description: string): void {
  if (description === ADDED_SOURCE)
    throw new InvalidValue(`${quote(description)} marks the sources that the injector adds; change or remove it`);
}

function checkPartition(partition: string): void {
  if (partition !== 'default')
    throw new InvalidValue(`there is no partition ${quote(partition)}, as those need Consul Enterprise; remove it`);
}

/** Community Edition stores a partition in some places, such as among an export's consumers, and does nothing with it. */
export const PARTITION_RULE: FieldRule = [endsIn('partition'), asText(checkPartition)];

export const ADDED_SOURCE_RULE: FieldRule = [endsIn('sources.description'), asText(checkDescription)];

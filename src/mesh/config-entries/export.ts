import { createHash } from 'node:crypto';
import { NAMESPACE_NAME, type ConsulNamespaces } from '../namespaces/names.ts';
import { isObject } from '../values/json.ts';
import { DURATION_FIELDS, durationOf } from './durations.ts';
import { nameOfEntry, type StoredEntry } from './entry.ts';
import { CONFIG_API_VERSION, type ConfigKind } from './kinds.ts';
import { FREE_FORM_FIELDS, NAMED_FIELDS } from './map-fields.ts';
import { isInherited, MARK } from './ownership.ts';
import { MIGRATE_ANNOTATION } from './resource.ts';
import { readStoredName, storedNameOf, withShortNames } from './translation.ts';
import { writtenSourcesIn } from './wildcards.ts';

/** Consul returns these even if they are unset. Any other empty object was written, and can override a default. */
const ALWAYS_RETURNED = ['meshGateway', 'expose', 'transparentProxy', 'accessLogs', ...FREE_FORM_FIELDS];
/** What Consul adds to an entry or to an intention's source. It refuses some of these in a write. */
const COMPUTED_PATHS = /^(kind|name|createIndex|modifyIndex|hash|sources\.(precedence|type|legacy\w+))$/;
const KUBERNETES_NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;

/** `TLSMinVersion` becomes `tlsMinVersion`. */
const camelCase = (key: string): string => key.replace(/^[A-Z]+(?![a-z])|^[A-Z]/, (start) => start.toLowerCase());

/** Zero and false are not unset: for some limits, zero differs from the default. */
function isUnset(field: string, value: unknown): boolean {
  if (isObject(value)) return ALWAYS_RETURNED.includes(field) && Object.keys(value).length === 0;
  return value == null || value === '' || (Array.isArray(value) && value.length === 0);
}

function specValue(value: unknown, path: string[]): unknown {
  const field = path.at(-1) ?? '';
  if (FREE_FORM_FIELDS.includes(field)) return value;
  if (Array.isArray(value)) return value.map((item) => specValue(item, path));
  if (typeof value === 'number' && DURATION_FIELDS.includes(field)) return durationOf(value);
  if (!isObject(value)) return value;
  if (!NAMED_FIELDS.includes(field)) return specFields(value, path);
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, specValue(inner, [...path, '*'])]));
}

function specFields(fields: Record<string, unknown>, parentPath: string[]): Record<string, unknown> {
  const spec: Record<string, unknown> = {};
  for (const [key, stored] of Object.entries(fields)) {
    const path = [...parentPath, camelCase(key)];
    const value = specValue(stored, path);
    if (!isUnset(camelCase(key), value) && !COMPUTED_PATHS.test(path.join('.'))) spec[camelCase(key)] = value;
  }
  return spec;
}

/** The spec that would write this entry. */
export function specOf(entry: StoredEntry): Record<string, unknown> {
  const marks: string[] = Object.values(MARK);
  const Meta = Object.fromEntries(Object.entries(entry.Meta ?? {}).filter(([key]) => !marks.includes(key)));
  const destination = entry.Kind === 'service-intentions' ? { name: entry.Name } : undefined;
  return { ...(destination && { destination }), ...specFields({ ...entry, Meta }, []) };
}

/** The entry's name as a resource gives it, and the resource's namespace where the name decides that. */
function writtenNameOfEntry(
  kind: ConfigKind,
  entryName: string,
  namespaces: ConsulNamespaces | undefined,
): { name: string; namespace?: string } | undefined {
  if (!namespaces) return { name: entryName };
  if (!kind.isAboutService || entryName === '*') return { name: entryName, namespace: namespaces.flatNamespace };
  const written = readStoredName(entryName, namespaces);
  const isWhole = NAMESPACE_NAME.test(written.namespace) && storedNameOf(written, namespaces) === entryName;
  return isWhole ? written : undefined;
}

/** A resource that adopts the entry. Undefined if the entry's name cannot be that of a resource. */
export function resourceOf(
  kind: ConfigKind,
  entry: StoredEntry,
  consulNamespaces?: ConsulNamespaces,
): object | undefined {
  const entryName = nameOfEntry(entry);
  const written = writtenNameOfEntry(kind, entryName, consulNamespaces);
  if (!written) return undefined;
  const { [MARK.namespace]: markedNamespace, [MARK.resourceName]: markedName } = entry.Meta ?? {};
  const namespace = written.namespace ?? markedNamespace;
  // An entry that was copied by hand has the original's mark, and must not be printed under the original's name.
  let name = (kind.nameField && namespace === markedNamespace && !isInherited(entry) && markedName) || written.name;
  if (!KUBERNETES_NAME.test(name)) {
    if (!kind.nameField) return undefined;
    const digest = createHash('sha256').update(entryName).digest('hex').slice(0, 8);
    name = `${written.name === '*' ? 'all-services' : kind.consulKind}-${digest}`;
  }
  const stored = specOf(entry);
  if (stored.sources) stored.sources = writtenSourcesIn(stored);
  const spec = withShortNames(kind, stored, { namespace: namespace ?? '', consulNamespaces });
  if (kind.nameField && (name !== written.name || spec[kind.nameField[0]])) {
    const isEveryNamespace = consulNamespaces && entryName === '*';
    spec[kind.nameField[0]] = { [kind.nameField[1]]: written.name, ...(isEveryNamespace && { namespace: '*' }) };
  }
  const metadata = { name, namespace, annotations: { [MIGRATE_ANNOTATION]: 'true' } };
  return { apiVersion: CONFIG_API_VERSION, kind: kind.kind, metadata, spec };
}

import { CONSUL_PREFIX } from '../keys.ts';
import { type ConsulNamespaces, joinedNameOf, namespacedNameOf, type NameScope } from '../namespaces/names.ts';
import { isObject } from '../values/json.ts';
import { type ConfigKind, entryKey } from './kinds.ts';
import { textAt } from './spec-fields.ts';
import { storedNameOf, wildcardOf, withConsulNames } from './translation.ts';

/** consul-k8s uses the same finalizer, so either controller can finish a deletion after a handover. */
export const FINALIZER = 'finalizers.consul.hashicorp.com';
export const MIGRATE_ANNOTATION = `${CONSUL_PREFIX}migrate-entry`;
/** The type of a condition that is there only while Consul has given no verdict. A write may have taken effect all the same. */
export const UNCONFIRMED = 'Unconfirmed';
/** The reason of a refusal that ends by itself, once another entry changes. */
export const WAITING = 'WaitingForEntry';
/** The type of a second condition, which is there only while nothing runs behind a synced entry. */
export const DEGRADED = 'Degraded';
/** The type of a condition that is there only while nothing has a name or a subset that a synced entry is about. */
export const UNMATCHED = 'Unmatched';

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

/** The entry as a resource last wrote it. While both the hash and the index still match, nothing is to be written. */
export interface SyncedEntry {
  name: string;
  /** Of the body that was sent to Consul. */
  hash: string;
  modifyIndex: number;
}

export interface ConfigStatus {
  conditions?: Condition[];
  observedGeneration?: number;
  lastSyncedTime?: string;
  entry?: SyncedEntry;
}

/** A resource as the API server sends it. */
export interface ConfigObject {
  metadata?: {
    namespace?: string;
    name?: string;
    uid?: string;
    resourceVersion?: string;
    generation?: number;
    creationTimestamp?: string;
    deletionTimestamp?: string;
    finalizers?: string[];
    annotations?: Record<string, string>;
  };
  spec?: unknown;
  status?: ConfigStatus;
}

/** What we keep of a resource. */
export interface ConfigResource extends NameScope {
  kind: ConfigKind;
  name: string;
  uid: string;
  resourceVersion: string;
  generation: number;
  createdAt: string;
  isDeleting: boolean;
  finalizers: string[];
  /** The resource asks to adopt an entry that someone else wrote. */
  migrates: boolean;
  /** As the user wrote it. */
  writtenSpec: Record<string, unknown>;
  /** With the names that Consul has. */
  spec: Record<string, unknown>;
  status: ConfigStatus;
  /** The entry's name as the user wrote it, with no namespace. */
  writtenName: string;
  /** The name in Consul that the spec asks for. */
  wantedName: string;
  /**
   * The name of the entry that the resource manages. Once an entry is written this no longer follows the spec, so that
   * no entry is abandoned.
   */
  entryName: string;
  /** The entry's name under the other setting of `global.enableConsulNamespaces`, if it differs. */
  formerName: string | undefined;
  /** With namespaces on, the entry is not one that the resource's namespace may have. */
  isForeignEntry: boolean;
  /**
   * Identifies the entry. A resource with a foreign entry gets a key of its own, so that it never competes with that
   * entry's owner.
   */
  key: string;
}

/** The entry's name as the spec's name field gives it, if the kind has such a field and it is set. */
export function nameInSpec({ nameField }: ConfigKind, spec: Record<string, unknown>): string | undefined {
  if (!nameField) return undefined;
  const parent = spec[nameField[0]];
  const name = isObject(parent) ? parent[nameField[1]] : undefined;
  return typeof name === 'string' && name !== '' ? name : undefined;
}

/** Whether the resource is about the names of every namespace, or about none. */
export function isMeshWide({ kind, writtenName, writtenSpec }: WrittenEntry): boolean {
  return !kind.isAboutService || (writtenName === '*' && textAt(writtenSpec, 'destination.namespace') === '*');
}

type WrittenEntry = Pick<ConfigResource, 'kind' | 'writtenName' | 'writtenSpec' | keyof NameScope>;
type EntryNames = Pick<ConfigResource, 'wantedName' | 'entryName' | 'formerName' | 'isForeignEntry' | 'key'>;

function formerNameOf(written: WrittenEntry): string {
  const { writtenName: name, namespace, consulNamespaces } = written;
  if (consulNamespaces || isMeshWide(written)) return name;
  return name === '*' ? wildcardOf(namespace) : joinedNameOf({ name, namespace });
}

function entryNamesOf(written: WrittenEntry, recordedName: string | undefined): EntryNames {
  const { kind, writtenName: name, namespace, consulNamespaces } = written;
  const wantedName = isMeshWide(written) ? name : storedNameOf({ name, namespace }, consulNamespaces);
  const formerName = formerNameOf(written);
  const isOwn = (consulName: string): boolean =>
    !consulNamespaces ||
    namespace ===
      (kind.isAboutService ? namespacedNameOf(consulName, consulNamespaces).namespace : consulNamespaces.flatNamespace);
  // The entry named in the status is trusted only if it is this namespace's, since a tenant may be able to write the
  // status.
  const staysWithRecord = recordedName !== undefined && recordedName !== formerName && isOwn(recordedName);
  const entryName = staysWithRecord ? recordedName : wantedName;
  const isForeignEntry = !isOwn(entryName);
  return {
    wantedName,
    entryName,
    formerName: formerName === entryName ? undefined : formerName,
    isForeignEntry,
    key: entryKey(kind, entryName) + (isForeignEntry ? `/${namespace}` : ''),
  };
}

/** Without `consulNamespaces`, names are flat. */
export function readResource(
  kind: ConfigKind,
  object: ConfigObject,
  consulNamespaces?: ConsulNamespaces,
): ConfigResource {
  const { namespace = '', name = '', uid = '', resourceVersion = '', ...metadata } = object.metadata ?? {};
  const writtenSpec = isObject(object.spec) ? object.spec : {};
  const status = object.status ?? {};
  const writtenName = nameInSpec(kind, writtenSpec) ?? name;
  const written = { kind, writtenName, writtenSpec, namespace, consulNamespaces };
  const names = entryNamesOf(written, status.entry?.name);
  const spec = withConsulNames(kind, writtenSpec, writtenName, written);
  return {
    ...written,
    ...names,
    name,
    uid,
    resourceVersion,
    generation: metadata.generation ?? 1,
    createdAt: metadata.creationTimestamp ?? '',
    isDeleting: Boolean(metadata.deletionTimestamp),
    finalizers: metadata.finalizers ?? [],
    migrates: metadata.annotations?.[MIGRATE_ANNOTATION] === 'true',
    spec: kind.kind === 'ServiceIntentions' ? { ...spec, destination: { name: names.entryName } } : spec,
    status,
  };
}

/** What the status says that the resource last wrote, unless that was another entry than the one it has now. */
export function syncedEntryOf({ status, entryName, isForeignEntry }: ConfigResource): SyncedEntry | undefined {
  return status.entry?.name === entryName && !isForeignEntry ? status.entry : undefined;
}

export function describeResource({ kind, namespace, name }: ConfigResource): string {
  return `${kind.kind} ${namespace}/${name}`;
}

export function conditionOf({ status }: ConfigResource, type: string): Condition | undefined {
  return status.conditions?.find((condition) => condition.type === type);
}

export const syncedCondition = (resource: ConfigResource): Condition | undefined => conditionOf(resource, 'Synced');

/** What the condition `Degraded` or `Unmatched` says, if the resource has it. */
export function problemInCondition(
  resource: ConfigResource,
  type: string,
): { reason: string; message: string } | undefined {
  const condition = conditionOf(resource, type);
  return condition && { reason: condition.reason ?? '', message: condition.message ?? '' };
}

/** Why a resource is not synced, in the words of its status if that has any. */
export function unsyncedCause(resource: ConfigResource): string | undefined {
  const condition = syncedCondition(resource);
  return condition?.status === 'False' ? (condition.message ?? condition.reason) : 'the controller has not got to it';
}

/** Whether the status says that Consul has the present spec. The CRDs of consul-k8s store no `observedGeneration`. */
export function isSynced(resource: ConfigResource): boolean {
  const { observedGeneration = resource.generation, entry } = resource.status;
  const isAboutPresentEntry = observedGeneration === resource.generation && entry === syncedEntryOf(resource);
  return syncedCondition(resource)?.status === 'True' && isAboutPresentEntry;
}

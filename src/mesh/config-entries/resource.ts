import { CONSUL_PREFIX } from '../keys.ts';
import { isObject } from '../values/json.ts';
import { type ConfigKind, entryKey } from './kinds.ts';

/** consul-k8s uses the same finalizer, so either controller can finish a deletion after a handover. */
export const FINALIZER = 'finalizers.consul.hashicorp.com';
export const MIGRATE_ANNOTATION = `${CONSUL_PREFIX}migrate-entry`;
/** How the status begins when Consul gave no verdict. The write may have taken effect all the same. */
export const CALL_FAILED = 'the call to Consul failed';
/** The reason of a refusal that ends by itself, once another entry changes. */
export const WAITING = 'WaitingForEntry';
/** The type of a second condition, which is there only while nothing runs behind a synced entry. */
export const DEGRADED = 'Degraded';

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
export interface ConfigResource {
  kind: ConfigKind;
  namespace: string;
  name: string;
  uid: string;
  resourceVersion: string;
  generation: number;
  createdAt: string;
  isDeleting: boolean;
  finalizers: string[];
  /** The resource asks to adopt an entry that someone else wrote. */
  migrates: boolean;
  spec: Record<string, unknown>;
  status: ConfigStatus;
  /** Once an entry is written, the resource stays with it whatever the spec says, so that no entry is abandoned. */
  entryName: string;
  key: string;
}

/** The entry's name as the spec's name field gives it, if the kind has such a field and it is set. */
export function nameInSpec({ nameField }: ConfigKind, spec: Record<string, unknown>): string | undefined {
  if (!nameField) return undefined;
  const parent = spec[nameField[0]];
  const name = isObject(parent) ? parent[nameField[1]] : undefined;
  return typeof name === 'string' && name !== '' ? name : undefined;
}

export function readResource(kind: ConfigKind, object: ConfigObject): ConfigResource {
  const { namespace = '', name = '', uid = '', resourceVersion = '', ...metadata } = object.metadata ?? {};
  const spec = isObject(object.spec) ? object.spec : {};
  const status = object.status ?? {};
  const entryName = status.entry?.name ?? nameInSpec(kind, spec) ?? name;
  return {
    kind,
    namespace,
    name,
    uid,
    resourceVersion,
    generation: metadata.generation ?? 1,
    createdAt: metadata.creationTimestamp ?? '',
    isDeleting: Boolean(metadata.deletionTimestamp),
    finalizers: metadata.finalizers ?? [],
    migrates: metadata.annotations?.[MIGRATE_ANNOTATION] === 'true',
    spec,
    status,
    entryName,
    key: entryKey(kind, entryName),
  };
}

export function describeResource({ kind, namespace, name }: ConfigResource): string {
  return `${kind.kind} ${namespace}/${name}`;
}

export function syncedCondition({ status }: ConfigResource): Condition | undefined {
  return status.conditions?.find(({ type }) => type === 'Synced');
}

export function degradedCondition({ status }: ConfigResource): Condition | undefined {
  return status.conditions?.find(({ type }) => type === DEGRADED);
}

/** What the status says is missing behind the entry. */
export function degradedProblem(resource: ConfigResource): { reason: string; message: string } | undefined {
  const condition = degradedCondition(resource);
  return condition && { reason: condition.reason ?? '', message: condition.message ?? '' };
}

/** Why a resource is not synced, in the words of its status if that has any. */
export function unsyncedCause(resource: ConfigResource): string | undefined {
  const condition = syncedCondition(resource);
  return condition?.status === 'False' ? (condition.message ?? condition.reason) : 'the controller has not got to it';
}

/** Whether the status says that Consul has the present spec. The CRDs of consul-k8s store no `observedGeneration`. */
export function isSynced(resource: ConfigResource): boolean {
  const { observedGeneration = resource.generation } = resource.status;
  return syncedCondition(resource)?.status === 'True' && observedGeneration === resource.generation;
}

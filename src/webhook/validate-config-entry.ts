import * as z from 'zod';
import { BackendSnapshot } from '../consul/backends.ts';
import type { ConsulClient } from '../consul/client.ts';
import { EntryRefused, validateEntry } from '../consul/config-entries.ts';
import { NameSnapshot } from '../consul/name-snapshot.ts';
import { clusterNames } from '../kube/cache/cluster-names.ts';
import type { ConfigResources } from '../kube/cache/config-resources.ts';
import type { MeshView } from '../kube/cache/mesh-view.ts';
import type { ConsulK8sLease } from '../kube/consul-k8s-lease.ts';
import { entryOf } from '../mesh/config-entries/entry.ts';
import { CONFIG_GROUP, CONFIG_KINDS, entryKey } from '../mesh/config-entries/kinds.ts';
import { namespaceWarnings } from '../mesh/config-entries/namespace-rules.ts';
import { protocolWarnings, type SpecLookup } from '../mesh/config-entries/request-limit.ts';
import {
  conditionOf,
  type ConfigResource,
  describeResource,
  FINALIZER,
  readResource,
  syncedCondition,
  syncedEntryOf,
  UNCONFIRMED,
  WAITING,
} from '../mesh/config-entries/resource.ts';
import type { Problem } from '../mesh/config-entries/problem.ts';
import {
  chooseOwner,
  duplicateProblem,
  type NamespacePolicy,
  namespaceProblem,
  problemOf,
  specProblem,
} from '../mesh/config-entries/rules.ts';
import { inShortNames } from '../mesh/config-entries/translation.ts';
import { isLikelyMistake } from '../mesh/config-entries/unmatched.ts';
import type { ConsulNamespaces } from '../mesh/namespaces/names.ts';
import { messageOf } from '../runtime/errors.ts';
import type { Logger } from '../runtime/logger.ts';
import type { AdmissionRequest } from './decode.ts';
import { HttpError } from './http-error.ts';
import type { AdmissionResponse } from './response.ts';
import type { RoutingWarnings } from './routing-warnings.ts';

/** Less than the chart gives the webhook, so that the user is told why an entry was not checked. */
const CONSUL_TIMEOUT_MS = 3000;

export interface ValidateOptions {
  consul: ConsulClient;
  resources: ConfigResources;
  mesh: Pick<MeshView, 'index' | 'holders'>;
  consulK8s: ConsulK8sLease;
  consulNamespaces: ConsulNamespaces | undefined;
  policy: NamespacePolicy;
  routing: RoutingWarnings;
  entryHooks: { warningsOf?(resource: ConfigResource): string[] | Promise<string[]> }[];
  logger: Logger;
}

const objectSchema = z.object({
  metadata: z.object({
    name: z.string(),
    uid: z.string().optional(),
    deletionTimestamp: z.string().optional(),
  }),
  spec: z.unknown().optional(),
  status: z
    .object({ entry: z.object({ name: z.string(), hash: z.string(), modifyIndex: z.number() }).optional() })
    .optional(),
});

export const allowed = (...warnings: string[]): AdmissionResponse => ({
  kind: 'allowed',
  patch: [],
  warnings: warnings.map((message) => ({ message })),
});
export const denied = (message: string): AdmissionResponse => ({
  kind: 'denied',
  code: 400,
  problems: [{ message }],
  warnings: [],
});

/** The config resource in a request. Undefined for other kinds, subresources and deletions. */
function resourceUnderReview(
  request: AdmissionRequest,
  { consulNamespaces }: ValidateOptions,
): ConfigResource | undefined {
  const { operation, subResource, namespace, object } = request;
  const kind = CONFIG_KINDS.find((known) => request.kind.group === CONFIG_GROUP && known.kind === request.kind.kind);
  if (!kind || subResource || !['CREATE', 'UPDATE'].includes(operation)) return undefined;
  const { data } = objectSchema.safeParse(object);
  if (!data) throw new HttpError(400, `request.object: expected the ${kind.kind} to admit`);
  return readResource(kind, { ...data, metadata: { ...data.metadata, namespace: namespace ?? '' } }, consulNamespaces);
}

/**
 * Refuses a move to another entry where the status does not name the one that was written: it may not be stored yet,
 * and the CRDs of consul-k8s drop that field. The first entry would stay in force with no resource.
 */
function findMove(resource: ConfigResource, { resources }: ValidateOptions): Problem | undefined {
  if (!resource.kind.nameField) return undefined;
  const before = [...resources.all()].find(({ uid }) => uid === resource.uid);
  if (!before?.finalizers.includes(FINALIZER)) return undefined;
  const condition = syncedCondition(before);
  // After a failed call or a wait, the write may have landed before the status says so.
  const mayHaveLanded = condition?.reason === WAITING || conditionOf(before, UNCONFIRMED);
  const wasOnlyRefused = condition && !before.status.lastSyncedTime && !mayHaveLanded;
  return wasOnlyRefused ? undefined : specProblem({ ...resource, entryName: before.entryName });
}

/** The resource that has this entry. One that is going, or that the policy forbids, does not count. */
function ownerOf(key: string, { resources, policy }: ValidateOptions): ConfigResource | undefined {
  const rivals = resources.naming(key).filter((other) => !other.isDeleting && !namespaceProblem(other, policy));
  return chooseOwner(rivals, policy, (rival) => syncedEntryOf(rival) !== undefined);
}

function findDuplicate(resource: ConfigResource, options: ValidateOptions): Problem | undefined {
  const owner = ownerOf(resource.key, options);
  const isSame = owner?.namespace === resource.namespace && owner.name === resource.name;
  return owner && !isSame ? duplicateProblem(resource, owner) : undefined;
}

function specsInCluster(options: ValidateOptions): SpecLookup {
  return (kindName, name) => {
    const kind = CONFIG_KINDS.find((known) => known.kind === kindName);
    return kind && ownerOf(entryKey(kind, name), options)?.spec;
  };
}

/** Gives the warnings of an entry that Consul does not refuse. Throws `EntryRefused` for an invalid one. */
async function askConsul(
  resource: ConfigResource,
  { consul, mesh, resources, logger }: ValidateOptions,
): Promise<string[]> {
  const signal = AbortSignal.timeout(CONSUL_TIMEOUT_MS);
  try {
    await validateEntry(consul, entryOf(resource, {}), signal);
    const problem = await new BackendSnapshot(consul, signal).problemOf(resource);
    const unmatched = await new NameSnapshot(consul, clusterNames(mesh, resources), signal).problemOf(resource);
    return [problem, unmatched && isLikelyMistake(unmatched) ? unmatched : undefined].flatMap(
      (each) => each?.message ?? [],
    );
  } catch (error) {
    if (!(error instanceof EntryRefused)) {
      logger.warn({ resource: describeResource(resource), error: messageOf(error) }, 'admitted a resource unchecked');
      return ['Consul could not check this resource; its Synced condition will say whether Consul accepts it'];
    }
    if (error.kind === 'invalid') throw error;
    const { kind, since } = resource.kind;
    return error.kind === 'unknown-kind'
      ? [`this has no effect until Consul is upgraded: a ${kind} needs ${since} or later`]
      : [];
  }
}

/** Handles `/validate`: refuses a resource whose entry is invalid or already another's, and warns of what it would break. */
export async function validateConfigEntry(
  request: AdmissionRequest,
  options: ValidateOptions,
): Promise<AdmissionResponse> {
  const resource = resourceUnderReview(request, options);
  // While consul-k8s runs, its own webhook judges the resources.
  if (!resource || resource.isDeleting || options.consulK8s.state === 'running') return allowed();
  const problem =
    problemOf(resource, options.policy) ?? findMove(resource, options) ?? findDuplicate(resource, options);
  if (problem) return denied(problem.message);
  try {
    const warnings = await askConsul(resource, options);
    // The cache is read last, which gives it time to hear of the file's earlier documents.
    return allowed(
      ...warnings,
      ...options.routing.forResource(resource),
      ...protocolWarnings(resource, specsInCluster(options)).map((warning) => inShortNames(warning, resource)),
      ...namespaceWarnings(resource),
      ...(await Promise.all(options.entryHooks.map(async (hook) => hook.warningsOf?.(resource) ?? []))).flat(),
    );
  } catch (error) {
    if (error instanceof EntryRefused)
      return denied(`spec: Consul refuses this entry: ${inShortNames(error.message, resource)}`);
    throw error;
  }
}

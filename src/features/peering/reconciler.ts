import { isConsulError } from '../../consul/errors.ts';
import { deletePeering, type Peering, PeeringRefused, readPeering } from '../../consul/peerings.ts';
import { CRDS } from '../../kube/cache/custom-resources.ts';
import { hasStatus } from '../../kube/client.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { crdNameOf } from '../../mesh/config-entries/kinds.ts';
import { FINALIZER } from '../../mesh/config-entries/resource.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import { BEING_DELETED, deleteSecrets, syncAcceptor } from './acceptor.ts';
import type { PeeringContext } from './context.ts';
import { syncDialer } from './dialer.ts';
import { ACCEPTOR, describeResource, listResources, type PeeringResource } from './resource.ts';
import { type Outcome, ResourceWriter } from './resource-writer.ts';
import {
  chooseOwner,
  duplicateProblem,
  isMarkedFor,
  namespaceProblem,
  ownershipProblem,
  secretNotAllowed,
  specProblem,
} from './rules.ts';

/** Consul has no blocking query for a peering's state, and the injector has no right to watch Secrets. */
const POLL: Requeue = { requeueAfterMs: 3000 };
const AFTER_CONFLICT: Requeue = { requeueAfterMs: 500 };

/** The problem for a failed call to Consul. Undefined for any other error. */
function consulProblem(error: unknown): Problem | undefined {
  const reason = 'ConsulAgentError';
  if (error instanceof PeeringRefused) {
    const remedy = error.kind === 'not-allowed' ? "; run acl-init, which brings the injector's policy up to date" : '';
    return { reason, message: `Consul refuses: ${error.message}${remedy}` };
  }
  if (!isConsulError(error)) return undefined;
  const message = `the call to Consul failed (${error.kind}), and will be tried again; the injector's log has more`;
  return { reason, message };
}

/** Kubernetes marks a CRD as deleted before it deletes the CRD's resources. */
async function isDeletedWithCrd(
  { kube }: PeeringContext,
  { kind }: PeeringResource,
  signal: AbortSignal,
): Promise<boolean> {
  const crd = await kube.get(CRDS, { name: crdNameOf(kind) }, signal);
  return !crd || Boolean(crd.metadata?.deletionTimestamp);
}

async function finalize(
  context: PeeringContext,
  writer: ResourceWriter,
  peering: Peering | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { consul, policy, logger } = context;
  const { resource } = writer;
  if (await isDeletedWithCrd(context, resource, signal)) {
    logger.info({ resource: describeResource(resource) }, 'its CRD is being deleted, so its peering stays in Consul');
  } else {
    if (peering && !ownershipProblem(resource, peering, policy)) await deletePeering(consul, resource.name, signal);
    if (resource.kind === ACCEPTOR)
      await deleteSecrets(context, resource, [resource.secret.name, resource.status.secret?.name], signal);
  }
  await writer.setFinalizer(false);
}

async function sync(
  context: PeeringContext,
  writer: ResourceWriter,
  peering: Peering | undefined,
  signal: AbortSignal,
): Promise<Outcome> {
  const { resource } = writer;
  const problem = specProblem(resource);
  if (problem) return problem;
  await writer.setFinalizer(true);
  if (!context.policy.secretNames.includes(resource.secret.name)) return secretNotAllowed(resource);
  try {
    return await (resource.kind === ACCEPTOR ? syncAcceptor : syncDialer)(context, writer, peering, signal);
  } catch (error) {
    if (hasStatus(error, 403, 422)) return { reason: 'KubernetesError', message: (error as Error).message };
    throw error;
  }
}

async function reconcileOwner(
  context: PeeringContext,
  writer: ResourceWriter,
  peering: Peering | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { resource } = writer;
  if (resource.isDeleting) return finalize(context, writer, peering, signal);
  if (peering?.State === 'DELETING') return writer.report(BEING_DELETED, undefined);
  const foreign = ownershipProblem(resource, peering, context.policy);
  if (foreign) return writer.report(foreign, undefined);
  const outcome = await sync(context, writer, peering, signal).catch(async (error: unknown) => {
    const problem = consulProblem(error);
    if (problem) await writer.report(problem, peering);
    throw error;
  });
  const now = await readPeering(context.consul, resource.name, signal);
  await writer.report(outcome, ownershipProblem(writer.resource, now, context.policy) ? undefined : now);
}

/**
 * Reports why a resource may not manage the peering. Its status shows nothing of the peering, and deleting it deletes
 * nothing else.
 */
function rejectResource(writer: ResourceWriter, problem: Problem): Promise<void> {
  return writer.resource.isDeleting ? writer.setFinalizer(false) : writer.report(problem, undefined);
}

/**
 * A peering outlasts its namespace's right to peer, since only a new token could bring it back. Its resource says so,
 * and still takes it along when it is deleted.
 */
async function rejectMisplaced(
  context: PeeringContext,
  writer: ResourceWriter,
  problem: Problem,
  allowed: ResourceWriter[],
  signal: AbortSignal,
): Promise<void> {
  const { consul, policy } = context;
  const { resource } = writer;
  const mayHaveMade = resource.finalizers.includes(FINALIZER);
  const peering = mayHaveMade ? await readPeering(consul, resource.name, signal) : undefined;
  const isAdopted = allowed.some((other) => !ownershipProblem(other.resource, peering, policy));
  if (!peering || !isMarkedFor(resource, peering, policy) || isAdopted) return rejectResource(writer, problem);
  if (resource.isDeleting && !(await isDeletedWithCrd(context, resource, signal)))
    await deletePeering(consul, resource.name, signal);
  const message = `${problem.message}. Its peering stays in force until this resource is deleted`;
  return rejectResource(writer, { ...problem, message });
}

async function reconcileAllowed(
  context: PeeringContext,
  name: string,
  writers: ResourceWriter[],
  signal: AbortSignal,
): Promise<void> {
  const peering = await readPeering(context.consul, name, signal).catch(async (error: unknown) => {
    const problem = consulProblem(error);
    if (problem) await Promise.all(writers.map((writer) => writer.report(problem, 'unknown')));
    throw error;
  });
  const resources = writers.map(({ resource }) => resource);
  const owner = chooseOwner(resources, peering, context.policy) as PeeringResource;
  await allSettled(
    writers.map((writer) =>
      writer.resource === owner
        ? reconcileOwner(context, writer, peering, signal)
        : rejectResource(writer, duplicateProblem(owner)),
    ),
  );
}

/** Like `Promise.all`, but waits for every one, so that the next reconcile of the key never overlaps a call of this one. */
async function allSettled(work: Promise<void>[]): Promise<void> {
  const failed = (await Promise.allSettled(work)).find((result) => result.status === 'rejected');
  if (failed) throw failed.reason;
}

/** A key is a peer's name, since resources of both kinds and several namespaces may have the same. No answer comes from a cache. */
export async function reconcilePeering(context: PeeringContext, name: string, signal: AbortSignal): Promise<Requeue> {
  const { kube, consulK8s, policy } = context;
  if (consulK8s.state === 'unknown') return undefined;
  const writers = (await listResources(kube, signal, name))
    .filter(({ isDeleting, finalizers }) => !isDeleting || finalizers.includes(FINALIZER))
    .map((resource) => new ResourceWriter(context, resource, signal));
  if (consulK8s.state === 'running') {
    for (const writer of writers)
      writer.record('Normal', 'StandingBy', 'consul-injector leaves this to consul-k8s while that runs');
    return undefined;
  }
  const allowed = writers.filter(({ resource }) => !namespaceProblem(resource, policy));
  try {
    await allSettled([
      ...(allowed.length > 0 ? [reconcileAllowed(context, name, allowed, signal)] : []),
      ...writers.flatMap((writer) => {
        const problem = namespaceProblem(writer.resource, policy);
        return problem ? [rejectMisplaced(context, writer, problem, allowed, signal)] : [];
      }),
    ]);
  } catch (error) {
    if (hasStatus(error, 404, 409)) return AFTER_CONFLICT;
    throw error;
  }
  return allowed.length > 0 ? POLL : undefined;
}

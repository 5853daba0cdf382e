import type { V1NetworkPolicy, V1Pod, V1Service } from '@kubernetes/client-node';
import type { Decision } from '../inject/decide.ts';
import { misplacedAnnotations } from '../inject/misplaced-annotations.ts';
import type { InjectionSettings } from '../inject/settings.ts';
import { findPodPath } from '../inject/workload-kinds.ts';
import type { ClusterView } from '../kube/cache/cluster-view.ts';
import type { MeshView } from '../kube/cache/mesh-view.ts';
import type { EventRecorder } from '../kube/event-recorder.ts';
import type { Finding } from '../mesh/annotations/read.ts';
import { controllerOf } from '../mesh/pods/workload.ts';
import { dataAt, isObject } from '../mesh/values/json.ts';
import { messageOf } from '../runtime/errors.ts';
import type { Logger } from '../runtime/logger.ts';
import type { ClosedPortWarnings } from './closed-port-warnings.ts';
import { type PodUnderReview, decideInCluster } from './cluster-decision.ts';
import type { AdmissionRequest } from './decode.ts';
import type { AdmissionKind, Outcome, WebhookMetrics } from './metrics.ts';
import { HttpError } from './http-error.ts';
import type { LateServices } from './late-services.ts';
import { refuseOthersNames } from './name-refusals.ts';
import type { RoutingWarnings } from './routing-warnings.ts';
import type { AdmissionResponse } from './response.ts';

export interface MutateOptions {
  settings: InjectionSettings;
  /** Absent when `serve` runs with no cluster. */
  cluster?: {
    view: ClusterView;
    mesh: MeshView;
    events: EventRecorder;
    routing: RoutingWarnings;
    closedPorts: ClosedPortWarnings;
    lateServices: LateServices;
  };
  logger: Logger;
  metrics: WebhookMetrics;
}

const UNCHANGED: AdmissionResponse = { kind: 'allowed', patch: [], warnings: [] };
const OUTCOMES: Record<Decision['kind'], Outcome> = { inject: 'injected', skip: 'skipped', deny: 'denied' };

function metadataText(object: unknown, field: string): string | undefined {
  const value = isObject(object) && isObject(object.metadata) ? object.metadata[field] : undefined;
  return typeof value === 'string' && value !== '' ? value.slice(0, 253) : undefined;
}

function nameOf(object: unknown): string {
  return metadataText(object, 'name') ?? metadataText(object, 'generateName') ?? '';
}

/** The pod or pod template in a request. Undefined for other kinds, subresources, deletions and pod updates. */
function podUnderReview({
  kind,
  operation,
  subResource,
  namespace,
  object,
}: AdmissionRequest): (PodUnderReview & { path: readonly string[] }) | undefined {
  const path = findPodPath(kind.group, kind.kind, (keys) => dataAt(object, keys) != null);
  const isPod = path?.length === 0;
  if (!path || subResource || !(operation === 'CREATE' || (operation === 'UPDATE' && !isPod))) return undefined;
  if (!isObject(object)) throw new HttpError(400, `request.object: expected the ${kind.kind} to admit`);
  const pod = dataAt(object, path);
  if (pod == null) return undefined;
  return {
    pod,
    path,
    namespace: namespace || (metadataText(object, 'namespace') ?? 'default'),
    workload: isPod ? undefined : { kind: kind.kind, name: nameOf(object) },
  };
}

function responseForPod(decision: Decision): AdmissionResponse {
  const { warnings } = decision;
  if (decision.kind === 'deny') return { kind: 'denied', code: 400, problems: decision.problems, warnings };
  return { kind: 'allowed', patch: decision.patch, warnings };
}

/** A workload is never patched. Its pods' denials reach only their controller, so the user is warned now. */
function responseForWorkload(decision: Decision, workload: unknown, podPath: readonly string[]): AdmissionResponse {
  const problems = decision.kind === 'deny' ? decision.problems : [];
  const denials = problems.map(({ message }) => ({ message: `its pods will be refused: ${message}` }));
  const misplaced = misplacedAnnotations(workload, podPath, decision);
  return { kind: 'allowed', patch: [], warnings: [...denials, ...misplaced, ...decision.warnings] };
}

/** The pod does not exist yet, so its owner gets the Event. Whoever creates a bare pod sees the warning instead. */
function recordEventOnOwner(events: EventRecorder, { pod, namespace }: PodUnderReview, reason: string): void {
  const owner = controllerOf(pod as V1Pod);
  if (!owner) return;
  const { apiVersion, kind, name, uid } = owner;
  const involvedObject = { apiVersion, kind, namespace, name, uid };
  events.record(involvedObject, 'Warning', 'NotInjected', `A pod is not injected: ${reason}`);
}

function logDecision(
  decision: Decision,
  { uid, dryRun, object }: AdmissionRequest,
  { namespace, workload }: PodUnderReview,
  logger: Logger,
): void {
  logger[workload ? 'debug' : 'info'](
    {
      uid,
      namespace,
      name: nameOf(object),
      outcome: OUTCOMES[decision.kind],
      dryRun: dryRun || undefined,
      service: decision.kind === 'inject' ? decision.record.services[0]?.name : undefined,
      reason: decision.kind === 'skip' ? decision.reason : undefined,
      // Log only the paths of the problems: their messages may quote a value from the pod's environment.
      problemsAt:
        decision.kind === 'deny'
          ? decision.problems.slice(0, 10).map(({ path }) => path?.join('.').slice(0, 400) ?? 'spec')
          : undefined,
    },
    workload ? 'checked a workload' : 'decided on a pod',
  );
}

function warningsForServiceOrPolicy(
  { kind, subResource, object, ...request }: AdmissionRequest,
  { cluster }: MutateOptions,
): Finding[] {
  if (subResource || !isObject(object) || !cluster) return [];
  const [namespace, dryRun] = [request.namespace ?? 'default', request.dryRun ?? false];
  if (kind.group === 'networking.k8s.io' && kind.kind === 'NetworkPolicy') {
    return cluster.closedPorts.forPolicy(object as V1NetworkPolicy, namespace, dryRun);
  }
  if (kind.group !== '' || kind.kind !== 'Service') return [];
  const closed = cluster.closedPorts.forService(object as V1Service, namespace);
  return [...cluster.routing.forService(object as V1Service, namespace, dryRun), ...closed];
}

/** Only a workload or a pod with no owner gets them, since nobody reads the warnings on a controller's pods. */
function withClusterWarnings(
  decision: Decision,
  { pod, namespace, workload }: PodUnderReview,
  { kind, object, dryRun }: AdmissionRequest,
  { cluster }: MutateOptions,
): Decision {
  if (!cluster || decision.kind === 'deny' || (!workload && controllerOf(pod as V1Pod))) return decision;
  const members = decision.kind === 'inject' ? decision.members() : [];
  const key = `${namespace} ${kind.kind} ${nameOf(object)}`;
  const routing = cluster.routing.forWorkload(key, members, dryRun ?? false);
  const closed = cluster.closedPorts.forWorkload(key, members, pod as V1Pod);
  return { ...decision, warnings: [...decision.warnings, ...routing, ...closed] };
}

/** Handles `/mutate`: injects or denies a pod, and warns about a workload, a Service or a NetworkPolicy. */
export async function mutate(request: AdmissionRequest, options: MutateOptions): Promise<AdmissionResponse> {
  const { settings, cluster, logger, metrics } = options;
  const startedAt = performance.now();
  const count = (kind: AdmissionKind, outcome: Outcome, reason = ''): void =>
    metrics.answered(kind, outcome, reason, (performance.now() - startedAt) / 1000);
  const reviewed = podUnderReview(request);
  if (!reviewed) {
    count('other', 'passed');
    return { ...UNCHANGED, warnings: warningsForServiceOrPolicy(request, options) };
  }
  const { namespace, workload } = reviewed;
  const kind = workload ? 'workload' : 'pod';
  const { uid, dryRun } = request;
  const name = nameOf(request.object);
  let decision: Decision;
  try {
    decision = await decideInCluster(reviewed, cluster?.view, settings, dryRun ? undefined : cluster?.lateServices);
  } catch (error) {
    count(kind, 'error');
    logger.error({ uid, kind: request.kind.kind, namespace, name, error: messageOf(error) }, 'could not decide');
    const problems = [{ message: `the injector could not decide on this pod; try again: ${messageOf(error)}` }];
    return workload ? UNCHANGED : { kind: 'denied', code: 503, problems, warnings: [] };
  }
  const taken =
    cluster && decision.kind === 'inject'
      ? refuseOthersNames(decision, { namespace, dryRun: dryRun ?? false }, cluster)
      : [];
  if (taken.length > 0) decision = { kind: 'deny', problems: taken, warnings: decision.warnings };
  const skip = decision.kind === 'skip' ? decision : undefined;
  count(kind, OUTCOMES[decision.kind], skip?.code);
  logDecision(decision, request, reviewed, logger);
  decision = withClusterWarnings(decision, reviewed, request, options);
  // A workload that exists can always be changed, so that it can be renamed, scaled down or deleted.
  const isNewUnderOthersName = taken.length > 0 && request.operation === 'CREATE';
  if (workload && !isNewUnderOthersName) return responseForWorkload(decision, request.object, reviewed.path);
  if (cluster && skip?.asked && !dryRun) recordEventOnOwner(cluster.events, reviewed, skip.reason);
  return responseForPod(decision);
}

import type { V1Pod } from '@kubernetes/client-node';
import { type Decision, decide } from '../inject/decide.ts';
import { misplacedAnnotations } from '../inject/misplaced-annotations.ts';
import { type RoutingOutcome, routingOf, routingWarnings } from '../inject/routing.ts';
import { closedPortWarnings } from '../mesh/closed-ports/find.ts';
import type { MeshIndex } from '../mesh/routing/mesh-index.ts';
import type { InjectionSettings } from '../inject/settings.ts';
import type { Finding } from '../mesh/annotations/read.ts';
import { type ManifestObject, type ManifestWorkload, nameOf, titleOf } from './objects.ts';
import { locate, type Diagnostic, type Report } from './report.ts';
import { readShape, readClusterObjects, WORKLOAD_SHAPE } from './cluster-objects.ts';
import { readSurroundings } from './surroundings.ts';
import { toData } from './value.ts';

export interface Manifests {
  objects: ManifestObject[];
  workloads: ManifestWorkload[];
}

export interface DecidedWorkload {
  workload: ManifestWorkload;
  namespace: string;
  decision: Decision;
  routing: RoutingOutcome[];
  /** The decision's warnings, without the one that repeats the reason for a skip. */
  warnings: Diagnostic[];
  problems: Diagnostic[];
}

/** A finding with no path is about the workload as a whole. */
export function locateInPod({ document, value, pod }: ManifestWorkload, finding: Finding): Diagnostic {
  return locate(document.file, finding.path ? pod : value, finding);
}

export function withTitle(workload: ManifestWorkload, diagnostic: Diagnostic): Diagnostic {
  return { ...diagnostic, message: `${titleOf(workload)}: ${diagnostic.message}` };
}

function misplacedIn({ document, value, path, podPath }: ManifestWorkload, decision: Decision): Diagnostic[] {
  const findings = misplacedAnnotations(toData(value), podPath.slice(path.length).map(String), decision);
  return findings.map((finding) => locate(document.file, value, finding));
}

/** A Service that also sends to pods outside the mesh cannot be dialled directly. */
function addOtherEndpoint(index: MeshIndex, id: string, namespace: string, pod: V1Pod | undefined): void {
  for (const { name: service } of index.selecting(namespace, pod?.metadata?.labels ?? {})) {
    index.setOtherEndpoints({ namespace, service, ids: [id] }, undefined);
  }
}

/** Decides as admission would in a cluster that held just these objects. */
export function decideManifests(
  { objects, workloads }: Manifests,
  defaultNamespace: string,
  settings: InjectionSettings,
  report: Report,
): DecidedWorkload[] {
  const cluster = readClusterObjects(objects, defaultNamespace, report);
  const decided = workloads.map((workload) => {
    const isPod = workload.kind === 'Pod';
    if (!isPod) readShape(workload, WORKLOAD_SHAPE, report);
    const namespace = cluster.namespaceOf(workload);
    const pod = toData(workload.pod);
    const decision = decide(
      {
        pod,
        namespace,
        workload: isPod ? undefined : { kind: workload.kind, name: nameOf(workload) },
        resourceBounds: cluster.resourceBoundsIn(namespace.name),
        servicesSelecting: (labels) => cluster.index.selecting(namespace.name, labels),
      },
      settings,
    );
    const id = `${namespace.name} ${workload.kind} ${nameOf(workload)}`;
    cluster.index.setPod(id, decision.kind === 'inject' ? decision.members() : []);
    if (decision.kind === 'skip') addOtherEndpoint(cluster.index, id, namespace.name, pod as V1Pod);
    return { workload, pod, namespace: namespace.name, decision, id };
  });
  const surroundings = readSurroundings(objects, cluster, settings, report);
  return decided.map(({ workload, pod, namespace, decision, id }) => {
    const members = decision.kind === 'inject' ? cluster.index.membersOfPod(id) : [];
    const routing = routingOf(members, surroundings.forecast);
    const closed = closedPortWarnings(members, surroundings, pod as V1Pod);
    const located = (findings: Finding[]): Diagnostic[] => findings.map((finding) => locateInPod(workload, finding));
    const warnings = decision.warnings.slice(decision.kind === 'skip' && decision.asked ? 1 : 0);
    return {
      workload,
      namespace,
      decision,
      routing,
      warnings: [...misplacedIn(workload, decision), ...located([...warnings, ...routingWarnings(routing), ...closed])],
      problems: decision.kind === 'deny' ? located(decision.problems) : [],
    };
  });
}

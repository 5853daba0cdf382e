import type { V1Pod } from '@kubernetes/client-node';
import type { ServiceFacts } from '../mesh/routing/cluster-facts.ts';
import type { Gateway } from '../mesh/gateways/gateway.ts';
import { INJECT_ANNOTATION } from '../mesh/keys.ts';
import { serviceAccountOf } from '../mesh/pods/mesh-pod.ts';
import { namedPorts } from '../mesh/values/ports.ts';
import { type Finding, type Findings, readAnnotations } from '../mesh/annotations/read.ts';
import type { PodRecord } from '../mesh/pods/record.ts';
import { owningWorkload } from '../mesh/pods/workload.ts';
import { type Member, membersOf, podPorts, servingContainers } from '../mesh/routing/member.ts';
import type { Upstream } from '../mesh/values/upstreams.ts';
import { MAX_LIST_LENGTH } from '../mesh/values/scalars.ts';
import { draftOf } from './draft.ts';
import { addInjection } from './injection.ts';
import { merge } from './merge.ts';
import { checkOptInLabel, findSkipReason, findOptIn, type OptIn, SKIP_REASONS, type SkipCode } from './opt-in.ts';
import { describeOtherMesh, warnOfOtherMeshes } from './other-meshes.ts';
import { STATUS_LABEL } from './parts/metadata.ts';
import { keepExistingCopies, initContainersPlacedFirst } from './parts/sidecars.ts';
import { type PatchOperation, patchBetween } from './patch.ts';
import { GATEWAY_OPTIONS, gatewayOrRefusal } from './plan/gateway.ts';
import { makePlan, namespaceDefaults } from './plan/make-plan.ts';
import type { Planning } from './plan/plan.ts';
import { copyOutsideMesh, isCopyToKeepOut } from './pod-copy.ts';
import { checkPod, type Pod } from './pod-schema.ts';
import type { InjectionSettings } from './settings.ts';
import type { Subject } from './subject.ts';
import { findOriginal, type Original } from './uninject.ts';

export interface Inject {
  kind: 'inject';
  /** Empty for a pod that is already up to date. */
  patch: PatchOperation[];
  record: PodRecord;
  optIn: OptIn;
  /** The Services that select the pod and are not ignored, in order of preference. */
  kubernetesServices: ServiceFacts[];
  upstreams: Upstream[];
  /** The pod under each of its names, for routing. The warnings of routing are not among `warnings`. */
  members: () => Member[];
  warnings: Finding[];
}

interface Skip {
  kind: 'skip';
  code: SkipCode;
  reason: string;
  /** The pod or its namespace asked for injection, so the reason is also the first warning. */
  asked: boolean;
  /** Removes an earlier or copied injection, whose init container would wait for ever here. Otherwise empty. */
  patch: PatchOperation[];
  warnings: Finding[];
}

interface Deny extends Findings {
  kind: 'deny';
}

export type Decision = Inject | Skip | Deny;

/** A misspelt or misplaced opt-in is the likeliest cause of a pod with no sidecar. */
function hintsForOptingIn({ metadata, spec }: Pod): Finding[] {
  const { warnings } = readAnnotations(metadata.annotations ?? {}, namedPorts(spec.containers ?? []));
  if (metadata.labels?.[INJECT_ANNOTATION] === undefined) return warnings;
  const message = `${INJECT_ANNOTATION} has no effect as a label; make it an annotation`;
  return [{ message, path: ['metadata', 'labels', INJECT_ANNOTATION] }, ...warnings];
}

function skip(
  pod: V1Pod,
  original: Original,
  code: SkipCode,
  asked: boolean,
  reason: string = SKIP_REASONS[code],
): Skip {
  return {
    kind: 'skip',
    code,
    reason,
    asked,
    patch: original.kind === 'restored' ? patchBetween(pod, original.pod) : [],
    warnings: asked ? [{ message: `the pod is not injected: ${reason}` }] : [],
  };
}

function deny(message: string): Deny {
  return { kind: 'deny', problems: [{ message, path: ['spec'] }], warnings: [] };
}

function startPlanning(pod: Pod, subject: Subject, settings: InjectionSettings, gateway?: Gateway): Planning {
  const { namespace } = subject;
  const serving = servingContainers(pod);
  const scope = { namespace: namespace.name, consulNamespaces: settings.consulNamespaces };
  const { values, problems, warnings } = readAnnotations(pod.metadata.annotations ?? {}, namedPorts(serving), scope);
  const defaultsOfNamespace = namespaceDefaults(namespace, warnings);
  return {
    pod,
    namespace,
    workload: subject.workload ?? owningWorkload(pod),
    account: serviceAccountOf(pod),
    ports: podPorts(serving),
    selecting: subject.servicesSelecting(pod.metadata.labels ?? {}),
    resourceBounds: subject.resourceBounds ?? [],
    settings: gateway?.logLevel ? { ...settings, proxyLogLevel: gateway.logLevel } : settings,
    gateway,
    own: values,
    options: { ...settings.defaults, ...defaultsOfNamespace, ...values, ...(gateway && GATEWAY_OPTIONS) },
    problems,
    warnings: [...checkOptInLabel(pod, namespace), ...warnOfOtherMeshes(pod, namespace), ...warnings],
  };
}

function plannedMembers({ pod, namespace, workload, ports, options }: Planning, record: PodRecord): Member[] {
  return membersOf({
    record,
    options,
    namespace: namespace.name,
    labels: merge(pod.metadata.labels, STATUS_LABEL),
    workload: workload ?? { kind: 'Pod', name: pod.metadata.name ?? '' },
    ports,
  });
}

/** Decides whether to inject a pod, for both the webhook and the command line. An earlier injection is redone. */
export function decide(subject: Subject, settings: InjectionSettings): Decision {
  const checked = checkPod(subject.pod);
  if (checked.kind === 'malformed') return { kind: 'deny', problems: checked.problems, warnings: [] };
  const given = draftOf(checked.pod);
  const count = (given.spec.containers?.length ?? 0) + (given.spec.initContainers?.length ?? 0);
  if (count > MAX_LIST_LENGTH) return deny(`the pod has ${count} containers; the most is ${MAX_LIST_LENGTH}`);
  const original = findOriginal(checked.pod);
  if (!subject.workload && isCopyToKeepOut(given, original)) {
    const patch = patchBetween(checked.pod, copyOutsideMesh(checked.pod, original));
    return { ...skip(checked.pod, original, 'pod-copy', true), patch };
  }

  const gateway = gatewayOrRefusal(given, subject.namespace.name, settings);
  if (typeof gateway === 'string') return deny(gateway);
  const optIn = gateway ? 'annotation' : findOptIn(given, subject.namespace, settings);
  if (optIn === undefined) {
    const isExplicit = given.metadata.annotations?.[INJECT_ANNOTATION] !== undefined;
    if (isExplicit) return skip(checked.pod, original, 'opted-out', false);
    const warnings = [...checkOptInLabel(given, subject.namespace), ...hintsForOptingIn(given)];
    return { ...skip(checked.pod, original, 'not-opted-in', false), warnings };
  }
  const skipCode = gateway ? undefined : findSkipReason(given, subject.namespace, settings);
  if (skipCode) return skip(checked.pod, original, skipCode, optIn !== 'default');
  if (original.kind === 'unreadable') return { kind: 'deny', problems: original.problems, warnings: [] };
  if (!given.spec.containers?.length) return deny('spec.containers is empty; a pod needs a container');
  const otherMesh = describeOtherMesh(given);
  if (otherMesh) return skip(checked.pod, original, 'other-mesh', optIn !== 'default', otherMesh);

  const earlier = original.kind === 'restored' ? original : undefined;
  const planning = startPlanning(earlier ? draftOf(earlier.pod) : given, subject, settings, gateway);
  const plan = makePlan(planning, earlier ? initContainersPlacedFirst(given, earlier.undo) : []);
  const { problems, warnings } = planning;
  if (problems.length > 0) return { kind: 'deny', problems, warnings };

  const { injected, record } = addInjection(earlier?.pod ?? checked.pod, plan);
  if (earlier) keepExistingCopies(injected, record.undo, given, earlier.undo);
  return {
    kind: 'inject',
    patch: patchBetween(checked.pod, injected),
    record,
    optIn,
    kubernetesServices: plan.naming.kubernetesServices,
    upstreams: plan.options.upstreams ?? [],
    members: () => (gateway ? [] : plannedMembers(planning, record)),
    warnings,
  };
}

import type { V1Pod } from '@kubernetes/client-node';
import jsonPatch from 'fast-json-patch';
import { decide, type Inject } from '../inject/decide.ts';
import type { InjectionSettings } from '../inject/settings.ts';
import type { Subject } from '../inject/subject.ts';
import { LIMIT_RANGES } from '../kube/resources.ts';
import { nameRefusal } from '../mesh/owners/notices.ts';
import { nameAccessOf } from '../mesh/owners/owner.ts';
import { namespaceFacts } from '../mesh/routing/cluster-facts.ts';
import { resourceBounds } from '../mesh/values/limit-range.ts';
import { covers, injectingEntries } from './doctor/webhook-entries.ts';
import { failedCreations } from './failed-creations.ts';
import { unlessForbidden } from './forbidden.ts';
import { type Installation, requireDeployment } from './installation.ts';
import type { StoredRoutes } from './stored-routes.ts';
import { type FoundWorkload, templateOf } from './workloads.ts';

/** All that admission would know besides the pod. */
export interface Admission {
  settings: InjectionSettings;
  contextOf(namespace: string): Omit<Subject, 'pod'>;
}

/** What would become of a workload's next pod. `pod` makes it, as it would be before it has a node or an address. */
export type NextPod =
  /** `unread` is the error that hid whether something other than the injector refuses it. */
  { kind: 'admitted'; pod(): V1Pod; unread?: unknown } | { kind: 'refused'; reason: string };

/** Reads what admission would know for the pods of one namespace, or of all. */
export async function readAdmission(
  installation: Installation,
  only: string | undefined,
  signal: AbortSignal,
): Promise<Admission> {
  requireDeployment(installation);
  const { reads, settings } = installation;
  // The injector's bundle of Consul's CAs is part of every pod.
  const caBundle = await installation.podCaBundle(signal);
  const namespaces = await reads.namespaces(only);
  const limitRanges = await reads.byNamespace(LIMIT_RANGES, only);
  const services = await reads.serviceIndex(only);
  return {
    settings: { ...settings, consul: { ...settings.consul, caBundle } },
    contextOf: (namespace) => ({
      namespace: namespaces.get(namespace) ?? namespaceFacts({}),
      resourceBounds: limitRanges.get(namespace)?.flatMap(resourceBounds) ?? [],
      servicesSelecting: (labels) => services.selecting(namespace, labels),
    }),
  };
}

function othersNames(decision: Inject, namespace: string, routes: StoredRoutes | undefined): string[] {
  return decision.record.services.flatMap(({ name }, position) => {
    const owner = routes?.get(name)?.owner;
    const member = nameAccessOf(owner, { namespace }) === 'refused' && decision.members()[position];
    return owner && member ? nameRefusal(member, owner) : [];
  });
}

function podFrom(found: FoundWorkload): V1Pod {
  const { kind, name, namespace } = found;
  const { metadata, spec } = templateOf(found.object);
  const ownerReferences = [{ apiVersion: '', kind, name, uid: '', controller: true }];
  return { metadata: { ...metadata, namespace, name: `${name}-<next>`, uid: 'next', ownerReferences }, spec };
}

/** Judges workloads' templates as admission would judge their pods. A pod that is refused can be seen no other way. */
export async function nextPodJudge(
  installation: Installation,
  only: string | undefined,
  signal: AbortSignal,
): Promise<(workload: FoundWorkload) => Promise<NextPod>> {
  const admission = await readAdmission(installation, only, signal);
  const routes = await installation.reads.routes().catch(unlessForbidden);
  // Whoever may not read the webhook's selectors is answered as if it covered every namespace.
  const entries = await injectingEntries(installation, signal).catch(unlessForbidden);
  const failureOf = failedCreations(installation.reads, only);
  return async (found) => {
    const { kind, name, namespace } = found;
    const [pod, context] = [podFrom(found), admission.contextOf(namespace)];
    const isCovered = entries?.some((entry) => covers(entry, context.namespace)) ?? true;
    const decision = isCovered ? decide({ ...context, pod, workload: { kind, name } }, admission.settings) : undefined;
    if (!decision || decision.kind === 'skip') return { kind: 'admitted', pod: () => pod };
    if (decision.kind === 'deny')
      return { kind: 'refused', reason: decision.problems.map(({ message }) => message).join('; ') };
    const taken = othersNames(decision, namespace, routes);
    if (taken.length > 0) return { kind: 'refused', reason: taken.join('; ') };
    const injected = (): V1Pod => jsonPatch.applyPatch(structuredClone(pod), decision.patch).newDocument;
    try {
      const reason = await failureOf(found);
      return reason ? { kind: 'refused', reason } : { kind: 'admitted', pod: injected };
    } catch (unread) {
      signal.throwIfAborted();
      return { kind: 'admitted', pod: injected, unread };
    }
  };
}

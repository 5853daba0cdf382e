import type { V1Pod } from '@kubernetes/client-node';
import jsonPatch from 'fast-json-patch';
import { decide } from '../../inject/decide.ts';
import { ANNOTATIONS } from '../../mesh/annotations/table.ts';
import { INJECT_ANNOTATION } from '../../mesh/keys.ts';
import type { NamespaceFacts } from '../../mesh/routing/cluster-facts.ts';
import type { Installation } from '../installation.ts';
import { resourceOfKind } from '../workloads.ts';
import { covers, requireOwnEntries } from './webhook-entries.ts';

const WORKLOADS = ['Deployment', 'StatefulSet', 'DaemonSet'].map(resourceOfKind);

/** A pod that meets Pod Security `restricted` and has resources for a quota, so only injection can get it refused. */
export function trialPod(serviceAccountName: string, transparentProxy: boolean): V1Pod {
  const amounts = { cpu: '10m', memory: '16Mi' };
  const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
  const annotations = { [INJECT_ANNOTATION]: 'true', [ANNOTATIONS.transparentProxy.key]: String(transparentProxy) };
  return {
    metadata: { generateName: 'consul-injector-doctor-', annotations },
    spec: {
      serviceAccountName,
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [{ name: 'app', image: 'app', securityContext, resources: { requests: amounts, limits: amounts } }],
    },
  };
}

export async function coveredNamespaces(installation: Installation, signal: AbortSignal): Promise<NamespaceFacts[]> {
  const entries = await requireOwnEntries(installation, signal);
  const namespaces = await installation.reads.namespaces();
  return [...namespaces.values()].filter((namespace) => entries.some((entry) => covers(entry, namespace)));
}

/** The pod as admission would leave it, or undefined if it would not be injected. */
export function asInjected({ settings }: Installation, pod: V1Pod, namespace: NamespaceFacts): V1Pod | undefined {
  const decision = decide({ pod, namespace, servicesSelecting: () => [] }, settings);
  return decision.kind === 'inject'
    ? jsonPatch.applyPatch(structuredClone(pod), decision.patch).newDocument
    : undefined;
}

/** The injected pods that a namespace's workloads ask for. A pod that the API server refuses can be seen no other way. */
export async function wantedPods(installation: Installation, namespace: NamespaceFacts): Promise<V1Pod[]> {
  const lists = WORKLOADS.map((resource) => installation.reads.byNamespace(resource));
  const templates = (await Promise.all(lists))
    .flatMap((list) => list.get(namespace.name) ?? [])
    .flatMap(({ spec }) => spec?.template ?? []);
  return templates.flatMap((template) => asInjected(installation, template, namespace) ?? []);
}

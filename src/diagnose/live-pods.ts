import type { V1Pod } from '@kubernetes/client-node';
import type { KubeClient, Selection } from '../kube/client.ts';
import { PODS } from '../kube/resources.ts';
import { RECORD_ANNOTATION } from '../mesh/keys.ts';
import { INJECTED_PODS } from '../mesh/pods/watched-pod.ts';
import { UNFINISHED } from './workloads.ts';

/** The pods that have not finished and are not being deleted, read anew and a page at a time. */
export async function* livePods(kube: KubeClient, selection: Selection, signal: AbortSignal): AsyncGenerator<V1Pod> {
  for await (const { items } of kube.pages(
    PODS,
    { fieldSelector: UNFINISHED, ...selection, readAhead: true },
    signal,
  )) {
    yield* items.filter(({ metadata }) => !metadata?.deletionTimestamp);
  }
}

/** The live pods that we injected. consul-k8s gives its own the same label, but no record. */
export async function* liveInjectedPods(
  kube: KubeClient,
  selection: Selection,
  signal: AbortSignal,
): AsyncGenerator<V1Pod> {
  const labelSelector = [INJECTED_PODS.labelSelector, selection.labelSelector].filter(Boolean).join();
  for await (const pod of livePods(kube, { ...selection, labelSelector }, signal)) {
    if (pod.metadata?.annotations?.[RECORD_ANNOTATION]) yield pod;
  }
}

export function nameOf({ metadata }: V1Pod): string {
  return `pod ${metadata?.namespace}/${metadata?.name}`;
}

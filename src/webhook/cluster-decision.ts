import { type Decision, decide } from '../inject/decide.ts';
import type { InjectionSettings } from '../inject/settings.ts';
import type { Workload } from '../inject/subject.ts';
import type { ClusterView } from '../kube/cluster-view.ts';
import type { ServiceFacts } from '../mesh/cluster-facts.ts';
import { messageOf } from '../runtime/errors.ts';

/** Two such reads fit in the API server's ten seconds for a webhook. */
const LIVE_READ_MS = 4000;

export interface Candidate {
  pod: unknown;
  namespace: string;
  workload?: Workload;
}

/** Decides from the cache, and asks the API server only where a stale cache would give a lasting wrong answer. */
export async function decideInCluster(
  { pod, namespace: name, workload }: Candidate,
  view: ClusterView | undefined,
  settings: InjectionSettings,
): Promise<Decision> {
  const known = view && (view.cachedNamespace(name) ?? (await view.namespace(name, AbortSignal.timeout(LIVE_READ_MS))));
  const subject = { pod, workload, namespace: known ?? { name, labels: {} } };
  let podLabels: Record<string, string> = {};
  const fromCache = (labels: Record<string, string>): readonly ServiceFacts[] => {
    podLabels = labels;
    return view?.servicesSelecting(name, labels) ?? [];
  };
  const decision = decide({ ...subject, servicesSelecting: fromCache }, settings);

  // The name is for life, and the pod's Service may have been made a moment ago, by the same `kubectl apply`.
  const mayBeMisnamed = decision.kind === 'inject' && !workload && decision.record.namedBy === 'fallback';
  if (!view || !mayBeMisnamed) return decision;
  try {
    const live = await view.liveServicesSelecting(name, podLabels, AbortSignal.timeout(LIVE_READ_MS));
    return live.length > 0 ? decide({ ...subject, servicesSelecting: () => live }, settings) : decision;
  } catch (error) {
    const message = `named without a fresh list of Services, which could not be read: ${messageOf(error)}`;
    return { ...decision, warnings: [...decision.warnings, { message }] };
  }
}

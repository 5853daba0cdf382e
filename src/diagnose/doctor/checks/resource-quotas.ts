import type { V1Pod, V1ResourceQuota } from '@kubernetes/client-node';
import { LIMIT_RANGES, type Resource } from '../../../kube/resources.ts';
import { INJECT_ANNOTATION } from '../../../mesh/keys.ts';
import { INIT_CONTAINER, LIFECYCLE_CONTAINER, PROXY_CONTAINER } from '../../../mesh/pods/contract.ts';
import type { NamespaceFacts } from '../../../mesh/routing/cluster-facts.ts';
import { type ResourceBound, resourceBounds } from '../../../mesh/values/limit-range.ts';
import { type Installation, requireSettings } from '../../installation.ts';
import { type Check, info, warning } from '../check.ts';
import { asInjected, coveredNamespaces, trialPod, wantedPods } from '../trial-pods.ts';

const RESOURCE_QUOTAS: Resource<V1ResourceQuota> = { apiVersion: 'v1', plural: 'resourcequotas' };

/** The chart's value for each injected container's resources, under `connectInject`. */
const CHART_VALUES = new Map([
  [PROXY_CONTAINER.dataplane, 'sidecarProxy'],
  [PROXY_CONTAINER.builtin, 'sidecarProxy'],
  [INIT_CONTAINER, 'initContainer'],
  [LIFECYCLE_CONTAINER, 'lifecycleContainer'],
]);

interface Demand {
  bound: 'requests' | 'limits';
  resource: string;
}

/** What a quota makes every container state, less what a LimitRange fills in. A bare `cpu` means `requests.cpu`. */
function demandsOf({ spec }: V1ResourceQuota, bounds: ResourceBound[]): Demand[] {
  const defaults = bounds.filter(({ type }) => type === 'Container');
  return Object.keys(spec?.hard ?? {}).flatMap((key): Demand[] => {
    const [, prefix, resource] = /^(?:(requests|limits)\.)?(cpu|memory)$/.exec(key) ?? [];
    if (!resource) return [];
    const bound = prefix === 'limits' ? 'limits' : 'requests';
    const field = bound === 'limits' ? 'defaultLimit' : 'defaultRequest';
    const isFilledIn = defaults.some((item) => item.resource === resource && item[field] !== undefined);
    return isFilledIn ? [] : [{ bound, resource }];
  });
}

function valuesToSet({ spec }: V1Pod, demands: Demand[]): string[] {
  // A quota counts pod-level resources in place of the containers'.
  if (spec?.resources?.requests || spec?.resources?.limits) return [];
  return (spec?.initContainers ?? []).flatMap(({ name, resources }) => {
    const value = CHART_VALUES.get(name);
    if (!value) return [];
    // Kubernetes takes a missing request from the limit.
    const unmet = demands.filter(
      ({ bound, resource }) => !(resources?.[bound]?.[resource] ?? resources?.limits?.[resource]),
    );
    return unmet.map(({ bound, resource }) => `connectInject.${value}.resources.${bound}.${resource}`);
  });
}

/** The pods to check against a namespace's quotas. If no workload has opted in, a sample pod stands in. */
async function podsToJudge(
  installation: Installation,
  namespace: NamespaceFacts,
): Promise<{ pods: V1Pod[]; hasOptedIn: boolean }> {
  const wanted = await wantedPods(installation, namespace);
  if (wanted.length > 0) return { pods: wanted, hasOptedIn: true };
  const trial = trialPod('app', false);
  const pods = [asInjected(installation, trial, namespace) ?? []].flat();
  delete trial.metadata?.annotations?.[INJECT_ANNOTATION];
  return { pods, hasOptedIn: asInjected(installation, trial, namespace) !== undefined };
}

export const resourceQuotas: Check = {
  id: 'resource-quotas',
  title: 'injected containers state the resources that quotas ask for',
  async *run(installation, signal) {
    requireSettings(installation);
    const { reads } = installation;
    const quotas = await reads.byNamespace(RESOURCE_QUOTAS);
    for (const namespace of await coveredNamespaces(installation, signal)) {
      const own = quotas.get(namespace.name);
      if (!own) continue;
      const bounds = (await reads.byNamespace(LIMIT_RANGES)).get(namespace.name)?.flatMap(resourceBounds) ?? [];
      const { pods, hasOptedIn } = await podsToJudge(installation, namespace);
      for (const quota of own) {
        const values = new Set(pods.flatMap((pod) => valuesToSet(pod, demandsOf(quota, bounds))));
        if (values.size === 0) continue;
        const isScoped = Boolean(quota.spec?.scopes ?? quota.spec?.scopeSelector);
        yield (hasOptedIn && !isScoped ? warning : info)(
          `ResourceQuota ${namespace.name}/${quota.metadata?.name} refuses injected pods${isScoped ? ' in its scope' : ''}, as our containers lack a request or limit that it counts`,
          `Set ${[...values].sort().join(', ')}; or give the namespace a LimitRange with defaults.`,
        );
      }
    }
  },
};

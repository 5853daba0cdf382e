import type { V1Pod } from '@kubernetes/client-node';
import { decide } from '../../inject/decide.ts';
import { draftOf } from '../../inject/draft.ts';
import { type Explanation, injectedStatus, type InjectionStatus, statusOf } from '../../inject/explanation.ts';
import { findOptIn } from '../../inject/opt-in.ts';
import type { InjectionSettings } from '../../inject/settings.ts';
import type { Subject } from '../../inject/subject.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { apiOf } from '../../kube/cache/config-resources.ts';
import { ENDPOINT_SLICES, LIMIT_RANGES, NAMESPACES, NETWORK_POLICIES, PODS, SERVICES } from '../../kube/resources.ts';
import { routingWarnings } from '../../inject/routing.ts';
import type { Surroundings } from '../../mesh/closed-ports/closed-port.ts';
import { closedPortWarnings } from '../../mesh/closed-ports/find.ts';
import { inboundSettingsIn } from '../../mesh/config-entries/inbound-settings.ts';
import { nameSettingsIn, type ResourceLookup, ROUTING_KINDS } from '../../mesh/config-entries/routing-settings.ts';
import { isSynced, readResource } from '../../mesh/config-entries/resource.ts';
import { INJECTED_PODS } from '../../mesh/pods/watched-pod.ts';
import { unlessForbidden } from '../forbidden.ts';
import type { InjectorDeployment } from '../injector-deployment.ts';
import { readStoredRoutes, StoredRoutes } from '../stored-routes.ts';
import { LiveRouting } from '../live-routing.ts';
import { NameSpelling } from '../name-spelling.ts';
import { podOfWorkload } from '../workloads.ts';
import type { Workload } from '../../mesh/pods/workload.ts';
import { namespaceFacts, selects, serviceFacts } from '../../mesh/routing/cluster-facts.ts';
import { type MeshPod, readMeshPod } from '../../mesh/pods/mesh-pod.ts';
import { defaultAuthMethod } from '../../mesh/catalog/names.ts';
import type { NameScope } from '../../mesh/namespaces/names.ts';
import { resourceBounds } from '../../mesh/values/limit-range.ts';
import { quote } from '../../runtime/errors.ts';

const MISSED = 'it would be now: it was created before the injector or while it did not cover it. Recreate it';

type LivePod = Subject & { pod: V1Pod; routing: LiveRouting; surroundings: Surroundings };

interface Description {
  status: InjectionStatus;
  problems: string[];
  warnings: string[];
}

const messagesOf = (findings: { message: string }[]): string[] => findings.map(({ message }) => message);

/** The record has the last word on a running pod. It is decided again, as it was then, only for the warnings. */
function describeInjected(pod: MeshPod, subject: LivePod, flagged: InjectionSettings): Description {
  const { record } = pod;
  const settings: InjectionSettings = {
    ...flagged,
    proxy: record.proxy,
    consul: { ...flagged.consul, authMethod: record.acls ? defaultAuthMethod(record.cluster) : undefined },
    defaults: { ...flagged.defaults, transparentProxy: record.transparent ?? false },
  };
  const now = decide(subject, settings);
  const [name, nameNow = ''] = [record, now.kind === 'inject' ? now.record : record].map(
    ({ services }) => services[0]?.name ?? '',
  );
  const routing = subject.routing.ofPod(subject.pod);
  const members = subject.routing.index.membersOfPod(pod.uid);
  const status = injectedStatus(
    {
      record,
      optIn: findOptIn(draftOf(subject.pod), subject.namespace, settings) ?? 'record',
      kubernetesServices: routing[0]?.placement.services ?? [],
      upstreams: pod.options.upstreams ?? [],
    },
    routing,
  );
  const warnings = [
    ...pod.problems.map((problem) => `ignored: ${problem}`),
    ...(now.kind === 'skip' ? [] : messagesOf(now.warnings)),
    ...messagesOf(routingWarnings(routing)),
    ...messagesOf(closedPortWarnings(members, subject.surroundings, subject.pod)),
  ];
  if (now.kind === 'skip') warnings.push(`a new pod like it would not be injected: ${now.reason}`);
  if (now.kind === 'deny' && pod.problems.length === 0) {
    warnings.push(...now.problems.map(({ message }) => `a new pod like it would be refused: ${message}`));
  }
  if (nameNow !== name)
    warnings.push(
      `a new pod like it would join as ${quote(new NameSpelling(settings.consulNamespaces).of(nameNow))}; this one keeps its name`,
    );
  return { status, problems: [], warnings };
}

function describe(subject: LivePod, settings: InjectionSettings): Description {
  const read = readMeshPod(subject.pod);
  if (read.kind === 'ours') return describeInjected(read.pod, subject, settings);
  if (read.kind === 'unreadable') {
    const reason = 'its record cannot be read, so it is not registered in Consul';
    return { status: { injected: false, code: 'damaged-record', reason }, problems: [read.reason], warnings: [] };
  }
  const decision = decide(subject, settings);
  return {
    status: decision.kind === 'inject' ? { injected: false, code: 'missed', reason: MISSED } : statusOf(decision),
    problems: decision.kind === 'deny' ? messagesOf(decision.problems) : [],
    warnings: messagesOf(decision.warnings.slice(decision.kind === 'skip' && decision.asked ? 1 : 0)),
  };
}

/**
 * The config resources in force: of all namespaces, or of the pod's if only that may be read. None where a kind has no
 * CRD.
 */
async function readResources(
  kube: KubeClient,
  { namespace, consulNamespaces }: NameScope,
  signal: AbortSignal,
): Promise<ResourceLookup> {
  const unlessUnreadable = (error: unknown): undefined => {
    if (!hasStatus(error, 403) && !hasStatus(error, 404)) throw error;
  };
  const lists = ROUTING_KINDS.map(async (kind) => {
    const objects =
      (await kube.list(apiOf(kind), {}, signal).catch(unlessUnreadable)) ??
      (await kube.list(apiOf(kind), { namespace }, signal).catch(unlessUnreadable));
    return (objects ?? []).map((object) => readResource(kind, object, consulNamespaces));
  });
  const synced = (await Promise.all(lists)).flat().filter(isSynced);
  return (key) => synced.find((resource) => resource.key === key);
}

/** The stored routes of every injector. Each stores a route for a name only if it has pods of that name. */
async function readRoutes(
  kube: KubeClient,
  injectors: InjectorDeployment[],
  signal: AbortSignal,
): Promise<StoredRoutes> {
  const namespaces = new Set(injectors.map(({ namespace }) => namespace));
  const found = await Promise.all([...namespaces].map((namespace) => readStoredRoutes({ kube, namespace }, signal)));
  return new StoredRoutes(found.flatMap((routes) => routes.all()));
}

export interface LiveCluster {
  kube: KubeClient;
  namespace: string;
  /** Empty if the user may not read them. */
  injectors: InjectorDeployment[];
}

/** With no injector to ask, a pod that was injected with namespaces on shows that they are. */
function settingsFor(pod: V1Pod, injectors: InjectorDeployment[], flagged: InjectionSettings): InjectionSettings {
  const read = readMeshPod(pod);
  const flatNamespace = read.kind === 'ours' && injectors.length !== 1 && read.pod.record.flatNamespace;
  return flatNamespace ? { ...flagged, consulNamespaces: { flatNamespace } } : flagged;
}

/** A workload is explained by the pod that stands for it. */
export async function explainLivePod(
  workload: Workload,
  { kube, namespace, injectors }: LiveCluster,
  flagged: InjectionSettings,
  signal: AbortSignal,
): Promise<Explanation> {
  const pod = await podOfWorkload(kube, namespace, workload, signal);
  const settings = settingsFor(pod, injectors, flagged);
  const services = (await kube.list(SERVICES, { namespace }, signal)).map(serviceFacts);
  // Those who may read a namespace's pods often may not read the Namespace itself.
  const own = await kube.get(NAMESPACES, { name: namespace }, signal).catch(unlessForbidden);
  const limitRanges = await kube.list(LIMIT_RANGES, { namespace }, signal).catch(unlessForbidden);
  const neighbours = await kube.list(PODS, { ...INJECTED_PODS, namespace }, signal).catch(unlessForbidden);
  const policies = await kube.list(NETWORK_POLICIES, { namespace }, signal).catch(unlessForbidden);
  const slices = neighbours && (await kube.list(ENDPOINT_SLICES, { namespace }, signal).catch(unlessForbidden));
  const routes = await readRoutes(kube, injectors, signal).catch(unlessForbidden);
  const resourceAt = await readResources(kube, { namespace, consulNamespaces: settings.consulNamespaces }, signal);
  const routing = new LiveRouting({
    pods: [...(neighbours ?? []), pod],
    services,
    slices,
    policies,
    routes: routes ?? new StoredRoutes(),
    settingsOf: (name) => nameSettingsIn(name, resourceAt),
    sharedNames: settings.sharedNames,
  });
  const { status, problems, warnings } = describe(
    {
      pod,
      namespace: own ? namespaceFacts(own) : { name: namespace, labels: {} },
      routing,
      surroundings: {
        forecast: routing,
        inboundSettingsOf: (name) => inboundSettingsIn(name, resourceAt),
      },
      resourceBounds: limitRanges?.flatMap(resourceBounds),
      servicesSelecting: (labels) => services.filter((service) => selects(service, labels)),
    },
    settings,
  );
  if (!own) warnings.push('you may not read the Namespace, so its labels are left out of this answer');
  return {
    kind: 'Pod',
    name: pod.metadata?.name ?? '',
    namespace,
    ...status,
    problems: problems.map((message) => ({ message })),
    warnings: warnings.map((message) => ({ message })),
  };
}

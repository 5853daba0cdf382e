import type { V1Pod } from '@kubernetes/client-node';
import type { RoutingOutcome, ServiceRoute } from '../../inject/routing.ts';
import { ENDPOINT_SLICES } from '../../kube/resources.ts';
import { hasConsulPrefix } from '../../mesh/annotations/read.ts';
import { gateOf } from '../../mesh/pods/gate.ts';
import type { Workload } from '../../mesh/pods/workload.ts';
import type { Notice } from '../../mesh/routing/notices.ts';
import { takesCalls } from '../../mesh/routing/placement.ts';
import { groupBy } from '../../runtime/group-by.ts';
import { unlessForbidden } from '../forbidden.ts';
import type { Installation } from '../installation.ts';
import { LiveRouting } from '../live-routing.ts';
import { NameSpelling } from '../name-spelling.ts';
import { readAdmission } from '../next-pod.ts';
import { StoredRoutes } from '../stored-routes.ts';
import { couldNotCheck } from '../trace/step.ts';
import { proxyContainers, tracedPod } from '../trace/pods/traced-pod.ts';
import { isReady, workloadOf } from '../workloads.ts';
import { type Opening, openingsOfName, openingsOfPod } from './openings.ts';
import { type RestartOutcome, restartOutcome } from './staleness.ts';

/** One workload under one of its names in Consul. `--output json` prints these as they are, so keep the fields. */
export interface WorkloadStatus extends Workload {
  namespace: string;
  /** Its name in Consul. Null if its record cannot be read, or it has no pod. */
  service: string | null;
  /** That name as the workload's own namespace writes it. */
  meshName: string | null;
  /** Several during a rollout that changes the port; none for a pod that takes no calls. */
  ports: number[];
  pods: number;
  inRotation: number;
  held: number;
  /** No Service selects it, so it only makes calls. */
  outboundOnly: boolean;
  /** Why pods are held, and which addresses do not lead to it. */
  notices: Pick<Notice, 'code' | 'message' | 'cause' | 'remedy' | 'isWarning'>[];
  /** Who picks the pod for each of its Services. Null if its name's route is not stored, or may not be read. */
  routes: ServiceRoute[] | null;
  proxyImages: string[];
  open: Opening[];
  /** What a restart would make of its sidecars. `changed` is what `--stale` lists. */
  restart: Restart['kind'];
  restartReason?: string;
}

interface PlacedPod {
  pod: V1Pod;
  outcome?: RoutingOutcome;
}

type Restart = RestartOutcome | { kind: 'unknown'; reason: string };

const distinct = <T>(items: T[], keyOf: (item: T) => unknown = (item) => item): T[] => [
  ...new Map(items.map((item) => [keyOf(item), item])).values(),
];

async function restartJudge(
  installation: Installation,
  only: string | undefined,
  signal: AbortSignal,
): Promise<(pod: V1Pod) => Restart> {
  try {
    const admission = await readAdmission(installation, only, signal);
    return (pod) => restartOutcome(pod, admission.contextOf(pod.metadata?.namespace ?? ''), admission.settings);
  } catch (error) {
    signal.throwIfAborted();
    return () => ({ kind: 'unknown', reason: couldNotCheck('what a restart would change', error).message });
  }
}

function summarize(
  placed: PlacedPod[],
  judge: (pod: V1Pod) => Restart,
  stored: StoredRoutes,
  spell: (consulName: string) => string,
): Omit<WorkloadStatus, keyof Workload | 'namespace'> {
  const placements = placed.flatMap(({ outcome }) => outcome?.placement ?? []);
  const pods = placed.map(({ pod }) => pod);
  // Replicas that were injected alike have the same Consul annotations, so only one of them is judged.
  const ourAnnotations = ({ metadata }: V1Pod): string =>
    JSON.stringify(Object.entries(metadata?.annotations ?? {}).filter(([key]) => hasConsulPrefix(key)));
  const samples = distinct(pods, ourAnnotations);
  const restarts = samples.map(judge);
  const restart = restarts.find(({ kind }) => kind === 'refused') ?? restarts.find(({ kind }) => kind !== 'same');
  const notices = placements
    .flatMap((each) => each.notices)
    .map(({ code, message, cause, remedy, isWarning }) => ({ code, message, cause, remedy, isWarning }));
  // A gateway has a name, but no part in any route.
  const record = pods[0] && tracedPod(pods[0]).mesh?.record;
  const name = placed[0]?.outcome?.consulName ?? (record?.gateway && record.services[0]?.name);
  const routes = placed.flatMap(({ outcome }) => outcome?.routes ?? []);
  const ports = distinct(placements.filter(({ role }) => role !== 'outbound-only').flatMap(({ port }) => port || []));
  const open = [
    ...samples.flatMap((pod) => openingsOfPod(pod, ports.length > 0)),
    ...openingsOfName(stored.get(name ?? '')?.owner),
  ];
  return {
    service: name ?? null,
    meshName: name === undefined ? null : spell(name),
    ports,
    pods: placed.length,
    inRotation: placed.filter(
      ({ pod, outcome }) =>
        (outcome ? takesCalls(outcome.placement) : record?.gateway) && isReady(pod) && gateOf(pod) !== 'early',
    ).length,
    held: placements.filter(({ role }) => role === 'held').length,
    outboundOnly: placements.length > 0 && placements.every(({ role }) => role === 'outbound-only'),
    notices: distinct(notices, ({ message }) => message),
    routes: stored.get(name ?? '') ? distinct(routes, (route) => JSON.stringify(route)) : null,
    proxyImages: distinct(pods.flatMap((pod) => proxyContainers(pod)[0]?.image ?? [])),
    open: distinct(open, ({ message }) => message),
    restart: restart?.kind ?? 'same',
    restartReason: restart && 'reason' in restart ? restart.reason : undefined,
  };
}

async function* statusesIn(
  installation: Installation,
  only: string | undefined,
  signal: AbortSignal,
): AsyncGenerator<WorkloadStatus> {
  const { reads, settings } = installation;
  const injected = await reads.injectedPods({ namespace: only });
  if (injected.length === 0) return;
  const routes = (await reads.routes().catch(unlessForbidden)) ?? new StoredRoutes();
  const names = new NameSpelling(settings.consulNamespaces);
  const allServices = groupBy(await reads.services(only), ({ namespace }) => namespace);
  const allSlices = await reads.byNamespace(ENDPOINT_SLICES, only).catch(unlessForbidden);
  const judge = await restartJudge(installation, only, signal);
  for (const [namespace, pods] of groupBy(injected, ({ metadata }) => metadata?.namespace ?? '')) {
    const [services, slices] = [allServices.get(namespace) ?? [], allSlices?.get(namespace)];
    const routing = new LiveRouting({ pods, services, slices, routes, sharedNames: settings.sharedNames });
    const rows = new Map<string, { workload: Workload; placed: PlacedPod[] }>();
    for (const pod of pods) {
      const workload = workloadOf(pod);
      const outcomes = routing.ofPod(pod);
      for (const outcome of outcomes.length > 0 ? outcomes : [undefined]) {
        const key = `${workload.kind} ${workload.name} ${outcome?.consulName}`;
        const row = rows.get(key) ?? { workload, placed: [] };
        row.placed.push({ pod, outcome });
        rows.set(key, row);
      }
    }
    for (const { workload, placed } of rows.values())
      yield { namespace, ...workload, ...summarize(placed, judge, routes, (name) => names.within(namespace, name)) };
  }
}

/** The workloads in the mesh, of one namespace or of all. It reads only Kubernetes. */
export function workloadStatuses(
  installation: Installation,
  only: string | undefined,
  signal: AbortSignal,
): Promise<WorkloadStatus[]> {
  return installation.reads.once(['workload statuses', only], async () => {
    const rows: WorkloadStatus[] = [];
    for await (const row of statusesIn(installation, only, signal)) rows.push(row);
    return rows;
  });
}

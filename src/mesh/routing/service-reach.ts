// Whether Consul, or Kubernetes, can take a Service's calls to the pods and ports that the Service leads to.
import { admitsOnlyAppPorts } from '../closed-ports/network-policy.ts';
import type { ServiceFacts } from './cluster-facts.ts';
import { isHome } from './home.ts';
import { bypassesMesh, type Member, resolveTarget, sendsTo, servesNothing, targetsOf, whyOnePort } from './member.ts';
import type * as notice from './notices.ts';
import { type Placement, takesCalls } from './placement.ts';
import type { RouteInput } from './route-input.ts';
import type { Home } from './stored-route.ts';

export type PlacedMember = [member: Member, placement: Placement];

/** One Service, with the name's pods that it selects and all the name's pods. */
export interface ServiceReach {
  service: ServiceFacts;
  /** The pods that the Service sends to, held ones included. */
  reached: PlacedMember[];
  all: PlacedMember[];
  input: RouteInput;
  home: Home | undefined;
}

/** Labels by which a Service selects one revision of a workload, or one pod. */
const SIDE_LABELS = [
  'pod-template-hash',
  'rollouts-pod-template-hash',
  'controller-revision-hash',
  'statefulset.kubernetes.io/pod-name',
];

/**
 * Whether Consul would send the name's calls to a pod that the Service does not select. Pods that share the name on
 * purpose are meant to answer each other's calls, so a difference between them and the home's pods does not count.
 */
function leavesOutSome({ reached, all }: ServiceReach): boolean {
  const inRotation = new Set(reached.filter(([, placement]) => takesCalls(placement)));
  const reachesOnlySharers = [...inRotation].every(([, { role, mayShare }]) => role !== 'home' && mayShare);
  const isMeant = ({ role, mayShare }: Placement): boolean => (role === 'shared' ? mayShare : reachesOnlySharers);
  return (
    inRotation.size === 0 ||
    all.some((placed) => takesCalls(placed[1]) && !inRotation.has(placed) && !isMeant(placed[1]))
  );
}

/** Whether no Service selects the pod, though it looks able to serve this one, as blue does while green is live. */
function isIdleSide([member, { role }]: PlacedMember, { service, reached }: ServiceReach): boolean {
  if (role !== 'outbound-only' || member.namespace !== service.namespace || servesNothing(member)) return false;
  const { declared } = member.ports;
  if (declared.length === 0) return reached.some(([{ ports }]) => ports.declared.length === 0);
  return targetsOf(service, member.ports).some((target) => declared.includes(target));
}

/**
 * Whether the Service selects only one side of a blue-green pair or of a rollout. If the home were switched to the
 * other side, a proxy that heard of it late would send this Service's calls there.
 */
function selectsOneSide(reach: ServiceReach): boolean {
  const { service, reached, all, home, input } = reach;
  if (isHome(service, home) || input.sharedNames === 'always') return false;
  const isOtherSide = (placed: PlacedMember): boolean =>
    !reached.includes(placed) && (placed[1].notices[0]?.code === 'not-selected' || isIdleSide(placed, reach));
  return SIDE_LABELS.some((label) => Object.hasOwn(service.selector, label)) || all.some(isOtherSide);
}

/** The targets that are not the pod's main port. A named port that the pod lacks is meant for other pods, and counts too. */
export function otherTargets(service: ServiceFacts, [{ ports }, { port }]: PlacedMember): (number | string)[] {
  const targets = service.ports.map(({ targetPort }) => resolveTarget(targetPort, ports) ?? targetPort);
  return [...new Set(targets)].filter((target) => target !== port);
}

/** Why a call through the name could reach a pod or a port that the Service does not lead to. */
export function whyNotVirtual(reach: ServiceReach): notice.VirtualObstacle | undefined {
  const { service, reached, input } = reach;
  if (service.isNodeLocal) return 'node-local';
  if (leavesOutSome(reach) || selectsOneSide(reach)) return 'some-pods';
  const isMissed = ([member, placement]: PlacedMember): boolean =>
    takesCalls(placement) && !targetsOf(service, member.ports).includes(placement.port);
  return reached.some(isMissed) && !(input.settings.isHttp && picksPortByAuthority(reach)) ? 'other-port' : undefined;
}

/** Whether every pod can give each of the Service's ports its own HTTP requests. */
export function picksPortByAuthority({ service, reached, input }: ServiceReach): boolean {
  return reached.every(
    (placed) =>
      !whyOnePort(placed[0], input.settings) &&
      otherTargets(service, placed).every((target) => typeof target === 'number'),
  );
}

/** Why mTLS to the ClusterIP itself would fail, or would reach the wrong port. */
export function whyNotDirect({ service, reached, input }: ServiceReach): notice.DirectObstacle | undefined {
  const { name, settings, services } = input;
  if (settings.chain === 'several-targets') return 'several-targets';
  if (settings.isPermissive) return 'permissive';
  if (services.hasOtherEndpoints(service) || reached.some(([{ transparent }]) => !transparent)) return 'other-pods';
  if (reached.some(([member]) => bypassesMesh(service, member))) return 'excluded';
  const hasOtherTargets = (placed: PlacedMember): boolean => otherTargets(service, placed).length > 0;
  const [onePort] = reached.filter(hasOtherTargets).flatMap(([member]) => whyOnePort(member, settings) ?? []);
  if (onePort) return onePort;
  return readyNamesBehind(service, input).some((other) => other !== name) ? 'other-pods' : undefined;
}

/**
 * Whether to dial the ClusterIP directly although Consul would pick among the right pods: Consul would use the wrong
 * port, skip a pod, or ignore a setting such as session affinity.
 */
export function isBetterDirect(
  { service, reached, input: { settings, services } }: ServiceReach,
  misroutesPorts: boolean,
): boolean {
  // The NetworkPolicies admit only the app's ports, and a call that Consul routes arrives at the proxy's port.
  const isClosedToConsul = ([member]: PlacedMember): boolean =>
    admitsOnlyAppPorts(services.policiesIn(member.namespace), member, targetsOf(service, member.ports));
  // Settings that only Kubernetes honours. They do not count for pods of an earlier release, so that an upgrade
  // reroutes nothing.
  const isOnlyKubernetes =
    reached.every(([{ routesPorts }]) => routesPorts) &&
    (service.hasAffinity || service.publishesNotReady || reached.some(isClosedToConsul));
  const isMissedByConsul = ([member, placement]: PlacedMember): boolean =>
    placement.notices[0]?.code === 'not-selected' ||
    (takesCalls(placement) && !targetsOf(service, member.ports).includes(placement.port));
  return misroutesPorts || reached.some(isMissedByConsul) || (settings.chain === 'plain' && isOnlyKubernetes);
}

function readyNamesBehind(service: ServiceFacts, { services }: RouteInput): string[] {
  const ready = services.membersBehind(service).filter((member) => member.isReady && sendsTo(service, member));
  return ready.map(({ name }) => name);
}

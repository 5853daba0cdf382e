import type { RoutingOutcome } from '../../../inject/routing.ts';
import type { Notice, NoticeCode } from '../../../mesh/routing/notices.ts';
import type { LiveRouting } from '../../live-routing.ts';
import { isReady } from '../../workloads.ts';
import type { HostLocation } from './cluster-names.ts';
import type { Endpoint } from './destination.ts';

export type ClusterLocation = Extract<HostLocation, { kind: 'service' | 'pods' }>;

/** A pod behind the dialled address, with its routing outcome under its first name. */
export interface Backend extends Endpoint {
  outcome?: RoutingOutcome;
}

/** A Service's or a pod's address, with the port that is dialled there. */
export interface ClusterAddress {
  located: ClusterLocation;
  subject: string;
  ip: string | undefined;
  port: number;
  /** The `Host` of an HTTP request to it. */
  authority: string;
  backends: Backend[];
  /** Undefined if the mesh has no part in the address. */
  routing?: LiveRouting;
}

/** A Service gives out only ready pods, unless it says otherwise. An address that is dialled as such needs no Service. */
export const ignoresReadiness = ({ service }: ClusterLocation): boolean => service?.publishesNotReady ?? true;

/** The pods that Kubernetes would send the call to. */
export function servingBackends({ located, backends }: Pick<ClusterAddress, 'located' | 'backends'>): Backend[] {
  return backends.filter(({ pod }) => ignoresReadiness(located) || isReady(pod.object));
}

/** The pod's first notice about the dialled Service, of one of these kinds. */
export function noticeAbout(
  { outcome }: Backend,
  { service }: ClusterLocation,
  ...kinds: NoticeCode[]
): Notice | undefined {
  return outcome?.placement.notices.find(
    ({ code, services }) => kinds.includes(code) && services.some(({ name }) => name === service?.name),
  );
}

import type { Forecast } from '../mesh/routing/forecast.ts';
import type { Member } from '../mesh/routing/member.ts';
import { type Placement, takesCalls } from '../mesh/routing/placement.ts';
import type { Finding } from '../mesh/annotations/read.ts';

/** What routing makes of a pod under one of its names. */
export interface RoutingOutcome {
  name: string;
  placement: Placement;
  /** The name's home, as `namespace/name`. */
  home?: string;
  /** The Services whose addresses lead to the pod. */
  addresses: string[];
}

export function routingOf(members: Member[], forecast: Forecast): RoutingOutcome[] {
  return members.flatMap((member) => {
    const { name } = member;
    const placement = forecast.placementOf(member);
    if (!placement) return [];
    const { home } = forecast.route(name);
    const leading = placement.services.filter((service) => {
      const found = forecast.addressOf(service);
      return found?.name === name && (takesCalls(placement) || found.address.form === 'direct');
    });
    return {
      name,
      placement,
      home: home && `${home.namespace}/${home.name}`,
      addresses: leading.map((service) => service.name),
    };
  });
}

/** The notices that the pod's user can do something about. */
export function routingWarnings(outcomes: RoutingOutcome[]): Finding[] {
  const notices = outcomes.flatMap(({ placement }) => placement.notices).filter(({ isWarning }) => isWarning);
  return [...new Set(notices.map(({ message }) => message))].map((message) => ({ message }));
}

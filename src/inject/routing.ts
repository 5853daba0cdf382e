import type { Finding } from '../mesh/annotations/read.ts';
import type { ServiceFacts } from '../mesh/routing/cluster-facts.ts';
import type { Forecast } from '../mesh/routing/forecast.ts';
import { bypassesMesh, type Member } from '../mesh/routing/member.ts';
import type { NameSettings } from '../mesh/routing/name-settings.ts';
import { type Placement, takesCalls } from '../mesh/routing/placement.ts';
import type { AddressForm } from '../mesh/routing/stored-route.ts';
import { quote } from '../runtime/errors.ts';
import { shortNameIn } from '../mesh/namespaces/names.ts';

/** Who picks the pod for a call from the mesh to a Service. With `nobody`, the mesh does not take the call to this pod. */
export type RoutedBy = 'consul' | 'kubernetes' | 'caller' | 'nobody';

export interface ServiceRoute {
  service: string;
  routedBy: RoutedBy;
}

/** What routing makes of a pod under one of its names. */
export interface RoutingOutcome {
  /** As the users of the pod's namespace write it. */
  name: string;
  consulName: string;
  placement: Placement;
  /** The name's home, as `namespace/name`. */
  home?: string;
  /** The Services whose addresses lead to the pod. */
  addresses: string[];
  /** One for each Service that counts for the pod. */
  routes: ServiceRoute[];
  /** A headless Service by which replicas find each other, while nothing lets them call each other. */
  unreachablePeers?: ServiceFacts;
}

export function routedByOf(form: AddressForm | undefined): RoutedBy {
  if (!form) return 'nobody';
  return form === 'direct' ? 'kubernetes' : 'consul';
}

function routedBy(service: ServiceFacts, name: string, placement: Placement, forecast: Forecast): RoutedBy {
  if (service.headless) return placement.dialedDirectly ? 'caller' : 'nobody';
  const found = forecast.addressOf(service);
  const form = found?.name === name ? found.address.form : undefined;
  // Consul sends no call to a held pod, while Kubernetes does.
  return takesCalls(placement) || form === 'direct' ? routedByOf(form) : 'nobody';
}

/**
 * A headless Service by which replicas find each other while no intention lets them call each other. Only clustered
 * apps set `publishNotReadyAddresses`.
 */
function unreachablePeers(member: Member, { services }: Placement, settings: NameSettings): ServiceFacts | undefined {
  if (!member.transparent || settings.callsItself || settings.isPermissive) return undefined;
  return services.find((each) => each.headless && each.publishesNotReady && !bypassesMesh(each, member));
}

export function routingOf(members: Member[], forecast: Forecast): RoutingOutcome[] {
  return members.flatMap((member) => {
    const { name } = member;
    const placement = forecast.placementOf(member);
    if (!placement) return [];
    const { home, settings } = forecast.route(name);
    const routes = placement.services.map((service) => ({
      service: service.name,
      routedBy: routedBy(service, name, placement, forecast),
    }));
    const leading = routes.filter((route) => route.routedBy === 'consul' || route.routedBy === 'kubernetes');
    return {
      name: shortNameIn(name, member.namespace),
      consulName: name,
      placement,
      home: home && `${home.namespace}/${home.name}`,
      addresses: leading.map(({ service }) => service),
      routes,
      unreachablePeers: unreachablePeers(member, placement, settings),
    };
  });
}

function warningsOf({ name, placement, unreachablePeers: peers }: RoutingOutcome): string[] {
  const messages = placement.notices.filter(({ isWarning }) => isWarning).map(({ message }) => message);
  if (!peers) return messages;
  return [
    ...messages,
    `headless Service ${peers.name} lets replicas find each other, but their calls fail until an intention for ${quote(name)} has ${quote(name)} itself as a source; add one, as a wildcard is not enough`,
  ];
}

/** What the pod's user can do something about. */
export function routingWarnings(outcomes: RoutingOutcome[]): Finding[] {
  return [...new Set(outcomes.flatMap(warningsOf))].map((message) => ({ message }));
}

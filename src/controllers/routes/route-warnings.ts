import { type EventRecorder, serviceReference } from '../../kube/event-recorder.ts';
import { type PodName, referenceTo } from '../../mesh/pods/watched-pod.ts';
import type { Address } from '../../mesh/routing/addresses.ts';
import type { Route } from '../../mesh/routing/route.ts';
import { messageOf, quote } from '../../runtime/errors.ts';
import { OngoingEvents } from '../catalog/ongoing-events.ts';
import type { ControllerContext } from '../context.ts';
import { shortNameIn } from '../../mesh/namespaces/names.ts';

const CATALOG_UNREAD =
  "Its address is withheld until the whole catalog has been read, as another name may have it; if this lasts, see the leader's log for why the sweep fails";

/** Records Events on a Service whose address is not in Consul as its route wants. */
export class RouteWarnings {
  readonly #events: EventRecorder;
  readonly #ongoing: OngoingEvents;

  constructor({ events }: ControllerContext) {
    this.#events = events;
    this.#ongoing = new OngoingEvents(events);
  }

  warnOfOtherClaim(name: string, address: Address): void {
    const outcome = address.fallback
      ? 'Consul routes its calls, all to one port'
      : 'Its calls from the mesh may go wrong';
    this.#warn(
      address,
      `${outcome}: an instance of ${quote(shortNameIn(name, address.service.namespace))} that is not this injector's has ${address.ip} as its virtual address, so it cannot be dialled directly; replace the pods that consul-k8s injected, or remove that instance`,
    );
  }

  warnOfUnreadCatalog(address: Address): void {
    this.#warn(address, CATALOG_UNREAD);
  }

  warnOfStoreFailure({ name, addresses }: Route, waitingPods: PodName[], error: unknown): void {
    const messageFor = ({ namespace }: { namespace: string }): string =>
      `Cannot store the route of ${quote(shortNameIn(name, namespace))}, and will try again: ${messageOf(error)}`;
    for (const address of addresses) this.#warn(address, messageFor(address.service));
    for (const pod of waitingPods)
      this.#events.record(referenceTo(pod), 'Warning', 'ConsulUpdateFailed', messageFor(pod));
  }

  #warn({ service }: Address, message: string): void {
    const key = `${service.namespace}/${service.name}`;
    this.#ongoing.set(key, serviceReference(service), [{ reason: 'AddressUnclaimed', message, isWarning: true }]);
  }
}

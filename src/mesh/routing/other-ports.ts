import type { Address } from './addresses.ts';
import type { ServiceFacts } from './cluster-facts.ts';
import { isWithin, type Member, whyOnePort } from './member.ts';
import type { NameSettings } from './name-settings.ts';
import type { Placement } from './placement.ts';
import { type DialedPort, dialedPorts } from './pod-ports.ts';

/** The ports among which the pod's proxy must choose. Undefined if all its calls are for its main port. */
export function otherPortsOf(
  member: Member,
  { services, port, dialedDirectly }: Placement,
  addresses: Address[],
  settings: NameSettings,
): DialedPort[] | undefined {
  if (whyOnePort(member, settings) || port === 0) return undefined;
  const { isHttp } = settings;
  // A virtual address tells the callee nothing of the port, unless a request's authority does.
  const carriesPort = (service: ServiceFacts): boolean =>
    service.headless
      ? dialedDirectly
      : addresses.some((address) => address.service === service && (isHttp || address.form === 'direct'));
  const ports = services.filter(carriesPort).flatMap((service) => dialedPorts(service, member));
  const takesAnyPort = dialedDirectly && !isHttp;
  // kube-proxy follows a new port of a directly dialled Service before the pod's proxy can hear of it.
  const mayGainPort =
    member.ports.declared.some((declared) => declared !== port && !isWithin(member.excludedInbound, declared)) &&
    addresses.some(({ form, service }) => form === 'direct' && services.includes(service));
  return takesAnyPort || mayGainPort || ports.some(({ target }) => target !== port) ? ports : undefined;
}

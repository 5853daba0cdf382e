import type { Address } from './addresses.ts';
import { clusterIpsOf, type ServiceFacts } from './cluster-facts.ts';
import { isWithin, type Member, resolveTarget, servesNothing, targetsOf, whyOnePort } from './member.ts';
import type { NameSettings } from './name-settings.ts';
import * as notice from './notices.ts';
import type { Placement } from './placement.ts';

/** A port that callers dial, and the pod's port that it leads to. At a headless Service they dial the pod's port itself. */
export interface DialedPort {
  service: string;
  isHeadless: boolean;
  clusterIps: string[];
  appProtocol?: string;
  port: number;
  target: number;
}

/** Kubernetes gives out only the pod's address, so callers can dial ports that the Service does not list. */
function headlessTargets(service: ServiceFacts, { ports }: Member): number[] {
  return [...new Set([...targetsOf(service, ports), ...ports.declared])];
}

function dialedPorts(service: ServiceFacts, member: Member): DialedPort[] {
  const listed = service.ports.map(({ port, targetPort, appProtocol }) => ({
    port,
    target: resolveTarget(targetPort, member.ports),
    appProtocol,
  }));
  const atPod = (target: number): (typeof listed)[number] => ({
    appProtocol: listed.find((each) => each.target === target)?.appProtocol,
    port: target,
    target,
  });
  const ofService = { service: service.name, isHeadless: service.headless, clusterIps: clusterIpsOf(service) };
  return (service.headless ? headlessTargets(service, member).map(atPod) : listed).flatMap(({ target, ...rest }) =>
    target === undefined ? [] : { ...ofService, ...rest, target },
  );
}

/** Whether callers reach the pod at its own address through the mesh, as a headless Service has them do. */
export function directDialing(
  member: Member,
  { services, port }: Pick<Placement, 'services' | 'port'>,
  settings: NameSettings,
): Pick<Placement, 'dialedDirectly' | 'notices'> {
  const headless = member.transparent && !servesNothing(member) ? services.filter((service) => service.headless) : [];
  const isMeshed = (target: number): boolean => !isWithin(member.excludedInbound, target);
  const onePort = whyOnePort(member, settings);
  const isServed = (target: number): boolean => isMeshed(target) && (target === port || !onePort);
  const leadsToServed = (service: ServiceFacts): boolean =>
    (service.ports.length === 0 ? [port] : targetsOf(service, member.ports)).some(isServed);
  // A permissive proxy, like an excluded port, would hand the caller's TLS handshake to the app.
  const dialedDirectly = port > 0 && isMeshed(port) && !settings.isPermissive && headless.some(leadsToServed);
  const notices = headless.flatMap((service) => {
    const targets = dialedDirectly
      ? headlessTargets(service, member).filter(isMeshed)
      : targetsOf(service, member.ports).filter(isMeshed);
    const others = targets.filter((target) => target !== port);
    const excluded = targetsOf(service, member.ports).filter(
      (each) => !isMeshed(each) && !isWithin(member.excludedOutbound, each),
    );
    const obstacle = settings.isPermissive ? 'permissive' : (onePort ?? 'excluded');
    return [
      ...(dialedDirectly && settings.chain === 'several-targets' ? [notice.headlessBesideTargets(service)] : []),
      ...(others.length > 0 && (onePort || !dialedDirectly)
        ? [notice.severalDirectPorts(service, port, others, obstacle)]
        : []),
      ...(dialedDirectly && excluded.length > 0 ? [notice.excludedPorts(service, excluded)] : []),
    ];
  });
  return { dialedDirectly, notices };
}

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

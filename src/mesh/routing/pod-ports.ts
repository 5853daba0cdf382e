import { clusterIpsOf, type ServiceFacts } from './cluster-facts.ts';
import { isWithin, type Member, resolveTarget, servesNothing, targetsOf, whyOnePort } from './member.ts';
import type { NameSettings } from './name-settings.ts';
import * as notice from './notices.ts';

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

export function dialedPorts(service: ServiceFacts, member: Member): DialedPort[] {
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
  { services, port }: { services: ServiceFacts[]; port: number },
  settings: NameSettings,
): { dialedDirectly: boolean; notices: notice.Notice[] } {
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

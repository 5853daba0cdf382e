import type { RecordedService } from '../../mesh/pods/record.ts';
import type { ServiceFacts } from '../../mesh/routing/cluster-facts.ts';
import { isWithin, keepingPort, preferredTarget, targetsOf, tcpPorts } from '../../mesh/routing/member.ts';
import { about } from '../findings.ts';
import { nameInConsul } from './naming.ts';
import type { Naming, Planning } from './plan.ts';

/** The ports that the pod's services may take, in order. As in consul-k8s, the first container's come first. */
function candidatePorts({ pod, ports, options }: Planning, service: ServiceFacts | undefined): number[] {
  if (options.servicePort?.length) return options.servicePort;
  const first = pod.spec.containers.slice(0, 1).flatMap(tcpPorts);
  const targets = service ? targetsOf(service, ports) : [];
  return first.length > 0 ? first : [...targets, ...ports.declared];
}

/** With no redirection the Service's other ports still work, but with no mTLS and no intentions. */
function warnOfPlainPorts({ ports, options, warnings }: Planning, service: ServiceFacts, port: number): void {
  const others = targetsOf(service, ports).filter(
    (other) => other !== port && !isWithin(options.excludeInboundPorts, other),
  );
  if (others.length === 0 || port === 0) return;
  warnings.push({
    message: `only port ${port} is in the mesh, but Service ${service.name} also targets ${others.slice(0, 5).join(', ')}. Give each a name and port in connect-service and connect-service-port`,
  });
}

/** Unless an annotation gives the port, it is the one that the pod's Service sends to. */
function serviceTarget({ ports, options }: Planning, service: ServiceFacts | undefined): number | undefined {
  if (!service || options.servicePort?.length) return undefined;
  return preferredTarget(service, { ports, excludedInbound: options.excludeInboundPorts });
}

export function planServices(planning: Planning, naming: Naming, transparent: boolean): RecordedService[] {
  const names = naming.names.map((name) => nameInConsul(planning, name));
  const own = planning.ports;
  const [service] = keepingPort(naming.kubernetesServices, {
    name: naming.names[0] ?? '',
    port: own.declared[0] ?? 0,
    ports: own,
  });
  const { serviceDefaultPort } = planning.options;
  const ports = candidatePorts(planning, service);
  if (names.length > 1) {
    if (ports.length < names.length) {
      const text = `${names.length} services need a port each, and there are ${ports.length}; list them in the order of the names`;
      planning.problems.push(about('servicePort', text));
    }
    if (serviceDefaultPort)
      planning.warnings.push(about('serviceDefaultPort', 'has no effect on a pod with several services'));
    return names.map((name, index) => ({ name, port: ports[index] ?? 0 }));
  }
  const port =
    ports.find((candidate) => candidate === serviceDefaultPort) ?? serviceTarget(planning, service) ?? ports[0] ?? 0;
  if (serviceDefaultPort && serviceDefaultPort !== port) {
    planning.warnings.push(
      about('serviceDefaultPort', `${serviceDefaultPort} is not among the service's ports, so ${port} is used`),
    );
  }
  if (service && !transparent) warnOfPlainPorts(planning, service, port);
  return names.map((name) => ({ name, port }));
}

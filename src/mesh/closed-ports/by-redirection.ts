import type { V1Pod } from '@kubernetes/client-node';
import { ANNOTATIONS } from '../annotations/table.ts';
import { PORTS } from '../pods/contract.ts';
import type { ServiceFacts } from '../routing/cluster-facts.ts';
import { isWithin, type Member, servesNothing, servingContainers, targetsOf } from '../routing/member.ts';
import { type AnnouncedScrape, announcedScrape } from '../values/scrape.ts';
import type { ClosedPort, Surroundings } from './closed-port.ts';

const REFUSED = "where the pod's proxy refuses callers from outside the mesh";

/** Of these ports of the pod, those at which a plain connection meets the proxy's demand for mTLS. */
function closedAmong(ports: number[], member: Member, { forecast, inboundSettingsOf }: Surroundings): number[] {
  // Our own listeners are left out: a caller that is sent to one of them means to reach it.
  const ours = [member.proxyPort, member.scrapePort, PORTS.envoyReady, PORTS.probeRelay];
  const redirected = [...new Set(ports)].filter(
    (port) => !ours.includes(port) && !isWithin(member.excludedInbound, port),
  );
  if (redirected.length === 0) return [];
  const { isPermissive, exposedPorts } = inboundSettingsOf(member.name);
  const permissivePort = isPermissive ? forecast.placementOf(member)?.port : undefined;
  return redirected.filter((port) => port !== permissivePort && !exposedPorts.includes(port));
}

const howToExclude = (ports: number[]): string =>
  `list ${ports.join(', ')} in ${ANNOTATIONS.excludeInboundPorts.key}, which lets anyone who reaches the pod call there, with no mTLS or intentions`;

const howToLetIn = (ports: number[]): string =>
  `send them through an ingress controller that is in the mesh, which keeps intentions in force, or ${howToExclude(ports)}`;

function closedService(service: ServiceFacts, member: Member, surroundings: Surroundings): ClosedPort[] {
  const { name, externalBy } = service;
  const closed = externalBy ? closedAmong(targetsOf(service, member.ports), member, surroundings) : [];
  if (closed.length === 0) return [];
  const subject =
    externalBy === 'externalIPs' ? `Service ${name}, at its externalIPs,` : `${externalBy} Service ${name}`;
  const cause = `${subject} leads to port ${closed.join(', ')}, ${REFUSED}`;
  return [{ cause, remedy: howToLetIn(closed), offeredBy: service }];
}

function closedHostPorts(pod: V1Pod, member: Member, surroundings: Surroundings): ClosedPort[] {
  return servingContainers(pod)
    .flatMap(({ ports }) => ports ?? [])
    .filter(({ hostPort, protocol }) => hostPort && (protocol ?? 'TCP') === 'TCP')
    .filter(({ containerPort }) => closedAmong([containerPort], member, surroundings).length > 0)
    .map(({ hostPort, containerPort }) => ({
      cause: `hostPort ${hostPort} leads to port ${containerPort}, ${REFUSED}`,
      remedy: howToLetIn([containerPort]),
    }));
}

/** `service` is the Service whose annotations announce the scrape, if the pod's do not. */
function closedScrape(
  scrape: AnnouncedScrape | undefined,
  member: Member,
  surroundings: Surroundings,
  service?: ServiceFacts,
): ClosedPort[] {
  // With metrics on, the pod's annotations send Prometheus to the proxy's own port.
  if (!scrape || member.scrapePort) return [];
  // Where no port is named Prometheus tries each, and one that is open is enough.
  const tried = scrape.port ? [scrape.port] : service ? targetsOf(service, member.ports) : member.ports.declared;
  const closed = closedAmong(tried, member, surroundings);
  if (closed.length === 0 || tried.some((port) => !closed.includes(port))) return [];
  const { enableMetrics, enableMetricsMerging, serviceMetricsPort } = ANNOTATIONS;
  const owner = service ? `Service ${service.name}` : 'the pod';
  // Merging learns the app's port from the pod's annotations, but not from a Service's.
  const andPort = service && scrape.port ? ` and ${serviceMetricsPort.key} to ${scrape.port}` : '';
  return [
    {
      cause: `the prometheus.io annotations of ${owner} send scrapes to port ${closed.join(', ')}, ${REFUSED}`,
      remedy: `set the pod's ${enableMetrics.key} and ${enableMetricsMerging.key} to "true"${andPort}, which lets anyone read the metrics and nothing else, or ${howToExclude(closed)}`,
      offeredBy: service,
    },
  ];
}

/** The ways in for callers that have no proxy, which transparent proxy sends to a listener that takes only mTLS. */
export function closedByRedirection(member: Member, surroundings: Surroundings, pod?: V1Pod): ClosedPort[] {
  if (!member.transparent) return [];
  // Kubernetes sends to the pod also from a Service that the mesh ignores.
  const services = servesNothing(member) ? [] : surroundings.forecast.servicesSelecting(member);
  return [
    ...services.flatMap((service) => closedService(service, member, surroundings)),
    ...services.flatMap((service) => closedScrape(service.scrape, member, surroundings, service)),
    ...(pod ? closedHostPorts(pod, member, surroundings) : []),
    ...closedScrape(announcedScrape(pod?.metadata?.annotations), member, surroundings),
  ];
}

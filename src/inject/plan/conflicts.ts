import { ANNOTATIONS, type AnnotationName } from '../../mesh/annotations/table.ts';
import { DATA_DIR, MAX_NAMESERVERS, PORTS } from '../../mesh/pods/contract.ts';
import type { RecordedService } from '../../mesh/pods/record.ts';
import { quoteUpstream } from '../../mesh/values/upstreams.ts';
import { quote } from '../../runtime/errors.ts';
import { ourContainerNames } from '../containers/containers.ts';
import { ownVolumes } from '../containers/volumes.ts';
import { allContainers } from '../draft.ts';
import { about } from '../findings.ts';
import { routesPorts } from './envoy-arguments.ts';
import type { Plan, Planning } from './plan.ts';
import { tcpPorts } from '../../mesh/routing/member.ts';

interface Listener {
  port: number;
  use: string;
  /** The annotation that sets this port, if the user can change it. */
  setBy?: AnnotationName;
}

const FORWARDER_PORTS = Array.from({ length: MAX_NAMESERVERS }, (_, position) => PORTS.dnsForwarder + position);
const DNS_PORTS = [PORTS.dns, ...FORWARDER_PORTS];

function appPortsOf({ pod }: Planning, services: RecordedService[]): Set<number> {
  return new Set([...services.map(({ port }) => port), ...allContainers(pod).flatMap(tcpPorts)]);
}

/**
 * Envoy's readiness port. consul-k8s uses 21000 only on request, so an app may have it; then a higher one is chosen.
 */
export function planReadyPort(planning: Planning, services: RecordedService[]): number {
  const used = appPortsOf(planning, services);
  for (const { catalog } of planning.options.upstreams ?? []) used.add(catalog.LocalBindPort);
  let first: number = PORTS.envoyReady;
  while (first < PORTS.envoyReady + 900 && services.some((_, index) => used.has(first + index))) first += 100;
  return first;
}

function ourListeners(plan: Plan): Listener[] {
  const { settings, options, services, readyPort, transparent, consulDns, metrics, probes } = plan;
  const listeners: Listener[] = [];
  services.forEach((_, index) => {
    listeners.push({ port: PORTS.inbound + index, use: "the proxy's public listener" });
    if (settings.proxy !== 'dataplane') return;
    listeners.push(
      { port: PORTS.envoyAdmin + index, use: "Envoy's admin interface" },
      { port: readyPort + index, use: "Envoy's readiness listener" },
      { port: options.gracefulPort + index, use: "the dataplane's lifecycle server", setBy: 'gracefulPort' },
    );
  });
  if (settings.proxy === 'dataplane') listeners.push({ port: PORTS.consulRelay, use: 'the relay to Consul' });
  if (transparent) listeners.push({ port: PORTS.outbound, use: "the proxy's outbound listener" });
  if (routesPorts(plan)) listeners.push({ port: PORTS.portRouter, use: "the proxy's port router" });
  if (plan.byNodeAgent) listeners.push({ port: PORTS.proofListener, use: "init's test of the redirection" });
  if (consulDns) {
    const use = `Consul DNS, unless ${ANNOTATIONS.consulDns.key} is "false"`;
    for (const port of DNS_PORTS) listeners.push({ port, use });
  }
  if (probes.length > 0) listeners.push({ port: PORTS.probeRelay, use: 'the probe relay' });
  if (metrics) {
    listeners.push(
      { port: PORTS.dataplaneMetrics, use: "the dataplane's metrics" },
      { port: options.mergedMetricsPort, use: 'the metrics merging server', setBy: 'mergedMetricsPort' },
      { port: options.prometheusScrapePort, use: 'the scrape listener', setBy: 'prometheusScrapePort' },
    );
  }
  return listeners;
}

/** All containers of a pod share its ports. */
function checkPorts(planning: Planning, plan: Plan): void {
  const { problems, warnings } = planning;
  const taken = new Map<number, Listener>();
  for (const listener of ourListeners(plan)) {
    const other = taken.get(listener.port);
    const setBy = listener.setBy ?? other?.setBy;
    if (setBy && (other || listener.port > 65535)) {
      const uses = other ? `${listener.use} and ${other.use}` : listener.use;
      problems.push(about(setBy, `port ${listener.port} cannot serve ${uses}; choose another`));
    }
    taken.set(listener.port, listener);
  }
  const servicePorts = new Set(plan.services.map(({ port }) => port));
  const appPorts = appPortsOf(planning, plan.services);
  for (const port of appPorts) {
    const ours = taken.get(port);
    if (!ours) continue;
    const text = `the app's port ${port} is taken by ${ours.use}; move`;
    problems.push(ours.setBy ? about(ours.setBy, `${text} one of them`) : { message: `${text} the app to another` });
  }
  for (const upstream of plan.options.upstreams ?? []) {
    const { LocalBindPort: port, LocalBindAddress = plan.loopback } = upstream.catalog;
    const use = taken.get(port)?.use ?? (appPorts.has(port) ? 'the app' : undefined);
    if (use === undefined) continue;
    const finding = about(
      'upstreams',
      `port ${port} of ${quoteUpstream(upstream)} is also used by ${use}; choose another local port`,
    );
    // The conflict is uncertain if the port is only declared by a container, or the upstream binds another address.
    const isCertain = LocalBindAddress === plan.loopback && (taken.has(port) || servicePorts.has(port));
    (isCertain ? problems : warnings).push(finding);
  }
}

function checkContainerNames({ pod, own, problems, warnings }: Planning, plan: Plan): void {
  const ours = ourContainerNames(plan);
  for (const { name } of allContainers(pod)) {
    if (ours.includes(name))
      problems.push({ message: `container ${name} has a name that the injector uses; rename it` });
  }
  for (const name of own.initBefore ?? []) {
    if (pod.spec.initContainers?.some((container) => container.name === name)) continue;
    warnings.push(about('initBefore', `the pod has no init container ${quote(name)}, unless a later webhook adds it`));
  }
  for (const name of own.mountVolume ?? []) {
    if (pod.spec.containers.some((container) => container.name === name)) continue;
    warnings.push(about('mountVolume', `the pod has no container ${quote(name)}`));
  }
}

function checkVolumes({ pod, options, problems }: Planning, plan: Plan): void {
  const names = new Set(pod.spec.volumes?.map(({ name }) => name));
  for (const { name } of ownVolumes(plan)) {
    if (names.has(name)) problems.push({ message: `volume ${name} has a name that the injector uses; rename it` });
    names.add(name);
  }
  for (const { name } of options.userVolumes ?? []) {
    if (names.has(name)) problems.push(about('userVolumes', `the pod already has a volume ${quote(name)}; rename one`));
    if (!/^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/.test(name)) {
      problems.push(
        about('userVolumes', `${quote(name)} is not a volume's name; use lower-case letters, digits and "-"`),
      );
    }
    names.add(name);
  }
  for (const { name, mountPath } of options.userVolumeMounts ?? []) {
    if (!names.has(name)) problems.push(about('userVolumeMounts', `the pod has no volume ${quote(name)}; add it`));
    if (mountPath === DATA_DIR) problems.push(about('userVolumeMounts', `${DATA_DIR} is taken; mount it elsewhere`));
  }
}

/** Reports the ports, container names and volumes of ours that the pod already uses. */
export function checkConflicts(planning: Planning, plan: Plan): void {
  checkPorts(planning, plan);
  checkContainerNames(planning, plan);
  checkVolumes(planning, plan);
}

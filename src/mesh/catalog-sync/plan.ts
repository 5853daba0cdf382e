import { hash } from 'node:crypto';
import { quote } from '../../runtime/errors.ts';
import { type CatalogEntry, type Health, readinessCheck } from '../catalog/entries.ts';
import type { CatalogService } from '../catalog/types.ts';
import { MAX_FREE_META } from './annotations.ts';
import { SOURCE_META, SYNC_META, syncMarks } from './marks.ts';
import { chooseName } from './names.ts';
import { note, type Omission, problem } from './omissions.ts';
import type { SyncSettings } from './settings.ts';
import type { NamedPort, Sources, SyncedService } from './sources.ts';
import { type Target, targetsOf } from './targets.ts';

export interface PlanContext {
  settings: SyncSettings;
  clusterId: string;
  /** The servers take several ports for one instance. */
  hasNamedPorts: boolean;
}

/** What Consul should hold for one Service. */
export interface ServicePlan {
  /** Undefined if the Service is not synced. */
  name: string | undefined;
  instances: CatalogEntry[];
  omissions: Omission[];
}

/** Consul takes `Port` or `Ports`, never both. A lone port goes in `Port`, which every consumer reads. */
function portFields(ports: NamedPort[], hasNamedPorts: boolean): Pick<CatalogService, 'Port' | 'Ports'> {
  if (ports.length < 2 || !hasNamedPorts) return { Port: ports[0]?.port ?? 0 };
  return {
    Port: 0,
    Ports: ports.map(({ name, port }, n) => ({ Name: name || 'port1', Port: port, Default: n === 0 })),
  };
}

function healthOf(isReady: boolean): Health {
  return {
    Status: isReady ? 'passing' : 'critical',
    Output: `Kubernetes health checks ${isReady ? 'passing' : 'failing'}`,
  };
}

/** How many ports get a key in the meta, beside the annotations' keys. */
const roomForPorts = ({ options }: SyncedService): number => MAX_FREE_META - Object.keys(options.meta).length;

/** What Consul will lack of a Service that has these targets. */
function omittedFields(service: SyncedService, targets: Target[], { hasNamedPorts }: PlanContext): Omission[] {
  const firstWithoutMeta = service.ports[roomForPorts(service)];
  const messages = [
    service.options.weight !== undefined &&
      targets.some(({ weight }) => weight === undefined) &&
      "service-weight has no effect: only external IPs and a load balancer's addresses have a weight",
    !hasNamedPorts &&
      targets.some(({ ports }) => ports.length > 1) &&
      'its instances have only the default port, as Consul before 1.22 takes one; service-port chooses it',
    firstWithoutMeta && `the meta port-${firstWithoutMeta.name} and any after it are left out, as Consul takes 64 keys`,
  ];
  return messages.flatMap((message) => (message ? note('PartlySynced', message) : []));
}

function instancesOf(name: string, source: SyncedService, allTargets: Target[], context: PlanContext): CatalogEntry[] {
  const { settings, clusterId, hasNamedPorts } = context;
  const { namespace, uid, ports, options } = source;
  const portMeta = ports.slice(0, roomForPorts(source));
  const meta = {
    ...SOURCE_META,
    ...Object.fromEntries(portMeta.map((port) => [`port-${port.name}`, String(port.port)])),
    ...options.meta,
    [SYNC_META.namespace]: namespace,
    [SYNC_META.service]: source.name,
    ...syncMarks(clusterId),
  };
  const Tags = [...new Set([settings.tag, ...options.tags])];
  const targets = new Map<string, Target>();
  for (const target of allTargets) {
    // Consul ignores the case of an id, and a write that changes only which port is the default. With the name and the
    // ports in the hash, either change makes a new instance.
    const parts = [clusterId, uid, settings.node, name, target.identity, portFields(target.ports, hasNamedPorts)];
    const id = `${name}-${hash('sha256', JSON.stringify(parts)).slice(0, 12)}`;
    // An endpoint that moves between slices is in both for a moment. It counts as ready if either says so.
    if (!targets.get(id)?.isReady) targets.set(id, target);
  }
  return Array.from(targets, ([ID, { address, isReady, weight = 1, ...target }]) => {
    const service: CatalogService = {
      ID,
      Service: name,
      Address: address,
      ...portFields(target.ports, hasNamedPorts),
      Tags,
      Meta: { ...meta, ...target.meta },
      Weights: { Passing: weight, Warning: 1 },
    };
    return { service, check: isReady === undefined ? undefined : readinessCheck(source, service, healthOf(isReady)) };
  });
}

/** `currentName` is the name that the Service has in Consul. It keeps that name while its own is bad. */
export function planService(sources: Sources, context: PlanContext, currentName: string | undefined): ServicePlan {
  const { service } = sources;
  const { name, omissions: aboutName } = chooseName(service, context.settings, currentName);
  const problems = [...service.options.problems.map((message) => problem('InvalidAnnotation', message)), ...aboutName];
  if (name === undefined) return { name, instances: [], omissions: problems };
  const { targets, omissions } = targetsOf(sources, context.settings);
  return {
    name,
    instances: instancesOf(name, service, targets, context),
    omissions: [...problems, ...omissions, ...omittedFields(service, targets, context)],
  };
}

export function meshClash(name: string): string {
  return `the name ${quote(name)} is in the mesh, so this Service is not synced; give it another service-name, or set service-sync to "false"`;
}

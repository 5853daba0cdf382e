import { quote } from '../../runtime/errors.ts';
import { ANNOTATIONS } from '../annotations/table.ts';
import type { Workload } from '../pods/workload.ts';
import { shortNameIn } from '../namespaces/names.ts';
import type { ServiceFacts } from './cluster-facts.ts';
import { isWithin, type Member, targetsOf } from './member.ts';
import type { Home } from './stored-route.ts';

export const HOLD_CODES = ['other-namespace', 'not-selected', 'missing-port', 'no-port'] as const;
const UNCLAIMED_CODES = ['other-port', 'some-pods', 'node-local', 'address-taken', 'own-name'] as const;
export const NOTICE_CODES = [
  ...HOLD_CODES,
  ...UNCLAIMED_CODES,
  'several-ports',
  'shared-name',
  'port-changed',
  'early-failover',
] as const;
export type NoticeCode = (typeof NOTICE_CODES)[number];

/** Why a pod is held or an address unclaimed, with the remedy. Warnings, Events, checks and `explain` all show this text. */
export interface Notice {
  code: NoticeCode;
  cause: string;
  remedy: string;
  /** The cause and then the remedy. */
  message: string;
  /** False where the pod is meant to take no calls, so that there is nothing to mend. */
  isWarning: boolean;
  /** The Services whose callers are affected. */
  services: ServiceFacts[];
}

const HELD = 'held out of rotation';

const NAME_KEY = ANNOTATIONS.service.key;
const EXCLUDE_INBOUND = ANNOTATIONS.excludeInboundPorts.key;
const EXCLUDE_OUTBOUND = ANNOTATIONS.excludeOutboundPorts.key;
const MAX_PORTS_SHOWN = 5;

const listed = (ports: (number | string)[]): string => ports.slice(0, MAX_PORTS_SHOWN).join(', ');

const quoteName = ({ name, namespace }: Member): string => quote(shortNameIn(name, namespace));

export function warning(code: NoticeCode, services: ServiceFacts[], cause: string, remedy: string): Notice {
  return { code, cause, remedy, message: `${cause}; ${remedy}`, isWarning: true, services };
}

/** With ACLs the name is the service account's. */
export function howToRename({ acls, namedBy }: Member): string {
  if (!acls) return `give it another name in ${NAME_KEY}`;
  return `run it under a service account of another name${namedBy === 'annotation' ? `, and give that in ${NAME_KEY}` : ''}`;
}

export function inOtherNamespace(member: Member, home: Home, own: ServiceFacts[]): Notice {
  return warning(
    'other-namespace',
    own,
    `${HELD}: the name ${quoteName(member)} belongs to Service ${home.name} in namespace ${home.namespace}, and Consul's names span all namespaces`,
    howToRename(member),
  );
}

export function notSelected(member: Member, home: Home, own: ServiceFacts[]): Notice {
  return warning(
    'not-selected',
    own,
    `${HELD}: the name ${quoteName(member)} belongs to Service ${home.name}, which does not select this pod, so only calls to its own Services reach it`,
    `to call it as an upstream, ${howToRename(member)}`,
  );
}

export function missingPort(home: ServiceFacts, isWarning: boolean): Notice {
  const names = listed(home.ports.map(({ targetPort }) => targetPort));
  return {
    ...warning(
      'missing-port',
      [home],
      `${HELD}: Service ${home.name} sends to the port named ${names}, which this pod does not declare`,
      'if it should take calls, give its TCP port that name',
    ),
    isWarning,
  };
}

export function strayPort(home: ServiceFacts, port: number, targets: number[]): Notice {
  return warning(
    'missing-port',
    [home],
    `${HELD}: its port is ${port}, while Service ${home.name} and its other pods use ${listed(targets)}`,
    `give that in ${ANNOTATIONS.servicePort.key}`,
  );
}

export function noPort(): Notice {
  return {
    ...warning(
      'no-port',
      [],
      `${HELD}: it has no port to take calls on`,
      `if it should take some, give the port in ${ANNOTATIONS.servicePort.key}`,
    ),
    isWarning: false,
  };
}

export function portChanged(home: ServiceFacts, port: number, target: number): Notice {
  return warning(
    'port-changed',
    [home],
    `its proxy sends to port ${port}, but Service ${home.name} now targets ${target}`,
    'restart the pod',
  );
}

/** Why Consul cannot pick the pod for a Service's calls. */
export type VirtualObstacle = 'other-port' | 'some-pods' | 'node-local';

/** Why Kubernetes cannot pick it either, each with its remedy. */
const DIRECT_OBSTACLES = {
  'several-targets': ["the name's resolver, router or splitter has several targets", 'remove those targets'],
  permissive: ['the name is permissive', 'set its mutualTLSMode to strict'],
  'other-pods': [
    'it also sends to pods of another name, or with no transparent proxy',
    'keep it to the pods of one name',
  ],
  'older-pods': [
    'an earlier release injected some of its pods, or they give Envoy a --config-path',
    'restart those pods, without that flag',
  ],
  'own-inbound': ['its proxies have an envoy_public_listener_json or envoy_local_cluster_json', 'remove that'],
  excluded: ['the port is excluded from the mesh', `take it out of ${EXCLUDE_INBOUND}`],
} as const;
export type DirectObstacle = keyof typeof DIRECT_OBSTACLES;

export function unserved(
  service: ServiceFacts,
  member: Member,
  code: VirtualObstacle,
  obstacle: DirectObstacle,
): Notice {
  const targets = targetsOf(service, member.ports).filter((target) => !isWithin(member.excludedInbound, target));
  const why = {
    'other-port': `it targets port ${listed(targets)}, which is not the port of ${quoteName(member)}`,
    'some-pods': `it selects only some pods of ${quoteName(member)}`,
    'node-local': 'its internalTrafficPolicy is Local',
  }[code];
  const [cause, remedy] = DIRECT_OBSTACLES[obstacle];
  return warning(
    code,
    [service],
    `calls from the mesh to Service ${service.name} fail: ${why}, and it cannot be dialled directly, as ${cause}`,
    `${remedy}, or list ${listed(targets)} in ${EXCLUDE_INBOUND}, which opens that to anyone`,
  );
}

export function excludedPorts(service: ServiceFacts, excluded: number[]): Notice {
  return warning(
    'other-port',
    [service],
    `calls from the mesh to port ${listed(excluded)} behind Service ${service.name} fail, as callers speak mTLS to all its ports`,
    `take ${listed(excluded)} out of ${EXCLUDE_INBOUND}, or list the port that callers dial in their ${EXCLUDE_OUTBOUND}`,
  );
}

/** Why a pod cannot call its own name, each with its remedy. */
const OWN_NAME_OBSTACLES = {
  'older-pods': [
    'an earlier release injected this pod, or it gives Envoy a --config-path',
    'restart it, without that flag',
  ],
  routed: ['they are for a directly dialled address, and the name has a resolver, router or splitter', 'remove those'],
} as const;
export type OwnNameObstacle = keyof typeof OWN_NAME_OBSTACLES;

export function ownName(member: Member, own: ServiceFacts[], obstacle: OwnNameObstacle): Notice {
  const [cause, remedy] = OWN_NAME_OBSTACLES[obstacle];
  return warning(
    'own-name',
    own,
    `an intention lets ${quoteName(member)} call itself, but this pod's calls to it fail, as ${cause}`,
    remedy,
  );
}

export function headlessBesideTargets(service: ServiceFacts): Notice {
  const [cause, remedy] = DIRECT_OBSTACLES['several-targets'];
  return warning(
    'some-pods',
    [service],
    `calls from the mesh to the pods behind headless Service ${service.name} may fail: it cannot be dialled directly, as ${cause}`,
    remedy,
  );
}

export function earlyFailover(service: ServiceFacts, name: string): Notice {
  return warning(
    'early-failover',
    [service],
    `a further address of ${quote(name)}, that of Service ${service.name}, counts as one unhealthy instance, so with fewer than three ready pods some calls fail over`,
    'run three or more pods, or keep the name to one Service with one ClusterIP',
  );
}

export function addressTaken(service: ServiceFacts, name: string, by: string): Notice {
  const cause = `The address of Service ${service.name} leads to ${by}, not to ${name}: one address can stand for one name only`;
  const remedy = `Give ${name} a Service of its own`;
  return { ...warning('address-taken', [service], cause, remedy), message: `${cause}. ${remedy}` };
}

export function severalPorts(
  service: ServiceFacts,
  port: number,
  others: (number | string)[],
  obstacle: DirectObstacle,
): Notice {
  const [cause, remedy] = DIRECT_OBSTACLES[obstacle];
  return warning(
    'several-ports',
    [service],
    `calls from the mesh to any port of Service ${service.name} reach port ${port}, also those meant for ${listed(others)}: it cannot be dialled directly, as ${cause}`,
    remedy,
  );
}

export function severalDirectPorts(
  service: ServiceFacts,
  port: number,
  others: number[],
  obstacle: DirectObstacle,
): Notice {
  const [cause, remedy] = DIRECT_OBSTACLES[obstacle];
  return warning(
    'several-ports',
    [service],
    `headless Service ${service.name} gives out this pod's address, where the mesh does not carry port ${listed(others)} beside ${port}, as ${cause}`,
    remedy,
  );
}

export function isHoldCode(code: NoticeCode): boolean {
  return HOLD_CODES.some((hold) => hold === code);
}

/** The reason of the Event that carries the notice. */
export function eventReasonOf({ code }: Notice): string {
  if (isHoldCode(code)) return 'Held';
  if (code === 'address-taken') return 'AddressTaken';
  return UNCLAIMED_CODES.some((unclaimed) => unclaimed === code) ? 'AddressUnclaimed' : 'CallsMisrouted';
}

/** The notice as it is shown on a Service, which may have several workloads behind it. */
export function aboutWorkload({ kind, name }: Workload, { message }: Pick<Notice, 'message'>): string {
  return `${kind}/${name}: ${message}`;
}

import { quote } from '../../runtime/errors.ts';
import { ANNOTATIONS } from '../annotations/table.ts';
import type { Workload } from '../pods/workload.ts';
import type { ServiceFacts } from './cluster-facts.ts';
import type { Home } from './home.ts';
import type { Member } from './member.ts';

export const HOLD_CODES = ['other-namespace', 'not-selected', 'missing-port', 'no-port'] as const;
const UNCLAIMED_CODES = ['other-port', 'some-pods', 'node-local', 'address-taken'] as const;
export const NOTICE_CODES = [
  ...HOLD_CODES,
  ...UNCLAIMED_CODES,
  'several-ports',
  'shared-name',
  'port-changed',
] as const;
export type NoticeCode = (typeof NOTICE_CODES)[number];

/** Why a pod is held or an address unclaimed, with the remedy. Warnings, Events, checks and `explain` all show this text. */
export interface Notice {
  code: NoticeCode;
  message: string;
  /** False where the pod is meant to take no calls, so that there is nothing to mend. */
  isWarning: boolean;
  /** The Services whose callers are affected. */
  services: ServiceFacts[];
}

/** How every hold's message begins. */
export const HELD = 'held out of rotation';

const NAME_KEY = ANNOTATIONS.service.key;
const EXCLUDE_INBOUND = ANNOTATIONS.excludeInboundPorts.key;
const MAX_PORTS_SHOWN = 5;

const listed = (ports: (number | string)[]): string => ports.slice(0, MAX_PORTS_SHOWN).join(', ');

function warning(code: NoticeCode, services: ServiceFacts[], message: string): Notice {
  return { code, message, isWarning: true, services };
}

/** With ACLs the name is the service account's. */
function howToRename({ acls, namedBy }: Member): string {
  if (!acls) return `give it another name in ${NAME_KEY}`;
  return `run it under a service account of another name${namedBy === 'annotation' ? `, and give that in ${NAME_KEY}` : ''}`;
}

export function inOtherNamespace(member: Member, home: Home, own: ServiceFacts[]): Notice {
  const message = `${HELD}: the name ${quote(member.name)} belongs to Service ${home.name} in namespace ${home.namespace}, and Consul's names span all namespaces; ${howToRename(member)}`;
  return warning('other-namespace', own, message);
}

export function notSelected(member: Member, home: Home, own: ServiceFacts[]): Notice {
  const message = `${HELD}: the name ${quote(member.name)} belongs to Service ${home.name}, which does not select this pod; unless it is a preview that waits for that Service, ${howToRename(member)}`;
  return warning('not-selected', own, message);
}

export function missingPort(home: ServiceFacts, isWarning: boolean): Notice {
  const names = listed(home.ports.map(({ targetPort }) => targetPort));
  const message = `${HELD}: Service ${home.name} sends to the port named ${names}, which this pod does not declare; if it should take calls, give its TCP port that name`;
  return { code: 'missing-port', message, isWarning, services: [home] };
}

export function strayPort(home: ServiceFacts, port: number, targets: number[]): Notice {
  const message = `${HELD}: its port is ${port}, while Service ${home.name} and its other pods use ${listed(targets)}; give that in ${ANNOTATIONS.servicePort.key}`;
  return warning('missing-port', [home], message);
}

export function noPort(): Notice {
  const message = `${HELD}: it has no port to take calls on; if it should take some, give the port in ${ANNOTATIONS.servicePort.key}`;
  return { code: 'no-port', message, isWarning: false, services: [] };
}

export function sharedAcrossNamespaces(member: Member, home: Home, own: ServiceFacts[]): Notice {
  const message = `shares the name ${quote(member.name)} with the pods of Service ${home.name} in namespace ${home.namespace}, so each namespace answers the other's calls; unless that is meant, ${howToRename(member)}`;
  return warning('shared-name', own, message);
}

export function portChanged(home: ServiceFacts, port: number, target: number): Notice {
  const message = `its proxy sends to port ${port}, but Service ${home.name} now targets ${target}; restart the pod`;
  return warning('port-changed', [home], message);
}

const failing = (service: ServiceFacts): string => `calls from the mesh to Service ${service.name} fail`;
const howToBypass = (ports: number[]): string =>
  `list ${listed(ports)} in ${EXCLUDE_INBOUND} to let them bypass the mesh`;

export function otherPort(service: ServiceFacts, name: string, port: number, targets: number[]): Notice {
  const message = `${failing(service)}: it targets port ${listed(targets)}, and the one port of ${quote(name)} is ${port}; ${howToBypass(targets)}, or make that the port in ${ANNOTATIONS.servicePort.key}`;
  return warning('other-port', [service], message);
}

export function somePods(service: ServiceFacts, member: Member, targets: number[]): Notice {
  const message = `${failing(service)}: it sends to this pod but not to all pods of ${quote(member.name)}, among which Consul would spread them; ${howToBypass(targets)}, or ${howToRename(member)}`;
  return warning('some-pods', [service], message);
}

export function nodeLocal(service: ServiceFacts, targets: number[]): Notice {
  const message = `${failing(service)}: its internalTrafficPolicy is Local, and Consul would send them to other nodes; ${howToBypass(targets)}, or set the policy to Cluster`;
  return warning('node-local', [service], message);
}

export function addressTaken(service: ServiceFacts, name: string, by: string): Notice {
  const message = `The address of Service ${service.name} leads to ${by}, not to ${name}: one address can stand for one name only. Give ${name} a Service of its own`;
  return warning('address-taken', [service], message);
}

export function severalPorts(service: ServiceFacts, port: number, others: (number | string)[]): Notice {
  const own = others.filter((other) => typeof other === 'number');
  const bypass = own.length > 0 ? `, and list ${listed(own)} in ${EXCLUDE_INBOUND}` : '';
  const message = `calls from the mesh to any port of Service ${service.name} reach port ${port}, also those meant for ${listed(others)}; move ${listed(others)} to a Service of its own${bypass}`;
  return warning('several-ports', [service], message);
}

export function severalDirectPorts(service: ServiceFacts, port: number, others: number[]): Notice {
  const message = `headless Service ${service.name} gives out this pod's address, where the mesh carries only port ${port}, not ${listed(others)}; list ${listed(others)} in ${EXCLUDE_INBOUND} and -outbound-ports here, and in the latter on its callers`;
  return warning('several-ports', [service], message);
}

/** The reason of the Event that carries the notice. */
export function eventReasonOf({ code }: Notice): string {
  if (HOLD_CODES.some((hold) => hold === code)) return 'Held';
  if (code === 'address-taken') return 'AddressTaken';
  return UNCLAIMED_CODES.some((unclaimed) => unclaimed === code) ? 'AddressUnclaimed' : 'CallsMisrouted';
}

/** The notice as it is shown on a Service, which may have several workloads behind it. */
export function aboutWorkload({ kind, name }: Workload, { message }: Pick<Notice, 'message'>): string {
  return `${kind}/${name}: ${message}`;
}

import { isIP } from 'node:net';
import {
  type ConsulServers,
  type Loopback,
  PORT_ROUTER_ALIAS,
  PORTS,
  type ProxyPorts,
  type Redirection,
} from '../mesh/pods/contract.ts';
import { PermanentError, quote } from '../runtime/errors.ts';
import {
  type Family,
  hasIpv6LinkLocal,
  IPV6_LINK_LOCAL,
  LOOPBACK,
  LOOPBACK_RANGE,
  type PodAddresses,
  routedFamilies,
} from './address-families.ts';

/** Our rules in one table, spelt as iptables-save spells them. */
export interface TableRules {
  table: 'raw' | 'nat';
  chains: string[];
  /** The content of our own chains. */
  rules: string[];
  /** The jumps to our chains from the built-in ones, which others in the pod may also have rules in. */
  jumps: string[];
}

/** The rules of one address family, in the order in which their tables are set. */
export interface RedirectionPlan {
  family: Family;
  tables: TableRules[];
  /** The pod has only link-local addresses in this family, so it may start on a node that cannot set these rules. */
  isOptional: boolean;
}

export interface PodNetwork extends PodAddresses {
  loopback: Loopback;
  /** Those of the pod's resolv.conf that the DNS forwarder stands in for. */
  nameservers: string[];
  proxyPorts: ProxyPorts;
  consulServers?: ConsulServers | undefined;
}

const INBOUND = 'CONSUL_INBOUND';
const OUTBOUND = 'CONSUL_OUTBOUND';
const OWN_DNS = 'CONSUL_OWN_DNS';

/** Checks values again before they go into rules, since a line break in one would add a rule of its own. */
function checked(values: (string | number)[], form: RegExp, what: string): string[] {
  return values.map(String).map((text) => {
    if (form.test(text)) return text;
    throw new PermanentError(
      `Cannot redirect traffic: ${quote(text)} is not ${what}.`,
      "Mend the pod's transparent-proxy annotations.",
    );
  });
}

const ports = (values: string[]): string[] => checked(values, /^\d+(:\d+)?$/, 'a port or a range of ports');
const ids = (values: (string | number)[]): string[] => checked(values, /^\d+(-\d+)?$/, 'an id or a range of ids');

function cidrsOf(family: Family, values: string[]): string[] {
  const cidrs = checked(values, /^[\da-f:.]+(\/\d+)?$/i, 'an address or a CIDR');
  return cidrs.filter((cidr) => cidr.includes(':') === (family === 6));
}

/**
 * The pod's connections to Consul are older than the rules, so the kernel is not tracking them. If one's next packet came
 * from Consul, it would be taken for a new inbound connection, redirected, and reset. These rules let no new connection in.
 */
function openConnectionRules({ consulServers }: PodNetwork, family: Family): string[] {
  if (!consulServers) return [];
  const addresses = consulServers.ips.map((ip) => ip.replace(/%.*/, ''));
  return cidrsOf(family, addresses).flatMap((ip) =>
    ports(consulServers.ports.map(String)).map(
      (port) => `-s ${ip} -p tcp -m tcp --sport ${port} ! --tcp-flags SYN,ACK SYN -j RETURN`,
    ),
  );
}

function inboundRules({ excludeInboundPorts }: Redirection, network: PodNetwork, family: Family): string[] {
  const { proxyPorts } = network;
  const open = [...new Set(ports([...excludeInboundPorts, ...proxyPorts.exposed.map(String)]))];
  return [
    ...openConnectionRules(network, family),
    ...open.map((port) => `-p tcp -m tcp --dport ${port} -j RETURN`),
    `-p tcp -j REDIRECT --to-ports ${proxyPorts.inbound}`,
  ];
}

function dnsRule(server: string, protocol: string, port: number): string {
  // A link-local address may name its interface, which iptables does not take.
  return `-d ${server.replace(/%.*/, '')} -p ${protocol} -m ${protocol} --dport 53 -j REDIRECT --to-ports ${port}`;
}

/** Only queries for the pod's own nameservers are taken, so one that names another server still reaches that server. */
function dnsRules({ dns }: Redirection, { loopback, nameservers }: PodNetwork, family: Family): string[] {
  if (!dns) return [];
  const [servers, firstPort] = dns === 'forwarder' ? [nameservers, PORTS.dnsForwarder] : [[loopback], PORTS.dns];
  return servers.flatMap((server, position) =>
    isIP(server) === family ? ['udp', 'tcp'].map((protocol) => dnsRule(server, protocol, firstPort + position)) : [],
  );
}

/** The matches for packets from our own containers: the proxy, the lifecycle container and init. */
function ourOwners({ proxyUid, lifecycleUid, lifecycleGid }: Redirection): string[] {
  return [
    ...ids([proxyUid, lifecycleUid]).map((uid) => `-m owner --uid-owner ${uid}`),
    ...ids([lifecycleGid]).map((gid) => `-m owner --uid-owner 0 --gid-owner ${gid}`),
  ];
}

/**
 * An init that did not set the rules itself proves them by a connection that only this rule lets through. A table is set
 * all at once and `nat` is set last, so the proof covers every other rule of the family.
 */
function proofRules({ byNodeAgent, lifecycleUid }: Redirection, family: Family): string[] {
  if (!byNodeAgent) return [];
  const match = `-d ${LOOPBACK[family]} -p tcp -m tcp --dport ${PORTS.proofDialed}`;
  return ids([lifecycleUid]).map(
    (uid) => `${match} -m owner --uid-owner ${uid} -j REDIRECT --to-ports ${PORTS.proofListener}`,
  );
}

function portRouterRules({ proxyUid }: Redirection, family: Family): string[] {
  return ids([proxyUid]).map(
    (uid) =>
      `-d ${PORT_ROUTER_ALIAS[family]} -p tcp -m owner --uid-owner ${uid} -j REDIRECT --to-ports ${PORTS.portRouter}`,
  );
}

function outboundRules(redirection: Redirection, network: PodNetwork, family: Family): string[] {
  return [
    ...proofRules(redirection, family),
    ...portRouterRules(redirection, family),
    // Our own containers are exempt even from DNS redirection: the forwarder runs in one, and would ask itself.
    ...ourOwners(redirection).map((owner) => `${owner} -j RETURN`),
    ...dnsRules(redirection, network, family),
    ...ids(redirection.excludeUids).map((uid) => `-m owner --uid-owner ${uid} -j RETURN`),
    // A call to the pod's own address. The proxy would take it for a call to a replica, and send the app TLS.
    '-o lo -j RETURN',
    ...[LOOPBACK_RANGE[family], ...cidrsOf(family, redirection.excludeOutboundCidrs)].map(
      (cidr) => `-d ${cidr} -j RETURN`,
    ),
    ...ports(redirection.excludeOutboundPorts).map((port) => `-p tcp -m tcp --dport ${port} -j RETURN`),
    `-p tcp -j REDIRECT --to-ports ${network.proxyPorts.outbound}`,
  ];
}

function natTable(redirection: Redirection, network: PodNetwork, family: Family): TableRules {
  return {
    table: 'nat',
    chains: [INBOUND, OUTBOUND],
    rules: [
      ...inboundRules(redirection, network, family).map((rule) => `-A ${INBOUND} ${rule}`),
      ...outboundRules(redirection, network, family).map((rule) => `-A ${OUTBOUND} ${rule}`),
    ],
    jumps: [`-A PREROUTING -j ${INBOUND}`, `-A OUTPUT -j ${OUTBOUND}`],
  };
}

/**
 * The app and the forwarder query the same server from the same address, and the kernel remembers a UDP flow after its
 * socket has closed. Reusing the other's port would send the forwarder's query back to itself, or the app's past the
 * forwarder. A conntrack zone keeps our flows apart from the app's.
 */
function rawTable(redirection: Redirection): TableRules {
  return {
    table: 'raw',
    chains: [OWN_DNS],
    rules: ourOwners(redirection).map((owner) => `-A ${OWN_DNS} ${owner} -j CT --zone-orig 1`),
    jumps: [`-A OUTPUT -p udp -m udp --dport 53 -j ${OWN_DNS}`],
  };
}

/**
 * Closes the link-local address of an IPv4 pod to its neighbours. The pod's own calls to such addresses are left alone,
 * DNS among them: their sockets are tied to the link, so they would hang if they were redirected to loopback.
 */
function linkLocalPlan(redirection: Redirection, network: PodNetwork): RedirectionPlan {
  const excludeOutboundCidrs = [IPV6_LINK_LOCAL, ...redirection.excludeOutboundCidrs];
  const table = natTable({ ...redirection, dns: false, excludeOutboundCidrs }, network, 6);
  return { family: 6, tables: [table], isOptional: true };
}

/**
 * A plan for each family in which the pod has an address, since one left out would be a way round the proxy. An optional
 * plan comes first: init waits only for the others, and the app must not start before it has been tried.
 */
export function planRedirection(redirection: Redirection, network: PodNetwork): RedirectionPlan[] {
  const podIps = [...network.podIps, ...(redirection.dns === true ? [network.loopback] : [])];
  const families = routedFamilies({ ...network, podIps });
  const plans = families.map((family): RedirectionPlan => {
    const isForwarded = redirection.dns === 'forwarder' && dnsRules(redirection, network, family).length > 0;
    const tables = [...(isForwarded ? [rawTable(redirection)] : []), natTable(redirection, network, family)];
    return { family, tables, isOptional: false };
  });
  return families.includes(6) || !hasIpv6LinkLocal(network) ? plans : [linkLocalPlan(redirection, network), ...plans];
}

/** Our jumps that the output of iptables-save lacks. With none missing, the table has our rules. */
export function missingJumps({ jumps }: TableRules, savedTable: string): string[] {
  const present = new Set(savedTable.split('\n').map((line) => line.trim()));
  return jumps.filter((jump) => !present.has(jump));
}

/** Input for `iptables-restore --noflush`, which empties the chains that are declared and leaves all others. */
export function restoreText(ours: TableRules, savedTable: string): string {
  const declarations = ours.chains.map((chain) => `:${chain} - [0:0]`);
  return [`*${ours.table}`, ...declarations, ...ours.rules, ...missingJumps(ours, savedTable), 'COMMIT', ''].join('\n');
}

/** Input that creates our chains, so that it fails and leaves the table alone if one of them is there already. */
export function firstRestoreText({ table, chains, rules, jumps }: TableRules): string {
  return [`*${table}`, ...chains.map((chain) => `-N ${chain}`), ...rules, ...jumps, 'COMMIT', ''].join('\n');
}

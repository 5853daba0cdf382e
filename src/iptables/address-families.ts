import { isIP } from 'node:net';
import type { Loopback } from '../mesh/pods/contract.ts';
import { PermanentError, quote } from '../runtime/errors.ts';
import { isInRange } from '../runtime/ip-range.ts';

export type Family = 4 | 6;

export const LOOPBACK: Record<Family, Loopback> = { 4: '127.0.0.1', 6: '::1' };
export const LOOPBACK_RANGE: Record<Family, string> = { 4: '127.0.0.0/8', 6: '::1/128' };
/** Most IPv4 pods have such an address too, and it reaches only their neighbours on the same link. */
export const IPV6_LINK_LOCAL = 'fe80::/10';

/** The files under /proc/PID that list the addresses of a process's network namespace. */
export const ADDRESS_FILES: Record<Family, string> = { 4: 'net/fib_trie', 6: 'net/if_inet6' };

export const familyOf = (address: string): Family => (isIP(address) === 6 ? 6 : 4);

/**
 * The addresses in `ADDRESS_FILES`. Unlike `os.networkInterfaces()`, these can be read from outside the namespace, and
 * they include an interface that has no carrier yet.
 */
export function parseInterfaceAddresses(files: Record<Family, string>): string[] {
  const ipv4 = [...files[4].matchAll(/-- (\S+)\n +\/32 host LOCAL/g)].map(([, address = '']) => address);
  const ipv6 = [...files[6].matchAll(/^[\da-f]{32}/gm)].map(([digits]) => digits.replace(/(.{4})(?!$)/g, '$1:'));
  return [...ipv4, ...ipv6];
}

export interface PodAddresses {
  /** The pod's addresses as Kubernetes knows them. */
  podIps: string[];
  /** Those of its interfaces, where a CNI plugin may have put more. EKS gives an IPv6 pod an IPv4 address for egress. */
  interfaceAddresses: string[];
}

/** The families in which the pod can reach beyond its own link. 169.254.0.0/16 counts, since EKS routes from there. */
export function routedFamilies({ podIps, interfaceAddresses }: PodAddresses): Family[] {
  const unknown = podIps.find((address) => !isIP(address));
  if (unknown !== undefined) {
    throw new PermanentError(
      `Cannot redirect traffic: the pod's address ${quote(unknown)} is not an IP address.`,
      'Delete the pod.',
    );
  }
  const isRouted = (address: string): boolean =>
    !isInRange(address, LOOPBACK_RANGE[familyOf(address)]) && !isInRange(address, IPV6_LINK_LOCAL);
  const families = new Set([...podIps, ...interfaceAddresses.filter(isRouted)].map(familyOf));
  return ([4, 6] as const).filter((family) => families.has(family));
}

export function hasIpv6LinkLocal({ interfaceAddresses }: PodAddresses): boolean {
  return interfaceAddresses.some((address) => isInRange(address, IPV6_LINK_LOCAL));
}

/** How to make proxies take redirected connections in this family. Consul's servers choose the listener's address. */
export function dualStackRemedy(family: Family): string {
  const servers = family === 6 ? 'Consul servers of 1.22 or later' : 'Consul servers';
  return `Run ${servers} whose bind_addr is IPv${family}, set the chart's dualStack (--dual-stack) to ${family === 6}`;
}

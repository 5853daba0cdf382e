import {
  ADDRESS_FILES,
  dualStackRemedy,
  type Family,
  familyOf,
  type PodAddresses,
  parseInterfaceAddresses,
  routedFamilies,
} from '../../iptables/address-families.ts';
import type { Loopback, Redirection } from '../../mesh/pods/contract.ts';
import { PermanentError } from '../../runtime/errors.ts';
import type { PodContext } from '../context.ts';
import type { PodVolume } from '../volume/pod-volume.ts';

const EXCLUDE_CIDRS = 'consul.hashicorp.com/transparent-proxy-exclude-outbound-cidrs';
const EVERY_ADDRESS: Record<Family, string> = { 4: '0.0.0.0/0', 6: '::/0' };

export function readPodAddresses(podIps: string[], volume: PodVolume): PodAddresses {
  // A kernel with IPv6 turned off has no file for it.
  const read = (family: Family): string => volume.read(`/proc/self/${ADDRESS_FILES[family]}`) ?? '';
  return { podIps, interfaceAddresses: parseInterfaceAddresses({ 4: read(4), 6: read(6) }) };
}

/**
 * The proxy takes outbound connections on one loopback address, and a redirected connection stays in its family. So
 * those of the other family are refused. Init fails if that leaves no way to a Service, and otherwise says what is refused.
 */
export function checkProxyFamily(
  { excludeOutboundCidrs }: Redirection,
  loopback: Loopback,
  addresses: PodAddresses,
  { volume, logger }: PodContext,
): void {
  const served = familyOf(loopback);
  const refused = routedFamilies(addresses).find((family) => family !== served);
  if (!refused || excludeOutboundCidrs.includes(EVERY_ADDRESS[refused])) return;
  if (!addresses.podIps.some((address) => familyOf(address) === served)) {
    throw new PermanentError(
      `This pod's address is IPv${refused} only, but its proxy takes outbound connections on ${loopback}, so all would be refused.`,
      `${dualStackRemedy(refused)}, and delete this pod. Or set ${EXCLUDE_CIDRS} to "${EVERY_ADDRESS[refused]}" and list the upstreams: only calls to those then go through the mesh.`,
    );
  }
  const notice = `Outbound TCP over IPv${refused} is refused, since the proxy takes only IPv${served}.`;
  const remedy = `To let some of it go round the proxy, list its destinations in ${EXCLUDE_CIDRS}.`;
  logger.warn({ remedy }, notice);
  // The kubelet keeps this message also for a container that succeeded.
  volume.setTerminationMessage(notice, remedy);
}

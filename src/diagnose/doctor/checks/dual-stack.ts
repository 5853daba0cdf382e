import { isIPv6 } from 'node:net';
import { agentSelf } from '../../../consul/agents.ts';
import { ignoring } from '../../../consul/errors.ts';
import { describeServer } from '../../../consul/servers.ts';
import { formatVersion, serversVersion, supports } from '../../../consul/version.ts';
import { dualStackRemedy, familyOf, LOOPBACK } from '../../../iptables/address-families.ts';
import { SERVICES } from '../../../kube/resources.ts';
import type { Installation } from '../../installation.ts';
import { requireDataplane } from '../applicability.ts';
import { type Check, error, type Finding, info } from '../check.ts';
import { reachConsul } from '../consul-access.ts';

function mismatch(cause: string, dualStack: boolean): Finding {
  const [expected, actual] = dualStack ? ['::1', '127.0.0.1'] : ['127.0.0.1', '::1'];
  return error(
    `pods expect their proxy on ${expected}, but it listens on ${actual}: ${cause}`,
    `Set the chart's dualStack (--dual-stack) to ${!dualStack} and restart the injected pods. It follows the servers' bind_addr, not the pods' addresses.`,
  );
}

/** The API server's own Service has the family that every Service gets unless it asks for another. */
async function* checkServiceFamily({ kube, settings }: Installation, signal: AbortSignal): AsyncIterable<Finding> {
  const [service] = await kube.list(
    SERVICES,
    { namespace: 'default', fieldSelector: 'metadata.name=kubernetes' },
    signal,
  );
  if (!service?.spec?.clusterIP) throw new Error('namespace default has no Service kubernetes');
  const family = familyOf(service.spec.clusterIP);
  const loopback = LOOPBACK[settings.dualStack ? 6 : 4];
  if (loopback === LOOPBACK[family]) return;
  yield (settings.defaults.transparentProxy ? error : info)(
    `this cluster's Services have IPv${family} addresses, but proxies take outbound connections on ${loopback}, so calls to Services are refused under transparent proxy`,
    `${dualStackRemedy(family)}, and restart the injected pods. Or turn transparent proxy off, and list each pod's upstreams.`,
  );
}

export const dualStack: Check = {
  id: 'dual-stack',
  title: 'the cluster, its pods and Consul agree on IPv4 or IPv6',
  async *run(installation, signal) {
    requireDataplane(installation);
    yield* checkServiceFamily(installation, signal);
    const consul = await reachConsul(installation, signal);
    const expectsIpv6 = installation.settings.dualStack;
    const version = await serversVersion(consul, signal);
    if (!supports(version, 'ipv6Listeners')) {
      if (expectsIpv6) yield mismatch(`Consul ${formatVersion(version)} makes only IPv4 listeners`, expectsIpv6);
      return;
    }
    for (const server of await consul.servers(signal)) {
      const self = await ignoring(agentSelf(consul.with({ server }), signal), 'permission-denied');
      if (!self) throw new Error('the token needs agent:read to learn which address the servers bind');
      if (!self.bindAddress) throw new Error(`${describeServer(server)} does not say which address it binds`);
      if (isIPv6(self.bindAddress) === expectsIpv6) continue;
      yield mismatch(`Consul server ${self.name} binds ${self.bindAddress}`, expectsIpv6);
    }
  },
};

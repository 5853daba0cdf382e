import { quoteUpstream, type Upstream } from '../../mesh/values/upstreams.ts';
import { quote } from '../../runtime/errors.ts';
import { allContainers } from '../draft.ts';
import { about } from '../findings.ts';
import type { Planning } from './plan.ts';

/**
 * The prefix of an upstream's variables, as consul-k8s forms it. Undefined if Kubernetes 1.30 would refuse the name.
 */
export function variablePrefix({ target }: Upstream): string | undefined {
  return target === undefined || /^\d/.test(target) ? undefined : target.toUpperCase().replaceAll('-', '_');
}

function needsDataplane({ catalog }: Upstream): boolean {
  const { DestinationName, Datacenter, DestinationPeer, DestinationPort, MeshGateway, LocalBindAddress } = catalog;
  const hasRouting = Boolean(Datacenter ?? DestinationPeer ?? DestinationPort ?? MeshGateway);
  return hasRouting || DestinationName.includes('.') || Boolean(LocalBindAddress?.includes(':'));
}

/** Each upstream adds two variables to each container. This many already exceed what the API server stores in a pod. */
const MAX_UPSTREAM_CONTAINER_PAIRS = 20_000;

export function checkUpstreams({ pod, options, settings, problems, warnings }: Planning): void {
  const containers = allContainers(pod).length;
  if (containers * (options.upstreams?.length ?? 0) > MAX_UPSTREAM_CONTAINER_PAIRS) {
    problems.push(
      about('upstreams', `their variables in ${containers} containers would make the pod too large; list fewer`),
    );
  }
  for (const upstream of options.upstreams ?? []) {
    const { DestinationName, DestinationPort, DestinationType, Datacenter } = upstream.catalog;
    const note = (text: string): ReturnType<typeof about> => about('upstreams', `${quoteUpstream(upstream)} ${text}`);
    if (settings.proxy === 'builtin' && needsDataplane(upstream)) {
      problems.push(
        note('is beyond the builtin proxy, which takes only name:port with no dot in the name; use the dataplane'),
      );
    } else if (DestinationPort) {
      warnings.push(
        note(
          `asks for the port named ${quote(DestinationPort)}, which needs a multi-port service of Consul Enterprise 2.0 or later`,
        ),
      );
    } else if (DestinationType === 'service' && DestinationName.includes('.')) {
      warnings.push(note('is taken whole as a service name, as global.enableConsulNamespaces is off'));
    }
    // Consul strips a pod's token, which is local, from a request that it forwards to another datacenter.
    if (Datacenter && settings.consul.authMethod && settings.proxy === 'dataplane') {
      warnings.push(
        note(
          `has no endpoints unless the anonymous token may read services and nodes in datacenter ${quote(Datacenter)}; if that is the pod's own datacenter, leave it out`,
        ),
      );
    }
    if (upstream.target !== undefined && variablePrefix(upstream) === undefined) {
      warnings.push(note('starts with a digit, so it gets no environment variables'));
    }
  }
}

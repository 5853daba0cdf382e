import type { ConsulClient } from '../../../consul/client.ts';
import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import { isAddressEntry } from '../../../mesh/catalog/address-entries.ts';
import { PROXY_SUFFIX } from '../../../mesh/catalog/names.ts';
import { MeshPodReader } from '../../../mesh/pods/mesh-pod.ts';
import { consulReader } from '../../consul-reader.ts';
import type { Installation } from '../../installation.ts';
import { NameSpelling } from '../../name-spelling.ts';
import { catalogNames, nearService } from '../../near-miss.ts';
import { type DiscoveryChain, leadsElsewhere } from '../../trace/mesh/chain.ts';
import { describeWorkload } from '../../workloads.ts';
import { type Check, warning } from '../check.ts';

/** The workloads that list each name. Upstreams in other datacenters and peers are not in this catalog. */
async function callersByUpstream(installation: Installation): Promise<Map<string, Set<string>>> {
  const reader = new MeshPodReader();
  const callers = new Map<string, Set<string>>();
  for (const found of await installation.reads.injectedPods()) {
    const read = reader.read(found);
    if (read.kind !== 'ours') continue;
    const caller = `${describeWorkload(read.pod.workload)} in namespace ${read.pod.namespace}`;
    for (const { catalog } of read.pod.options.upstreams ?? []) {
      if (catalog.DestinationType !== 'service' || catalog.Datacenter || catalog.DestinationPeer) continue;
      callers.set(catalog.DestinationName, (callers.get(catalog.DestinationName) ?? new Set<string>()).add(caller));
    }
  }
  return callers;
}

/** Whether the name has a proxy, a native instance or a terminating gateway. */
async function hasMeshInstance(consul: ConsulClient, name: string, signal: AbortSignal): Promise<boolean> {
  const path = `/v1/catalog/connect/${encodeURIComponent(name)}`;
  const instances = await consul.get<{ ServiceMeta: Record<string, string> | null }[] | null>(path, signal);
  return (instances ?? []).some(({ ServiceMeta }) => !isAddressEntry({ Meta: ServiceMeta }));
}

export const upstreams: Check = {
  id: 'upstreams',
  title: 'every listed upstream names a service',
  async *run(installation, signal) {
    const callers = await callersByUpstream(installation);
    if (callers.size === 0) return;
    const consul = await consulReader(installation, signal);
    const names = await catalogNames(consul, signal);
    const spelling = new NameSpelling(installation.settings.consulNamespaces);
    const known = new Set(names);
    for (const [name, workloads] of callers) {
      const [isKnown, hasProxy] = [known.has(name), known.has(name + PROXY_SUFFIX)];
      // An address entry is an instance of the proxy alone.
      if (isKnown && hasProxy) continue;
      // Catalog sync, or anyone, may have registered the name with no proxy, and then no call reaches it.
      if ((isKnown || hasProxy) && (await hasMeshInstance(consul, name, signal))) continue;
      const path = `/v1/discovery-chain/${encodeURIComponent(name)}`;
      if (leadsElsewhere((await consul.get<{ Chain: DiscoveryChain }>(path, signal)).Chain)) continue;
      if (isKnown) {
        for (const workload of workloads) {
          yield warning(
            `${workload} lists the upstream ${spelling.of(name)}, which is in Consul but not in the mesh`,
            `Inject the pods of ${spelling.of(name)}, or link it to a terminating gateway.`,
          );
        }
        continue;
      }
      const near = nearService(spelling, name, names);
      const remedy = near
        ? `Did you mean ${spelling.of(near)}? Correct ${ANNOTATIONS.upstreams.key}.`
        : `Start that service in the mesh, or correct ${ANNOTATIONS.upstreams.key}.`;
      for (const workload of workloads) {
        yield warning(`${workload} lists the upstream ${spelling.of(name)}, which is no service in Consul`, remedy);
      }
    }
  },
};

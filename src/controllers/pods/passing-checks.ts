import { filterText, nodeChecks, type StoredCheck } from '../../consul/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { checkId, consulNodeName, proxyId, serviceId } from '../../mesh/catalog/names.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';

/** Asks Consul which of a pod's checks pass. It is for a replica that may not lead, and so keeps no state of pods. */
export async function passingChecks(consul: ConsulClient, pod: MeshPod, signal: AbortSignal): Promise<StoredCheck[]> {
  const node = consulNodeName(pod.nodeName ?? '', pod.clusterId);
  const ids = pod.record.services.flatMap(({ name }) => [serviceId(pod, name), proxyId(pod, name)]);
  const filter = ids.map((id) => `CheckID == ${filterText(checkId(pod, id))}`).join(' or ');
  return (await nodeChecks(consul, node, { filter }, signal)).filter(({ Status }) => Status === 'passing');
}

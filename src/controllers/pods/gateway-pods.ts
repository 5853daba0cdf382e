import { consulNodeName } from '../../mesh/catalog/names.ts';
import type { CatalogService } from '../../mesh/catalog/types.ts';
import { gatewayEntry, wanAddressOf } from '../../mesh/gateways/entry.ts';
import { type GatewayPod, gatewayOfPod } from '../../mesh/gateways/gateway.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import type { ServiceFacts } from '../../mesh/routing/cluster-facts.ts';
import { quote } from '../../runtime/errors.ts';
import type { Entry } from '../catalog/writer.ts';
import type { ControllerContext } from '../context.ts';

/** Why a pod may not be the gateway that its record claims. Whoever can create or edit a pod can write a record. */
export function gatewayRefusal(pod: MeshPod, { mesh }: Pick<ControllerContext, 'mesh'>): string | undefined {
  const name = pod.record.services[0]?.name ?? '';
  const gateway = gatewayOfPod(mesh.gateways, { name, namespace: pod.namespace, account: pod.account });
  if (gateway && gateway.kind === pod.record.gateway?.kind) return undefined;
  return `its record names the gateway ${quote(name)}, and the injector has no such gateway of this namespace and service account`;
}

/** The one instance of a gateway's pod, and what to tell its users while it lacks its WAN address. */
export function planGatewayPod(
  pod: MeshPod,
  gateway: GatewayPod,
  { view, clusterId, nodeMeta }: ControllerContext,
  locality: CatalogService['Locality'],
): { entry: Entry; warning?: string } {
  const wan = gateway.wan && wanAddressOf(gateway.wan, pod, view.service(pod.namespace, pod.account));
  const Node = consulNodeName(pod.nodeName ?? '', clusterId);
  const node = { Node, Address: pod.hostIp ?? pod.podIp ?? '', NodeMeta: nodeMeta };
  const entry = { ...gatewayEntry(pod, { ...gateway, name: pod.record.services[0]?.name ?? '' }, wan, locality), node };
  if (!wan || !('missing' in wan)) return { entry };
  return {
    entry,
    warning: `The gateway runs, but has no address for callers from outside, since ${wan.missing}. It gets one as soon as that changes; see that Service's Events`,
  };
}

/** The UIDs of the gateway pods whose WAN address may come from this Service. */
export function* gatewayPodsOf(service: ServiceFacts | undefined, { mesh }: ControllerContext): Generator<string> {
  const isOwn = (each: { namespace: string; account: string }): boolean =>
    each.namespace === service?.namespace && each.account === service.name;
  if (!mesh.gateways.some(isOwn)) return;
  for (const pod of mesh.pods.values()) if (pod.mesh?.record.gateway && isOwn(pod.mesh)) yield pod.uid;
}

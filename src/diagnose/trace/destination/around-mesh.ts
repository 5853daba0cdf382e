import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import { SERVICE_IGNORE_LABEL } from '../../../mesh/keys.ts';
import { notInjected } from '../pods/caller.ts';
import {
  type Backend,
  type ClusterAddress,
  servingBackends,
  ignoresReadiness,
  noticeAbout,
} from './cluster-address.ts';
import { exposedListener, permissiveProxyOf } from './inbound.ts';
import type { Sources } from '../sources.ts';
import { fail, failFromNotice, type Verdict, warn } from '../step.ts';
import { howToInject, ownerOf, redirectsInbound, redirectsOutbound, type TracedPod } from '../pods/traced-pod.ts';
import { type DeadEnd, endsAt, meshDestinationsOnly, type Destination } from './destination.ts';

/** Why the mesh has no route for the dialled address, although the pod behind it takes calls only through the mesh. */
function whyUnclaimed({ located, subject }: ClusterAddress, backend: Backend): Verdict {
  const { pod, port, outcome } = backend;
  const notice = noticeAbout(
    backend,
    located,
    'other-port',
    'some-pods',
    'node-local',
    'address-taken',
    'several-ports',
  );
  if (notice) return failFromNotice('', notice);
  const hold = outcome?.placement.role === 'held' ? outcome.placement.notices[0] : undefined;
  if (hold) return failFromNotice(`${subject} leads to pod ${pod.name}, which is `, hold);
  const exclude = `list ${port} in ${ANNOTATIONS.excludeInboundPorts.key} of ${ownerOf(pod)}`;
  const cause = `${subject} stands for no name in Consul, and pod ${pod.name} takes calls only through the mesh`;
  if (located.kind === 'pods')
    return fail(cause, `Dial a Service of the pod, or give it a headless Service, or ${exclude}.`);
  if (outcome?.placement.services.some(({ name }) => name === located.service.name))
    return fail(cause, 'See the Events of the Service, and run consul-injector doctor.');
  return fail(
    cause,
    `Let the Service count for the pod, by removing ${SERVICE_IGNORE_LABEL} or ${ANNOTATIONS.kubernetesService.key}, or ${exclude}.`,
  );
}

/** Follows a call that has no mTLS. `obstacle` says why an injected caller's proxy does not take it into the mesh. */
export async function aroundMesh(
  sources: Sources,
  caller: TracedPod,
  address: ClusterAddress,
  obstacle?: DeadEnd,
): Promise<Destination> {
  const { located, subject, ip, port } = address;
  const backends = await Promise.all(
    address.backends.map(async (each) => ({ ...each, viaProxy: await permissiveProxyOf(sources, each, each.outcome) })),
  );
  // A pod that gets no calls refuses none, as in a rollout that is stuck at its first injected pod.
  const ready: Backend[] = servingBackends({ located, backends });
  const refusing = (ready.length > 0 ? ready : backends).find(
    (each) => each.outcome && redirectsInbound(each.pod, each.port) && !each.viaProxy,
  );
  if (refusing?.outcome) {
    const exposed = await exposedListener(sources, refusing, refusing.outcome.consulName);
    if (exposed) return endsAt(exposed);
    return caller.mesh ? (obstacle ?? endsAt(whyUnclaimed(address, refusing))) : endsAt(notInjected(caller), 'caller');
  }
  const plain = `${subject} is reached outside the mesh`;
  const closed = redirectsOutbound(caller, ip, port) && (await meshDestinationsOnly(sources, caller, plain, port));
  if (closed) return endsAt(closed);
  const outsider = backends.find(({ pod }) => !pod.mesh)?.pod;
  const permissive = backends.find(({ viaProxy }) => viaProxy)?.viaProxy?.name;
  const unguarded = `${plain}, with no mTLS or intentions`;
  const verdict = outsider
    ? warn(`${unguarded}: pod ${outsider.name} is not injected`, howToInject(outsider))
    : warn(
        permissive ? `${unguarded}: the mutualTLSMode of ${sources.names.of(permissive)} is permissive` : unguarded,
        '',
      );
  return { kind: 'plain', verdict, endpoints: backends, ignoresReadiness: ignoresReadiness(located) };
}

import type { MeshView } from '../kube/cache/mesh-view.ts';
import type { EventRecorder } from '../kube/event-recorder.ts';
import type { Inject } from '../inject/decide.ts';
import type { Finding } from '../mesh/annotations/read.ts';
import { holderReference } from '../mesh/owners/holders.ts';
import { nameRefusal, nameWanted } from '../mesh/owners/notices.ts';
import { nameAccessOf } from '../mesh/owners/owner.ts';

/**
 * The pod's names that are another namespace's, whose owners are told unless this is a dry run. A name that has no stored
 * owner and no link passes: of two namespaces that ask at once, the controller registers one.
 */
export function refuseOthersNames(
  decision: Inject,
  { namespace, dryRun }: { namespace: string; dryRun: boolean },
  { mesh, events }: { mesh: MeshView; events: EventRecorder },
): Finding[] {
  return decision.record.services.flatMap((service, position) => {
    const { name = service.name, owner: stored } = mesh.index.storedRouteInAnyCase(service.name) ?? {};
    const owner = stored ?? mesh.index.outsideOwnerOf(name);
    const member = nameAccessOf(owner, { namespace }) === 'refused' ? decision.members()[position] : undefined;
    if (!owner || !member) return [];
    for (const holder of dryRun ? [] : mesh.holders.of(name, owner)) {
      events.record(holderReference(holder), 'Warning', 'NameWanted', nameWanted(name, namespace, 'refused'));
    }
    return { message: nameRefusal(member, owner) };
  });
}

import { SERVICE_ACCOUNTS } from '../../../kube/resources.ts';
import { accountHolder, accountLookup, holdersAmong } from '../../../mesh/owners/holders.ts';
import { nameRefused } from '../../../mesh/owners/notices.ts';
import { chooseOwner, nameAccessOf } from '../../../mesh/owners/owner.ts';
import { liveMembersOf, MeshPodReader } from '../../../mesh/pods/mesh-pod.ts';
import { MeshIndex } from '../../../mesh/routing/mesh-index.ts';
import { requireSettings } from '../../installation.ts';
import { describeWorkload } from '../../workloads.ts';
import { type Check, warning } from '../check.ts';

/** Decides as the leader does, so it also answers before an upgrade from a release that stored no owners. */
export const nameOwners: Check = {
  id: 'name-owners',
  title: "no workload runs under another namespace's name",
  async *run(installation) {
    requireSettings(installation);
    const { reads, settings } = installation;
    const acls = settings.consul.authMethod !== undefined;
    const [index, reader] = [new MeshIndex(), new MeshPodReader()];
    for (const pod of await reads.injectedPods()) {
      const read = reader.read(pod);
      if (read.kind === 'ours') index.setPod(read.pod.uid, liveMembersOf(read.pod, acls));
    }
    for (const service of await reads.services()) index.setService(service, undefined);
    const routes = await reads.routes();
    const accountOf = acls ? accountLookup((await reads.list(SERVICE_ACCOUNTS)).map(accountHolder)) : undefined;
    for (const name of index.names()) {
      const members = index.membersNamed(name);
      const stored = routes.get(name);
      const owner = chooseOwner({
        name,
        members,
        stored,
        services: index,
        namespaces: settings.consulNamespaces,
        sharesAllNames: settings.sharedNames === 'always',
        holdersOf: (place) => holdersAmong(name, place, { services: index, accountOf }),
        outsideOwner: stored?.owner?.isOutside ? stored.owner : undefined,
      });
      if (!owner) continue;
      const others = members.filter(({ namespace }) => nameAccessOf(owner, { namespace }) === 'refused');
      const byWorkload = new Map(
        others.map((each) => [`${describeWorkload(each.workload)} in namespace ${each.namespace}`, each]),
      );
      for (const [workload, member] of byWorkload) {
        const { cause, remedy } = nameRefused(member, owner);
        yield warning(`new pods of ${workload} are ${cause}`, `To let them in, ${remedy}.`);
      }
    }
  },
};

import { SERVICE_ACCOUNTS, SERVICES } from '../../../kube/resources.ts';
import { accountHolder, accountLookup, holdersAmong } from '../../../mesh/owners/holders.ts';
import { nameRefused } from '../../../mesh/owners/notices.ts';
import { chooseOwner, standingOf } from '../../../mesh/owners/owner.ts';
import { liveMembersOf, MeshPodReader } from '../../../mesh/pods/mesh-pod.ts';
import { serviceFacts } from '../../../mesh/routing/cluster-facts.ts';
import { MeshIndex } from '../../../mesh/routing/mesh-index.ts';
import { injectedPods, requireSettings } from '../../installation.ts';
import { readStoredRoutes } from '../../stored-routes.ts';
import { describeWorkload } from '../../workloads.ts';
import { type Check, warning } from '../check.ts';

/** Decides as the leader does, so it also answers before an upgrade from a release that stored no owners. */
export const nameOwners: Check = {
  id: 'name-owners',
  title: "no workload runs under another namespace's name",
  async *run(installation, signal) {
    requireSettings(installation);
    const { kube, settings } = installation;
    const acls = settings.consul.authMethod !== undefined;
    const [index, reader] = [new MeshIndex(), new MeshPodReader()];
    for await (const pod of injectedPods(installation, signal)) {
      const read = reader.read(pod);
      if (read.kind === 'ours') index.setPod(read.pod.uid, liveMembersOf(read.pod, acls));
    }
    for await (const { items } of kube.pages(SERVICES, {}, signal)) {
      for (const service of items) index.setService(serviceFacts(service), undefined);
    }
    const routes = await readStoredRoutes(installation, signal);
    const accountOf = acls
      ? accountLookup((await kube.list(SERVICE_ACCOUNTS, {}, signal)).map(accountHolder))
      : undefined;
    for (const name of index.names()) {
      const members = index.membersNamed(name);
      const owner = chooseOwner({
        name,
        members,
        stored: routes.get(name),
        services: index,
        namespaces: settings.consulNamespaces,
        sharesAllNames: settings.sharedNames === 'always',
        holdersOf: (place) => holdersAmong(name, place, { services: index, accountOf }),
      });
      if (!owner) continue;
      const others = members.filter(({ namespace }) => standingOf(owner, { namespace }) === 'refused');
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

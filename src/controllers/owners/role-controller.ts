import { isOwnedBy, ownerMark } from '../../consul/owner-mark.ts';
import { deleteAcl, findRole, listRoles, type Role, writeAcl } from '../../consul/acl-admin.ts';
import { type Controller, type Requeue, watchOf } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import { gatewayNamed } from '../../mesh/gateways/gateway.ts';
import { grantOfRole, grantsOf, type LoginGrant, readyRoleName, roleNameOf } from '../../mesh/owners/roles.ts';
import { referenceTo } from '../../mesh/pods/watched-pod.ts';
import type { Owner } from '../../mesh/routing/stored-route.ts';
import { messageOf, quote } from '../../runtime/errors.ts';
import type { ControllerContext } from '../context.ts';
import type { PodStates } from '../pods/pod-states.ts';
import type { Routes } from '../routes/routes.ts';

/** How often to check whether every name has its owner stored. acl-init may be waiting for that. */
const UNTIL_READY_MS = 1000;

interface RoleParts {
  routes: Routes;
  states: PodStates;
}

const givesName = ({ ServiceIdentities }: Role, name: string | undefined): boolean =>
  ServiceIdentities?.length === 1 && ServiceIdentities[0]?.ServiceName === name;

/** Keeps a role in Consul for each namespace that may run a name, and none for any other. */
class RoleReconciler {
  readonly #context: ControllerContext;
  readonly #parts: RoleParts;

  constructor(context: ControllerContext, parts: RoleParts) {
    this.#context = context;
    this.#parts = parts;
  }

  rolesOf({ name = '', owner }: { name?: string; owner?: Owner } = {}): string[] {
    const { mesh, clusterId } = this.#context;
    // A gateway's name gets no role, or a namespace that had the name before the gateway came would keep the gateway's
    // identity.
    if (gatewayNamed(mesh.gateways, name)) return [];
    return grantsOf(name, owner, mesh.consulNamespaces).map((grant) => roleNameOf(grant, clusterId));
  }

  async reconcile(roleName: string, signal: AbortSignal): Promise<void> {
    const grant = grantOfRole(roleName);
    if (!grant) return;
    try {
      await this.#parts.routes.ready(signal);
      await this.#sync(roleName, grant, signal);
    } catch (error) {
      if (!signal.aborted) this.#warnWaitingPods(grant, error);
      throw error;
    }
  }

  /** Finds what no event tells of, such as the roles that a restored snapshot has taken away or brought back. */
  async sweep(queue: Controller, signal: AbortSignal): Promise<Requeue> {
    const { consul, clusterId, mesh, sweepIntervalMs } = this.#context;
    await this.#parts.routes.ready(signal);
    const hasAllOwners = [...mesh.index.names()].every((name) => mesh.index.storedRoute(name)?.owner);
    const roles = (await listRoles(consul, signal)).filter((role) => isOwnedBy(role, clusterId));
    const missing = new Set([...mesh.index.storedRoutes()].flatMap((route) => this.rolesOf(route)));
    for (const role of roles) {
      const grant = grantOfRole(role.Name);
      if (grant && !(missing.delete(role.Name) && givesName(role, grant.name))) queue.add(role.Name, 'background');
    }
    const made = await Promise.all([...missing].map((roleName) => queue.attempt(roleName)));
    const Name = readyRoleName(clusterId);
    if (roles.some((role) => role.Name === Name) || made.includes(false)) return { requeueAfterMs: sweepIntervalMs };
    if (!hasAllOwners) return { requeueAfterMs: Math.min(UNTIL_READY_MS, sweepIntervalMs) };
    const Description = `Grants nothing, and says that every name's owner has a role. ${ownerMark(clusterId)}`;
    await writeAcl(consul, 'role', undefined, { Name, Description }, signal);
    return { requeueAfterMs: sweepIntervalMs };
  }

  async #sync(Name: string, { namespace, name }: LoginGrant, signal: AbortSignal): Promise<void> {
    const { consul, clusterId, mesh, logger, metrics } = this.#context;
    const found = await findRole(consul, Name, signal);
    const isOurs = found !== undefined && isOwnedBy(found, clusterId);
    if (this.rolesOf(mesh.index.storedRoute(name)).includes(Name)) {
      if (found && !isOurs) throw new Error(`role ${Name} exists, but consul-injector did not make it; delete it`);
      if (found && givesName(found, name)) return;
      const Description = `Lets namespace ${namespace} log in as ${name}. ${ownerMark(clusterId)}`;
      const role = { ...found, Name, Description, ServiceIdentities: [{ ServiceName: name }] };
      metrics.consulWrites.inc({ operation: 'role' });
      await writeAcl(consul, 'role', found?.ID, role, signal);
    } else if (isOurs && !this.rolesOf(this.#parts.routes.get(name)).includes(Name)) {
      // Deleting a role voids its tokens, so one stays while its route, deleted by hand, is being stored again.
      metrics.consulWrites.inc({ operation: 'remove-role' });
      await deleteAcl(consul, 'role', found.ID, signal);
      logger.info({ service: name, namespace }, 'the namespace can no longer log in under the name');
    }
  }

  #warnWaitingPods({ namespace, name }: LoginGrant, error: unknown): void {
    const { mesh, events } = this.#context;
    const message = `Cannot update the role by which this pod logs in as ${quote(name)}, and will try again: ${messageOf(error)}`;
    const members = mesh.index.membersNamed(name).filter((member) => member.namespace === namespace);
    for (const uid of members.flatMap((member) => [...mesh.index.podsOf(member)])) {
      const pod = this.#parts.states.get(uid)?.pod?.mesh;
      if (pod && !pod.joined) events.record(referenceTo(pod), 'Warning', 'LoginRoleFailed', message);
    }
  }
}

/** Keeps Consul's ACL roles in line with the stored owners of names. Keys are the roles' names. */
export function addRoleController(builder: Builder, context: ControllerContext, parts: RoleParts): void {
  const { mesh, authMethod, sweepIntervalMs } = context;
  if (authMethod === undefined) return;
  const reconciler = new RoleReconciler(context, parts);
  const queue = builder.controller({
    name: 'role',
    startAfter: [mesh.synced],
    reconcile: (roleName, signal) => reconciler.reconcile(roleName, signal),
    watches: [
      watchOf(mesh.routes, (now, before) => {
        // The routes of the first list are left to the first sweep.
        if (!mesh.routes.isSynced) return [];
        const [wanted, earlier] = [reconciler.rolesOf(now?.route), reconciler.rolesOf(before?.route)];
        return [...wanted, ...earlier].filter((role) => wanted.includes(role) !== earlier.includes(role));
      }),
    ],
  });
  builder.controller({
    name: 'role-sweep',
    startAfter: [mesh.synced],
    resync: { keys: () => ['roles'] },
    backoff: { initialMs: 1000, maxMs: sweepIntervalMs },
    reconcile: (_, signal) => reconciler.sweep(queue, signal),
  });
}

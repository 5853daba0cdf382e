import { type Access, refusedAccess } from '../../../consul/acl-admin.ts';
import { listServiceNames } from '../../../consul/service-names.ts';
import { readConsulK8sInstances } from '../../../controllers/catalog-sync/leftovers.ts';
import type { SyncSettings } from '../../../mesh/catalog-sync/settings.ts';
import { type Installation, requireDeployment, requireSettings } from '../../installation.ts';
import { oneLine } from '../../printable.ts';
import { syncStatuses } from '../../status/sync-status.ts';
import { leasePermission, missingPermissions, type Permission } from '../access-review.ts';
import { type Check, error, type Finding, info, NotApplicable, warning } from '../check.ts';
import { hasAcls, reachConsul } from '../consul-access.ts';

function kubernetesPermissions(sync: SyncSettings): Permission[] {
  const verbs = ['list', 'watch'];
  const required: Permission[] = [];
  if (sync.toConsul) {
    required.push(
      ...['services', 'nodes'].map((resource) => ({ resource, verbs: ['get', ...verbs] })),
      { resource: 'configmaps', namespace: sync.ownNamespace, verbs: ['list', 'create', 'update'] },
      { group: 'discovery.k8s.io', resource: 'endpointslices', verbs },
      ...(sync.ingress ? [{ group: 'networking.k8s.io', resource: 'ingresses', verbs }] : []),
    );
  }
  if (sync.toKubernetes) {
    required.push({
      resource: 'services',
      namespace: sync.writeNamespace,
      verbs: [...verbs, 'create', 'patch', 'delete'],
    });
  }
  return required;
}

async function* checkRights(
  installation: Installation,
  sync: SyncSettings,
  signal: AbortSignal,
): AsyncGenerator<Finding> {
  const { namespace, pod } = requireDeployment(installation);
  const account = { namespace, name: pod.serviceAccountName ?? 'default' };
  const permissions = [leasePermission(installation), ...kubernetesPermissions(sync)];
  const missing = await missingPermissions(installation.kube, account, permissions, signal);
  if (missing.length > 0) {
    yield error(
      `catalog sync may not ${missing.join(', ')}`,
      'Apply the chart again, which holds its roles and bindings.',
    );
  }
  const consul = await reachConsul(installation, signal);
  if (!(await hasAcls(consul, signal))) return;
  const { text } = await installation.injectorToken(signal);
  const Access = sync.toConsul ? 'write' : 'read';
  const required: Access[] = [
    { Resource: 'service', Segment: 'any-service', Access },
    { Resource: 'node', Segment: sync.node, Access },
    { Resource: 'node', Segment: 'any-node', Access: 'read' },
  ];
  const refused = await refusedAccess(consul.with({ token: () => text || undefined }), required, signal);
  if (refused.length === 0) return;
  const rights = refused.map((each) => `${each.Resource}:${each.Access}`).join(', ');
  yield error(`the Consul token of catalog sync lacks ${rights}`, 'Run acl-init, which makes its policy and token.');
}

async function* checkServices(installation: Installation, signal: AbortSignal): AsyncGenerator<Finding> {
  for (const { direction, service, problems, notes } of await syncStatuses(installation, undefined, signal)) {
    const remedy =
      direction === 'to-consul'
        ? `See kubectl --namespace ${service.replace('/', ' describe service ')}`
        : 'See docs/tasks/catalog-sync.md, also for how to take over a Service that the sync of consul-k8s made.';
    const about = (message: string): string => oneLine(`catalog sync of Service ${service}: ${message}`);
    for (const problem of problems) yield warning(about(problem), remedy);
    for (const note of notes) yield info(about(note), remedy);
  }
}

async function* checkConsulK8s(installation: Installation, node: string, signal: AbortSignal): AsyncGenerator<Finding> {
  const theirs = await readConsulK8sInstances(await installation.consul(signal), node, signal);
  if (!theirs?.length) return;
  yield warning(
    `node ${node} has ${theirs.length} instance(s) from the sync of consul-k8s`,
    'While that sync runs, it deletes ours. Take over from it as docs/tasks/catalog-sync.md says.',
  );
}

async function* checkHiddenNames(installation: Installation, signal: AbortSignal): AsyncGenerator<Finding> {
  const { isComplete } = await listServiceNames(await installation.consul(signal), 0, signal);
  if (isComplete) return;
  yield warning(
    "Consul's ACLs hide some services, so no ExternalName Service is removed",
    'Give the token read on all nodes and services.',
  );
}

export const catalogSync: Check = {
  id: 'catalog-sync',
  title: 'catalog sync may do its work, and every Service is synced',
  async *run(installation, signal) {
    requireSettings(installation);
    const { sync } = installation;
    if (!sync) throw new NotApplicable('catalog sync is turned off');
    yield* checkRights(installation, sync, signal);
    if (sync.toKubernetes) yield* checkHiddenNames(installation, signal);
    yield* checkServices(installation, signal);
    if (sync.toConsul) yield* checkConsulK8s(installation, sync.node, signal);
  },
};

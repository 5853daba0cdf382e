import { leasePermission, missingPermissions, type Permission } from '../access-review.ts';
import { type Check, error } from '../check.ts';
import { requireDeployment, type Installation } from '../../installation.ts';

function certificatePermissions({ namespace, tlsSecret }: Installation, configuration: string): Permission[] {
  if (!tlsSecret) return [];
  const verbs = ['list', 'watch', 'patch'];
  return [
    { resource: 'secrets', namespace, name: tlsSecret, verbs },
    { group: 'admissionregistration.k8s.io', resource: 'mutatingwebhookconfigurations', name: configuration, verbs },
  ];
}

export const kubernetesPermissions: Check = {
  id: 'kubernetes-permissions',
  title: "the injector's service account may do its work",
  async *run(installation, signal) {
    const { namespace, name, pod } = requireDeployment(installation);
    const account = { namespace, name: pod.serviceAccountName ?? 'default' };
    const required = [
      ...installation.features.permissions,
      leasePermission(installation),
      ...certificatePermissions(installation, name),
    ];
    const missing = await missingPermissions(installation.kube, account, required, signal);
    if (missing.length === 0) return;
    yield error(
      `service account ${namespace}/${account.name} may not ${missing.join(', ')}`,
      'Apply the chart again, which holds its roles and bindings.',
    );
  },
};

import type { V1SubjectAccessReview } from '@kubernetes/client-node';
import type { KubeClient } from '../../kube/client.ts';
import type { Resource } from '../../kube/resources.ts';

const ACCESS_REVIEWS: Resource<V1SubjectAccessReview> = {
  apiVersion: 'authorization.k8s.io/v1',
  plural: 'subjectaccessreviews',
};

export interface Permission {
  verbs: string[];
  group?: string;
  /** Such as `pods` or `pods/status`. */
  resource: string;
  namespace?: string;
  name?: string;
}

/** What the leader's election needs, with injection on or off. */
export function leasePermission({ namespace, lease }: { namespace: string; lease: string }): Permission {
  return { group: 'coordination.k8s.io', resource: 'leases', namespace, name: lease, verbs: ['get', 'update'] };
}

/** The required permissions that a service account lacks, in words such as `watch pods`. Asking stores nothing. */
export async function missingPermissions(
  kube: KubeClient,
  account: { namespace: string; name: string },
  required: Permission[],
  signal: AbortSignal,
): Promise<string[]> {
  const user = `system:serviceaccount:${account.namespace}:${account.name}`;
  const groups = ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${account.namespace}`];
  const reviews = required.flatMap(({ verbs, resource: path, group, namespace, name }) =>
    verbs.map(async (verb) => {
      const [resource, subresource] = path.split('/');
      const resourceAttributes = { verb, group, resource, subresource, namespace, name };
      const spec = { user, groups, resourceAttributes };
      const { status } = await kube.create(ACCESS_REVIEWS, undefined, { spec }, signal);
      return status?.allowed ? [] : [[verb, path, name ?? []].flat().join(' ')];
    }),
  );
  return (await Promise.all(reviews)).flat();
}

/** Whether the user who runs the command may create pods. Everyone may ask this. */
export async function mayCreatePods(kube: KubeClient, namespace: string, signal: AbortSignal): Promise<boolean> {
  const spec = { resourceAttributes: { verb: 'create', resource: 'pods', namespace } };
  const ownReviews = { ...ACCESS_REVIEWS, plural: 'selfsubjectaccessreviews' };
  return (await kube.create(ownReviews, undefined, { spec }, signal)).status?.allowed ?? false;
}

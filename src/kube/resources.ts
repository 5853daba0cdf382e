import type {
  CoreV1Event,
  V1ConfigMap,
  V1EndpointSlice,
  V1Ingress,
  V1Lease,
  V1LimitRange,
  V1MutatingWebhookConfiguration,
  V1Namespace,
  V1NetworkPolicy,
  V1Node,
  V1PersistentVolumeClaim,
  V1Pod,
  V1Secret,
  V1Service,
  V1ServiceAccount,
  V1ValidatingWebhookConfiguration,
} from '@kubernetes/client-node';

/** A kind of object, and where the API server keeps it. Timestamps arrive as text, whatever the `V1*` types say. */
export interface Resource<T> {
  apiVersion: string;
  plural: string;
  /** How many objects to list at once, for a kind whose objects are much smaller than pods. */
  pageSize?: number;
  /** Never set: it carries the objects' type. */
  readonly shape?: T;
}

/** Leave `namespace` out for an object that belongs to the cluster. */
export interface ObjectName {
  namespace?: string;
  name: string;
  subresource?: string;
}

export const PODS: Resource<V1Pod> = { apiVersion: 'v1', plural: 'pods' };
export const NODES: Resource<V1Node> = { apiVersion: 'v1', plural: 'nodes' };
export const NAMESPACES: Resource<V1Namespace> = { apiVersion: 'v1', plural: 'namespaces' };
export const SERVICES: Resource<V1Service> = { apiVersion: 'v1', plural: 'services' };
export const LIMIT_RANGES: Resource<V1LimitRange> = { apiVersion: 'v1', plural: 'limitranges' };
export const SERVICE_ACCOUNTS: Resource<V1ServiceAccount> = { apiVersion: 'v1', plural: 'serviceaccounts' };
export const CONFIG_MAPS: Resource<V1ConfigMap> = { apiVersion: 'v1', plural: 'configmaps' };
export const SECRETS: Resource<V1Secret> = { apiVersion: 'v1', plural: 'secrets' };
export const VOLUME_CLAIMS: Resource<V1PersistentVolumeClaim> = { apiVersion: 'v1', plural: 'persistentvolumeclaims' };
export const EVENTS: Resource<CoreV1Event> = { apiVersion: 'v1', plural: 'events' };
export const LEASES: Resource<V1Lease> = { apiVersion: 'coordination.k8s.io/v1', plural: 'leases' };
export const ENDPOINT_SLICES: Resource<V1EndpointSlice> = {
  apiVersion: 'discovery.k8s.io/v1',
  plural: 'endpointslices',
};
export const INGRESSES: Resource<V1Ingress> = { apiVersion: 'networking.k8s.io/v1', plural: 'ingresses' };
export const NETWORK_POLICIES: Resource<V1NetworkPolicy> = {
  apiVersion: 'networking.k8s.io/v1',
  plural: 'networkpolicies',
};
export const MUTATING_WEBHOOKS: Resource<V1MutatingWebhookConfiguration> = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  plural: 'mutatingwebhookconfigurations',
};
export const VALIDATING_WEBHOOKS: Resource<V1ValidatingWebhookConfiguration> = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  plural: 'validatingwebhookconfigurations',
};

/** What mutating and validating webhook configurations have in common. */
export type WebhookConfiguration = Pick<V1ValidatingWebhookConfiguration, 'metadata' | 'webhooks'>;

function segment(text: string): string {
  // Escaped or not, these would address the collection or its parent in place of one object.
  if (text === '' || text === '.' || text === '..') throw new Error(`"${text}" is not a Kubernetes name`);
  return encodeURIComponent(text);
}

export function pathOf(resource: Resource<unknown>, { namespace, name, subresource }: Partial<ObjectName>): string {
  const root = resource.apiVersion.includes('/') ? '/apis' : '/api';
  const scope = namespace === undefined ? [] : ['namespaces', namespace];
  const segments = [...scope, resource.plural, name, subresource].filter((part) => part !== undefined);
  return `${root}/${resource.apiVersion}/${segments.map(segment).join('/')}`;
}

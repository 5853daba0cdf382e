import type { ConsulClient } from '../../consul/client.ts';
import type { ConfigResources } from '../../kube/cache/config-resources.ts';
import type { MeshView } from '../../kube/cache/mesh-view.ts';
import type { KubeContext } from '../../kube/client.ts';
import type { ConsulK8sLease } from '../../kube/consul-k8s-lease.ts';
import type { EventRecorder } from '../../kube/event-recorder.ts';
import type { NamespacePolicy } from '../../mesh/config-entries/rules.ts';
import type { ConsulNamespaces } from '../../mesh/namespaces/names.ts';
import type { EntryHook } from './entry-hook.ts';
import type { ConfigEntryMetrics } from './metrics.ts';

export interface ConfigEntryContext extends KubeContext {
  consul: ConsulClient;
  clusterId: string;
  resources: ConfigResources;
  consulK8s: ConsulK8sLease;
  consulNamespaces: ConsulNamespaces | undefined;
  mesh: Pick<MeshView, 'pods' | 'synced' | 'index' | 'holders'>;
  policy: NamespacePolicy;
  entryHooks: EntryHook[];
  events: EventRecorder;
  metrics: ConfigEntryMetrics;
}

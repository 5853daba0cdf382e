import type { ConsulClient } from '../../consul/client.ts';
import type { KubeContext } from '../../kube/client.ts';
import type { ConsulK8sLease } from '../../kube/consul-k8s-lease.ts';
import type { EventRecorder } from '../../kube/event-recorder.ts';
import type { PeeringPolicy } from './rules.ts';

export interface PeeringContext extends KubeContext {
  consul: ConsulClient;
  consulK8s: ConsulK8sLease;
  events: EventRecorder;
  policy: PeeringPolicy;
}

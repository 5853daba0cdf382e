import type { Counter } from 'prom-client';
import type { ConsulClient } from '../../../consul/client.ts';
import type { KubeContext } from '../../../kube/client.ts';
import type { ConsulK8sLease } from '../../../kube/consul-k8s-lease.ts';
import type { EventRecorder } from '../../../kube/event-recorder.ts';
import type { RegistrationCache } from './cache.ts';

export interface RegistrationContext extends KubeContext {
  consul: ConsulClient;
  clusterId: string;
  registrations: RegistrationCache;
  consulK8s: ConsulK8sLease;
  events: EventRecorder;
  writes: Counter<'operation'>;
  /** The pause between two drift passes. */
  intervalMs: number;
}

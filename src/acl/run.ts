import type { ConsulClient } from '../consul/client.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Progress } from './progress.ts';

/** What every step works with. After the bootstrap step, `consul` carries a management token. */
export interface Run {
  consul: ConsulClient;
  kube: KubeClient;
  progress: Progress;
}

import type { V1NetworkPolicy } from '@kubernetes/client-node';
import { type NetworkPolicyFacts, networkPolicyFacts } from '../../mesh/closed-ports/network-policy.ts';
import { NETWORK_POLICIES } from '../resources.ts';
import type { ClusterViewOptions } from './cluster-view.ts';
import { WatchCache } from './watch-cache.ts';

/** The cluster's NetworkPolicies, by namespace. They serve only for warnings, so nothing waits for their first list. */
export class NetworkPolicies {
  readonly #cache: WatchCache<V1NetworkPolicy, NetworkPolicyFacts>;
  readonly #byNamespace = new Map<string, NetworkPolicyFacts[]>();

  constructor(options: ClusterViewOptions) {
    this.#cache = new WatchCache({ ...options, resource: NETWORK_POLICIES, project: networkPolicyFacts });
    this.#cache.onChange((now, before) => {
      const namespace = (now ?? before)?.namespace ?? '';
      const others = this.in(namespace).filter(({ name }) => name !== before?.name);
      if (now || others.length > 0) this.#byNamespace.set(namespace, now ? [...others, now] : others);
      else this.#byNamespace.delete(namespace);
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#cache.run(signal);
  }

  in(namespace: string): NetworkPolicyFacts[] {
    return this.#byNamespace.get(namespace) ?? [];
  }
}

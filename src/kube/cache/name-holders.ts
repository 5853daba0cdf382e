import { isDeepStrictEqual } from 'node:util';
import type { V1ServiceAccount } from '@kubernetes/client-node';
import {
  accountHolder,
  accountLookup,
  type Holder,
  type HolderPlace,
  holdersAmong,
} from '../../mesh/owners/holders.ts';
import { serviceFacts } from '../../mesh/routing/cluster-facts.ts';
import type { MeshIndex } from '../../mesh/routing/mesh-index.ts';
import { ServiceIndex } from '../../mesh/routing/service-index.ts';
import type { KubeClient } from '../client.ts';
import { SERVICE_ACCOUNTS, SERVICES } from '../resources.ts';
import type { ClusterViewOptions } from './cluster-view.ts';
import { WatchCache } from './watch-cache.ts';

/** The accounts and Services by which namespaces hold their names. */
export class NameHolders {
  /** Undefined with ACLs off. */
  readonly accounts: WatchCache<V1ServiceAccount, Holder> | undefined;
  readonly #kube: KubeClient;
  readonly #index: MeshIndex;

  constructor({ acls, ...options }: ClusterViewOptions & { acls: boolean }, index: MeshIndex) {
    this.accounts = acls
      ? new WatchCache({ ...options, resource: SERVICE_ACCOUNTS, project: accountHolder })
      : undefined;
    this.#kube = options.kube;
    this.#index = index;
  }

  of(name: string, place: HolderPlace): Holder[] {
    return holdersAmong(name, place, { services: this.#index, accountOf: this.accounts?.get.bind(this.accounts) });
  }

  /** Throws unless the API server agrees with the caches. */
  async confirm(name: string, place: HolderPlace, signal: AbortSignal): Promise<void> {
    const { namespace } = place;
    const services = new ServiceIndex();
    for (const service of await this.#kube.list(SERVICES, { namespace }, signal)) services.set(serviceFacts(service));
    const accounts = this.accounts && (await this.#kube.list(SERVICE_ACCOUNTS, { namespace }, signal));
    const live = holdersAmong(name, place, {
      services,
      accountOf: accounts && accountLookup(accounts.map(accountHolder)),
    });
    if (!isDeepStrictEqual(live, this.of(name, place)))
      throw new Error(`the cached accounts or Services of namespace ${namespace} are behind`);
  }
}

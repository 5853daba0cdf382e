import { isAddressEntry } from '../mesh/catalog/address-entries.ts';
import {
  type ClusterNames,
  getsCalls,
  isGivenByResource,
  namesMentionedBy,
  subsetsOf,
} from '../mesh/config-entries/mentions.ts';
import type { ConfigResource } from '../mesh/config-entries/resource.ts';
import type { Problem } from '../mesh/config-entries/problem.ts';
import {
  emptySubset,
  type Mismatch,
  misspeltSubsets,
  unknownName,
  unmatchedProblem,
} from '../mesh/config-entries/unmatched.ts';
import type { ConsulNamespaces } from '../mesh/namespaces/names.ts';
import { NearNames } from '../mesh/namespaces/near-names.ts';
import type { StoredService } from './catalog.ts';
import type { ConsulClient } from './client.ts';

interface CatalogNames {
  registered: Set<string>;
  near: NearNames;
}

/**
 * Checks whether the names and subsets in config entries exist. A name of this cluster's pods costs no call to Consul.
 */
export class NameSnapshot {
  readonly #consul: ConsulClient;
  readonly #cluster: ClusterNames;
  readonly #signal: AbortSignal;
  #catalog?: Promise<CatalogNames>;

  constructor(consul: ConsulClient, cluster: ClusterNames, signal: AbortSignal) {
    this.#consul = consul;
    this.#cluster = cluster;
    this.#signal = signal;
  }

  /** The problem of a resource that is about a name or a subset that nothing has, if so. */
  async problemOf(resource: ConfigResource): Promise<Problem | undefined> {
    const found = await Promise.all([this.#unknownNames(resource), this.#emptySubsets(resource)]);
    return unmatchedProblem([...found.flat(), ...misspeltSubsets(resource, this.#cluster.resourceAt)], resource);
  }

  async #unknownNames(resource: ConfigResource): Promise<Mismatch[]> {
    const { has, resourceAt } = this.#cluster;
    const others = namesMentionedBy(resource).filter((name) => !has(name) && !isGivenByResource(name, resourceAt));
    if (others.length === 0) return [];
    this.#catalog ??= this.#readCatalog(resource.consulNamespaces);
    const { registered, near } = await this.#catalog;
    return others.filter((name) => !registered.has(name)).map((name) => unknownName(name, resource, near));
  }

  async #readCatalog(namespaces: ConsulNamespaces | undefined): Promise<CatalogNames> {
    const registered = new Set(Object.keys(await this.#consul.get<object>('/v1/catalog/services', this.#signal)));
    return { registered, near: new NearNames(new Set([...registered, ...this.#cluster.all()].sort()), namespaces) };
  }

  /** Consul itself applies each filter. A name with no instance at all has nothing to tell about its subsets. */
  async #emptySubsets(resource: ConfigResource): Promise<Mismatch[]> {
    const { entryName } = resource;
    const filtered = subsetsOf(resource).filter(({ filter }) => filter !== '');
    const members = await Promise.all(filtered.map(({ filter }) => this.#metasOf(entryName, filter)));
    const empty = filtered.filter((_, position) => members[position]?.length === 0);
    const all = empty.length > 0 ? await this.#metasOf(entryName) : [];
    if (all.length === 0) return [];
    return empty.map((subset) => emptySubset(subset, all, getsCalls(resource, subset.name, this.#cluster.resourceAt)));
  }

  /** The meta of each of the name's proxies, healthy or not. */
  async #metasOf(name: string, filter?: string): Promise<Record<string, string>[]> {
    const path = `/v1/health/connect/${encodeURIComponent(name)}`;
    const instances = await this.#consul.get<{ Service: StoredService }[] | null>(path, this.#signal, { filter });
    return (instances ?? []).filter(({ Service }) => !isAddressEntry(Service)).map(({ Service }) => Service.Meta ?? {});
  }
}

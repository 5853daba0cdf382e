import type { V1ObjectMeta, V1Pod } from '@kubernetes/client-node';
import { apiOf } from '../kube/cache/config-resources.ts';
import { hasStatus, type KubeClient, type Selection } from '../kube/client.ts';
import { NAMESPACES, type Resource, SERVICES } from '../kube/resources.ts';
import type { ConfigKind } from '../mesh/config-entries/kinds.ts';
import { type ConfigResource, readResource } from '../mesh/config-entries/resource.ts';
import type { ConsulNamespaces } from '../mesh/namespaces/names.ts';
import { type NamespaceFacts, namespaceFacts, type ServiceFacts, serviceFacts } from '../mesh/routing/cluster-facts.ts';
import { ServiceIndex } from '../mesh/routing/service-index.ts';
import { groupBy } from '../runtime/group-by.ts';
import { liveInjectedPods } from './live-pods.ts';
import { Memo } from './memo.ts';
import { readStoredRoutes, type StoredRoutes } from './stored-routes.ts';

type KubeObject = { metadata?: Pick<V1ObjectMeta, 'namespace' | 'managedFields'> };

const isContainer = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null;

/** Puts the parts of `earlier` in place of the equal parts of `value`. Returns `earlier` itself if all are equal. */
function sharingWith(earlier: unknown, value: unknown): unknown {
  if (!isContainer(value) || !isContainer(earlier)) return value === earlier ? earlier : value;
  const keys = Object.keys(value);
  let isSame = keys.length === Object.keys(earlier).length && Array.isArray(value) === Array.isArray(earlier);
  for (const key of keys) {
    const counterpart = Object.hasOwn(earlier, key) ? earlier[key] : undefined;
    value[key] = sharingWith(counterpart, value[key]);
    isSame &&= value[key] === counterpart;
  }
  return isSame ? earlier : value;
}

/**
 * Keeps a list in little memory, since doctor may run in the injector's own pod. The API server lists replicas next to
 * each other, so most of an object is equal to the one before it.
 */
async function compacted<T extends KubeObject>(objects: AsyncIterable<T>): Promise<T[]> {
  const kept: T[] = [];
  for await (const object of objects) {
    if (object.metadata?.managedFields) object.metadata.managedFields = undefined;
    kept.push(sharingWith(kept.at(-1), object) as T);
  }
  return kept;
}

async function* objectsIn<T>(pages: AsyncIterable<{ items: T[] }>): AsyncGenerator<T> {
  for await (const { items } of pages) yield* items;
}

/**
 * What one run of `doctor`, `status` or `edges` has read of the cluster. Each list is read once and then shared, so
 * nobody may change one, and a command that waits for a change must ask the client. No `namespace` means all.
 */
export class ClusterReads extends Memo {
  readonly #kube: KubeClient;
  readonly #injectorNamespace: string;
  readonly #signal: AbortSignal;

  constructor(kube: KubeClient, injectorNamespace: string, signal: AbortSignal) {
    super();
    this.#kube = kube;
    this.#injectorNamespace = injectorNamespace;
    this.#signal = signal;
  }

  list<T extends KubeObject>(resource: Resource<T>, selection: Selection = {}): Promise<T[]> {
    return this.once([resource, selection], () =>
      compacted(objectsIn(this.#kube.pages(resource, selection, this.#signal))),
    );
  }

  /** The same list, by namespace. */
  byNamespace<T extends KubeObject>(resource: Resource<T>, namespace?: string): Promise<Map<string, T[]>> {
    return this.once(['by namespace', resource, namespace], async () =>
      groupBy(await this.list(resource, { namespace }), ({ metadata }) => metadata?.namespace ?? ''),
    );
  }

  /** The pods that we injected, and that have neither finished nor begun to terminate. */
  injectedPods({ namespace, labelSelector }: Omit<Selection, 'fieldSelector'> = {}): Promise<V1Pod[]> {
    return this.once(['injected pods', namespace, labelSelector], () =>
      compacted(liveInjectedPods(this.#kube, { namespace, labelSelector }, this.#signal)),
    );
  }

  /** One namespace is read by its name, which takes no right to list them all. */
  namespaces(name?: string): Promise<Map<string, NamespaceFacts>> {
    return this.once(['namespaces', name], async () => {
      const found = name ? [await this.#kube.get(NAMESPACES, { name }, this.#signal)] : await this.list(NAMESPACES);
      return new Map(found.flatMap((each) => (each ? namespaceFacts(each) : [])).map((facts) => [facts.name, facts]));
    });
  }

  services(namespace?: string): Promise<ServiceFacts[]> {
    return this.once(['services', namespace], async () => (await this.list(SERVICES, { namespace })).map(serviceFacts));
  }

  serviceIndex(namespace?: string): Promise<ServiceIndex> {
    return this.once(['service index', namespace], async () => {
      const index = new ServiceIndex();
      for (const service of await this.services(namespace)) index.set(service);
      return index;
    });
  }

  routes(): Promise<StoredRoutes> {
    return this.once(['routes'], () =>
      readStoredRoutes({ kube: this.#kube, namespace: this.#injectorNamespace }, this.#signal),
    );
  }

  /** The config resources of a kind. There are none if it has no CRD. */
  configResources(
    kind: ConfigKind,
    consulNamespaces: ConsulNamespaces | undefined,
    namespace?: string,
  ): Promise<ConfigResource[]> {
    return this.once(['config resources', kind.kind, namespace], async () => {
      const objects = await this.list(apiOf(kind), { namespace }).catch((error: unknown) => {
        if (hasStatus(error, 404)) return [];
        throw error;
      });
      return objects.map((object) => readResource(kind, object, consulNamespaces));
    });
  }
}

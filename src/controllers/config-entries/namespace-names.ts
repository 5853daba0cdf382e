import { listServiceNames } from '../../consul/service-names.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import { unlessAborted } from '../../kube/deadline.ts';
import { isReservedName } from '../../mesh/catalog/names.ts';
import { INTENTIONS_KIND } from '../../mesh/config-entries/kinds.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import { namespaceOfWildcard } from '../../mesh/config-entries/translation.ts';
import type { MeshNames } from '../../mesh/config-entries/wildcards.ts';
import { type ConsulNamespaces, namespacedNameOf } from '../../mesh/namespaces/names.ts';
import { addTo, removeFrom } from '../../runtime/sets-by-key.ts';
import type { ConfigEntryContext } from './context.ts';
import type { PodNames } from './pod-names.ts';

/** Each answer holds every name, and any registration brings one. Our own pods' names do not wait for it. */
const PAUSE_MS = 2000;
/** Consul puts a source's name into a regular expression unescaped, so a name with other signs could match anyone. */
const PLAIN_NAME = /^\w[\w.-]*$/;

interface NamesListener {
  changed(name: string): void;
  /** From now on `pollCatalog` must be called again and again. */
  needsCatalog(): void;
}

/**
 * The names that `*` stands for in each namespace: those of this cluster's pods, those that a resource configures, such
 * as a redirect with no pods, and those in Consul's catalog, such as machines' and other clusters'.
 */
export class NamespaceNames implements MeshNames {
  readonly consulNamespaces: ConsulNamespaces;
  readonly #context: ConfigEntryContext;
  readonly #pods: PodNames;
  readonly #listener: NamesListener;
  readonly #byNamespace = new Map<string, Set<string>>();
  /** By name, the resources' UIDs. */
  readonly #configured = new Map<string, Set<string>>();
  #catalog?: { names: Set<string>; index: number };
  #firstList?: Promise<unknown>;

  constructor(
    context: ConfigEntryContext,
    consulNamespaces: ConsulNamespaces,
    pods: PodNames,
    listener: NamesListener,
  ) {
    this.consulNamespaces = consulNamespaces;
    this.#context = context;
    this.#pods = pods;
    this.#listener = listener;
  }

  namesIn(namespace: string): ReadonlySet<string> {
    return this.#byNamespace.get(namespace) ?? new Set();
  }

  /**
   * The name as its namespace spells it, found by its lower case, since Consul ignores case. Undefined if there is no
   * such name.
   */
  spellingOf(lowerCaseName: string): string | undefined {
    const names = this.namesIn(namespacedNameOf(lowerCaseName, this.consulNamespaces).namespace);
    return names.has(lowerCaseName) ? lowerCaseName : [...names].find((name) => name.toLowerCase() === lowerCaseName);
  }

  formerNameOf(name: string): string | undefined {
    return this.#pods.runsUnderFormerName(name) ? namespacedNameOf(name, this.consulNamespaces).name : undefined;
  }

  /** `namesIn` lacks names until this has resolved. The catalog is followed from the first call on. */
  async ready(signal: AbortSignal): Promise<void> {
    await unlessAborted(this.#context.resources.synced, signal);
    if (this.#catalog) return;
    this.#firstList ??= this.pollCatalog(signal)
      .then(() => this.#listener.needsCatalog())
      .finally(() => (this.#firstList = undefined));
    await this.#firstList;
  }

  /** Waits for the catalog's next change. */
  async pollCatalog(signal: AbortSignal): Promise<Requeue> {
    const before = this.#catalog;
    const { names, index, isComplete } = await listServiceNames(this.#context.consul, before?.index ?? 0, signal).catch(
      (error: unknown) => {
        // Consul may come back with other data and a lower index, on which a blocking query would wait.
        if (before) before.index = 0;
        throw error;
      },
    );
    // A name that ACLs hide has not gone, and must not drop out of a deny.
    for (const name of isComplete ? [] : (before?.names ?? [])) names.add(name);
    this.#catalog = { names, index };
    for (const name of [...names, ...(before?.names ?? [])])
      if (names.has(name) !== before?.names.has(name)) this.review(name);
    return { requeueAfterMs: PAUSE_MS };
  }

  noteResource(now: ConfigResource | undefined, before: ConfigResource | undefined): void {
    const configures = (resource: ConfigResource | undefined): resource is ConfigResource =>
      Boolean(resource?.kind.isAboutService && resource.kind !== INTENTIONS_KIND && !resource.isForeignEntry);
    if (configures(before)) removeFrom(this.#configured, before.entryName, before.uid);
    if (configures(now)) addTo(this.#configured, now.entryName, now.uid);
    for (const resource of [before, now]) if (configures(resource)) this.review(resource.entryName);
  }

  /**
   * Updates the index for one name. Call it when the pods, the resources or the catalog may have gained or lost that
   * name.
   */
  review(name: string): void {
    if (!PLAIN_NAME.test(name) || isReservedName(name) || namespaceOfWildcard(name)) return;
    const { namespace } = namespacedNameOf(name, this.consulNamespaces);
    const exists = this.#pods.has(name) || this.#configured.has(name) || Boolean(this.#catalog?.names.has(name));
    if (exists === this.namesIn(namespace).has(name)) return;
    (exists ? addTo : removeFrom)(this.#byNamespace, namespace, name);
    this.#listener.changed(name);
  }
}

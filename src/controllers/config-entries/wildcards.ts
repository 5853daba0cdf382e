import type { Builder } from '../../kube/controller/manager.ts';
import { unlessAborted } from '../../kube/deadline.ts';
import { INTENTIONS_KIND } from '../../mesh/config-entries/kinds.ts';
import type { ConfigResource } from '../../mesh/config-entries/resource.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import { inShortNames, namespaceOfWildcard, wildcardOf } from '../../mesh/config-entries/translation.ts';
import { followsNames } from '../../mesh/config-entries/wildcards.ts';
import type { ConsulNamespaces } from '../../mesh/namespaces/names.ts';
import { OutOfTime, withTimeLimit } from '../../runtime/time-limit.ts';
import type { ConfigEntryContext } from './context.ts';
import { type EntryCache, WATCH_BACKOFF } from './entry-cache.ts';
import { NamespaceNames } from './namespace-names.ts';
import type { PodNames } from './pod-names.ts';
import { Outdated } from './resource-writer.ts';
import { intentionsKey, WildcardEntries } from './wildcard-entries.ts';

/** Any namespace may write `*` about another's names, so its entries must not keep that one's pods waiting for good. */
const MAX_POD_WAIT_MS = 10_000;
const MAX_NAMES_SHOWN = 5;

/** The controller's queues, by an entry's key. */
export interface EntryQueue {
  add(key: string): void;
  /** Reconciles the key, and tells whether that came to a verdict, be it a refusal. */
  settle(key: string): Promise<boolean>;
}

/** Decides when the entries that follow a namespace's names are written, and who waits for that. Only with namespaces on. */
export class Wildcards {
  readonly entries: WildcardEntries;
  readonly names: NamespaceNames;
  readonly #context: ConfigEntryContext;
  readonly #queue: EntryQueue;
  /** By namespace, the index of its `*` destination that all its names' entries have. Undefined if it has none. */
  readonly #spread = new Map<string, number | undefined>();
  /** By name, the wait that its pods share. */
  readonly #covered = new Map<string, Promise<void>>();
  #firstPass?: Promise<void>;

  constructor(
    builder: Builder,
    context: ConfigEntryContext,
    namespaces: ConsulNamespaces,
    { cache, pods, queue }: { cache: EntryCache; pods: PodNames; queue: EntryQueue },
  ) {
    this.#context = context;
    this.#queue = queue;
    const catalog = builder.controller({
      name: 'watch-config-entries',
      backoff: WATCH_BACKOFF,
      reconcile: (_, signal) => this.names.pollCatalog(signal),
    });
    this.names = new NamespaceNames(context, namespaces, pods, {
      changed: (name) => this.#nameChanged(name),
      needsCatalog: () => catalog.add('catalog'),
    });
    this.entries = new WildcardEntries(context, cache, this.names, (namespace) =>
      queue.add(intentionsKey(wildcardOf(namespace))),
    );
  }

  /** The name's pods may have come or gone only under its former name, which leaves the namespace's names as they are. */
  podsChanged(name: string): void {
    this.names.review(name);
    this.#nameChanged(name);
  }

  #nameChanged(name: string): void {
    this.#covered.delete(name);
    for (const key of this.entries.keysConcerning(name)) this.#queue.add(key);
  }

  /** Has each name of a namespace take in its `*` destination as Consul has that now. */
  async spread(namespace: string, signal: AbortSignal): Promise<void> {
    const modifyIndex = (await this.entries.readWildcard(namespace, signal))?.ModifyIndex;
    if (this.#spread.has(namespace) && this.#spread.get(namespace) === modifyIndex) return;
    await this.names.ready(signal);
    const settled = await Promise.all(this.entries.keysIn(namespace).map((key) => this.#queue.settle(key)));
    if (settled.includes(false)) throw new Outdated();
    this.#spread.set(namespace, modifyIndex);
  }

  /** For a resource with the destination `*`: the names that it does not reach. */
  problemOf(resource: ConfigResource): Problem | undefined {
    const missed = namespaceOfWildcard(resource.entryName) ? this.entries.missedIn(resource.namespace) : [];
    if (missed.length === 0) return undefined;
    const shown = missed.slice(0, MAX_NAMES_SHOWN).map((name) => inShortNames(name, resource));
    const more = missed.length > shown.length ? ` and ${missed.length - shown.length} more` : '';
    return {
      reason: 'NamesLeftOut',
      message: `it does not reach ${shown.join(', ')}${more}, whose intentions someone else wrote, or Consul refuses as the injector's log says; give each a ServiceIntentions, which consul-injector export prints`,
    };
  }

  /** Resolves once each wildcard that stands for the name has it, as a caller and as a destination. */
  cover(name: string, signal: AbortSignal): Promise<void> {
    const wait = (limit: AbortSignal): Promise<void> => this.#cover(name, limit);
    const covered =
      this.#covered.get(name) ??
      withTimeLimit(MAX_POD_WAIT_MS, signal, wait).catch((error: unknown) => {
        if (error instanceof OutOfTime)
          this.#context.logger.warn({ service: name }, 'registering a new name before all intentions with "*" have it');
      });
    this.#covered.set(name, covered);
    return covered;
  }

  async #cover(name: string, signal: AbortSignal): Promise<void> {
    const { resources } = this.#context;
    await unlessAborted(resources.synced, signal);
    // A new leader learns which entries follow which names only by going through them.
    this.#firstPass ??= this.#settleAll(this.#keysWithWildcards(), signal).catch(() => {});
    await unlessAborted(this.#firstPass, signal);
    await this.#settleAll(this.entries.keysConcerning(name), signal);
  }

  #keysWithWildcards(): string[] {
    const hasWildcard = ({ kind, entryName, spec }: ConfigResource): boolean =>
      kind === INTENTIONS_KIND && (followsNames(spec) || namespaceOfWildcard(entryName) !== undefined);
    return [...this.#context.resources.all()].filter(hasWildcard).map(({ key }) => key);
  }

  async #settleAll(keys: string[], signal: AbortSignal): Promise<void> {
    const settle = async (key: string): Promise<void> => {
      while (!(await unlessAborted(this.#queue.settle(key), signal)))
        await this.#context.clock.sleep(WATCH_BACKOFF.initialMs, signal);
    };
    await Promise.all(keys.map(settle));
  }
}

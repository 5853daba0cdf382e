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

/**
 * How long a new pod waits for wildcard intentions. Any namespace may write a `*` about another's names, and must not
 * be able to block that one's pods.
 */
const MAX_POD_WAIT_MS = 10_000;
const MAX_NAMES_SHOWN = 5;

/** The controller's queues, by an entry's key. */
export interface EntryQueue {
  add(key: string): void;
  /** Reconciles the key, and returns whether that led to a decision. A refusal counts as one. */
  settle(key: string): Promise<boolean>;
}

/** Decides when the entries that follow a namespace's names are written, and who waits for that. Only with namespaces on. */
export class Wildcards {
  readonly entries: WildcardEntries;
  readonly names: NamespaceNames;
  readonly #context: ConfigEntryContext;
  readonly #queue: EntryQueue;
  /**
   * By namespace, the modify index of the `*` destination that has been copied to all its names. Undefined if it has
   * none.
   */
  readonly #spread = new Map<string, number | undefined>();
  /** By name, the pending `cover` call, which all the name's pods share. */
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

  /**
   * Updates the name's intentions. Pods that come or go under its former name matter too, although the set of names
   * stays the same.
   */
  podsChanged(name: string): void {
    this.names.review(name);
    this.#nameChanged(name);
  }

  #nameChanged(name: string): void {
    this.#covered.delete(name);
    for (const key of this.entries.keysConcerning(name)) this.#queue.add(key);
  }

  /** Copies a namespace's `*` destination, as Consul now has it, into the intentions of each name in that namespace. */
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

  /**
   * Resolves once the name has been added to every wildcard intention that matches it, as a caller and as a
   * destination.
   */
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

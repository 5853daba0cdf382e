import { listServiceNames } from '../../consul/service-names.ts';
import type { ConsulClient } from '../../consul/client.ts';
import type { Watch } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';

/** Each answer holds every name, so a run of writes must not be answered one by one. */
const PAUSE_MS = 1000;
/** Short, so that changes are seen within seconds of Consul's return. */
const BACKOFF = { initialMs: 500, maxMs: 3000 };

/** The names in Consul's catalog, in lower case and with their tags, kept current by a blocking query. */
export class ConsulNames {
  /** Resolves after the first list. */
  readonly synced: Promise<void>;
  readonly #listeners = new Set<(name: string) => void>();
  #tags = new Map<string, string[]>();
  #isComplete = false;
  #index = 0;

  constructor(builder: Builder, consul: ConsulClient) {
    this.synced = new Promise((announce) => {
      builder.controller({
        name: 'sync-names',
        resync: { keys: () => ['names'] },
        backoff: BACKOFF,
        reconcile: async (_, signal) => {
          await this.#poll(consul, signal);
          announce();
          return { requeueAfterMs: PAUSE_MS };
        },
      });
    });
  }

  /** Whether the list of names is whole. False if the last list failed, or ACLs hid a part of it. */
  get isComplete(): boolean {
    return this.#isComplete;
  }

  names(): string[] {
    return [...this.#tags.keys()];
  }

  /** The tags of a name. Undefined if there is no such name. */
  tagsOf(name: string): string[] | undefined {
    return this.#tags.get(name);
  }

  /** Maps each name that comes, goes or changes its tags to the keys that it concerns. */
  watch(keysOf: (name: string) => string[]): Watch {
    return (enqueue) => {
      const listener = (name: string): void => keysOf(name).forEach(enqueue);
      this.#listeners.add(listener);
      return () => this.#listeners.delete(listener);
    };
  }

  async #poll(consul: ConsulClient, signal: AbortSignal): Promise<void> {
    const before = this.#tags;
    try {
      // A wider token does not wake a blocking query, so a partial list is asked for afresh.
      const listed = await listServiceNames(consul, this.#isComplete ? this.#index : 0, signal);
      this.#tags = listed.tags;
      this.#index = listed.index;
      this.#isComplete = listed.isComplete;
    } catch (error) {
      this.#isComplete = false;
      throw error;
    }
    for (const name of new Set([...before.keys(), ...this.#tags.keys()])) {
      if (before.get(name)?.join() === this.#tags.get(name)?.join()) continue;
      for (const listener of this.#listeners) listener(name);
    }
  }
}

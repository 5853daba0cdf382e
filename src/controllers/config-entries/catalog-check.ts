import { type ConfigResource, problemInCondition } from '../../mesh/config-entries/resource.ts';
import type { Problem } from '../../mesh/config-entries/problem.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { ConfigEntryContext } from './context.ts';

/** Resources that are reconciled within this time share their reads of the catalog. */
const SNAPSHOT_MS = 5000;
/** The least time that a read gets. A status waits for it. */
const READ_TIMEOUT_MS = 5000;

interface Snapshot {
  problemOf(resource: ConfigResource): Promise<Problem | undefined>;
}

/** Works out one of a resource's conditions that follow Consul's catalog. */
export class CatalogCheck {
  readonly #context: ConfigEntryContext;
  readonly #conditionType: string;
  readonly #takeSnapshot: (signal: AbortSignal) => Snapshot;
  #current?: { snapshot: Snapshot; takenAt: number; hasFailed?: boolean };

  constructor(context: ConfigEntryContext, conditionType: string, takeSnapshot: (signal: AbortSignal) => Snapshot) {
    this.#context = context;
    this.#conditionType = conditionType;
    this.#takeSnapshot = takeSnapshot;
  }

  /**
   * The resource's problem, if any. If Consul cannot be asked, the condition in its status is kept: the entry is in
   * Consul all the same.
   */
  async problemOf(resource: ConfigResource): Promise<Problem | undefined> {
    const { clock, logger } = this.#context;
    if (!this.#current || clock.now() - this.#current.takenAt > SNAPSHOT_MS) {
      const snapshot = this.#takeSnapshot(AbortSignal.timeout(SNAPSHOT_MS + READ_TIMEOUT_MS));
      this.#current = { snapshot, takenAt: clock.now() };
    }
    const current = this.#current;
    try {
      return await current.snapshot.problemOf(resource);
    } catch (error) {
      if (!current.hasFailed)
        logger.warn({ error: messageOf(error) }, 'could not read what runs behind config entries');
      current.hasFailed = true;
      return problemInCondition(resource, this.#conditionType);
    }
  }
}

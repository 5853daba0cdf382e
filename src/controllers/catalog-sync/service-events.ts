import type { EventRecorder } from '../../kube/event-recorder.ts';
import type { Omission } from '../../mesh/catalog-sync/omissions.ts';

/** Records each of a Service's omissions as an Event when it begins, so that a resync writes nothing. */
export class ServiceEvents {
  readonly #events: EventRecorder;
  readonly #current = new Map<string, { uid: string | undefined; omissions: Omission[] }>();

  constructor(events: EventRecorder) {
    this.#events = events;
  }

  /** How many Services have a problem. */
  get problems(): number {
    return [...this.#current.values()].filter(({ omissions }) => omissions.some(({ isWarning }) => isWarning)).length;
  }

  /** Replaces the omissions of the Service `namespace/name`. */
  set(key: string, uid: string | undefined, omissions: Omission[]): void {
    const [namespace, name = ''] = key.split('/');
    const about = { apiVersion: 'v1', kind: 'Service', namespace, name, uid };
    const before = this.#current.get(key);
    for (const { reason, message, isWarning } of omissions) {
      if (before?.uid === uid && before?.omissions.some((each) => each.message === message)) continue;
      this.#events.record(about, isWarning ? 'Warning' : 'Normal', reason, message);
    }
    if (omissions.length > 0) this.#current.set(key, { uid, omissions });
    else this.#current.delete(key);
  }
}

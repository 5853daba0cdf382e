import type { EventRecorder, ObjectReference } from '../../kube/event-recorder.ts';

/** Events last an hour, so one that still holds is recorded again before it expires. */
const RECORD_AGAIN_MS = 30 * 60_000;

interface OngoingEvent {
  reason: string;
  message: string;
  isWarning: boolean;
}

/**
 * Records Events about states that last until someone acts. Every resync finds such a state again, so repeats are
 * dropped until the Event is about to expire.
 */
export class OngoingEvents {
  readonly #events: EventRecorder;
  readonly #recorded = new Map<string, (OngoingEvent & { uid: string | undefined; at: number })[]>();

  constructor(events: EventRecorder) {
    this.#events = events;
  }

  /** How many keys have a Warning. */
  get problems(): number {
    return [...this.#recorded.values()].filter((events) => events.some(({ isWarning }) => isWarning)).length;
  }

  /** Records the Event unless it was recorded recently, and returns whether it did. */
  add(key: string, about: ObjectReference, { reason, message, isWarning }: OngoingEvent): boolean {
    const now = this.#events.now();
    const recent = (this.#recorded.get(key) ?? []).filter(
      ({ uid, at }) => uid === about.uid && now - at < RECORD_AGAIN_MS,
    );
    if (recent.some((event) => event.message === message)) return false;
    this.#recorded.set(key, recent.concat({ reason, message, isWarning, uid: about.uid, at: now }));
    this.#events.record(about, isWarning ? 'Warning' : 'Normal', reason, message);
    return true;
  }

  /** Records these Events, and forgets the key's other ones, which are then recorded at once if they come back. */
  set(key: string, about: ObjectReference, events: OngoingEvent[]): void {
    const kept = this.#recorded.get(key)?.filter((was) => events.some(({ message }) => message === was.message));
    if (kept?.length) this.#recorded.set(key, kept);
    else this.#recorded.delete(key);
    for (const event of events) this.add(key, about, event);
  }
}

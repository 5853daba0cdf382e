import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { type Backoff, backoffDelay } from '../runtime/backoff.ts';
import { messageOf } from '../runtime/errors.ts';
import { hasStatus, type KubeContext, KubeError, NAMESPACE_TERMINATING } from './client.ts';
import { unlessAborted } from './deadline.ts';
import { EVENTS, type Resource } from './resources.ts';

const COMPONENT = 'consul-injector';
/** Each type has its own limit, so that the Normal events of a cold start, one for each pod, never crowd out a Warning. */
const MAX_WAITING: Record<EventType, number> = { Normal: 20_000, Warning: 2000 };
const BUSY_POLL_MS = 200;
const MAX_REMEMBERED = 2000;
/** Repeats within this time are counted, and written with the next one after it. */
const REPEAT_EVERY_MS = 10_000;
const MAX_MESSAGE_LENGTH = 1024;
const MAX_TRIES = 5;
const RETRY: Backoff = { initialMs: 500, maxMs: 10_000 };
const RAW_EVENTS: Resource<object> = EVENTS;

export interface ObjectReference {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  uid?: string;
}

export type EventType = 'Normal' | 'Warning';

export interface EventRecorderOptions extends KubeContext {
  /** This replica's name. */
  instance: string;
}

/** One Event object, standing for every repeat of the same words about the same thing. */
interface Series {
  /** Given at the first try. */
  name?: string;
  about: ObjectReference;
  type: EventType;
  reason: string;
  message: string;
  count: number;
  firstAt: number;
  lastAt: number;
  writtenAt?: number;
}

function nameFor(about: ObjectReference): string {
  const stem = about.name.slice(0, 200).replace(/[^a-z0-9]+/g, '-');
  return `${stem.replace(/^-|-$/g, '') || COMPONENT}.${randomBytes(8).toString('hex')}`;
}

/** Writes Events in the background. They are a courtesy: when too many wait, or Kubernetes refuses, they are dropped. */
export class EventRecorder {
  readonly #options: EventRecorderOptions;
  readonly #remembered = new LRUCache<string, Series>({ max: MAX_REMEMBERED });
  readonly #waiting: Record<EventType, Set<Series>> = { Warning: new Set(), Normal: new Set() };
  #isBusy = (): boolean => false;
  #wake = (): void => {};

  constructor(options: EventRecorderOptions) {
    this.#options = options;
  }

  /** The time that an Event would get. */
  now(): number {
    return this.#options.clock.now();
  }

  record(about: ObjectReference, type: EventType, reason: string, fullMessage: string): void {
    const now = this.now();
    const message = fullMessage.slice(0, MAX_MESSAGE_LENGTH);
    const key = [about.uid, about.kind, about.namespace, about.name, reason, message].join('\n');
    const series = this.#remembered.get(key) ?? { about, type, reason, message, count: 0, firstAt: now, lastAt: now };
    series.count += 1;
    series.lastAt = now;
    this.#remembered.set(key, series);
    const due = series.writtenAt === undefined || now - series.writtenAt >= REPEAT_EVERY_MS;
    if (!due || this.#waiting[type].size >= MAX_WAITING[type]) return;
    this.#waiting[type].add(series);
    this.#wake();
  }

  /** Until `signal` aborts, Normal events wait while `isBusy`. An Event costs the cluster more than the work it reports. */
  deferNormalEventsWhile(isBusy: () => boolean, signal: AbortSignal): void {
    this.#isBusy = () => !signal.aborted && isBusy();
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const [series] = this.#waiting.Warning.size > 0 ? this.#waiting.Warning : this.#waiting.Normal;
      if (series?.type === 'Normal' && this.#isBusy()) {
        await this.#options.clock.sleep(BUSY_POLL_MS, signal);
      } else if (series) {
        this.#waiting[series.type].delete(series);
        await this.#deliver(series, signal);
      } else {
        const woken = new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
        await unlessAborted(woken, signal).catch(() => {});
      }
    }
  }

  async #deliver(series: Series, signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.#options;
    for (let tries = 1; !signal.aborted; tries++) {
      try {
        await this.#write(series, signal);
        series.writtenAt = clock.now();
        return;
      } catch (error) {
        const hasNoNamespace =
          error instanceof KubeError && [NAMESPACE_TERMINATING, 'NotFound'].includes(error.reason ?? '');
        if (signal.aborted || hasNoNamespace) return;
        if (tries === MAX_TRIES || !hasStatus(error, 0, 429, 500, 502, 503, 504)) {
          logger.warn({ reason: series.reason, error: messageOf(error) }, 'dropped an Event');
          return;
        }
        await clock.sleep(backoffDelay(RETRY, tries), signal);
      }
    }
  }

  async #write(series: Series, signal: AbortSignal): Promise<void> {
    const { kube, instance } = this.#options;
    const { about, type, reason, message, count } = series;
    const name = (series.name ??= nameFor(about));
    const namespace = about.namespace ?? 'default';
    const latest = { count, lastTimestamp: new Date(series.lastAt).toISOString() };
    const repeat = (): Promise<object> => kube.patch(RAW_EVENTS, { namespace, name }, 'merge', latest, signal);
    const event = {
      metadata: { name },
      involvedObject: about,
      type,
      reason,
      message,
      source: { component: COMPONENT },
      reportingComponent: COMPONENT,
      reportingInstance: instance,
      firstTimestamp: new Date(series.firstAt).toISOString(),
      ...latest,
    };
    const create = (): Promise<object> => kube.create(RAW_EVENTS, namespace, event, signal);
    // An Event expires after an hour, and a create whose answer was lost has still made one.
    await (series.writtenAt === undefined
      ? create().catch((error: unknown) => (hasStatus(error, 409) ? repeat() : Promise.reject(error)))
      : repeat().catch((error: unknown) => (hasStatus(error, 404) ? create() : Promise.reject(error))));
  }
}

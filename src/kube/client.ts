import type { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { WebSocket } from 'undici';
import type { Clock } from '../runtime/clock.ts';
import { messageOf } from '../runtime/errors.ts';
import type { Logger } from '../runtime/logger.ts';
import { VERSION } from '../runtime/version.ts';
import type { ClusterAccess } from './cluster-access.ts';
import { withDeadline } from './deadline.ts';
import { NAMESPACES, type ObjectName, pathOf, type Resource } from './resources.ts';
import { type RawRequest, Transport } from './transport.ts';

const CALL_TIMEOUT_MS = 15_000;
/** Pages of 500 double the peak memory of listing 10,000 pods. */
const PAGE_SIZE = 100;
const MAX_MESSAGE_LENGTH = 1000;
/** As in client-go. */
const MAX_REPEATS = 10;
/** For all the repeats of one call, so that no header can hold up a command or a controller for long. */
const MAX_WAIT_MS = 60_000;
/** For a 429 with no Retry-After, as a gateway before the API server may send. */
const DEFAULT_WAIT_MS = 1000;

const METADATA_LIST = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json';
const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
} as const;

/** The `reason` of a refusal to create anything in a namespace that is being deleted. */
export const NAMESPACE_TERMINATING = 'NamespaceTerminating';

export class KubeError extends Error {
  /** The HTTP status, or 0 when no answer came: a write may then have taken effect all the same. */
  readonly status: number;
  /** The API server's word for it, such as `NotFound`, `AlreadyExists` or `Conflict`. */
  readonly reason?: string;
  /** Set if the server has asked for the same call again, after this long. */
  readonly retryAfterMs?: number;

  constructor(message: string, status: number, reason?: string, retryAfterMs?: number) {
    super(message);
    this.status = status;
    this.reason = reason;
    this.retryAfterMs = retryAfterMs;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof KubeError && statuses.includes(error.status);
}

/** What a part needs that works against the API server in the background. */
export interface KubeContext {
  kube: KubeClient;
  clock: Clock;
  logger: Logger;
}

export interface Selection {
  /** Left out, all namespaces. */
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

interface PagedSelection extends Selection {
  metadataOnly?: boolean;
  /** Has the server make the next page while this one is read: quicker, but it keeps both sides busy at once. */
  readAhead?: boolean;
}

export interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

export interface Call {
  method: RawRequest['method'];
  /** Its segments must be escaped already, as `pathOf` does. */
  path: string;
  query?: Record<string, string | undefined>;
  body?: unknown;
  contentType?: string;
  accept?: string;
  /** The caller heeds `retryAfterMs` itself, so the call is not repeated for it. */
  isSentOnce?: boolean;
}

/** Like client-go, heeds Retry-After only on a 429 or a server's error, and only as a number of seconds. */
function waitAskedFor(status: number, retryAfter: unknown): number | undefined {
  if (status !== 429 && status < 500) return undefined;
  if (/^\d+$/.test(String(retryAfter))) return Number(retryAfter) * 1000;
  return status === 429 ? DEFAULT_WAIT_MS : undefined;
}

function refusal(call: Call, status: number, text: string, retryAfter: unknown): KubeError {
  let said: { message?: string; reason?: string; details?: { causes?: { reason?: string }[] } } | null = null;
  try {
    said = JSON.parse(text);
  } catch {
    // A proxy in between answers in plain text.
  }
  const detail = (said?.message ?? text).trim().slice(0, MAX_MESSAGE_LENGTH);
  const message = `Kubernetes answered ${call.method} ${call.path} with ${status}: ${detail}`;
  const isClosing = said?.details?.causes?.some(({ reason }) => reason === NAMESPACE_TERMINATING);
  return new KubeError(
    message,
    status,
    isClosing ? NAMESPACE_TERMINATING : said?.reason,
    waitAskedFor(status, retryAfter),
  );
}

/** Raw JSON in and out, so fields that we do not know survive. Every read bypasses all caches. */
export class KubeClient {
  readonly server: string;
  readonly #access: ClusterAccess;
  readonly #clock: Clock;
  readonly #transport: Transport;

  constructor(access: ClusterAccess, clock: Clock) {
    this.server = access.server;
    this.#access = access;
    this.#clock = clock;
    this.#transport = new Transport(access, clock);
  }

  /** Undefined only when the API server itself says that there is no such object. */
  async get<T>(resource: Resource<T>, name: ObjectName, signal: AbortSignal): Promise<T | undefined> {
    return this.call<T>({ method: 'GET', path: pathOf(resource, name) }, signal).catch((error: unknown) => {
      if (error instanceof KubeError && error.reason === 'NotFound') return undefined;
      throw error;
    });
  }

  async *pages<T>(resource: Resource<T>, selection: PagedSelection, signal: AbortSignal): AsyncGenerator<Page<T>> {
    const accept = selection.metadataOnly ? METADATA_LIST : undefined;
    const { namespace, labelSelector, fieldSelector } = selection;
    const path = pathOf(resource, { namespace });
    const ask = (after?: string): Promise<Page<T>> => {
      const query = { labelSelector, fieldSelector, limit: String(resource.pageSize ?? PAGE_SIZE), continue: after };
      return this.call({ method: 'GET', path, query, accept }, signal);
    };
    let early: Promise<Page<T>> | undefined;
    let next: string | undefined;
    do {
      const { metadata, items }: Page<T> = await (early ?? ask(next));
      next = metadata.continue;
      if (next && selection.readAhead) {
        early = ask(next);
        // A caller that stops at this page never awaits the next, whose failure must not go unhandled.
        early.catch(() => {});
        // One turn of the event loop lets that request be sent before the caller works on this page.
        await nextTurn();
      }
      // An empty list of metadata has null for its items.
      yield { metadata, items: items ?? [] };
    } while (next);
  }

  async list<T>(resource: Resource<T>, selection: Selection, signal: AbortSignal): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages(resource, selection, signal)) items.push(...page.items);
    return items;
  }

  async create<T>(resource: Resource<T>, namespace: string | undefined, body: T, signal: AbortSignal): Promise<T> {
    return this.call({ method: 'POST', path: pathOf(resource, { namespace }), body }, signal);
  }

  /** Fails with 409 if the body's `resourceVersion` is no longer the latest. */
  async update<T>(resource: Resource<T>, name: ObjectName, body: T, signal: AbortSignal): Promise<T> {
    return this.call({ method: 'PUT', path: pathOf(resource, name), body }, signal);
  }

  async patch<T>(
    resource: Resource<T>,
    name: ObjectName,
    type: keyof typeof PATCH_TYPES,
    body: unknown,
    signal: AbortSignal,
  ): Promise<T> {
    return this.call({ method: 'PATCH', path: pathOf(resource, name), body, contentType: PATCH_TYPES[type] }, signal);
  }

  /** Already gone is success. Fails with 409 if the object does not meet the preconditions. */
  async delete(
    resource: Resource<unknown>,
    name: ObjectName,
    signal: AbortSignal,
    preconditions?: { uid?: string; resourceVersion?: string },
  ): Promise<void> {
    const body = preconditions && { preconditions };
    await this.call({ method: 'DELETE', path: pathOf(resource, name), body }, signal).catch((error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
    });
  }

  /** The UID of `kube-system`, which lasts as long as the cluster. */
  async clusterId(signal: AbortSignal): Promise<string> {
    const uid = (await this.get(NAMESPACES, { name: 'kube-system' }, signal))?.metadata?.uid;
    if (!uid) throw new Error(`${this.server} has no kube-system namespace, whose UID is the cluster id`);
    return uid;
  }

  async call<T>(call: Call, parent: AbortSignal): Promise<T> {
    return this.#withRetryAfter(call, parent, () =>
      withDeadline(CALL_TIMEOUT_MS, parent, async (signal) => {
        const body = await this.#open(call, signal);
        return body.json().then(
          (answer) => answer as T,
          (error: unknown) => Promise.reject(this.#unanswered(call, error)),
        );
      }),
    );
  }

  /** The answer's bytes as they come, with no deadline but `signal`. */
  stream(call: Call, signal: AbortSignal): Promise<Readable> {
    return this.#withRetryAfter(call, signal, () => this.#open(call, signal));
  }

  /** A WebSocket that is still connecting. `path` includes the query. */
  async webSocket(path: string, protocol: string, signal: AbortSignal): Promise<WebSocket> {
    await this.logIn(signal);
    return this.#transport.webSocket(path, protocol, signal);
  }

  /** Waits for a person to log in, if the kubeconfig asks for that. Every call does so before its deadline starts. */
  async logIn(signal: AbortSignal): Promise<void> {
    if (this.#access.mayPrompt) await this.#transport.logIn(signal);
  }

  close(): Promise<void> {
    return this.#transport.close();
  }

  /** Makes a call, and again whenever the server asks for that. If `signal` ends a wait, the refusal is thrown. */
  async #withRetryAfter<T>(call: Call, signal: AbortSignal, attempt: () => Promise<T>): Promise<T> {
    let waitedMs = 0;
    for (let repeats = 0; ; repeats++) {
      try {
        return await this.#loggedIn(signal, attempt);
      } catch (error) {
        const waitMs = error instanceof KubeError ? error.retryAfterMs : undefined;
        if (waitMs === undefined || call.isSentOnce || repeats === MAX_REPEATS) throw error;
        waitedMs += waitMs;
        if (waitedMs > MAX_WAIT_MS) throw error;
        await this.#clock.sleep(waitMs, signal);
        if (signal.aborted) throw error;
      }
    }
  }

  /** Makes a call, and once more with new credentials if it is answered with 401. */
  async #loggedIn<T>(signal: AbortSignal, attempt: () => Promise<T>): Promise<T> {
    await this.logIn(signal);
    try {
      return await attempt();
    } catch (error) {
      if (!hasStatus(error, 401)) throw error;
      await this.logIn(signal);
      return attempt();
    }
  }

  async #open(call: Call, signal: AbortSignal): Promise<Readable & { json(): Promise<unknown> }> {
    const query = new URLSearchParams();
    for (const [name, value] of Object.entries(call.query ?? {})) if (value) query.set(name, value);
    const headers: Record<string, string> = {
      accept: call.accept ?? 'application/json',
      'user-agent': `consul-injector/${VERSION}`,
    };
    if (call.body !== undefined) headers['content-type'] = call.contentType ?? 'application/json';
    const path = query.size > 0 ? `${call.path}?${query.toString()}` : call.path;
    const response = await this.#transport
      .send({ method: call.method, path, headers, body: JSON.stringify(call.body) }, signal)
      .catch((error: unknown) => Promise.reject(this.#unanswered(call, error)));
    if (response.statusCode < 300) return response.body;
    const text = await response.body.text().catch(messageOf);
    throw refusal(call, response.statusCode, text, response.headers['retry-after']);
  }

  #unanswered(call: Call, error: unknown): KubeError {
    const { proxyUrl } = this.#access;
    const route = proxyUrl && URL.canParse(proxyUrl) ? ` (through the proxy ${new URL(proxyUrl).host})` : '';
    const cause = messageOf(error) + route;
    return new KubeError(`cannot reach Kubernetes at ${this.server} for ${call.method} ${call.path}: ${cause}`, 0);
  }
}

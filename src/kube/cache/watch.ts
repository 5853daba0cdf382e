import { type KubeClient, KubeError, type Selection } from '../client.ts';
import { withDeadline } from '../deadline.ts';
import { pathOf, type Resource } from '../resources.ts';

export interface Versioned {
  metadata?: { namespace?: string; name?: string; resourceVersion?: string };
}

export interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

interface WatchFailure {
  type: 'ERROR';
  object: { code?: number; reason?: string; message?: string };
}

export interface WatchRequest<T> {
  resource: Resource<T>;
  selection: Selection;
  after: string;
  /** The server is asked to end the watch after this long, so one that lasts much longer is on a dead connection. */
  seconds: number;
}

/** Follows one watch to its end. Throws if it ends in any other way than the server closing it. */
export function watch<T>(
  kube: KubeClient,
  { resource, selection: { namespace, ...selectors }, after, seconds }: WatchRequest<T>,
  onEvent: (event: WatchEvent<T>) => void,
  parent: AbortSignal,
): Promise<void> {
  const timeoutSeconds = String(seconds);
  const query = { ...selectors, watch: 'true', allowWatchBookmarks: 'true', resourceVersion: after, timeoutSeconds };
  return withDeadline(seconds * 1250 + 1000, parent, async (signal) => {
    // A wait inside the call would use up the time that the watch is given.
    const call = { method: 'GET', path: pathOf(resource, { namespace }), query, isSentOnce: true } as const;
    const body = await kube.stream(call, signal);
    const decoder = new TextDecoder();
    let partial = '';
    for await (const chunk of body) {
      const lines = decoder.decode(chunk, { stream: true }).split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? '';
      for (const line of lines.filter(Boolean)) {
        const event: WatchEvent<T> | WatchFailure = JSON.parse(line);
        if (event.type === 'ERROR') {
          const { code = 500, reason, message } = event.object;
          throw new KubeError(`the watch ended with ${code}: ${message}`, code, reason);
        }
        onEvent(event);
      }
    }
  });
}

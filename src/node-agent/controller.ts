import { type Watch, watchOf } from '../kube/controller/controller.ts';
import type { Builder } from '../kube/controller/manager.ts';
import type { EventRecorder } from '../kube/event-recorder.ts';
import { PODS } from '../kube/resources.ts';
import { describePod, INJECTED_PODS, referenceTo } from '../mesh/pods/watched-pod.ts';
import type { Clock } from '../runtime/clock.ts';
import { InvalidValue, messageOf, PermanentError } from '../runtime/errors.ts';
import { type RedirectContext, redirectPod } from './redirect-pod.ts';
import { RequestScanner } from './request-scanner.ts';
import { type WaitingPod, waitingPod } from './waiting-pod.ts';

/** /proc cannot be watched, so it is scanned while a pod waits. Half of this pause is added to a pod's start. */
const SCAN_MS = 200;
/** The pause once no waiting pod has changed for `QUIET_MS`, as when one cannot pull its image. */
const QUIET_SCAN_MS = 500;
const QUIET_MS = 30_000;

export interface NodeAgentContext extends RedirectContext {
  nodeName: string;
  events: EventRecorder;
  clock: Clock;
}

interface WaitingPods {
  values(): Generator<WaitingPod>;
  onChange(listener: () => void): () => void;
}

/** Enqueues a pod's UID when a process starts to ask in its name. */
function watchRequests(scanner: RequestScanner, pods: WaitingPods, { clock, logger }: NodeAgentContext): Watch {
  return (enqueue) => {
    const stopped = new AbortController();
    let changedAt = 0;
    let isScanning = false;
    async function scanWhilePodsWait(): Promise<void> {
      isScanning = true;
      while (!stopped.signal.aborted && !pods.values().next().done) {
        scanner.scan(enqueue).catch((error: unknown) => {
          logger.warn({ error: messageOf(error) }, "cannot scan the node's processes; will try again");
          changedAt = 0;
        });
        await clock.sleep(clock.now() - changedAt < QUIET_MS ? SCAN_MS : QUIET_SCAN_MS, stopped.signal);
      }
      isScanning = false;
    }
    const unsubscribe = pods.onChange(() => {
      changedAt = clock.now();
      if (!isScanning) void scanWhilePodsWait();
    });
    return () => {
      unsubscribe();
      stopped.abort();
    };
  };
}

/** Answers the processes that ask in a pod's name, and tells the pod of a refusal or a failure. */
export async function servePod(
  pod: WaitingPod,
  pids: string[],
  context: NodeAgentContext,
  signal: AbortSignal,
): Promise<void> {
  const { events, logger } = context;
  const refuse = (cause: string): void => {
    logger.warn({ pod: describePod(pod), cause }, 'refused to redirect traffic');
    const message = `The node agent will not set this pod's rules: ${cause}. Create the pod from its original manifest, with the agent and the injector at one release.`;
    events.record(referenceTo(pod), 'Warning', 'RedirectionRefused', message);
  };
  if ('fault' in pod) return refuse(pod.fault);
  for (const pid of pids) {
    await redirectPod(pod, pid, context, signal).catch((error: unknown) => {
      if (error instanceof InvalidValue) return refuse(error.message);
      signal.throwIfAborted();
      const cause = error instanceof PermanentError ? `${error.message}. ${error.remedy}` : messageOf(error);
      const message = `The node agent could not set this pod's rules, and will try again: ${cause}`;
      events.record(referenceTo(pod), 'Warning', 'RedirectionFailed', message);
      throw error;
    });
  }
}

/** Sets the rules of this node's waiting pods. Its keys are pods' UIDs. Gives the cache of those pods. */
export function addRedirectionController(builder: Builder, context: NodeAgentContext): { isSynced: boolean } {
  const selection = { ...INJECTED_PODS, fieldSelector: `spec.nodeName=${context.nodeName}` };
  const pods = builder.cache({ resource: PODS, selection, project: waitingPod });
  const scanner = new RequestScanner(context.processes);
  builder.controller({
    name: 'redirection',
    watches: [watchOf(pods, (now) => (now ? [now.uid] : [])), watchRequests(scanner, pods, context)],
    async reconcile(uid, signal) {
      const pod = [...pods.values()].find((each) => each.uid === uid);
      if (pod) await servePod(pod, scanner.pidsClaiming(uid), context, signal);
    },
  });
  return pods;
}

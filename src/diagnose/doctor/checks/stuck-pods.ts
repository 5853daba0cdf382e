import { text } from 'node:stream/consumers';
import type { V1ContainerStatus, V1Pod } from '@kubernetes/client-node';
import { withDeadline } from '../../../kube/deadline.ts';
import { PODS, pathOf } from '../../../kube/resources.ts';
import { INIT_CONTAINER, LIFECYCLE_CONTAINER, PROXY_CONTAINER } from '../../../mesh/pods/contract.ts';
import { formatDuration } from '../../../runtime/duration.ts';
import { type Check, error } from '../check.ts';
import type { Installation } from '../../installation.ts';
import { nameOf } from '../../live-pods.ts';

/** With several services, a pod's proxies have a suffix. */
const OUR_CONTAINERS = [LIFECYCLE_CONTAINER, INIT_CONTAINER, ...Object.values(PROXY_CONTAINER)];
const USUAL_WAITS = ['PodInitializing', 'ContainerCreating'];
const STUCK_AFTER_MS = 60_000;
const LOG_LINES = 500;
const LOG_TIMEOUT_MS = 5000;
const ERRORS_SHOWN = 2;
/** When many proxies are stuck, it is as a rule for one cause. */
const MAX_LOGS_READ = 10;

/** The init container that the pod waits for: the first that has neither succeeded nor, as a sidecar, started. */
function blockerOf({ spec, status }: V1Pod): V1ContainerStatus | undefined {
  const sidecars = spec?.initContainers
    ?.filter(({ restartPolicy }) => restartPolicy === 'Always')
    .map(({ name }) => name);
  return status?.initContainerStatuses?.find(({ name, started, state }) =>
    sidecars?.includes(name) ? !started : state?.terminated?.exitCode !== 0,
  );
}

const isProxy = ({ name }: V1ContainerStatus): boolean =>
  Object.values(PROXY_CONTAINER).some((proxy) => name.startsWith(proxy));

/** The containers whose logs may hold the cause. A proxy that init waits for reaches Consul through the lifecycle container. */
function suspectsOf({ status }: V1Pod, blocker: V1ContainerStatus): V1ContainerStatus[] {
  const all = status?.initContainerStatuses ?? [];
  const proxy = isProxy(blocker) ? blocker : all.find((each) => isProxy(each) && each.started && !each.ready);
  return proxy ? [proxy, ...all.filter(({ name }) => name === LIFECYCLE_CONTAINER)] : [];
}

function causeOf({ state, lastState }: V1ContainerStatus, waitedMs: number): string | undefined {
  const ended = state?.terminated ?? lastState?.terminated;
  if (ended)
    return `ended with ${ended.reason ?? 'status'} (${ended.exitCode})${ended.message ? `: ${ended.message.trim()}` : ''}`;
  const { reason, message } = state?.waiting ?? {};
  if (reason && !USUAL_WAITS.includes(reason)) return `cannot start: ${reason}${message ? `: ${message}` : ''}`;
  return waitedMs > STUCK_AFTER_MS ? `has held the pod up for over ${formatDuration(STUCK_AFTER_MS)}` : undefined;
}

/**
 * A proxy's termination message is the last 2 kB of its log, which as a rule is its shutdown and not the cause. One that
 * still runs has no message at all. So its last errors are read from the log itself, if the caller may.
 */
async function lastErrors(
  { kube }: Installation,
  { metadata }: V1Pod,
  { name, state }: V1ContainerStatus,
  signal: AbortSignal,
): Promise<string> {
  const path = pathOf(PODS, { namespace: metadata?.namespace, name: metadata?.name, subresource: 'log' });
  const query = { container: name, tailLines: String(LOG_LINES), previous: state?.waiting && 'true' };
  const read = async (limit: AbortSignal): Promise<string> =>
    text(await kube.stream({ method: 'GET', path, query }, limit));
  const log = await withDeadline(LOG_TIMEOUT_MS, signal, read).catch(() => '');
  const errors = log
    .split('\n')
    .filter((line) => /\[(error|critical)]|"@level":"error"|"level":"(warn|error)"/i.test(line));
  return errors.length > 0 ? `; the last errors of ${name}: ${errors.slice(-ERRORS_SHOWN).join('; ')}` : '';
}

export const stuckPods: Check = {
  id: 'stuck-pods',
  title: 'no pod is stuck in our init containers',
  async *run(installation, signal) {
    let logsRead = 0;
    for (const pod of await installation.reads.injectedPods()) {
      const blocker = pod.status?.phase === 'Pending' && blockerOf(pod);
      if (!blocker || !OUR_CONTAINERS.some((name) => blocker.name.startsWith(name))) continue;
      const since = blocker.state?.running?.startedAt ?? pod.status?.startTime;
      const cause = causeOf(blocker, since ? installation.clock.now() - new Date(since).getTime() : 0);
      if (!cause) continue;
      const suspects = suspectsOf(pod, blocker);
      const read = suspects.length > 0 && logsRead++ < MAX_LOGS_READ ? suspects : [];
      const errors = (await Promise.all(read.map((each) => lastErrors(installation, pod, each, signal)))).join('');
      yield error(
        `${nameOf(pod)} is stuck in init: ${blocker.name} ${cause}${errors}`,
        `See the pod's Events, and kubectl --namespace ${pod.metadata?.namespace} logs ${pod.metadata?.name} --container ${blocker.name}`,
      );
    }
  },
};

import { LIFECYCLE_CONTAINER, PROXY_CONTAINER } from '../../mesh/pods/contract.ts';
import { formatDuration } from '../../runtime/duration.ts';
import { PermanentError } from '../../runtime/errors.ts';
import { withTimeLimit } from '../../runtime/time-limit.ts';
import type { PodContext } from '../context.ts';
import { isEnvoyReady } from '../envoy/admin.ts';
import { findListeningPort } from '../pre-stop/listening-ports.ts';
import { type InitState, loadInitState, type PodService } from '../volume/init-state.ts';
import { OWN_FILES } from '../volume/pod-volume.ts';

/** The pause grows, so that a proxy that is slow for lack of CPU is not slowed further. */
const pauseMs = (looks: number): number => Math.min(20 + looks, 250);

/** The builtin proxy opens its port once it has its certificate. */
async function isReady({ envoy, proxyPort }: PodService, signal: AbortSignal): Promise<boolean> {
  if (envoy) return isEnvoyReady(envoy.adminUrl, signal).catch(() => false);
  return findListeningPort([proxyPort]) !== undefined;
}

/** Holds the app until each proxy has its configuration and certificate. */
export function awaitProxies(
  given: InitState,
  timeoutMs: number,
  { volume, clock }: PodContext,
  stop: AbortSignal,
): Promise<void> {
  // The saved state has the ports as they were registered.
  const { services, proxy } = loadInitState(volume) ?? given;
  return withTimeLimit(timeoutMs, stop, async (signal) => {
    for (const service of services) {
      for (let looks = 0; !(await isReady(service, signal)); looks++) {
        await clock.sleep(pauseMs(looks), signal);
        stop.throwIfAborted();
        if (!signal.aborted) continue;
        // The controller looks after the tokens only of pods whose init has ended.
        volume.write(OWN_FILES.tokenDoubted, String(clock.now()));
        throw new PermanentError(
          `The proxy of "${service.name}" was not ready within ${formatDuration(timeoutMs)}.`,
          `See the logs of the containers ${PROXY_CONTAINER[proxy]} and ${LIFECYCLE_CONTAINER}. \`consul-injector doctor\` checks the installation.`,
        );
      }
    }
  });
}

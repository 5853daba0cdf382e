import { LIFECYCLE_CONTAINER } from '../../mesh/pods/contract.ts';
import { formatDuration } from '../../runtime/duration.ts';
import { PermanentError } from '../../runtime/errors.ts';
import { OutOfTime, withTimeLimit } from '../../runtime/time-limit.ts';
import type { PodContext } from '../context.ts';
import { type JoinProgress, outOfTime } from '../join/failure.ts';
import { beginJoining, join } from '../join/join.ts';
import { type Joined, readReport, writeReport } from '../join/report.ts';
import { writeDataplaneConfig } from '../login/proxy-files.ts';
import { answeringServer } from '../../consul/agents.ts';
import type { PodSettings } from '../settings.ts';
import { OWN_FILES } from '../volume/pod-volume.ts';

const POLL_MS = 25;

type Joining = (onProgress: (progress: JoinProgress) => void, signal: AbortSignal) => Promise<Joined>;

function byResidentProcess({ volume, clock, logger }: PodContext): Joining {
  return async (onProgress, signal) => {
    const earlier = readReport(volume);
    if (earlier?.kind === 'failed' && earlier.hasTold) volume.remove(OWN_FILES.joinReport);
    logger.info({ container: LIFECYCLE_CONTAINER }, 'waiting for the pod to join the mesh');
    for (let logged: string | undefined; ; ) {
      const report = readReport(volume);
      if (report?.kind === 'joined') return report;
      if (report?.kind === 'failed') {
        writeReport(volume, { ...report, hasTold: true });
        throw new PermanentError(report.cause, report.remedy);
      }
      if (report) onProgress(report.progress);
      const cause = report?.progress.failure?.message;
      if (cause && cause !== logged) logger.warn({ cause }, 'a call to Consul failed; trying again');
      logged = cause;
      await clock.sleep(POLL_MS, signal);
      signal.throwIfAborted();
    }
  };
}

/** A pod's containers never change their order, but a moving tag can give an earlier release's pod this image. */
function byInitItself(settings: PodSettings, context: PodContext): Joining {
  return async (onProgress, signal) => {
    context.volume.prepare();
    const logins = beginJoining(settings, context);
    const joined = await join(logins, settings, onProgress, signal);
    for (const login of settings.state.proxy === 'dataplane' ? logins : []) {
      writeDataplaneConfig(login, (await answeringServer(login.consul, signal)).host);
    }
    return joined;
  };
}

/** Waits until the pod has logged in and is registered. Throws the cause if that fails, or takes too long. */
export async function awaitJoin(settings: PodSettings, context: PodContext, stop: AbortSignal): Promise<Joined> {
  const { config, state } = settings;
  const joining = config.proxyTimeoutMs ? byResidentProcess(context) : byInitItself(settings, context);
  let progress: JoinProgress | undefined;
  try {
    return await withTimeLimit(config.timeoutMs, stop, (signal) => joining((latest) => (progress = latest), signal));
  } catch (error) {
    if (!(error instanceof OutOfTime)) throw error;
    if (progress) throw outOfTime(config.timeoutMs, progress, state);
    throw new PermanentError(
      `The container ${LIFECYCLE_CONTAINER} did not begin to join the mesh within ${formatDuration(config.timeoutMs)}.`,
      'See its log and its restarts, and check that its memory limit is not too low.',
    );
  }
}

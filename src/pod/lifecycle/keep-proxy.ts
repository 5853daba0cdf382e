import { POD_FILES } from '../../mesh/pods/contract.ts';
import { type Backoff, backoffDelay } from '../../runtime/backoff.ts';
import { messageOf, PermanentError } from '../../runtime/errors.ts';
import { prepareProxy } from '../join/join.ts';
import type { PodLogin } from '../login/pod-login.ts';
import { dataplaneConfig } from '../login/proxy-files.ts';
import { replaceLostToken } from '../login/replace-token.ts';
import { OWN_FILES } from '../volume/pod-volume.ts';
import { feedWaitingDataplane } from './config-pipe.ts';

const POLL_MS = 1000;
/** For this long after the pod has joined, its dataplane is expected at any moment, and its token needs no second look. */
const JUST_JOINED_MS = 5000;
const JUST_JOINED_POLL_MS = 20;
/** A dataplane that has not yet read to the end of its pipe would be taken for a new one, and get its config twice. */
const READING_MS = 3000;
const AFTER_FAILURE: Backoff = { initialMs: 4000, maxMs: 16_000 };

/**
 * The content of the files by which the controller, or an init that waited in vain for the proxy, asks for the pod's
 * token to be checked. A change means a new request.
 */
function tokenCheckMarks({ context: { volume } }: PodLogin): string {
  const marks = [POD_FILES.tokenLostMark, OWN_FILES.tokenDoubted];
  return marks.map((file) => (volume.has(file) ? volume.read(file) : '')).join('');
}

/**
 * Starts a service's dataplane whenever one waits, and replaces a lost token, until `signal` aborts. One loop does both,
 * so that they never log in side by side.
 */
export async function keepProxy(login: PodLogin, hasJustJoined: boolean, signal: AbortSignal): Promise<void> {
  const { service, state } = login;
  const { volume, clock, logger } = login.context;
  const owed = OWN_FILES.restartOwed(service.index);
  let expectedUntil = state.relayHost && hasJustJoined ? clock.now() + JUST_JOINED_MS : 0;
  let settledDoubts = '';

  async function startWaitingDataplane(host: string): Promise<boolean> {
    const hasStarted = await feedWaitingDataplane(volume, service.index, async () => {
      if (clock.now() >= expectedUntil) await prepareProxy(login, () => {}, signal);
      return dataplaneConfig(login, host);
    });
    if (!hasStarted) return false;
    expectedUntil = 0;
    volume.remove(owed);
    logger.info({ service: service.name }, 'starting the proxy');
    return true;
  }

  /** Gives the pause before the next look. */
  async function look(): Promise<number> {
    if (state.relayHost && (await startWaitingDataplane(state.relayHost))) return READING_MS;
    const doubts = tokenCheckMarks(login);
    if (doubts !== settledDoubts || volume.has(owed)) await replaceLostToken(login, signal);
    settledDoubts = doubts;
    return clock.now() < expectedUntil ? JUST_JOINED_POLL_MS : POLL_MS;
  }

  for (let failures = 0; !signal.aborted; ) {
    try {
      await clock.sleep(await look(), signal);
      failures = 0;
    } catch (error) {
      if (signal.aborted) return;
      logger.error({ remedy: error instanceof PermanentError ? error.remedy : undefined }, messageOf(error));
      await clock.sleep(backoffDelay(AFTER_FAILURE, ++failures), signal);
    }
  }
}

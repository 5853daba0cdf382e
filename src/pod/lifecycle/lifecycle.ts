import { POD_ENV, POD_FILES } from '../../mesh/pods/contract.ts';
import type { PodContext } from '../context.ts';
import { causeAndRemedy, type JoinProgress } from '../join/failure.ts';
import { beginJoining, JOINING_POLICY, join } from '../join/join.ts';
import { readReport, writeReport } from '../join/report.ts';
import { type PodLogin, podLogins } from '../login/pod-login.ts';
import { type PodSettings, readSettings } from '../settings.ts';
import { loadInitState } from '../volume/init-state.ts';
import { keepProxy } from './keep-proxy.ts';
import { serveDataplanes } from './servers.ts';

const POLL_MS = 500;
/** After the container's restart in a running pod, there is no init to ask for another try. */
const RETRY_MS = 60_000;

/** Joins the mesh, and keeps init informed. Gives the logins, or none if `signal` aborts first. */
async function joinForInit(settings: PodSettings, context: PodContext, signal: AbortSignal): Promise<PodLogin[]> {
  const { volume, clock, logger } = context;
  const onProgress = (progress: JoinProgress): void => writeReport(volume, { kind: 'waiting', progress });
  while (!signal.aborted) {
    try {
      const logins = beginJoining(settings, context);
      const joined = await join(logins, settings, onProgress, signal);
      if (settings.state.proxy === 'builtin') volume.write(POD_FILES.builtinMayStart, '');
      writeReport(volume, joined);
      return logins;
    } catch (error) {
      if (signal.aborted) break;
      const { cause, remedy } = causeAndRemedy(error);
      logger.error({ remedy }, cause);
      writeReport(volume, { kind: 'failed', cause, remedy });
    }
    const retryAt = clock.now() + RETRY_MS;
    while (!signal.aborted && readReport(volume) && clock.now() < retryAt) await clock.sleep(POLL_MS, signal);
  }
  return [];
}

/**
 * Waits until the pod has joined, and gives its saved logins. The joining was done by this process before a crash, or
 * is done by init in a pod of an earlier release.
 */
async function savedLogins(context: PodContext, signal: AbortSignal): Promise<PodLogin[]> {
  while (!signal.aborted) {
    const state = loadInitState(context.volume);
    if (state?.joined) return podLogins(state, context, JOINING_POLICY);
    await context.clock.sleep(POLL_MS, signal);
  }
  return [];
}

/**
 * The settings in this container's variables. Undefined in an earlier release's pod, which gives them only to init, and
 * for settings that are wrong, which init reports.
 */
function ownSettings({ env, logger }: PodContext): PodSettings | undefined {
  try {
    return env[POD_ENV.config] ? readSettings(env) : undefined;
  } catch (error) {
    const { cause, remedy } = causeAndRemedy(error);
    logger.error({ remedy }, cause);
    return undefined;
  }
}

/** Joins the mesh and looks after the pod's proxies, until the pod begins to leave. The relay to Consul stays after that. */
export async function stayInMesh(context: PodContext, leaving: AbortSignal): Promise<void> {
  const settings = ownSettings(context);
  const mustJoin = settings !== undefined && readReport(context.volume)?.kind !== 'joined';
  const [logins] = await Promise.all([
    mustJoin ? joinForInit(settings, context, leaving) : savedLogins(context, leaving),
    settings && serveDataplanes(settings, context),
  ]);
  await Promise.all(logins.map((login) => keepProxy(login, mustJoin, leaving)));
}

import { deregisterInstances, updateChecks } from '../../consul/catalog.ts';
import { ignoring, isConsulError } from '../../consul/errors.ts';
import type { CatalogCheck } from '../../mesh/catalog/types.ts';
import { CHECK_NAME, CHECK_TYPE, checkId, instancesOf, terminatingOutput } from '../../mesh/catalog/names.ts';
import type { Backoff } from '../../runtime/backoff.ts';
import { messageOf } from '../../runtime/errors.ts';
import { withTimeLimit } from '../../runtime/time-limit.ts';
import { readHookTiming } from './hook-timing.ts';
import { findListeningPort } from './listening-ports.ts';
import { hasQueuedData } from './socket-queues.ts';
import { stopProxyWhenDone } from './stop-proxy.ts';
import { loadInitState } from '../volume/init-state.ts';
import { type PodLogin, podLogins } from '../login/pod-login.ts';
import type { PodContext } from '../context.ts';

const PROXY_POLL_MS = 100;
/** Consul's limit frees one write at a time, for whoever asks first, so the hook asks often. */
const WHILE_RATE_LIMITED: Backoff = { initialMs: 100, maxMs: 400 };
/** The share of the last step's time that deregistration may use. The rest is kept for the logout. */
const DEREGISTRATION_SHARE = 0.7;

/** Runs one step of the hook for one service. A step that fails is logged and left to the controller. */
async function runStep(
  login: PodLogin,
  step: string,
  limitMs: number,
  work: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const { logger } = login.context;
  const service = login.service.name;
  if (login.state.authMethod && !login.token()) {
    logger.info({ service }, `not logged in, so there is no call to ${step}`);
    return;
  }
  try {
    await withTimeLimit(limitMs, undefined, work);
  } catch (error) {
    logger.warn({ service, cause: messageOf(error) }, `could not ${step}; the controller will`);
  }
}

function leaveRotation(login: PodLogin, limitMs: number): Promise<void> {
  const { pod, consulNode } = login.state;
  const checks: CatalogCheck[] = instancesOf(pod, login.service).map(({ id, name }) => ({
    CheckID: checkId(pod, id),
    Name: CHECK_NAME,
    Type: CHECK_TYPE,
    ServiceID: id,
    ServiceName: name,
    Status: 'critical',
    Output: terminatingOutput(pod),
  }));
  return runStep(login, 'mark the checks critical', limitMs, async (signal) => {
    try {
      await updateChecks(login.consul, consulNode, checks, signal);
    } catch (error) {
      if (!isConsulError(error, 'not-found')) throw error;
      // Consul refuses both checks when one instance is gone, so each is sent alone.
      for (const check of checks) await ignoring(updateChecks(login.consul, consulNode, [check], signal), 'not-found');
    }
    login.context.logger.info({ service: login.service.name }, 'out of rotation');
  });
}

async function leaveConsul(login: PodLogin, limitMs: number): Promise<void> {
  const { clock, logger } = login.context;
  const { authMethod, consulNode } = login.state;
  const deadline = clock.now() + limitMs;
  await runStep(login, 'deregister', authMethod ? limitMs * DEREGISTRATION_SHARE : limitMs, async (signal) => {
    await deregisterInstances(login.consul, consulNode, instancesOf(login.state.pod, login.service), signal);
    logger.info({ service: login.service.name }, 'deregistered');
  });
  if (authMethod) await runStep(login, 'log out', deadline - clock.now(), (signal) => login.logOut(signal));
}

/** Waits until no proxy's port is open. Returns false if `signal` aborts first. */
async function awaitProxiesStopped(ports: number[], context: PodContext, signal: AbortSignal): Promise<boolean> {
  const { clock, logger } = context;
  for (let polls = 0; !signal.aborted; polls++) {
    const port = findListeningPort(ports);
    if (port === undefined) return true;
    if (polls === 0) logger.info({ port }, 'waiting for the proxy to stop');
    await clock.sleep(PROXY_POLL_MS, signal);
  }
  return false;
}

/** Takes the pod out of rotation, sees its proxies out, deregisters and logs out. Safe to repeat. */
export async function preStop(context: PodContext, startedAt: number): Promise<void> {
  const { volume, clock, logger } = context;
  const state = loadInitState(volume);
  if (!state) {
    logger.info({}, 'the pod has not begun to join, so there is nothing to undo');
    return;
  }
  const { attemptTimeoutMs, retries, stepMs, waitMs, totalMs } = readHookTiming(context);
  const left = (sinceStartMs: number): number => startedAt + sinceStartMs - clock.now();
  const logins = podLogins(state, context, {
    // However short the grace period, one silent server must leave time to try another.
    attemptTimeoutMs: Math.min(attemptTimeoutMs, Math.ceil(totalMs / 6)),
    retries,
    rateLimitBackoff: retries > 0 ? WHILE_RATE_LIMITED : undefined,
    timeoutMs: totalMs,
  });
  const proxyPorts = state.services.map(({ proxyPort }) => proxyPort);

  // The proxies are stopped alongside the calls to Consul, so that they never wait for a Consul that is down.
  const waiting = new AbortController();
  const stops = state.services.map((service) => stopProxyWhenDone(service, context, waiting.signal, hasQueuedData));
  await Promise.all(logins.map((login) => leaveRotation(login, Math.min(stepMs, left(totalMs)))));
  const haveStopped = await withTimeLimit(left(waitMs), undefined, (signal) =>
    awaitProxiesStopped(proxyPorts, context, signal),
  );
  waiting.abort();
  await Promise.all(stops);
  if (haveStopped) {
    await Promise.all(logins.map((login) => leaveConsul(login, Math.min(stepMs, left(totalMs)))));
  } else {
    logger.warn({}, 'the proxy still runs as the grace period ends; the controller will deregister and log out');
  }
}

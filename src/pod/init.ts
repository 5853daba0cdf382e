import { POD_ENV, POD_FILES } from '../mesh/pod-contract.ts';
import { messageOf } from '../runtime/errors.ts';
import { OutOfTime, withTimeLimit } from '../runtime/time-limit.ts';
import { type Enrolled, Enrolment } from './enrolment.ts';
import { outOfTime, type Progress } from './init-failure.ts';
import { type InitSettings, readInitSettings } from './init-settings.ts';
import { applyRedirection } from './iptables.ts';
import { consulClientFor, saveMembership } from './membership.ts';
import { PodLogin } from './pod-login.ts';
import { OWN_FILES } from './pod-volume.ts';
import { writeProxyFiles } from './proxy-files.ts';
import { planRedirection } from './redirection-rules.ts';
import { Obstacle, type Surroundings } from './surroundings.ts';

export type InitOutcome = { kind: 'joined' } | { kind: 'stopped' } | { kind: 'failed'; cause: string; remedy: string };

const ATTEMPT_TIMEOUT_MS = 10_000;
/** The pod is being deleted and waits for us; the controller removes a token that we could not. */
const LOGOUT_TIMEOUT_MS = 2000;

async function enrol(
  { config, membership }: InitSettings,
  logins: PodLogin[],
  surroundings: Surroundings,
  stop: AbortSignal,
): Promise<Enrolled[]> {
  const { timeoutMs } = config;
  const mergeCentralConfig = config.redirection !== undefined;
  return withTimeLimit(timeoutMs, stop, async (signal) => {
    const enrolled: Enrolled[] = [];
    for (const login of logins) {
      const progress: Progress = { stage: 'connecting', service: login.service.name };
      const enrolment = new Enrolment({ membership, login, progress, timeoutMs, mergeCentralConfig }, surroundings);
      const result = await enrolment.run(signal).catch((error: unknown) => {
        throw error instanceof OutOfTime ? outOfTime(timeoutMs, progress, membership) : error;
      });
      writeProxyFiles(surroundings.volume, membership, login.service, result.consulHost);
      if (membership.proxy === 'builtin') login.service.proxyPort = result.proxy.Port;
      enrolled.push(result);
    }
    return enrolled;
  });
}

async function logOutQuickly(logins: PodLogin[], { logger }: Surroundings): Promise<void> {
  const attempts = logins.map((login) =>
    withTimeLimit(LOGOUT_TIMEOUT_MS, undefined, (signal) => login.logOut(signal)).catch((error: unknown) =>
      logger.warn({ service: login.service.name, cause: messageOf(error) }, 'could not log out; the controller will'),
    ),
  );
  await Promise.all(attempts);
}

async function join(surroundings: Surroundings, stop: AbortSignal): Promise<InitOutcome> {
  const { env, volume, logger } = surroundings;
  // As PID 1, Node drops a SIGTERM that comes before its handler is set. The hook's mark tells the same.
  if (volume.has(OWN_FILES.leaving)) return { kind: 'stopped' };
  const settings = readInitSettings(env);
  const { config, membership, podIps } = settings;
  volume.prepare();
  const caBundle = env[POD_ENV.caBundle];
  if (caBundle) volume.write(POD_FILES.caBundle, caBundle);
  saveMembership(volume, membership);

  const consul = consulClientFor(membership, surroundings, { attemptTimeoutMs: ATTEMPT_TIMEOUT_MS, retries: 0 });
  const logins = membership.services.map(
    (service) => new PodLogin({ consul, pod: membership.pod, service }, surroundings),
  );
  try {
    const [first] = await enrol(settings, logins, surroundings, stop);
    if (config.redirection) {
      const plans = planRedirection(config.redirection, {
        podIps,
        loopback: config.loopback,
        proxy: first?.proxy.Proxy,
      });
      await applyRedirection(plans, surroundings, stop);
    }
    saveMembership(volume, { ...membership, joined: true });
    logger.info({ services: membership.services.map(({ name }) => name) }, 'ready for the proxy');
    return { kind: 'joined' };
  } catch (error) {
    // After a failure the token stays, for the next run or for the hook.
    if (!stop.aborted) throw error;
    await logOutQuickly(logins, surroundings);
    return { kind: 'stopped' };
  } finally {
    consul.close();
  }
}

/** Logs in, waits for the registration, writes the proxy's files and redirects traffic. Safe to run again. */
export async function init(surroundings: Surroundings, stop: AbortSignal): Promise<InitOutcome> {
  try {
    return await join(surroundings, stop);
  } catch (error) {
    const remedy =
      error instanceof Obstacle
        ? error.remedy
        : "See this container's log, and check that nothing has changed its mounts or user.";
    return { kind: 'failed', cause: messageOf(error), remedy };
  }
}

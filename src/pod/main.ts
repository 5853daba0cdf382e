import { systemClock as clock } from '../runtime/clock.ts';
import { messageOf, PermanentError } from '../runtime/errors.ts';
import { runGateway } from './gateway/drain.ts';
import { init } from './init/init.ts';
import { lineLogger } from './line-logger.ts';
import { PodVolume, ROOT_ENV } from './volume/pod-volume.ts';
import { serveHook } from './lifecycle/hook-requests.ts';
import { stayInMesh } from './lifecycle/lifecycle.ts';
import { keepReturningMemory } from './lifecycle/memory.ts';
import { serveApp } from './lifecycle/servers.ts';
import type { PodContext } from './context.ts';

/** Init's exit status after SIGTERM. With 0, the kubelet would treat the pod as initialised. */
const STOPPED_BY_SIGTERM = 143;

const { env } = process;
const command = process.argv[2] ?? '';
const volume = new PodVolume(env[ROOT_ENV]);
const logger = lineLogger(command, clock);
const context: PodContext = { env, volume, clock, logger };

async function runInit(): Promise<number> {
  const stop = new AbortController();
  process.on('SIGTERM', () => stop.abort());
  const outcome = await init(context, stop.signal);
  if (outcome.kind === 'joined') return 0;
  if (outcome.kind === 'stopped') {
    logger.info({}, 'stopped, as the pod is terminating');
    return STOPPED_BY_SIGTERM;
  }
  logger.error({ remedy: outcome.remedy }, outcome.cause);
  volume.setTerminationMessage(outcome.cause, outcome.remedy);
  return 1;
}

/** The resident process. It ends only by a signal or a fault, and the launcher starts it again after a fault. */
async function runLifecycle(): Promise<never> {
  // Its timer also keeps Node running for the hook, which a signal handler would not.
  keepReturningMemory();
  await Promise.all([serveApp(context), stayInMesh(context, serveHook(context))]);
  return new Promise(() => {});
}

async function run(): Promise<number> {
  switch (command) {
    case 'init':
      return runInit();
    case 'lifecycle':
      return runLifecycle();
    case 'gateway':
      await runGateway(context);
      return 0;
    default:
      throw new Error('this file is run by consul-injector-pod');
  }
}

run().then(
  (status) => process.exit(status),
  (error: unknown) => {
    logger.error({ remedy: error instanceof PermanentError ? error.remedy : undefined }, messageOf(error));
    process.exit(1);
  },
);

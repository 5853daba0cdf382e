import { readdirSync, statSync } from 'node:fs';
import { messageOf } from '../../runtime/errors.ts';
import type { PodContext } from '../context.ts';
import { preStop } from '../pre-stop/pre-stop.ts';
import { OWN_FILES } from '../volume/pod-volume.ts';

/**
 * Serves the preStop hook. Its command writes a request file, signals this process, and waits until the file has gone.
 * A request that a crashed process left is taken up again, with the time that it has left. Gives a signal that aborts
 * at the first request.
 */
export function serveHook(context: PodContext): AbortSignal {
  const { volume, logger } = context;
  const leaving = new AbortController();
  const inFlight = new Set<string>();

  async function serve(request: string): Promise<void> {
    inFlight.add(request);
    try {
      await preStop(context, statSync(volume.path(request)).mtimeMs);
    } catch (error) {
      logger.error({ cause: messageOf(error) }, 'the preStop hook failed; the controller will do its work');
    }
    volume.remove(request);
    inFlight.delete(request);
  }

  function takeRequests(): void {
    if (volume.has(OWN_FILES.leaving)) leaving.abort();
    for (const name of readdirSync(volume.path(OWN_FILES.run))) {
      const file = `${OWN_FILES.run}/${name}`;
      if (file.startsWith(OWN_FILES.hookRequestPrefix) && !inFlight.has(file)) void serve(file);
    }
  }

  // In this order, a hook either finds a process that handles its signal, or has its request found here.
  process.on('SIGUSR2', takeRequests);
  volume.write(OWN_FILES.pid, `${process.pid}\n`);
  takeRequests();
  return leaving.signal;
}

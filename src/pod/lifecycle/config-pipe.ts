/**
 * A dataplane's config file is a named pipe, so at each start the dataplane waits until it is written. It reads its
 * token only then, and tries one that Consul has lost for ever, so this is the moment to make sure of the token.
 */
import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { POD_FILES } from '../../mesh/pods/contract.ts';
import type { PodVolume } from '../volume/pod-volume.ts';

const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException).code;

/** If a dataplane waits at its pipe, writes it what `prepare` gives. Returns whether one has got that. */
export async function feedWaitingDataplane(
  volume: PodVolume,
  index: number,
  prepare: () => Promise<string>,
): Promise<boolean> {
  let pipe: number;
  try {
    pipe = openSync(volume.path(POD_FILES.dataplaneConfig(index)), constants.O_WRONLY | constants.O_NONBLOCK);
  } catch (error) {
    if (codeOf(error) === 'ENXIO') return false;
    throw error;
  }
  try {
    writeSync(pipe, await prepare());
    return true;
  } catch (error) {
    // The dataplane has ended meanwhile.
    if (codeOf(error) === 'EPIPE') return false;
    throw error;
  } finally {
    closeSync(pipe);
  }
}

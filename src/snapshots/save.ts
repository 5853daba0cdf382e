import { createWriteStream } from 'node:fs';
import { rename, rm, stat, writeFile } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { ConsulClient } from '../consul/client.ts';
import { downloadSnapshot } from '../consul/snapshots.ts';
import { readArchive } from './archive.ts';

export const PARTIAL_SUFFIX = '.partial';

/** The file appears only once the snapshot is whole and on the disk, so a failure leaves an earlier one as it was. */
export async function saveSnapshot(
  consul: ConsulClient,
  file: string,
  signal: AbortSignal,
): Promise<{ index: number; bytes: number }> {
  const partial = file + PARTIAL_SUFFIX;
  await rm(partial, { force: true });
  // Only its owner may read it: it holds every token, and the key of the mesh's CA.
  await writeFile(partial, '', { mode: 0o600, flag: 'wx' });
  try {
    const download = (body: Readable): Promise<void> => pipeline(body, createWriteStream(partial, { flush: true }));
    const index = await downloadSnapshot(consul, download, signal);
    await readArchive(partial);
    await rename(partial, file);
    return { index, bytes: (await stat(file)).size };
  } finally {
    await rm(partial, { force: true });
  }
}

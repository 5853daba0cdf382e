import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { ConsulClient } from '../consul/client.ts';
import { trustDomain } from '../consul/snapshots.ts';
import { PARTIAL_SUFFIX, saveSnapshot } from './save.ts';

/** As in `consul-20270102T150405Z-1a2b3c4d.snap`: the time, then which Consul it is of. */
const NAME = /^consul-(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\dZ)-(\w+)\.snap$/;

export interface Schedule {
  directory: string;
  intervalMs: number;
  keep: number;
}

export interface SavedSnapshot {
  name: string;
  takenAt: number;
}

function nameFor(time: number, origin: string): string {
  return `consul-${new Date(time).toISOString().replace(/[-:]|\.\d+/g, '')}-${origin}.snap`;
}

/** The snapshots of one Consul, newest first. */
function snapshotsAmong(names: string[], origin: string): SavedSnapshot[] {
  return names
    .filter((name) => NAME.exec(name)?.at(-1) === origin)
    .map((name) => ({ name, takenAt: Date.parse(name.replace(NAME, '$1-$2-$3:$4:$5')) }))
    .sort((a, b) => b.takenAt - a.takenAt);
}

/**
 * Takes a snapshot if one is due, then deletes the oldest beyond the limit, and gives the newest. Snapshots of another
 * Consul are never deleted: after a loss of data, those of the empty new Consul would push out the ones that matter.
 */
export async function keepSnapshots(
  consul: ConsulClient,
  { directory, intervalMs, keep }: Schedule,
  now: number,
  signal: AbortSignal,
): Promise<SavedSnapshot> {
  const origin = (await trustDomain(consul, signal))?.slice(0, 8) ?? 'nomesh';
  if (origin === '') throw new Error("Consul has not set up the mesh's CA yet");
  const names = await readdir(directory);
  const remove = (name: string): Promise<void> => rm(join(directory, name), { force: true });
  const isUnfinished = (name: string): boolean => NAME.test(name.replace(PARTIAL_SUFFIX, '')) && !NAME.test(name);
  await Promise.all(names.filter(isUnfinished).map(remove));

  // One from the future, left by a wrong clock, must neither put off the next nor count as the newest.
  const saved = snapshotsAmong(names, origin).filter(({ takenAt }) => takenAt <= now);
  let [newest] = saved;
  if (!newest || now - newest.takenAt >= intervalMs) {
    newest = { name: nameFor(now, origin), takenAt: now };
    await saveSnapshot(consul, join(directory, newest.name), signal);
    saved.unshift(newest);
  }
  await Promise.all(saved.slice(keep).map(({ name }) => remove(name)));
  return newest;
}

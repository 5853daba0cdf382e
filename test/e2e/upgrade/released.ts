import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Cluster } from '../harness/cluster.ts';
import { run } from '../harness/command.ts';
import { buildInjectorImage, loadInjectorImage } from '../harness/injector-image.ts';

/** The last release, which made manual virtual IPs and stored no routes. */
export const RELEASED_COMMIT = 'e71a0f3';

const git = (...args: string[]) => run(['git', '-C', fileURLToPath(new URL('../../..', import.meta.url)), ...args]);

/** A shallow clone lacks it. */
export const hasReleasedCommit = () =>
  git('cat-file', '-e', `${RELEASED_COMMIT}^{commit}`).then(
    () => true,
    () => false,
  );

/** Builds the release's image and gives it to the cluster. Its chart is there until `remove`. */
export async function loadRelease(cluster: Cluster) {
  const checkout = await mkdtemp(join(tmpdir(), 'released-'));
  const archive = `${checkout}.tar`;
  await git('archive', `--output=${archive}`, RELEASED_COMMIT);
  await run(['tar', '--extract', `--file=${archive}`, `--directory=${checkout}`]);
  await rm(archive);
  return {
    image: await loadInjectorImage(cluster, await buildInjectorImage(checkout)),
    chart: join(checkout, 'manifests/chart'),
    remove: () => rm(checkout, { recursive: true }),
  };
}

import { expect, test } from 'vitest';
import { ownCluster } from '../../harness/own-cluster.ts';
import { loadImage } from '../../harness/program-image.ts';
import { CONSUL_IMAGE } from '../../harness/test-images.ts';
import { openReader } from '../../manual/reader.ts';

const { cluster, image } = await ownCluster({ nodeCount: 1 });

test("the README's commands lead from an empty cluster to an allowed call", async () => {
  await loadImage(cluster, 'docker.io/library/busybox:1.37', { busybox: true });
  const { follow } = await openReader(cluster, image, { devConsul: { image: CONSUL_IMAGE } });
  expect(await follow('README.md')).toContain('hello from server-');
});

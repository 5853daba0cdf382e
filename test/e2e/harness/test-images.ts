import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { programPath } from '../../support/programs.ts';
import { APP_IMAGE, PAUSE_IMAGE, REGISTRY } from './addresses.ts';
import type { Cluster } from './cluster.ts';
import { loadImage } from './program-image.ts';

export const CONSUL_IMAGE = { registry: REGISTRY, repository: 'consul', tag: '1' };
export const DATAPLANE_IMAGE = { registry: REGISTRY, repository: 'consul-dataplane', tag: '1' };

export const nameOf = ({ registry, repository, tag }) => `${registry}/${repository}:${tag}`;

/** The proxy that this run's mesh uses. */
export function proxyKind() {
  const { CONSUL_BIN, DATAPLANE_BIN, ENVOY_BIN } = process.env;
  if (!DATAPLANE_BIN && !ENVOY_BIN) return 'builtin';
  if (CONSUL_BIN && DATAPLANE_BIN && ENVOY_BIN) return 'dataplane';
  throw new Error('To run with --proxy dataplane, set all of CONSUL_BIN, DATAPLANE_BIN and ENVOY_BIN.');
}

/** Loads every image but ours. Those of Consul and the dataplane are laid out like HashiCorp's. */
export async function loadTestImages(cluster: Cluster) {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL('app.ts', import.meta.url))],
    banner: { js: '#!/usr/local/bin/node' },
    bundle: true,
    platform: 'node',
    write: false,
  });
  await Promise.all([
    loadImage(cluster, PAUSE_IMAGE, { busybox: true, config: { Entrypoint: ['sleep', 'inf'], User: '65535' } }),
    loadImage(cluster, APP_IMAGE, {
      busybox: true,
      programs: { node: process.execPath },
      scripts: { app: outputFiles[0].text },
      config: { Cmd: ['app', 'serve'], User: '1000' },
    }),
    loadImage(cluster, nameOf(CONSUL_IMAGE), {
      busybox: true,
      programs: { consul: programPath('consul'), curl: '/usr/bin/curl' },
      config: { Entrypoint: ['consul'] },
    }),
    proxyKind() === 'dataplane' &&
      loadImage(cluster, nameOf(DATAPLANE_IMAGE), {
        programs: { 'consul-dataplane': process.env.DATAPLANE_BIN, envoy: process.env.ENVOY_BIN },
        config: { Entrypoint: ['consul-dataplane'], User: '100' },
      }),
  ]);
}

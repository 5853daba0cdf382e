import { mkdir, rename, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type BuildOptions, build } from 'esbuild';

const root = fileURLToPath(new URL('..', import.meta.url));

const BUNDLES: BuildOptions[] = [
  {
    entryPoints: ['src/cli/main.ts'],
    outfile: 'dist/consul-injector.js',
    format: 'esm',
    // The bundled CommonJS packages call `require` for Node's own modules.
    banner: {
      js: "#!/usr/bin/env node\nimport { createRequire as makeRequire } from 'node:module';\nconst require = makeRequire(import.meta.url);",
    },
  },
];

export async function buildBundles(): Promise<void> {
  for (const bundle of BUNDLES) {
    const { outputFiles } = await build({
      ...bundle,
      absWorkingDir: root,
      bundle: true,
      platform: 'node',
      target: 'node20.19',
      write: false,
    });
    // Written aside and renamed, so that a process starting meanwhile never reads half a bundle.
    for (const { path, contents } of outputFiles) {
      await mkdir(dirname(path), { recursive: true });
      await writeFile(`${path}.${process.pid}`, contents, { mode: 0o755 });
      await rename(`${path}.${process.pid}`, path);
    }
  }
}

import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type BuildOptions, build, type Plugin } from 'esbuild';
import { POD_PROGRAM } from '../src/mesh/pods/contract.ts';

const root = fileURLToPath(new URL('..', import.meta.url));

/** Node keeps a bundle's whole text in memory, so gRPC's library gets a file that only pods with such a probe load. */
const grpcProbeApart: Plugin = {
  name: 'grpc-probe-apart',
  setup(bundler) {
    bundler.onResolve({ filter: /\/grpc-probe\.ts$/ }, () => ({ path: './pod-grpc-probe.cjs', external: true }));
  },
};

/** CommonJS, as Node starts it with less CPU and memory than a module, and it runs in every pod. */
const IN_PODS: BuildOptions = { format: 'cjs', minifyWhitespace: true, supported: { 'dynamic-import': false } };

const BUNDLES: BuildOptions[] = [
  {
    entryPoints: { 'consul-injector': 'src/cli/main.ts' },
    outdir: 'dist',
    format: 'esm',
    // What is imported on demand, such as the kubeconfig reader, then costs no time or memory until it is.
    splitting: true,
    chunkNames: 'chunks/[name]-[hash]',
    minifyWhitespace: true,
    // The kubeconfig reader loads Node's module of this name, for which Node 21 and later print a warning into our logs.
    alias: { punycode: 'punycode/punycode.js' },
    // The bundled CommonJS packages call `require` for Node's own modules.
    banner: {
      js: "#!/usr/bin/env node\nimport { createRequire as makeRequire } from 'node:module';\nconst require = makeRequire(import.meta.url);",
    },
  },
  { ...IN_PODS, entryPoints: ['src/pod/probes/grpc-probe.ts'], outfile: 'dist/pod-grpc-probe.cjs' },
  { ...IN_PODS, entryPoints: ['src/pod/main.ts'], outfile: 'dist/pod.cjs', plugins: [grpcProbeApart] },
];

/** Written aside and renamed, so that a process starting meanwhile never reads half a program. */
async function install(path: string, contents: Uint8Array): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(`${path}.${process.pid}`, contents, { mode: 0o755 });
  await rename(`${path}.${process.pid}`, path);
}

/** Gives the files that it wrote. */
export async function buildBundles(): Promise<string[]> {
  const written: string[] = [];
  for (const bundle of BUNDLES) {
    const { outputFiles } = await build({
      ...bundle,
      absWorkingDir: root,
      bundle: true,
      platform: 'node',
      target: 'node20.19',
      write: false,
    });
    // Chunks before the entry point that imports them.
    for (const { path, contents } of outputFiles.toReversed()) await install(path, contents);
    written.push(...outputFiles.map(({ path }) => path));
  }
  await install(join(root, 'dist', POD_PROGRAM), await readFile(join(root, 'src/pod/launcher.sh')));
  return written;
}

import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { chmod, copyFile, mkdir, mkdtemp, realpath, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Cluster } from './cluster.ts';
import { run } from './command.ts';

const BUSYBOX = '/bin/busybox';

export interface ImageContents {
  /** By their name on the image's PATH. The shared libraries that they need come along. */
  programs?: Record<string, string>;
  /** Executable text, by its name on the image's PATH. */
  scripts?: Record<string, string>;
  /** Adds a shell and the usual small tools. */
  busybox?: boolean;
  /** An OCI image configuration: Entrypoint, Cmd, User. */
  config?: object;
}

/** Makes an image of one layer from programs of this machine, and loads it into the nodes as `name`. */
export async function loadImage(cluster: Cluster, name: string, contents: ImageContents) {
  const work = await mkdtemp(join(cluster.folder, 'image-'));
  const [root, layer] = [join(work, 'root'), join(work, 'layer.tar')];
  await fill(root, contents);
  await run(['tar', '--create', `--file=${layer}`, `--directory=${root}`, '.']);
  const digest = createHash('sha256');
  await pipeline(createReadStream(layer), digest);
  const image = {
    os: 'linux',
    architecture: process.arch === 'x64' ? 'amd64' : process.arch,
    rootfs: { type: 'layers', diff_ids: [`sha256:${digest.digest('hex')}`] },
    config: { Env: ['PATH=/usr/local/bin:/bin'], ...contents.config },
  };
  await writeFile(join(work, 'image.json'), JSON.stringify(image));
  const manifest = [{ Config: 'image.json', RepoTags: [name], Layers: ['layer.tar'] }];
  await writeFile(join(work, 'manifest.json'), JSON.stringify(manifest));
  const archive = join(work, 'archive.tar');
  await run([
    'tar',
    '--create',
    `--file=${archive}`,
    `--directory=${work}`,
    'manifest.json',
    'image.json',
    'layer.tar',
  ]);
  await loadArchive(cluster, archive);
  await rm(work, { recursive: true });
}

/** Loads an image in the form that `docker save` writes. */
export async function loadArchive(cluster: Cluster, archive: string) {
  await cluster.runOnEveryNode(['ctr', '--namespace=k8s.io', 'images', 'import', archive]);
}

async function fill(root: string, { programs = {}, scripts = {}, busybox }: ImageContents) {
  for (const folder of ['bin', 'tmp', 'usr/local/bin']) await mkdir(join(root, folder), { recursive: true });
  await chmod(join(root, 'tmp'), 0o1777);
  for (const [name, path] of Object.entries(programs)) await copyProgram(path, root, name);
  for (const [name, text] of Object.entries(scripts)) {
    await writeFile(join(root, 'usr/local/bin', name), text, { mode: 0o755 });
  }
  if (!busybox) return;
  await copyFile(BUSYBOX, join(root, BUSYBOX));
  const tools = (await run([BUSYBOX, '--list'])).split('\n').filter((tool) => tool && tool !== 'busybox');
  await Promise.all(tools.map((tool) => symlink('busybox', join(root, 'bin', tool))));
}

/** A pod's volume at /tmp would hide what lies there. */
const inImage = (path: string) => path.replace(/^\/tmp\//, '/opt/tmp/');

/** Copies a program and its shared libraries into a root file system, and puts it on the PATH there as `name`. */
export async function copyProgram(program: string, root: string, name: string) {
  // Each file keeps its path, since a program may look for its libraries relative to itself.
  const original = await realpath(program);
  // ldd fails on a static program.
  const libraries = (await run(['ldd', original]).catch(() => '')).match(/\/\S+(?= \(0x)/g) ?? [];
  for (const file of [original, ...libraries]) {
    await mkdir(dirname(join(root, inImage(file))), { recursive: true });
    await copyFile(file, join(root, inImage(file)));
  }
  const onPath = `/usr/local/bin/${name}`;
  if (original !== onPath) await symlink(inImage(original), join(root, onPath));
}

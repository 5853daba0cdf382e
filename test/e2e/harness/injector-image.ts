import { randomUUID } from 'node:crypto';
import { chmod, copyFile, cp, mkdir, mkdtemp, readFile, realpath, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CACHE_DIR, installPrograms, programPath } from '../../support/programs.ts';
import { REGISTRY } from './addresses.ts';
import type { Cluster } from './cluster.ts';
import { run } from './command.ts';
import { copyProgram, loadArchive } from './program-image.ts';

const PROJECT = fileURLToPath(new URL('../../..', import.meta.url));

/** Our own store keeps the layers from run to run, apart from the developer's images. */
const BUILDAH = ['buildah', `--root=${join(CACHE_DIR, 'images')}`, '--runroot=/run/consul-injector-images'];
const buildah = async (...args: string[]) => (await run([...BUILDAH, ...args])).trim();

/** Builds the Dockerfile and gives the image's id, which stays the same while its sources do. */
export async function buildInjectorImage(checkout = PROJECT) {
  const base = await baseImage();
  const idFile = join(CACHE_DIR, `image-id-${randomUUID()}`);
  try {
    const offline = ['--isolation=chroot', '--pull-never', `--build-arg=BASE=${base}`];
    await buildah('build', ...offline, '--layers', `--iidfile=${idFile}`, checkout);
    return (await readFile(idFile, 'utf8')).replace('sha256:', '');
  } finally {
    await rm(idFile, { force: true });
  }
}

/** Gives the id of a copy of the image that also has this static program on its PATH. */
export async function withProgram(id: string, name: string, program: string) {
  const container = await buildah('from', '--pull-never', id);
  try {
    await buildah('copy', container, program, `/usr/local/bin/${name}`);
    return await buildah('commit', '--quiet', container);
  } finally {
    await buildah('rm', container);
  }
}

/** Gives the chart's values for the image. */
export async function loadInjectorImage(cluster: Cluster, id: string) {
  const image = { registry: REGISTRY, repository: 'consul-injector', tag: `id-${id.slice(0, 12)}` };
  const name = `${image.registry}/${image.repository}:${image.tag}`;
  if ((await cluster.run(['ctr', '--namespace=k8s.io', 'images', 'list', '--quiet'])).includes(name)) return image;
  const archive = join(cluster.folder, `injector-${randomUUID()}.tar`);
  await buildah('push', id, `docker-archive:${archive}:${name}`);
  await loadArchive(cluster, archive);
  await rm(archive);
  return image;
}

/** Stands in for the official Node image, so that no registry is needed: a minimal Debian with Node 24 and npm. */
async function baseImage() {
  await installPrograms(['node-24']);
  const node = await realpath(programPath('node-24'));
  const version = (await run([node, '--print', 'process.versions.node'])).trim();
  const suite = /^VERSION_CODENAME=(.+)$/m.exec(await readFile('/etc/os-release', 'utf8'))?.[1] ?? 'stable';
  const name = `localhost/node-stand-in:${version}-${suite}`;
  await mkdir(CACHE_DIR, { recursive: true });
  if ((await buildah('images', '--format={{.Name}}:{{.Tag}}')).split('\n').includes(name)) return name;

  console.log(`Making ${name}, which later runs reuse`);
  const root = await mkdtemp(join(CACHE_DIR, 'debian-'));
  const container = await buildah('from', `--name=stand-in-${randomUUID()}`, 'scratch');
  try {
    // Its own mount namespace keeps an interrupted debootstrap from leaving /proc mounted in the cache.
    await run(['unshare', '--mount', 'debootstrap', '--variant=minbase', suite, root]);
    await run(['chroot', root, 'apt-get', 'clean']);
    const env = ['PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', ...(await addNode(node, root))];
    await buildah('copy', container, root, '/');
    await buildah('config', ...env.map((variable) => `--env=${variable}`), container);
    await buildah('commit', container, name);
  } finally {
    await buildah('rm', container);
    await rm(root, { recursive: true, force: true });
  }
  return name;
}

/** Gives the environment that npm needs there. */
async function addNode(node: string, root: string) {
  await copyProgram(node, root, 'node');
  // Node keeps its path, which may be in root's home, and the image runs as another user.
  await chmod(join(root, 'root'), 0o755);
  const npm = 'lib/node_modules/npm';
  await cp(join(node, '../..', npm), join(root, 'usr/local', npm), { recursive: true, dereference: true });
  await symlink('../lib/node_modules/npm/bin/npm-cli.js', join(root, 'usr/local/bin/npm'));
  if (!process.env.NODE_EXTRA_CA_CERTS) return [];
  await copyFile(process.env.NODE_EXTRA_CA_CERTS, join(root, 'etc/extra-ca.crt'));
  return ['NODE_EXTRA_CA_CERTS=/etc/extra-ca.crt'];
}

import { execFile } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { promisify } from 'node:util';

/** Each program that tests run, and the conda-forge package that holds it. */
const PACKAGES = {
  'kube-apiserver': 'kubernetes-server=1.34',
  'kube-controller-manager': 'kubernetes-server=1.34',
  'kube-scheduler': 'kubernetes-server=1.34',
  kubectl: 'kubernetes-client=1.34',
  kubelet: 'kubernetes-node=1.34',
  'kube-proxy': 'kubernetes-node=1.34',
  etcd: 'etcd',
  consul: 'consul',
  helm: 'kubernetes-helm',
  coredns: 'coredns',
  prometheus: 'prometheus',
  traefik: 'traefik=3',
  'redis-server': 'redis-server',
  'redis-cli': 'redis-server',
  zig: 'zig=0.15',
  'node-24': 'nodejs=24',
};
/** A program's file in its package, where its own name would find another version on PATH. */
const FILES = { 'node-24': 'node' };

export type Program = keyof typeof PACKAGES;

export const CACHE_DIR = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'consul-injector');
/** Holds a link to each program whose installation ran to its end. */
const INSTALLED_DIR = join(CACHE_DIR, 'bin');

function isExecutable(path: string) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Each program of that name on PATH, then the one in `cacheFolder`. */
export function candidatesFor(name: string, cacheFolder: string) {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return [...folders, cacheFolder].map((folder) => resolve(folder, name)).filter(isExecutable);
}

const findOnPath = (name: string) => candidatesFor(name, INSTALLED_DIR).at(0);

function find(name: Program) {
  const chosen = name === 'consul' && process.env.CONSUL_BIN;
  if (!chosen) return findOnPath(name);
  if (!isExecutable(chosen)) throw new Error(`CONSUL_BIN is ${chosen}, which is not a program`);
  return resolve(chosen);
}

const packagesOf = (names: Program[]) => [...new Set(names.map((name) => PACKAGES[name]))];

function missingError(names: Program[], reason: string) {
  return new Error(
    `These tests need ${names.join(', ')}, and ${reason}. Put them on PATH, or install micromamba so that they ` +
      `are fetched from conda-forge (${packagesOf(names).join(' ')}).`,
  );
}

/** The path of a program that is on PATH or that `installPrograms` has fetched. */
export function programPath(name: Program) {
  const path = find(name);
  if (!path) throw missingError([name], 'it is not installed');
  return path;
}

export async function installPrograms(names: Program[]) {
  const missing = names.filter((name) => !find(name));
  if (missing.length === 0) return;
  const micromamba = findOnPath('micromamba');
  if (!micromamba) throw missingError(missing, 'neither they nor micromamba are on PATH');
  await mkdir(INSTALLED_DIR, { recursive: true });
  // A folder for each installation, so that two test runs never write into the same one.
  const folder = await mkdtemp(join(CACHE_DIR, 'programs-'));
  const prefix = join(folder, 'env');
  const options = ['--yes', '--quiet', '--override-channels', '--channel=conda-forge', `--prefix=${prefix}`];
  try {
    await promisify(execFile)(micromamba, ['create', ...options, ...packagesOf(missing)]);
  } catch (error) {
    await rm(folder, { recursive: true, force: true });
    throw missingError(missing, `micromamba failed: ${error.message}`);
  }
  for (const name of Object.keys(PACKAGES) as Program[]) {
    const [program, link] = [join(prefix, 'bin', FILES[name] ?? name), join(INSTALLED_DIR, name)];
    if (!isExecutable(program) || isExecutable(link)) continue;
    await rm(link, { force: true });
    await symlink(program, link).catch((error) => {
      if (error.code !== 'EEXIST') throw error;
    });
  }
}

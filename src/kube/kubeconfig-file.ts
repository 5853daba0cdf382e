import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { parse } from 'yaml';
import { z } from 'zod';
import { messageOf, quote } from '../runtime/errors.ts';

interface RawCluster {
  'disable-compression'?: boolean;
  extensions?: { name: string; extension: unknown }[] | null;
}

export interface KubeconfigFile {
  file: string;
  config: KubeConfig;
  /** The file as it is, for the fields that kubectl knows and `KubeConfig` drops. */
  raw: {
    users?: { name: string; user?: unknown }[] | null;
    clusters?: { name: string; cluster?: RawCluster }[] | null;
  } | null;
}

export interface UserExtras {
  tokenFile?: string;
  /** The headers with which to act as someone else. */
  impersonation?: Record<string, string[]>;
}

const RAW_USER = z.object({
  tokenFile: z.string().nullish(),
  as: z.string().nullish(),
  'as-uid': z.string().nullish(),
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
});

/** The extension of a cluster that holds its settings for a credential plugin. */
const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';

export async function readKubeconfig(file: string): Promise<KubeconfigFile> {
  // Loaded late: it brings the package's generated clients, which a pod has no use for.
  const { KubeConfig } = await import('@kubernetes/client-node/dist/config.js');
  const config = new KubeConfig();
  try {
    const raw: KubeconfigFile['raw'] = parse(await readFile(file, 'utf8'), { prettyErrors: false, merge: true });
    if (raw !== null) config.loadFromFile(file, { onInvalidEntry: 'filter' });
    return { file, config, raw };
  } catch (error) {
    // Further lines would quote the file, which holds secrets.
    throw new Error(`cannot read the kubeconfig ${file}: ${messageOf(error).split('\n')[0]}`);
  }
}

/** The API server decodes a key from the header's name, which cannot hold such characters as `/`. */
function extraHeader(key: string): string {
  return `impersonate-extra-${encodeURIComponent(key).replace(/[()]/g, (bracket) => (bracket === '(' ? '%28' : '%29'))}`;
}

/** A header is sent with one byte for each character, and the API server reads those bytes as UTF-8. */
const asHeaderValue = (text: string): string => Buffer.from(text).toString('latin1');

export function userExtras({ file, raw }: KubeconfigFile, name: string): UserExtras {
  const fault = (cause: string): Error => new Error(`${file}: the user ${quote(name)} ${cause}`);
  const { data: user, error } = RAW_USER.safeParse(raw?.users?.find((entry) => entry?.name === name)?.user ?? {});
  if (!user) {
    const faults = error.issues.map(({ path, message }) => `${z.core.toDotPath(path)}: ${message}`);
    throw fault(`is malformed: ${faults.join('; ')}`);
  }
  const details: [header: string, values: string[]][] = [
    ['impersonate-uid', user['as-uid'] ? [user['as-uid']] : []],
    ['impersonate-group', user['as-groups'] ?? []],
    ...Object.entries(user['as-user-extra'] ?? {}).map(([key, values]): [string, string[]] => [
      extraHeader(key),
      values,
    ]),
  ];
  const headers = details.filter(([, values]) => values.length > 0);
  if (user.as) headers.push(['impersonate-user', [user.as]]);
  else if (headers.length > 0)
    throw fault('has as-uid, as-groups or as-user-extra, but no "as"; name the user to act as');
  return {
    tokenFile: user.tokenFile ? resolve(dirname(file), user.tokenFile) : undefined,
    impersonation: Object.fromEntries(headers.map(([header, values]) => [header, values.map(asHeaderValue)])),
  };
}

/** The further fields of a cluster that a credential plugin is told of. The first file to define the name wins. */
export function clusterExtras(files: KubeconfigFile[], name: string): Record<string, unknown> {
  const cluster = files.flatMap(({ raw }) => raw?.clusters ?? []).find((entry) => entry?.name === name)?.cluster;
  return {
    'disable-compression': cluster?.['disable-compression'],
    config: cluster?.extensions?.find((extension) => extension.name === EXEC_EXTENSION)?.extension,
  };
}

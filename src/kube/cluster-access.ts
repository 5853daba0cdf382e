import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { isIPv6 } from 'node:net';
import { basename, dirname, resolve } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import type { Cluster, KubeConfig } from '@kubernetes/client-node';
import { messageOf, quote } from '../runtime/errors.ts';
import { environmentProxy } from './environment-proxy.ts';
import { type ExecConfig, ExecPlugin } from './exec-plugin.ts';
import { clusterExtras, readKubeconfig, type UserExtras, userExtras } from './kubeconfig-file.ts';

export interface Credentials {
  headers: Record<string, string | string[]>;
  tls: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
}

/** Where an API server is, and how to prove ourselves to it. */
export interface ClusterAccess {
  server: string;
  proxyUrl?: string;
  /** The pod's own namespace, or that of the kubeconfig's context. */
  namespace?: string;
  /** Getting credentials may wait for a person to log in. */
  mayPrompt?: boolean;
  /** Reads the files anew, since tokens and certificates rotate. `wasRefused`: the last credentials got a 401. */
  credentials(wasRefused: boolean): Promise<Credentials>;
}

const ACCOUNT_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';

async function bearerFrom(file: string): Promise<string> {
  return `Bearer ${(await readFile(file, 'utf8')).trim()}`;
}

export async function inClusterAccess(host: string, port: string, accountDir = ACCOUNT_DIR): Promise<ClusterAccess> {
  const namespace = await readFile(`${accountDir}/namespace`, 'utf8').catch((error: unknown) => {
    throw new Error(`this pod has no service-account token (${messageOf(error)}); mount one, or give --kubeconfig`);
  });
  return {
    server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    namespace: namespace.trim(),
    credentials: async () => ({
      headers: { authorization: await bearerFrom(`${accountDir}/token`) },
      tls: { ca: await readFile(`${accountDir}/ca.crt`) },
    }),
  };
}

async function credentialsOf(config: KubeConfig, { tokenFile, impersonation }: UserExtras): Promise<Credentials> {
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const headers = Object.fromEntries(
    Object.entries(options.headers ?? {}).map(([name, value]) => [name.toLowerCase(), String(value)]),
  );
  if (options.auth) headers.authorization = `Basic ${Buffer.from(options.auth).toString('base64')}`;
  if (tokenFile) headers.authorization = await bearerFrom(tokenFile);
  const { ca, cert, key, servername, rejectUnauthorized = true } = options;
  return { headers: { ...headers, ...impersonation }, tls: { ca, cert, key, servername, rejectUnauthorized } };
}

async function withPluginCredential(given: Credentials, plugin: ExecPlugin, wasRefused: boolean): Promise<Credentials> {
  const { token, clientCertificateData: cert, clientKeyData: key } = await plugin.credential(wasRefused);
  return {
    headers: { ...(token && { authorization: `Bearer ${token}` }), ...given.headers },
    tls: { ...given.tls, ...(cert && key && { cert, key }) },
  };
}

async function clusterInfo(cluster: Cluster, extras: object): Promise<Record<string, unknown>> {
  return {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify,
    'certificate-authority-data': cluster.caFile ? await readFile(cluster.caFile, 'base64') : cluster.caData,
    'proxy-url': cluster.proxyUrl,
    ...extras,
  };
}

export interface KubeconfigOptions {
  context?: string | undefined;
  env?: NodeJS.ProcessEnv;
  /** A person typed the command. As with kubectl, a plugin then gets the terminal, and HTTPS_PROXY is obeyed. */
  attended?: boolean;
}

async function pluginOf(
  exec: ExecConfig,
  kubeconfig: string,
  cluster: Record<string, unknown>,
  { env = process.env, attended = false }: KubeconfigOptions,
): Promise<ExecPlugin> {
  if (!exec.command) throw new Error(`${kubeconfig}: a user's exec has no command`);
  // A bare name is looked up in PATH. A relative path starts at the kubeconfig's folder.
  const command = basename(exec.command) === exec.command ? exec.command : resolve(dirname(kubeconfig), exec.command);
  return new ExecPlugin({ ...exec, command }, { env, attended, cluster });
}

/** Merges `files` as kubectl does: the first to define a name wins. */
export async function kubeconfigAccess(files: string[], options: KubeconfigOptions = {}): Promise<ClusterAccess> {
  const read = await Promise.all(files.map(readKubeconfig));
  const configs = read.map(({ config }) => config);
  const where = files.join(', ');
  const wanted = options.context ?? configs.map((config) => config.currentContext).find(Boolean);
  const context = configs.flatMap((config) => config.contexts).find(({ name }) => name === wanted);
  const [merged] = configs;
  if (!wanted || !merged) throw new Error(`${where} has no current context; choose one with --context`);
  if (!context) throw new Error(`${where} has no context ${quote(wanted)}`);
  const cluster = configs.flatMap((config) => config.clusters).find(({ name }) => name === context.cluster);
  if (!cluster) throw new Error(`${where} has no cluster ${quote(context.cluster)}, which its context names`);
  if (!/^https?:\/\//.test(cluster.server) || !URL.canParse(cluster.server)) {
    throw new Error(`${where}: the server ${quote(cluster.server)} is not a URL such as https://host:6443`);
  }
  const userFile = read.find(({ config }) => config.getUser(context.user));
  // With no user at all, KubeConfig would leave out the cluster's CA too.
  const user = userFile?.config.getUser(context.user) ?? { name: 'anonymous' };
  const skipTLSVerify = cluster.skipTLSVerify || cluster.server.startsWith('http:');
  merged.loadFromClusterAndUser(
    { ...cluster, skipTLSVerify, proxyUrl: undefined },
    { ...user, exec: undefined, impersonateUser: undefined },
  );
  const extras = userFile ? userExtras(userFile, user.name) : {};
  // Like kubectl, this runs no plugin for a user who has credentials without it.
  const hasCredentials = user.token || extras.tokenFile || user.username || user.certData || user.certFile;
  const plugin =
    userFile && user.exec && !hasCredentials
      ? await pluginOf(user.exec, userFile.file, await clusterInfo(cluster, clusterExtras(read, cluster.name)), options)
      : undefined;
  const { attended = false, env = {} } = options;
  return {
    server: cluster.server,
    proxyUrl: cluster.proxyUrl || (attended ? environmentProxy(cluster.server, env) : undefined),
    namespace: context.namespace,
    mayPrompt: attended && plugin !== undefined,
    async credentials(wasRefused) {
      const given = await credentialsOf(merged, extras);
      return plugin ? withPluginCredential(given, plugin, wasRefused) : given;
    },
  };
}

import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { posix } from 'node:path';
import { ConsulClient } from '../../consul/client.ts';
import { addressOf } from '../../consul/servers.ts';
import type { ClientCertificate } from '../../consul/transport.ts';
import { ClusterReads } from '../../diagnose/cluster-reads.ts';
import { forwardToConsul } from '../../diagnose/consul-forward.ts';
import {
  findInjectors,
  flagSourceOf,
  type InjectorDeployment,
  type MountedFile,
  readMountedFile,
  readSecretFile,
} from '../../diagnose/injector-deployment.ts';
import { type Installation, requireDeployment } from '../../diagnose/installation.ts';
import { syncSettings } from '../../features/catalog-sync/feature.ts';
import { describeFeatures, FEATURE_FLAGS } from '../../features/wiring.ts';
import { hasStatus } from '../../kube/client.ts';
import { parseObjectName } from '../../mesh/values/scalars.ts';
import { systemClock as clock } from '../../runtime/clock.ts';
import { UsageError } from '../../runtime/errors.ts';
import { silentLogger as logger } from '../../runtime/logger.ts';
import { CLUSTER_FLAGS, type ClusterConnection, connectToCluster } from './cluster-connection.ts';
import type { FlagValues, Terminal } from '../command.ts';
import { CONSUL_FLAGS, type ConsulConnection, connectConsul } from './consul-connection.ts';
import { parseCaBundle } from './consul-credentials.ts';
import { deployedFlags, overriding } from '../flags/deployed-flags.ts';
import { optional } from '../flags/flag.ts';
import { INJECTION_FLAGS, injectionSettings } from '../flags/injection-flags.ts';
import { SERVE_FLAGS } from '../commands/serve.ts';

const { proxy, proxyImage } = INJECTION_FLAGS;
const { lease, tlsSecret, tlsCertDir } = SERVE_FLAGS;
const DEPLOYED_FLAGS = { ...CONSUL_FLAGS, ...FEATURE_FLAGS, lease, tlsSecret, tlsCertDir };
/** Short timeouts: if a server is down, every check of Consul waits for it. */
const CONSUL_POLICY = { retries: 2, attemptTimeoutMs: 10_000, timeoutMs: 20_000 };

export const INSTALLATION_FLAGS = {
  ...CLUSTER_FLAGS,
  deployment: optional('NAME', parseObjectName, "The injector's Deployment", { shownDefault: 'the only one' }),
  ...overriding({ ...CONSUL_FLAGS, proxy, proxyImage }),
};

type InstallationFlags = FlagValues<typeof INSTALLATION_FLAGS>;

/** Finds the injector's Deployment. If the caller may not list Deployments, that error is returned, not thrown. */
async function locate(
  { kube, namespace }: ClusterConnection,
  flags: InstallationFlags,
  namespaceFlag: string,
  signal: AbortSignal,
): Promise<InjectorDeployment | Error | undefined> {
  const search = async (where: string | undefined): Promise<InjectorDeployment[]> =>
    (await findInjectors(kube, where, signal)).filter(({ name }) => name === (flags.deployment ?? name));
  try {
    let found = await search(namespace);
    if (found.length === 0 && !flags.namespace) found = await search(undefined);
    if (found.length < 2) return found[0];
    const names = found.map((each) => `${each.namespace}/${each.name}`).join(', ');
    throw new UsageError(`found the injectors ${names}; choose one with ${namespaceFlag} and --deployment`);
  } catch (error) {
    if (hasStatus(error, 403)) return error as Error;
    throw error;
  }
}

type InjectorLocation = Pick<Installation, 'kube' | 'namespace' | 'deployment' | 'inPod'> &
  Pick<ClusterConnection, 'usesKubeconfig'>;

/**
 * Reads the file that the injector has at `path` from the Secret behind it. The injector's own pod may not read that
 * Secret, so there the mounted file `local` is read instead.
 */
async function injectorFile(
  where: InjectorLocation,
  path: string,
  local: string | undefined,
  signal: AbortSignal,
): Promise<MountedFile> {
  try {
    return await readMountedFile(where.kube, requireDeployment(where), path, signal);
  } catch (error) {
    if (!where.inPod || !local || !existsSync(posix.dirname(local))) throw error;
    return { source: path, text: existsSync(local) ? (await readFile(local, 'utf8')).trim() : '' };
  }
}

async function servingCertificate(
  where: InjectorLocation,
  deployed: FlagValues<typeof DEPLOYED_FLAGS>,
  signal: AbortSignal,
): Promise<MountedFile> {
  const path = deployed.tlsCertDir && posix.join(deployed.tlsCertDir, 'tls.crt');
  if (path) return injectorFile(where, path, path, signal);
  if (!where.deployment() || !deployed.tlsSecret) throw new Error("cannot tell where the webhook's certificate is");
  return readSecretFile(where.kube, { namespace: where.namespace, name: deployed.tlsSecret, key: 'tls.crt' }, signal);
}

const isClusterName = (url: string): boolean => /\.svc(\.|$)/.test(addressOf(url).host);
const isLoopback = (url: string): boolean => /^(localhost|127\.[\d.]+|::1)$/.test(addressOf(url).host);

function once<T>(make: (signal: AbortSignal) => Promise<T>): (signal: AbortSignal) => Promise<T> {
  let made: Promise<T> | undefined;
  return (signal) => (made ??= make(signal));
}

type LocalFiles = Record<
  'consulCaFile' | 'consulTokenFile' | 'consulClientCertFile' | 'consulClientKeyFile',
  string | undefined
>;

async function injectorClientCertificate(
  where: InjectorLocation,
  { consulClientCertFile, consulClientKeyFile }: FlagValues<typeof DEPLOYED_FLAGS>,
  signal: AbortSignal,
): Promise<ClientCertificate | undefined> {
  if (!consulClientCertFile || !consulClientKeyFile) return undefined;
  const read = async (path: string): Promise<string> => (await injectorFile(where, path, undefined, signal)).text;
  return { cert: await read(consulClientCertFile), key: await read(consulClientKeyFile) };
}

/** Consul's client, CA and token. The caller's settings (`own`, `localFiles`) come first, then the injector's. */
function consulAccess(
  where: InjectorLocation,
  deployed: FlagValues<typeof DEPLOYED_FLAGS>,
  own: ConsulConnection,
  localFiles: LocalFiles,
): Pick<Installation, 'consul' | 'consulForward' | 'consulTls' | 'consulCaBundle' | 'podCaBundle' | 'injectorToken'> {
  const injectorToken = once(async (signal): Promise<MountedFile> => {
    if (deployed.consulTokenFile)
      return injectorFile(where, deployed.consulTokenFile, localFiles.consulTokenFile, signal);
    const tokenElsewhere = where.deployment()?.container.env?.some(({ name }) => name === 'CONSUL_HTTP_TOKEN') ?? true;
    if (!tokenElsewhere) return { source: 'its --consul-token-file', text: '' };
    if (where.inPod || !where.deployment()) return { source: 'the token given', text: own.token() ?? '' };
    throw new Error("the injector's token is in its environment; run doctor in its pod");
  });
  const consulCaBundle = once(async (signal) => {
    if (deployed.consulCaFile)
      return (await injectorFile(where, deployed.consulCaFile, localFiles.consulCaFile, signal)).text;
    if (deployed.consulCaSecret) return (await readSecretFile(where.kube, deployed.consulCaSecret, signal)).text;
    return !where.inPod && where.deployment() ? undefined : own.caBundle();
  });
  const consulTls = once(async (signal) => {
    const caBundle = own.caBundle() ?? (await consulCaBundle(signal));
    const certificate = own.clientCertificate() ?? (await injectorClientCertificate(where, deployed, signal));
    return {
      tlsServerName: own.tlsServerName,
      caBundle: () => caBundle || undefined,
      clientCertificate: () => certificate,
    };
  });
  // A pod with a kubeconfig, such as a CI runner, may be in another cluster, whose DNS would give another Consul.
  const consulForward = once(async (signal) =>
    where.usesKubeconfig ? forwardToConsul(where.kube, own.addresses, signal) : undefined,
  );
  const podCaBundle = once(async (signal) => {
    const text = await consulCaBundle(signal);
    return text ? parseCaBundle(text) : undefined;
  });
  const consul = once(async (signal) => {
    const tls = await consulTls(signal);
    // If no token can be read, the checks that need none still run.
    const token = own.token() ?? (await injectorToken(signal).catch(() => undefined))?.text;
    return new ConsulClient({
      addresses: own.addresses,
      clock,
      ...tls,
      ...(await consulForward(signal)),
      token: () => token || undefined,
      ...CONSUL_POLICY,
    });
  });
  return { consul, consulForward, consulTls, consulCaBundle, podCaBundle, injectorToken };
}

/** Learns the installation's settings from its Deployment and what that has published. What the caller gives comes first. */
export async function findInstallation(
  flags: InstallationFlags,
  { env, signal }: Terminal,
  namespaceFlag = '--namespace',
): Promise<Installation> {
  const cluster = await connectToCluster(flags, env);
  const { kube, usesKubeconfig } = cluster;
  const clusterId = await kube.clusterId(signal);
  const located = await locate(cluster, flags, namespaceFlag, signal);
  const found = located instanceof Error ? undefined : located;
  const deployment = (): InjectorDeployment | undefined => {
    if (located instanceof Error) throw located;
    return found;
  };
  const where = {
    kube,
    usesKubeconfig,
    deployment,
    namespace: found?.namespace ?? cluster.namespace,
    inPod: !!env.KUBERNETES_SERVICE_HOST,
  };
  const source = found && (await flagSourceOf(kube, found, signal));
  const deployed = deployedFlags(DEPLOYED_FLAGS, source);
  const values = deployedFlags(DEPLOYED_FLAGS, source, flags);
  // The Deployment's paths mean nothing on this machine.
  const localFiles: LocalFiles = {
    consulCaFile: flags.consulCaFile.at(-1),
    consulTokenFile: flags.consulTokenFile.at(-1),
    consulClientCertFile: flags.consulClientCertFile.at(-1),
    consulClientKeyFile: flags.consulClientKeyFile.at(-1),
  };
  const own = connectConsul({ ...values, ...localFiles }, { env, clock, logger });
  return {
    ...where,
    reads: new ClusterReads(kube, where.namespace, signal),
    clusterId,
    clock,
    settings: injectionSettings(values, own, { clusterId }),
    lease: deployed.lease,
    features: describeFeatures(deployed, where.namespace),
    syncsConfigEntries: deployed.configEntries,
    injects: deployed.injection,
    sync: syncSettings(deployed, where.namespace),
    tlsSecret: deployed.tlsSecret,
    consulIsOutOfReach: !where.inPod && own.addresses.every(isClusterName),
    consulIsForwarded: own.addresses.every((url) => isLoopback(url) && !deployed.consulAddress.includes(url)),
    ...consulAccess(where, { ...deployed, consulCaSecret: values.consulCaSecret }, own, localFiles),
    servingCertificate: once(() => servingCertificate(where, deployed, signal)),
  };
}

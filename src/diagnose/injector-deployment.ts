import { posix } from 'node:path';
import type { V1Container, V1Deployment, V1PodSpec } from '@kubernetes/client-node';
import { describeSecret, readSecretKey, type SecretKey } from '../acl/secret-key.ts';
import type { KubeClient } from '../kube/client.ts';
import { type GivenFlags, readPublishedFlags } from '../kube/published-settings.ts';
import type { Resource } from '../kube/resources.ts';
import { OWN_POD_LABEL } from '../mesh/keys.ts';
import { unlessForbidden } from './forbidden.ts';

export const DEPLOYMENTS: Resource<V1Deployment> = { apiVersion: 'apps/v1', plural: 'deployments' };

/** The Deployment that runs `serve`, from which the installation's settings are learnt. */
export interface InjectorDeployment {
  namespace: string;
  name: string;
  /** The name of its Helm release. */
  release: string;
  pod: V1PodSpec;
  container: V1Container;
}

/** A file in the injector's pod, and where it comes from. */
export interface MountedFile {
  source: string;
  /** Empty if the Secret or its key is missing. */
  text: string;
}

export async function findInjectors(
  kube: KubeClient,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<InjectorDeployment[]> {
  const deployments = await kube.list(DEPLOYMENTS, { namespace, labelSelector: `${OWN_POD_LABEL}=true` }, signal);
  return deployments.flatMap(({ metadata, spec }) => {
    const pod = spec?.template.spec;
    const container = pod?.containers.find(({ args }) => args?.includes('serve'));
    const { namespace = '', name = '', labels } = metadata ?? {};
    const release = labels?.['app.kubernetes.io/instance'] ?? name;
    return pod && container ? { namespace, name, release, pod, container } : [];
  });
}

/**
 * Where the injector's flags are read: in what it has published. One that has never run, which is when `doctor` is needed
 * most, has published nothing, and its container must tell.
 */
export async function flagSourceOf(
  kube: KubeClient,
  deployment: InjectorDeployment,
  signal: AbortSignal,
): Promise<V1Container | { published: GivenFlags }> {
  const published = await readPublishedFlags(kube, deployment, signal).catch(unlessForbidden);
  return published ? { published } : deployment.container;
}

export async function readSecretFile(kube: KubeClient, place: SecretKey, signal: AbortSignal): Promise<MountedFile> {
  return { source: describeSecret(place), text: await readSecretKey(kube, place, signal) };
}

export async function readMountedFile(
  kube: KubeClient,
  { namespace, pod, container }: InjectorDeployment,
  path: string,
  signal: AbortSignal,
): Promise<MountedFile> {
  const { dir, base } = posix.parse(path);
  const mount = container.volumeMounts?.find(({ mountPath }) => posix.resolve(mountPath) === dir);
  const volume = pod.volumes?.find(({ name }) => name === mount?.name)?.secret;
  if (!volume?.secretName) throw new Error(`the injector's ${path} does not come from a Secret`);
  const key = volume.items?.find((item) => item.path === base)?.key ?? base;
  return readSecretFile(kube, { namespace, name: volume.secretName, key }, signal);
}

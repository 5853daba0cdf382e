import type { V1PodSpec } from '@kubernetes/client-node';
import type { KubeClient } from '../../kube/client.ts';
import { CONFIG_MAPS } from '../../kube/resources.ts';

const DATA_PATH = '/consul/data';

/** How a server runs, as its pod's spec and the ConfigMaps that it mounts say. It reads both charts' pods alike. */
export interface ServerSettings {
  image: string;
  user: number | undefined;
  /** The volume with Consul's data, which is named like the StatefulSet's claim template. */
  dataVolume: string | undefined;
  /** The agent's configuration, by paths such as `acl.default_policy`. Files that are not JSON are left out. */
  config: Map<string, unknown>;
  /** The Secrets that it mounts, or takes variables from. */
  secrets: string[];
}

function flatten(value: unknown, path: string[] = []): [string, unknown][] {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return [[path.join('.'), value]];
  return Object.entries(value).flatMap(([key, inner]) => flatten(inner, [...path, key]));
}

function settingsIn(text: string): [string, unknown][] {
  try {
    return flatten(JSON.parse(text));
  } catch {
    return [];
  }
}

function secretsOf({ volumes = [], containers }: V1PodSpec): string[] {
  const mounted = volumes.flatMap(({ secret, projected }) => [
    secret?.secretName,
    ...(projected?.sources ?? []).map((source) => source.secret?.name),
  ]);
  const inVariables = containers[0]?.env?.map(({ valueFrom }) => valueFrom?.secretKeyRef?.name) ?? [];
  return [...new Set([...mounted, ...inVariables])].filter((name) => name !== undefined);
}

export async function readServerSettings(
  kube: KubeClient,
  namespace: string,
  pod: V1PodSpec,
  signal: AbortSignal,
): Promise<ServerSettings> {
  const files: string[] = [];
  for (const name of pod.volumes?.flatMap(({ configMap }) => configMap?.name ?? []) ?? []) {
    const [found] = await kube.list(CONFIG_MAPS, { namespace, fieldSelector: `metadata.name=${name}` }, signal);
    // In both charts the file with server.extraConfig has "extra" in its name, and is read last.
    const isExtra = ([file]: [string, string]): number => Number(file.includes('extra'));
    files.push(
      ...Object.entries(found?.data ?? {})
        .sort((a, b) => isExtra(a) - isExtra(b))
        .map(([, text]) => text),
    );
  }
  const [consul] = pod.containers;
  return {
    image: (consul?.image ?? '').replace(/^docker\.io\//, ''),
    user: consul?.securityContext?.runAsUser ?? pod.securityContext?.runAsUser,
    dataVolume: consul?.volumeMounts?.find(({ mountPath }) => mountPath === DATA_PATH)?.name,
    config: new Map(files.flatMap(settingsIn)),
    secrets: secretsOf(pod),
  };
}

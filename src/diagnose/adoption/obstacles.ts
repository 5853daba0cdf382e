import type { V1Pod } from '@kubernetes/client-node';
import { parseVersion } from '../../consul/version.ts';
import { PODS } from '../../kube/resources.ts';
import { CONSUL_K8S_MANAGED_BY_LABEL } from '../../mesh/keys.ts';
import { DEPLOYMENTS } from '../injector-deployment.ts';
import type { Installation } from '../installation.ts';
import { livePods, nameOf } from '../live-pods.ts';
import type { ServerSettings } from './server-settings.ts';
import { MADE_BY_CONSUL_K8S, type TheirServers } from './their-servers.ts';

export interface Obstacle {
  cause: string;
  remedy: string;
}

const STAY = 'Leave the servers to consul-k8s.';

function* unsupported({ pods: [pod] }: TheirServers, { image, config }: ServerSettings): Generator<Obstacle> {
  if (/consul-enterprise|-ent\b/.test(image)) yield { cause: `they run Consul Enterprise, ${image}`, remedy: STAY };
  if (pod.metadata?.annotations?.['vault.hashicorp.com/agent-inject']) {
    yield { cause: 'their secrets come from Vault', remedy: STAY };
  }
  if (config.get('connect.enable_mesh_gateway_wan_federation')) {
    yield { cause: 'they are federated with other datacenters', remedy: STAY };
  }
  const version = parseVersion(/:(\d+\.\d+\.\d+)/.exec(image)?.[1]);
  if (version?.[0] === 1 && version[1] < 17) {
    yield {
      cause: `they run ${image}, and this chart needs Consul 1.17`,
      remedy: 'Upgrade them with consul-k8s first.',
    };
  }
}

function* unsafe({ pods, statefulSet }: TheirServers): Generator<Obstacle> {
  const isReady = ({ status }: V1Pod): boolean =>
    status?.conditions?.some(({ type, status: value }) => type === 'Ready' && value === 'True') ?? false;
  const [ready, wanted] = [pods.filter(isReady).length, statefulSet?.spec?.replicas];
  if (ready !== wanted) {
    yield { cause: `${ready} of ${wanted} are ready`, remedy: 'Mend them first, as each will be restarted in turn.' };
  }
  if (statefulSet?.spec?.persistentVolumeClaimRetentionPolicy?.whenDeleted === 'Delete') {
    yield {
      cause: 'their volumes are deleted with their StatefulSet',
      remedy: 'Upgrade the release of consul-k8s with server.persistentVolumeClaimRetentionPolicy.whenDeleted=Retain.',
    };
  }
}

/** What would stop working once the release of consul-k8s is gone. */
async function* stillInUse(
  installation: Installation,
  { namespace, release }: TheirServers,
  signal: AbortSignal,
): AsyncGenerator<Obstacle> {
  for await (const pod of livePods(installation.kube, { labelSelector: CONSUL_K8S_MANAGED_BY_LABEL }, signal)) {
    yield {
      cause: `consul-k8s still has pods in the mesh, such as ${nameOf(pod)}`,
      remedy: 'Hand their namespaces over, as docs/tasks/migrating.md shows.',
    };
    break;
  }
  const labelSelector = `release=${release},${MADE_BY_CONSUL_K8S}`;
  const deployments = await installation.kube.list(DEPLOYMENTS, { namespace, labelSelector }, signal);
  if (deployments.length === 0) return;
  yield {
    cause: `their release still runs ${deployments.map(({ metadata }) => metadata?.name).join(', ')}`,
    remedy: 'Hand over the config entries and catalog sync, as docs/tasks/migrating.md shows, and turn the rest off.',
  };
}

/** Our client agents get their certificates from the servers, and from another CA than consul-k8s's do by default. */
async function* clientsWithoutAutoEncrypt(
  { kube }: Installation,
  { namespace, release }: TheirServers,
  { config }: ServerSettings,
  signal: AbortSignal,
): AsyncGenerator<Obstacle> {
  if (config.get('ports.https') !== 8501 || config.get('auto_encrypt.allow_tls')) return;
  const labelSelector = `component=client,release=${release},${MADE_BY_CONSUL_K8S}`;
  if ((await kube.list(PODS, { namespace, labelSelector }, signal)).length === 0) return;
  yield {
    cause:
      "their client agents have TLS without auto-encrypt, so ours would get no certificate until a server is replaced, and apps that trust only the servers' CA would then fail",
    remedy:
      "Have those apps trust the mesh's CA too, and then upgrade the release of consul-k8s with global.tls.enableAutoEncrypt=true, as docs/tasks/migrating.md shows.",
  };
}

/** Why the servers cannot be adopted as things stand. */
export async function findObstacles(
  installation: Installation,
  theirs: TheirServers,
  settings: ServerSettings,
  signal: AbortSignal,
): Promise<Obstacle[]> {
  const obstacles = [...unsupported(theirs, settings), ...unsafe(theirs)];
  for await (const obstacle of stillInUse(installation, theirs, signal)) obstacles.push(obstacle);
  for await (const obstacle of clientsWithoutAutoEncrypt(installation, theirs, settings, signal))
    obstacles.push(obstacle);
  return obstacles;
}

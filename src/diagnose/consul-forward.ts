import type { V1Pod } from '@kubernetes/client-node';
import { ConsulError } from '../consul/errors.ts';
import { type ResolveHost, systemResolver } from '../consul/resolver.ts';
import { addressOf, type ConsulServer } from '../consul/servers.ts';
import { hasStatus, type KubeClient } from '../kube/client.ts';
import { forwardLocalPort } from '../kube/local-forward.ts';
import { PODS, SERVICES } from '../kube/resources.ts';
import { type ServiceFacts, serviceFacts } from '../mesh/routing/cluster-facts.ts';
import { podPorts, resolveTarget, servingContainers } from '../mesh/routing/member.ts';
import { messageOf } from '../runtime/errors.ts';
import { labelSelectorOf } from './workloads.ts';

/** How a process outside the cluster reaches Consul's servers inside it. */
export interface ConsulForward {
  /** Gives the addresses of the pods behind a Service's name. */
  resolve: ResolveHost;
  /** The local address that stands for a server. */
  forward(server: ConsulServer): Promise<ConsulServer>;
}

/** What a name of the cluster's DNS stands for. With no pods, it leads nowhere for the mesh either. */
interface Backend {
  host: string;
  /** As `NAMESPACE/NAME`. */
  serviceName: string;
  service?: ServiceFacts;
  pods: V1Pod[];
}

/** `SERVICE.NAMESPACE.svc`, with a pod's name before it or the cluster's domain after it. */
const CLUSTER_NAME = /^(?:([^.]+)\.)?([^.]+)\.([^.]+)\.svc(?:\.(.*))?$/;

/** Finds the pods behind a host name. Undefined if the cluster's Services and pods do not say where the host leads. */
async function findBackend(kube: KubeClient, host: string, signal: AbortSignal): Promise<Backend | undefined> {
  const [, podName, name = '', namespace, domain] = CLUSTER_NAME.exec(host) ?? [];
  if (!namespace) return undefined;
  const serviceName = `${namespace}/${name}`;
  const [found] = await kube.list(SERVICES, { namespace, fieldSelector: `metadata.name=${name}` }, signal);
  // Under another domain, the Service may be another cluster's.
  if (!found) return !domain || domain.startsWith('cluster.local') ? { host, serviceName, pods: [] } : undefined;
  const service = serviceFacts(found);
  if (Object.keys(service.selector).length === 0) return undefined;
  const labelSelector = labelSelectorOf({ matchLabels: service.selector });
  const running = await kube.list(PODS, { namespace, labelSelector, fieldSelector: 'status.phase=Running' }, signal);
  return { host, serviceName, service, pods: running.filter(({ spec }) => !podName || spec?.hostname === podName) };
}

/**
 * The pod's port behind a Service's port. Throws if the Service lacks the port: a port-forward would reach the pod
 * there, but no proxy would.
 */
function podPortOf({ service, serviceName }: Backend, pod: V1Pod, port: number): number {
  // A headless Service gives out the pods' addresses, so its own ports translate nothing.
  if (service?.headless) return port;
  const front = service?.ports.find((each) => each.port === port);
  const target = front && resolveTarget(front.targetPort, podPorts(servingContainers(pod)));
  if (!target) throw new ConsulError('unreachable', `Service ${serviceName} does not pass port ${port} on to its pods`);
  return target;
}

/**
 * Opens port-forwards to Consul's pods, which end with `signal`. Undefined if no address names a Service, and all are
 * dialled as they are.
 */
export async function forwardToConsul(
  kube: KubeClient,
  addresses: string[],
  signal: AbortSignal,
): Promise<ConsulForward | undefined> {
  const found = await Promise.all(addresses.map((url) => findBackend(kube, addressOf(url).host, signal)));
  const names = found.filter((backend) => backend !== undefined);
  if (names.length === 0) return undefined;
  const localPorts = new Map<string, Promise<number>>();
  const open = async (backend: Backend, pod: V1Pod, port: number): Promise<number> => {
    const { namespace, name = '' } = pod.metadata ?? {};
    const podPort = podPortOf(backend, pod, port);
    return forwardLocalPort(kube, { namespace, name }, podPort, signal).catch((error: unknown) => {
      if (hasStatus(error, 403)) throw error;
      throw new ConsulError('unreachable', `cannot forward a port to pod ${namespace}/${name}: ${messageOf(error)}`);
    });
  };
  return {
    async resolve(wanted, limit) {
      const backend = names.find(({ host }) => host === wanted);
      if (!backend) return systemResolver(wanted, limit);
      if (!backend.service) throw new Error(`there is no Service ${backend.serviceName}`);
      const ips = backend.pods.flatMap(({ status }) => status?.podIP ?? []);
      if (ips.length === 0) throw new Error(`no running pod is behind Service ${backend.serviceName}`);
      return ips;
    },
    async forward(server) {
      const backend = names.find(({ host }) => host === server.host);
      const pod = backend?.pods.find(({ status }) => status?.podIP === server.ip);
      if (!backend || !pod) return server;
      const key = `${server.host} ${server.ip} ${server.port}`;
      const localPort = localPorts.get(key) ?? open(backend, pod, server.port);
      localPorts.set(key, localPort);
      return { ...server, ip: '127.0.0.1', port: await localPort };
    },
  };
}

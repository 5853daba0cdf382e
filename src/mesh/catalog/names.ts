/** A pod is identified by its cluster id and UID. Its namespace and name only make ids readable. */
export interface PodIdentity {
  clusterId: string;
  namespace: string;
  name: string;
  uid: string;
}

export const PROXY_SUFFIX = '-sidecar-proxy';

/**
 * Consul takes a further listener or cluster for a proxy only as an upstream's, so ours have upstreams of these names.
 * It ignores them once such a name has a resolver, router or splitter.
 */
export const PORT_ROUTER_UPSTREAM = 'consul-injector-ports';
export const PASSTHROUGH_UPSTREAM = 'consul-injector-passthrough';

export function isOurUpstream(name: string): boolean {
  return [PORT_ROUTER_UPSTREAM, PASSTHROUGH_UPSTREAM].includes(name.toLowerCase());
}

/** These service names belong to Consul's servers and to proxies, so no pod may use them. */
export function isReservedName(name: string): boolean {
  return name.toLowerCase() === 'consul' || name.endsWith(PROXY_SUFFIX) || isOurUpstream(name);
}

/** Enough of a UID to tell apart the clusters that share a Consul, or the pods that have had the same name. */
export function shortId(uid: string): string {
  return uid.slice(0, 8);
}

export function consulNodeName(kubernetesNode: string, clusterId: string): string {
  return `${kubernetesNode}-virtual-${shortId(clusterId)}`;
}

export function serviceId(pod: PodIdentity, service: string): string {
  return `${pod.name}-${service}-${shortId(pod.uid)}`;
}

export function proxyId(pod: PodIdentity, service: string): string {
  return serviceId(pod, service) + PROXY_SUFFIX;
}

/** A pod's instances under one name, with the proxy last. A gateway is its own proxy. */
export function instancesOf(
  pod: PodIdentity,
  { name, isGateway }: { name: string; isGateway?: boolean },
): { id: string; name: string }[] {
  const own = { id: serviceId(pod, name), name };
  return isGateway ? [own] : [own, { id: proxyId(pod, name), name: name + PROXY_SUFFIX }];
}

/** The id of the single health check that each service or proxy instance has. */
export function checkId(owner: { namespace: string }, instanceId: string): string {
  return `${owner.namespace}/${instanceId}`;
}

export const CHECK_NAME = 'Kubernetes Readiness Check';
export const CHECK_TYPE = 'kubernetes-readiness';

/** The check output of a terminating pod. The preStop hook and the controller share it, so neither undoes the other. */
export function terminatingOutput(pod: PodIdentity): string {
  return `Pod "${pod.namespace}/${pod.name}" is terminating`;
}

export function defaultAuthMethod(clusterId: string): string {
  return `consul-injector-${shortId(clusterId)}`;
}

export function loginMeta(pod: PodIdentity): Record<string, string> {
  return { pod: `${pod.namespace}/${pod.name}`, 'pod-uid': pod.uid, cluster: pod.clusterId };
}

import { isIP } from 'node:net';
import type { V1Pod } from '@kubernetes/client-node';
import { SERVICES } from '../../../kube/resources.ts';
import { type ServiceFacts, serviceFacts } from '../../../mesh/routing/cluster-facts.ts';
import { nearMiss } from '../../../mesh/namespaces/near-names.ts';
import type { Sources } from '../sources.ts';
import { fail, unknown, type Verdict } from '../step.ts';
import { ownerOf, type TracedPod } from '../pods/traced-pod.ts';

/** What a host stands for in Kubernetes, before the mesh has any say. */
export type HostLocation =
  /** The ClusterIP of a Service. `ip` is the one that was dialled, if no name was. */
  | { kind: 'service'; service: ServiceFacts; pods: V1Pod[]; ip?: string }
  /** The pods' own addresses: one pod's, or all that a headless Service gives out. */
  | { kind: 'pods'; service?: ServiceFacts; pods: V1Pod[] }
  /** `hint` names a Service that may have been meant. */
  | { kind: 'outside'; host: string; hint?: string }
  /** The name leads nowhere, or it cannot be told where. */
  | { kind: 'nothing'; verdict: Verdict };

interface ServiceName {
  namespace: string;
  service: string;
  /** The host name of one pod behind a headless Service. */
  pod?: string;
}

const FULL_NAME = /^(.+)\.svc(?:\.(.+))?$/;
const USUAL_DOMAIN = 'cluster.local';

/** The meanings of a name, in the order of a pod's search domains. */
function readings(host: string, ownNamespace: string): ServiceName[] {
  const full = FULL_NAME.exec(host)?.[1];
  const names = full === undefined ? [`${host}.${ownNamespace}`, host] : [full];
  return names.flatMap((name) => {
    const [namespace, service, pod, ...rest] = name.split('.').reverse();
    return namespace && service && rest.length === 0 ? { namespace, service, pod } : [];
  });
}

async function locateIp(sources: Sources, ip: string): Promise<HostLocation> {
  // A pod on the host's network has its node's address.
  const pods = (await sources.pods({ fieldSelector: `status.podIP=${ip},status.phase=Running` })).filter(
    ({ spec }) => !spec?.hostNetwork,
  );
  if (pods.length > 0) return { kind: 'pods', pods };
  // The API server selects Services by address only from Kubernetes 1.31 on.
  const found = (await sources.list(SERVICES, {})).find(({ spec }) => spec?.clusterIPs?.includes(ip));
  if (!found) return { kind: 'outside', host: ip };
  const service = serviceFacts(found);
  return { kind: 'service', service, pods: await sources.podsBehind(service), ip };
}

async function locateName(sources: Sources, name: ServiceName): Promise<HostLocation | undefined> {
  const all = await sources.list(SERVICES, { namespace: name.namespace });
  const found = all.find(({ metadata }) => metadata?.name === name.service);
  if (!found) return undefined;
  if (found.spec?.externalName) return name.pod ? undefined : { kind: 'outside', host: found.spec.externalName };
  const service = serviceFacts(found);
  const pods = await sources.podsBehind(service);
  if (!name.pod) return { kind: service.headless ? 'pods' : 'service', service, pods };
  const named = pods.filter(({ spec }) => spec?.hostname === name.pod && spec?.subdomain === service.name);
  return named.length > 0 ? { kind: 'pods', service, pods: named } : undefined;
}

/** What the user may have meant: a Service of that name in another namespace, or one of nearly that name. */
async function suggest(sources: Sources, { namespace, service, pod }: ServiceName): Promise<string | undefined> {
  const neighbours = (await sources.list(SERVICES, { namespace })).map(serviceFacts);
  const own = neighbours.find(({ name }) => name === service);
  if (own && pod) {
    const hostnames = (await sources.podsBehind(own)).flatMap(({ spec }) => spec?.hostname ?? []);
    return [nearMiss(pod, hostnames) ?? [], service, namespace].flat().join('.');
  }
  // A suggestion is a courtesy, so lacking the right to look in other namespaces only loses the suggestion.
  const [elsewhere] = await sources.servicesNamed(service).catch(() => []);
  const names = neighbours.map(({ name }) => name);
  const near = elsewhere ?? neighbours.find(({ name }) => name === nearMiss(service, names));
  return near && [pod ?? [], near.name, near.namespace].flat().join('.');
}

/** Why the caller may not resolve a name that the cluster's DNS would give, if so. */
function dnsWarning(caller: TracedPod, host: string): Verdict | undefined {
  const { dnsPolicy, hostNetwork } = caller.object.spec ?? {};
  if (dnsPolicy === 'Default' || (dnsPolicy === 'ClusterFirst' && hostNetwork)) {
    return unknown(
      `pod ${caller.name} asks its node's DNS, which as a rule does not know ${host}`,
      `Set dnsPolicy: ${hostNetwork ? 'ClusterFirstWithHostNet' : 'ClusterFirst'} in ${ownerOf(caller)}.`,
    );
  }
  const [, name, domain = USUAL_DOMAIN] = FULL_NAME.exec(host) ?? [];
  if (domain === USUAL_DOMAIN) return undefined;
  return unknown(
    `${host} resolves only if the cluster's domain is ${domain}, which the API server does not tell`,
    `Dial ${name}.svc, or if that is the cluster's domain, trace ${name}.svc.`,
  );
}

/** An ExternalName is often an alias for a Service of another namespace. */
async function followAlias(sources: Sources, located: HostLocation): Promise<HostLocation> {
  if (located.kind !== 'outside') return located;
  const host = located.host.replace(/\.$/, '');
  const [, name, domain] = FULL_NAME.exec(host) ?? [];
  if (!domain) return located;
  const [meaning] = readings(host, '');
  const target = meaning && (await locateName(sources, meaning));
  if (domain !== USUAL_DOMAIN) {
    const verdict = unknown(
      `the name is an alias for ${host}, and the API server does not tell the cluster's domain`,
      `If it is ${domain}, trace ${name}.svc.`,
    );
    return target ? { kind: 'nothing', verdict } : located;
  }
  const message = `the name is an alias for ${host}, which is no Service or pod`;
  return target ?? { kind: 'nothing', verdict: fail(message, "Correct the Service's externalName.") };
}

/** The kubelet writes the pod's own host name into /etc/hosts, where it hides a Service of that name. */
function inHostsFile({ name, object: { spec, status } }: TracedPod, host: string): string | undefined {
  if (!spec?.hostNetwork && host === (spec?.hostname ?? name)) return status?.podIP;
  return spec?.hostAliases?.find(({ hostnames }) => hostnames?.includes(host))?.ip;
}

/** Follows the rules of the cluster's DNS, from the Services and pods themselves. It sends no query. */
export async function locate(sources: Sources, caller: TracedPod, dialed: string): Promise<HostLocation> {
  const host = inHostsFile(caller, dialed) ?? dialed;
  if (isIP(host)) return locateIp(sources, host);
  const meanings = readings(host, caller.namespace);
  for (const meaning of meanings) {
    const located = await locateName(sources, meaning);
    if (!located) continue;
    const verdict = dnsWarning(caller, host);
    return verdict ? { kind: 'nothing', verdict } : followAlias(sources, located);
  }
  // `a.b` is most often a Service and its namespace, and so that reading is the first to be corrected.
  let hint: string | undefined;
  let isClusterName = !host.includes('.') || /\.svc(\.|$)/.test(host);
  for (const meaning of meanings.toReversed()) {
    hint ??= await suggest(sources, meaning);
    const services = await sources.list(SERVICES, { namespace: meaning.namespace });
    const isOwnNamespace = meaning.namespace === caller.namespace && !host.endsWith(`.${caller.namespace}`);
    const names = services.flatMap(({ metadata }) => metadata?.name ?? []);
    // A namespace such as `app` or `dev` is also a top-level domain, so a host of three labels needs more to count.
    const fits = names.length > 0 && (!meaning.pod || nearMiss(meaning.service, names) !== undefined);
    isClusterName ||= names.includes(meaning.service) || (!isOwnNamespace && fits);
  }
  if (!isClusterName) return { kind: 'outside', host, hint };
  const message = `no Service or pod has the name ${host}, as seen from namespace ${caller.namespace}`;
  const remedy = hint ? `Did you mean ${hint}? Dial that.` : 'Correct the name, or create the Service.';
  return { kind: 'nothing', verdict: fail(message, remedy) };
}

import { linkRule, linksPolicyName } from '../../../../consul/links-policy.ts';
import { hostAndPort } from '../../../../consul/servers.ts';
import { META } from '../../../../mesh/keys.ts';
import { dumpConfig, type EnvoyEndpoint, readEnvoyClusters } from '../../pods/envoy-config.ts';
import { readEnvoyListeners } from '../../pods/envoy-path.ts';
import { podOfInstance, sample } from '../../mesh/instances.ts';
import { askEnvoy } from '../../pods/pod-probes.ts';
import type { ProxyInstance, Sources } from '../../sources.ts';
import { fail, pass, unknown, type Verdict, warn, worstOf } from '../../step.ts';
import { howToRestart, kubectlFor, proxyContainers, type TracedPod } from '../../pods/traced-pod.ts';

/** What the Envoy of a terminating gateway has for one outside service. */

/** An outside service, as a caller's proxy asks the gateway for it. */
export interface LinkedService {
  /** In Consul. */
  name: string;
  /** The server name in the caller's handshake, which is also the name of the gateway's cluster. */
  cluster: string;
}

export interface GatewayLink {
  Name: string;
  CAFile?: string;
  CertFile?: string;
  KeyFile?: string;
  SNI?: string;
}

export interface GatewayEntry {
  Name: string;
  Services?: GatewayLink[] | null;
}

export async function readGatewayEntries(sources: Sources): Promise<GatewayEntry[]> {
  return (await sources.fromConsul<GatewayEntry[] | null>('/v1/config/terminating-gateway')) ?? [];
}

export function linkIn({ Services }: GatewayEntry, name: string): GatewayLink | undefined {
  return Services?.find(({ Name }) => Name === name) ?? Services?.find(({ Name }) => Name === '*');
}

const howToReadLog = (pod: TracedPod): string =>
  `${kubectlFor(pod)} logs ${pod.name} --container ${proxyContainers(pod.object)[0]?.name}`;

async function hasRefusedClusters(sources: Sources, pod: TracedPod): Promise<boolean> {
  return /: [1-9]/.test(await askEnvoy(sources, pod, 0, '/stats?filter=cds.update_rejected'));
}

/** Whether the gateway's policy covers a name. True where there is no such policy to read, as with ACLs off. */
async function readRights(sources: Sources, gateway: string): Promise<(name: string) => boolean> {
  const path = `/v1/acl/policy/name/${linksPolicyName((await sources.installation()).clusterId, gateway)}`;
  const policy = await sources.fromConsul<{ Rules: string }>(path).catch(() => undefined);
  return (name) => policy?.Rules.split('\n').includes(linkRule(name)) ?? true;
}

/**
 * Envoy refuses a cluster whose file it cannot read, and Consul sends it nothing else until that is mended. Envoy only
 * counts refusals, so the files are those of links that it should have and lacks.
 */
async function unreadFiles(
  sources: Sources,
  pod: TracedPod,
  entry: GatewayEntry | undefined,
  missing: string | undefined,
): Promise<string[]> {
  if (!entry || !(await hasRefusedClusters(sources, pod))) return [];
  const inForce = JSON.stringify(await dumpConfig(sources, pod, { resource: 'dynamic_active_clusters' }));
  const hasRight = await readRights(sources, entry.Name);
  // Envoy's dump hides the name of a key's file.
  const isLacking = ({ Name, CAFile, CertFile }: GatewayLink): boolean =>
    Name === missing || [CAFile, CertFile].some((file) => file && !inForce.includes(JSON.stringify(file)));
  const links = (entry.Services ?? []).filter((link) => hasRight(link.Name) && isLacking(link));
  return [
    ...new Set(
      links.flatMap(({ CAFile, CertFile, KeyFile }) => [CAFile, CertFile, KeyFile].flatMap((file) => file || [])),
    ),
  ];
}

function whyRefusing(pod: TracedPod, files: string[]): Verdict {
  return fail(
    `the gateway's pod ${pod.name} refuses its settings and so takes no change to any link, as when it cannot read ${files.join(' or ')}`,
    `Correct that path in the TerminatingGateway, or mount the file by the gateway's extraVolumes in the chart. Envoy names it in ${howToReadLog(pod)}.`,
  );
}

/** Gives the endpoints that the pod would send the call to, or what is wrong with it. */
async function endpointsAt(
  sources: Sources,
  instance: ProxyInstance,
  { name, cluster }: LinkedService,
  entry: GatewayEntry | undefined,
): Promise<EnvoyEndpoint[] | Verdict> {
  const pod = await podOfInstance(sources, instance);
  if (!pod?.mesh) {
    const place = instance.Service.Meta?.[META.podName] ?? instance.Service.ID;
    return unknown(`the gateway ${place} is not one that the injector runs, so its proxy was not read`);
  }
  const [listeners, clusters] = await Promise.all([readEnvoyListeners(sources, pod), readEnvoyClusters(sources, pod)]);
  const [proxy, shown] = [`the gateway's pod ${pod.name}`, sources.names.of(name)];
  const endpoints = clusters.get(cluster);
  const isTaken = listeners
    .flatMap(({ filter_chains = [] }) => filter_chains)
    .some(({ filter_chain_match }) => filter_chain_match?.server_names?.includes(cluster));
  const unread = await unreadFiles(sources, pod, entry, endpoints ? undefined : name);
  if (unread.length > 0) {
    const refusing = whyRefusing(pod, unread);
    // It goes on with its earlier settings, which a new pod would not have.
    return isTaken && endpoints ? { ...refusing, status: 'unknown' } : refusing;
  }
  if (!isTaken || !endpoints) {
    return fail(
      `${proxy} takes no calls for ${shown}, as when it lacks the right to that name's certificate`,
      `Link ${shown} by a TerminatingGateway in the namespace ${pod.namespace}, and not in Consul itself. If you have, see that resource's status and ${howToReadLog(pod)}, or ${howToRestart(pod)}.`,
    );
  }
  const healthy = endpoints.filter(({ isHealthy }) => isHealthy);
  if (healthy.length > 0) return healthy;
  return fail(
    `${proxy} has no healthy address of ${shown}`,
    `Give ${shown} a Registration whose check is passing, or correct its address: the gateway must be able to resolve a host name.`,
  );
}

/** A trace dials no outside host, so it goes by how the gateway's own connections have fared. */
function byConnections(endpoints: EnvoyEndpoint[], link: GatewayLink | undefined): Verdict {
  const sum = (count: 'tried' | 'failed'): number => endpoints.reduce((all, each) => all + each.connections[count], 0);
  const [tried, failed] = [sum('tried'), sum('failed')];
  const addresses = [...new Set(endpoints.map(({ address, port }) => hostAndPort(address, port)))].join(', ');
  const calls = `the gateway calls ${addresses} ${link?.CAFile ? 'with' : 'with no'} TLS of its own`;
  const tls = link?.CAFile
    ? `, and has a certificate${link.SNI ? ` for ${link.SNI}` : ''} from the CA in ${link.CAFile}`
    : '';
  const remedy = `See that the host listens there${tls}; or correct the address or the link. Then call, and trace again.`;
  if (tried === 0) return unknown(`${calls}, and has not tried to yet`, 'Make the call once, and trace again.');
  if (failed >= tried) return fail(`${calls}, and all its ${tried} connections so far have failed`, remedy);
  const message = `${calls}, and ${tried - failed} of its ${tried} connections so far have succeeded`;
  return failed > 0 ? warn(message, remedy) : pass(message);
}

/** The `port` step: what some of these instances of a gateway do with the call. */
export async function checkGatewayProxies(
  sources: Sources,
  instances: ProxyInstance[],
  linked: LinkedService,
): Promise<Verdict> {
  const entries = await readGatewayEntries(sources);
  const entryOf = (instance?: ProxyInstance): GatewayEntry | undefined =>
    entries.find(({ Name }) => Name === instance?.Service.Service);
  const found = await Promise.all(sample(instances).map((each) => endpointsAt(sources, each, linked, entryOf(each))));
  const faults = found.filter((each): each is Verdict => !Array.isArray(each));
  if (faults.length > 0) return worstOf(...faults);
  const entry = entryOf(instances[0]);
  return byConnections(found.filter((each) => Array.isArray(each)).flat(), entry && linkIn(entry, linked.name));
}

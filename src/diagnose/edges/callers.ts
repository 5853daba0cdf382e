/** Finds the callers' proxies, and reads them. All that `edges` sends into a pod is a GET to Envoy's admin port. */
import type { V1Pod } from '@kubernetes/client-node';
import pLimit from 'p-limit';
import type { KubeClient, Selection } from '../../kube/client.ts';
import { MeshPodReader } from '../../mesh/pods/mesh-pod.ts';
import { INJECTED_PODS } from '../../mesh/pods/watched-pod.ts';
import { messageOf } from '../../runtime/errors.ts';
import { livePods } from '../live-pods.ts';
import { askEnvoy } from '../trace/pods/pod-probes.ts';
import { type ProxyStats, parseStats, STATS_PATH } from './proxy-stats.ts';

/** Each read is mostly a wait for the API server and a kubelet. */
const READS_IN_FLIGHT = 16;

export type Scope = Pick<Selection, 'namespace' | 'labelSelector'>;

export interface Proxy {
  namespace: string;
  name: string;
  uid: string;
  /** The position of its name in the pod. */
  index: number;
  /** Undefined where consul-k8s injected the pod, which then has no record. */
  meshName?: string;
  /** Why this proxy's counters cannot be read, if that is known without trying. */
  obstacle?: string;
}

export interface Reading {
  proxy: Proxy;
  /** The caller's name in Consul. */
  from: string;
  stats: ProxyStats;
}

export interface Unread {
  proxy: Proxy;
  reason: string;
}

export interface ReadContext {
  kube: KubeClient;
  signal: AbortSignal;
  onProgress?(done: number, total: number): void;
}

function proxiesOf(pod: V1Pod, reader: MeshPodReader): Proxy[] {
  const { namespace = '', name = '', uid = '' } = pod.metadata ?? {};
  const first = { namespace: reader.share(namespace), name, uid, index: 0 };
  const read = reader.read(pod);
  if (read.kind === 'not-injected') return [first];
  if (read.kind === 'unreadable') return [{ ...first, obstacle: read.reason }];
  const { services, proxy, gateway } = read.pod.record;
  // The other gateways only pass on calls, which count at their callers and are allowed under the callers' names.
  if (gateway && gateway.kind !== 'ingress-gateway') return [];
  const obstacle = proxy === 'builtin' ? 'the builtin proxy counts no calls' : undefined;
  return services.map(({ name: meshName }, index) => ({ ...first, index, meshName, obstacle }));
}

/** Pods are read a page at a time and not kept. Those of consul-k8s count too: they need intentions as ours do. */
async function findProxies({ kube, signal }: ReadContext, { namespace, labelSelector }: Scope): Promise<Proxy[]> {
  const selector = [INJECTED_PODS.labelSelector, labelSelector].filter(Boolean).join();
  const selection = { namespace, labelSelector: selector, fieldSelector: 'status.phase=Running' };
  const [reader, proxies] = [new MeshPodReader(), [] as Proxy[]];
  for await (const pod of livePods(kube, selection, signal)) proxies.push(...proxiesOf(pod, reader));
  return proxies;
}

async function nameFromEnvoy(context: ReadContext, proxy: Proxy): Promise<string> {
  const { node }: { node?: { cluster?: unknown } } = JSON.parse(await askEnvoy(context, proxy, 0, '/server_info'));
  if (typeof node?.cluster === 'string' && /^\w[\w.-]*$/.test(node.cluster)) return node.cluster;
  throw new Error('its Envoy does not give the name of a service');
}

async function readProxy(context: ReadContext, proxy: Proxy): Promise<Reading> {
  if (proxy.obstacle) throw new Error(proxy.obstacle);
  const from = proxy.meshName ?? (await nameFromEnvoy(context, proxy));
  return { proxy, from, stats: parseStats(await askEnvoy(context, proxy, proxy.index, STATS_PATH)) };
}

/** Hands each reading to `take` as it comes, and gives the proxies that could not be read. */
export async function readCallers(
  context: ReadContext,
  scope: Scope,
  take: (reading: Reading) => Promise<void>,
): Promise<{ total: number; unread: Unread[] }> {
  const proxies = await findProxies(context, scope);
  const unread: Unread[] = [];
  let done = 0;
  context.onProgress?.(done, proxies.length);
  await pLimit(READS_IN_FLIGHT).map(proxies, async (proxy) => {
    context.signal.throwIfAborted();
    await readProxy(context, proxy).then(take, (error: unknown) => unread.push({ proxy, reason: messageOf(error) }));
    context.onProgress?.(++done, proxies.length);
  });
  context.signal.throwIfAborted();
  return { total: proxies.length, unread };
}

import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { collectDefaultMetrics, Registry } from 'prom-client';
import type { ClusterParts, MeshParts } from '../../features/feature.ts';
import { FEATURE_FLAGS, startFeatures } from '../../features/wiring.ts';
import type { InjectionSettings } from '../../inject/settings.ts';
import { ClusterView } from '../../kube/cache/cluster-view.ts';
import { ConfigResources } from '../../kube/cache/config-resources.ts';
import { MeshView } from '../../kube/cache/mesh-view.ts';
import { aborted } from '../../kube/deadline.ts';
import { ConsulK8sLease } from '../../kube/consul-k8s-lease.ts';
import { ControllerManager, type SetUp } from '../../kube/controller/manager.ts';
import { EventRecorder } from '../../kube/event-recorder.ts';
import type { GivenFlags } from '../../kube/published-settings.ts';
import { refreshVolumesUntil } from '../../kube/volume-refresh.ts';
import { parseObjectName } from '../../mesh/values/scalars.ts';
import { type Clock, systemClock } from '../../runtime/clock.ts';
import { UsageError } from '../../runtime/errors.ts';
import { keepHeapSmall } from '../../runtime/heap.ts';
import type { Logger } from '../../runtime/logger.ts';
import { VERSION } from '../../runtime/version.ts';
import { ClosedPortWarnings } from '../../webhook/closed-port-warnings.ts';
import { LateServices } from '../../webhook/late-services.ts';
import { RoutingWarnings } from '../../webhook/routing-warnings.ts';
import { parseListenAddress } from '../../webhook/listen.ts';
import { WebhookMetrics } from '../../webhook/metrics.ts';
import { startOpsServer } from '../../webhook/ops-server.ts';
import { mutate } from '../../webhook/mutate.ts';
import { startWebhook, type WebhookOptions } from '../../webhook/server.ts';
import { CALLER_FLAGS, callerRules } from '../wiring/callers.ts';
import { CLUSTER_FLAGS, type ClusterConnection, connectServerToCluster } from '../wiring/cluster-connection.ts';
import { defineCommand, type FlagValues, type Terminal } from '../command.ts';
import { CONSUL_FLAGS, type ConsulConnection, connectConsul } from '../wiring/consul-connection.ts';
import { defaulted } from '../flags/flag.ts';
import { injectionSettings } from '../flags/injection-flags.ts';
import { consulNamespacesOf } from '../flags/namespace-flags.ts';
import { SERVER_FLAGS } from '../flags/server-flags.ts';
import { serverLogger } from '../wiring/server-logger.ts';
import { startCertificates, TLS_FLAGS } from '../wiring/certificates.ts';
import { sampleCurl } from '../../webhook/sample-request.ts';

export const SERVE_FLAGS = {
  listen: defaulted(
    'HOST:PORT',
    parseListenAddress,
    '127.0.0.1:8443',
    'The webhook, over HTTPS; with no host, on all interfaces',
  ),
  ...SERVER_FLAGS,
  lease: defaulted('NAME', parseObjectName, 'consul-injector', 'The Lease whose holder runs the controller'),
  ...TLS_FLAGS,
  ...CALLER_FLAGS,
  ...CLUSTER_FLAGS,
  ...CONSUL_FLAGS,
  ...FEATURE_FLAGS,
};

const SYNC_NEEDS_CLUSTER = '--sync-catalog needs a cluster; run in a pod, or give --kubeconfig';
const CACHES_NOT_SYNCED = 'waiting for the first list of Namespaces, Services and LimitRanges';

interface Runtime {
  clock: Clock;
  logger: Logger;
  registry: Registry;
  givenFlags: GivenFlags | undefined;
}

interface Cluster extends ClusterConnection {
  clusterId: string;
  view: ClusterView;
  mesh: MeshView;
  lateServices: LateServices;
  events: EventRecorder;
  manager: ControllerManager;
}

async function connectCluster(
  flags: FlagValues<typeof SERVE_FLAGS>,
  { env, signal }: Terminal,
  runtime: Runtime,
): Promise<Cluster | undefined> {
  const connection = await connectServerToCluster(flags, env);
  if (!connection) return undefined;
  const parts = { kube: connection.kube, ...runtime };
  const clusterId = await connection.kube.clusterId(signal);
  const view = new ClusterView(parts);
  const acls = flags.acls || flags.aclAuthMethod !== undefined;
  const mesh = new MeshView({
    ...parts,
    view,
    namespace: connection.namespace,
    clusterId,
    acls,
    sharedNames: flags.sharedNames,
    consulNamespaces: consulNamespacesOf(flags),
    gateways: flags.gateways,
  });
  return {
    ...connection,
    clusterId,
    view,
    mesh,
    lateServices: new LateServices({ view, mesh }, runtime.clock),
    events: new EventRecorder({ ...parts, instance: hostname() }),
    manager: new ControllerManager(parts),
  };
}

function meshParts(
  flags: FlagValues<typeof SERVE_FLAGS>,
  cluster: Cluster & Runtime,
  consul: ConsulConnection,
  settings: InjectionSettings,
): Cluster & MeshParts {
  const { consulNamespaces } = settings;
  const resources = flags.configEntries ? new ConfigResources({ ...cluster, consulNamespaces }) : undefined;
  return {
    ...cluster,
    lease: { namespace: cluster.namespace, name: flags.lease },
    consul: consul.client,
    consulTls: consul,
    settings,
    resources,
    routing: new RoutingWarnings(cluster.mesh, resources),
    consulK8s: new ConsulK8sLease(cluster),
    hooks: { beforeRegistration: [], exportingNamespaces: [], entries: [] },
  };
}

/** Makes the kubelet refresh our pod's volumes until the Secret with our Consul token has arrived. */
function refreshTokenVolume(
  token: () => string | undefined,
  parts: Cluster & Runtime,
  terminal: Terminal,
): Promise<void> {
  // On the host's network, the host name is the node's.
  const pod = { namespace: parts.namespace, name: terminal.env.POD_NAME ?? hostname() };
  return refreshVolumesUntil(() => token() !== undefined, { ...parts, pod }, terminal.signal);
}

function runWhileLeading({ lease, manager }: ClusterParts, controllers: SetUp[], signal: AbortSignal): Promise<void> {
  const identity = `${hostname()}_${randomBytes(4).toString('hex')}`;
  return manager.runWhileLeading({ ...lease, identity }, controllers, signal);
}

/** With injection off there is no webhook, so no certificate and no cache of pods either. */
async function serveSyncAlone(
  flags: FlagValues<typeof SERVE_FLAGS>,
  terminal: Terminal,
  runtime: Runtime,
): Promise<void> {
  const { env, signal } = terminal;
  const consul = connectConsul(flags, { env, ...runtime });
  const connection = await connectServerToCluster(flags, env);
  if (!connection) throw new UsageError(SYNC_NEEDS_CLUSTER);
  const parts = { ...connection, ...runtime };
  const clusterId = await parts.kube.clusterId(signal);
  await consul.followCaSecret(parts.kube, signal);
  const events = new EventRecorder({ ...parts, instance: hostname() });
  const cluster: ClusterParts = {
    ...parts,
    clusterId,
    lease: { namespace: parts.namespace, name: flags.lease },
    consul: consul.client,
    consulTls: consul,
    events,
    manager: new ControllerManager(parts),
  };
  const { leaderControllers } = startFeatures(flags, cluster);
  const ops = await startOpsServer(flags.opsListen, runtime.registry, () =>
    signal.aborted ? 'shutting down' : undefined,
  );
  runtime.logger.info({ ops: ops.url, version: VERSION, cluster: clusterId }, 'listening');
  await Promise.all([events.run(signal), runWhileLeading(cluster, leaderControllers, signal)]);
  await ops.close();
}

async function serveMesh(flags: FlagValues<typeof SERVE_FLAGS>, terminal: Terminal, runtime: Runtime): Promise<void> {
  const { env, signal } = terminal;
  const { clock, logger, registry } = runtime;
  const consul = connectConsul(flags, { env, clock, logger });
  const cluster = await connectCluster(flags, terminal, runtime);
  if (flags.syncCatalog && !cluster) throw new UsageError(SYNC_NEEDS_CLUSTER);
  await consul.followCaSecret(cluster?.kube, signal);
  const settings = injectionSettings(flags, consul, { clusterId: cluster?.clusterId ?? '' });
  const callers = await callerRules(flags, cluster?.kube, clock);

  // The caches and certificates keep running after the shutdown signal, until the last review is answered.
  const admitting = new AbortController();
  const certificates = await startCertificates(flags, { cluster, ...runtime }, admitting.signal);
  const metrics = new WebhookMetrics(registry);
  const parts = cluster && meshParts(flags, { ...cluster, ...runtime }, consul, settings);
  const features = parts && startFeatures(flags, parts);
  const admission = parts && { ...parts, closedPorts: new ClosedPortWarnings(parts) };
  const routes: WebhookOptions['routes'] = {
    '/mutate': (request) => mutate(request, { settings, cluster: admission, logger, metrics }),
    ...features?.routes,
  };
  const webhook = await startWebhook({ address: flags.listen, routes, callers, metrics, clock, logger });
  const firstPair = certificates.current();
  if (firstPair) webhook.serve(firstPair);
  certificates.onChange((pair) => webhook.serve(pair));
  const ops = await startOpsServer(flags.opsListen, registry, () => {
    if (signal.aborted) return 'shutting down';
    if (!certificates.current()) return 'waiting for a certificate';
    return cluster?.view.isSynced === false ? CACHES_NOT_SYNCED : undefined;
  });
  logger.info({ webhook: webhook.url, ops: ops.url, version: VERSION, cluster: cluster?.clusterId }, 'listening');
  if (certificates.caFile) terminal.stdout.write(`\nTry it:\n${sampleCurl(webhook.url, certificates.caFile)}\n\n`);

  const closed = aborted(signal).then(() => webhook.close());
  const work = [closed.then(() => admitting.abort())];
  if (parts && features) {
    work.push(
      ...[parts.view, parts.mesh, parts.events, features].map((each) => each.run(admitting.signal)),
      runWhileLeading(parts, [...certificates.leaderControllers, ...features.leaderControllers], signal),
      parts.manager.run(features.replicaControllers, signal),
    );
  }
  if (cluster && env.KUBERNETES_SERVICE_HOST && flags.consulTokenFile) {
    work.push(refreshTokenVolume(consul.token, { ...cluster, ...runtime }, terminal));
  }
  await Promise.all(work);
  await ops.close();
}

async function run(
  flags: FlagValues<typeof SERVE_FLAGS>,
  terminal: Terminal,
  _: string[],
  given: GivenFlags,
): Promise<0> {
  if (!flags.injection && !flags.syncCatalog)
    throw new UsageError('--injection=false leaves nothing to do; add --sync-catalog');
  keepHeapSmall();
  const runtime: Runtime = {
    clock: systemClock,
    logger: serverLogger(flags.logLevel),
    registry: new Registry(),
    givenFlags: flags.kubeconfig ? undefined : given,
  };
  collectDefaultMetrics({ register: runtime.registry });
  await (flags.injection ? serveMesh : serveSyncAlone)(flags, terminal, runtime);
  runtime.logger.info({}, 'stopped');
  return 0;
}

export const serve = defineCommand({
  name: 'serve',
  summary: 'Serve the webhook and, in a pod or given --kubeconfig, run the controller',
  flags: SERVE_FLAGS,
  run,
});

import { Registry } from 'prom-client';
import { afterAll, beforeAll, expect, type TestContext } from 'vitest';
import { createCatalogControllers } from '../../../src/cli/wiring/controllers.ts';
import { ConsulClient } from '../../../src/consul/client.ts';
import { outageCheckController } from '../../../src/controllers/outages/controllers.ts';
import { OutageTracker } from '../../../src/controllers/outages/outage-tracker.ts';
import { gateGuard } from '../../../src/controllers/pods/gate-guard.ts';
import { KubeClient } from '../../../src/kube/client.ts';
import { kubeconfigAccess } from '../../../src/kube/cluster-access.ts';
import { ClusterView } from '../../../src/kube/cache/cluster-view.ts';
import { MeshView } from '../../../src/kube/cache/mesh-view.ts';
import { ControllerManager } from '../../../src/kube/controller/manager.ts';
import { EventRecorder } from '../../../src/kube/event-recorder.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { silentLogger } from '../../../src/runtime/logger.ts';
import { type Consul, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { startHttpProxy } from '../../support/fault-proxy.ts';
import { injectPod, podWith, serviceNamed } from '../../support/injection.ts';
import { servicesIn, slicesIn } from '../../support/services.ts';

export const GATE = 'consul-injector/registered';
/** Long enough that only the first sweep runs, so whatever a test then sees was done for an event. */
export const NEVER = 3_600_000;

const DUAL_STACK = '--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112';
const RBAC = [
  { apiGroups: [''], resources: ['pods'], verbs: ['get', 'list', 'watch', 'patch'] },
  { apiGroups: [''], resources: ['pods/status'], verbs: ['patch'] },
  { apiGroups: [''], resources: ['nodes', 'namespaces'], verbs: ['get', 'list', 'watch'] },
  { apiGroups: [''], resources: ['services', 'limitranges'], verbs: ['list', 'watch'] },
  { apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'list', 'watch', 'create', 'update', 'delete'] },
  { apiGroups: ['discovery.k8s.io'], resources: ['endpointslices'], verbs: ['list', 'watch'] },
  { apiGroups: ['networking.k8s.io'], resources: ['networkpolicies'], verbs: ['list', 'watch'] },
  { apiGroups: [''], resources: ['serviceaccounts'], verbs: ['get', 'list', 'watch'] },
  { apiGroups: [''], resources: ['events'], verbs: ['create', 'patch'] },
  { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['get', 'create', 'update'] },
];
const CONSUL_RULES = `acl = "write"
mesh = "write"
node_prefix "" { policy = "write" }
service_prefix "" { policy = "write" }`;

export const isRoleWrite = ({ method, path }) => method !== 'GET' && path.startsWith('/v1/acl/role');

export type Cluster = Awaited<ReturnType<typeof makeCluster>>;

/** One API server and one Consul, with ACLs, for a file. Gives the way to make a cluster of them for one test. */
export function shareServers() {
  let cp: ControlPlane;
  let shared: Consul;
  beforeAll(async () => {
    await Promise.all([
      startControlPlane({ apiServerArgs: [DUAL_STACK] }).then((started) => (cp = started)),
      startConsul({ acls: true }).then((started) => (shared = started)),
    ]);
    await cp.grant('default', 'injector', RBAC);
  });
  afterAll(() => Promise.all([cp?.stop(), shared?.stop()]));
  return (test: TestContext, consul?: Consul) => makeCluster(cp, consul ?? shared, test);
}

/** A namespace that passes for a cluster: its UID is the cluster id, and the controller sees no other's objects. */
async function makeCluster(cp: ControlPlane, consul: Consul, test: TestContext) {
  const namespace = await cp.createNamespace();
  const home = `/api/v1/namespaces/${namespace}`;
  const id: string = (await cp.ok('GET', home)).metadata.uid;
  const routes = {
    '/api/v1/namespaces/kube-system': home,
    '/api/v1/pods': `${home}/pods`,
    '/api/v1/serviceaccounts': `${home}/serviceaccounts`,
    '/api/v1/services': servicesIn(namespace),
    '/apis/discovery.k8s.io/v1/endpointslices': slicesIn(namespace),
  };
  const kubeProxy = await startHttpProxy(
    cp.url,
    cp.caPem,
    (path) => routes[path] ?? path.replace(/(?<=\/v1alpha1)(?=\/\w+$)/, `/namespaces/${namespace}`),
  );
  const consulProxy = await startHttpProxy(consul.url, consul.caPem);
  // Roles are written beside a name's pods, in no fixed order, so they are counted apart.
  const allWrites = consulProxy.writes;
  const roleWrites = () => allWrites().filter(isRoleWrite);
  consulProxy.writes = () => allWrites().filter((call) => !isRoleWrite(call));
  test.onTestFinished(() => [kubeProxy, consulProxy].forEach((proxy) => proxy.stop()));
  const kubeconfig = await cp.kubeconfigWith(await cp.accountToken('default', 'injector'), namespace, kubeProxy.url);
  const authMethod = consul.token ? await consul.addAuthMethod(cp, `consul-injector-${id.slice(0, 8)}`) : undefined;
  const policy = authMethod && (await consul.ok('PUT', '/v1/acl/policy', { Name: namespace, Rules: CONSUL_RULES }));
  const newToken = () => consul.ok('PUT', '/v1/acl/token', { Policies: [{ ID: policy.ID }] });
  const token: string = policy ? (await newToken()).SecretID : '';
  const basics = { cp, consul, namespace, home, id, kubeconfig, kubeProxy, consulProxy, authMethod, token, newToken };
  return {
    ...basics,
    roleWrites,
    ...kubernetesSide(basics),
    ...consulSide(basics),
    startController: (options?: ControllerOptions) => startController(basics, test, options),
  };
}

interface PodOptions {
  /** Its account and its `app` label. */
  app?: string;
  node?: string;
  /** In place of the `app` label. */
  labels?: object;
  annotations?: Record<string, string>;
  /** Flags of admission. */
  args?: string[];
  clusterId?: string;
  spec?: object;
  /** Changes the pod after admission, as someone who gets round the webhook could. */
  tamper?: (pod: any) => void;
}

interface Running {
  ready?: boolean;
  restarts?: number;
  initialised?: boolean;
}

function kubernetesSide({ cp, namespace, home, id, authMethod }) {
  let addresses = 0;
  const pathOf = (pod) => `${home}/pods/${pod.metadata.name}`;
  const setStatus = (pod, status: object) =>
    cp.ok('PATCH', `${pathOf(pod)}/status`, { status }, { contentType: 'application/strategic-merge-patch+json' });
  /** Writes what a kubelet would. */
  const report = (pod, { ready = false, restarts = 0, initialised = ready }: Running = {}) =>
    setStatus(pod, {
      phase: initialised ? 'Running' : 'Pending',
      hostIP: '192.0.2.1',
      podIP: pod.ip,
      conditions: [{ type: 'ContainersReady', status: ready ? 'True' : 'False' }],
      initContainerStatuses: pod.spec.initContainers.map(({ name, image, restartPolicy }) => ({
        name,
        image,
        imageID: '',
        ready,
        restartCount: restarts,
        state: initialised && !restartPolicy ? { terminated: { exitCode: 0 } } : { running: {} },
      })),
    });
  async function createPod(name: string, options: PodOptions = {}) {
    const { app = 'web', node = 'node-a', annotations = { 'connect-service': app }, clusterId = id } = options;
    await cp.createAccount(namespace, app);
    const spec = { serviceAccountName: app, ...options.spec };
    const args = [...(authMethod ? ['--acls'] : []), ...(options.args ?? ['--default-transparent-proxy=false'])];
    const pod = injectPod(podWith(annotations, spec, { name, namespace, labels: options.labels ?? { app } }), {
      args,
      clusterId,
    });
    pod.spec.nodeName = node;
    options.tamper?.(pod);
    return { ...(await cp.ok('POST', `${home}/pods`, pod)), ip: `10.244.0.${++addresses}` };
  }
  const readPod = (pod) => cp.ok('GET', pathOf(pod));
  const events = async (pod) =>
    (await cp.ok('GET', `${home}/events?fieldSelector=involvedObject.uid=${pod.metadata.uid}`)).items;
  return {
    createPod,
    report,
    setStatus,
    readPod,
    events,
    async runPod(name: string, options?: PodOptions) {
      const pod = await createPod(name, options);
      await report(pod, { ready: true });
      return pod;
    },
    patchPod: (pod, patch: object) => cp.ok('PATCH', pathOf(pod), patch),
    /** With no kubelet it stays terminating until `removePod`. */
    terminatePod: (pod) => cp.ok('DELETE', pathOf(pod)),
    removePod: (pod) => cp.ok('DELETE', `${pathOf(pod)}?gracePeriodSeconds=0`),
    gate: async (pod) => (await readPod(pod)).status.conditions?.find(({ type }) => type === GATE)?.status,
    eventOf: (pod, reason: string) =>
      eventually(async () => {
        const found = await events(pod);
        expect(found.map((event) => event.reason)).toContain(reason);
        return found.find((event) => event.reason === reason);
      }),
    createService: (name: string, selector?: object, spec: object = {}) =>
      cp.ok('POST', `${home}/services`, serviceNamed(name, { selector, ...spec })),
    patchService: (name: string, spec: object) => cp.ok('PATCH', `${home}/services/${name}`, { spec }),
    deleteAccount: (name: string) => cp.ok('DELETE', `${home}/serviceaccounts/${name}`),
    deleteService: (name: string) => cp.ok('DELETE', `${home}/services/${name}`),
  };
}

function consulSide({ cp, consul, namespace, id, authMethod }) {
  const nodes = (clusterId = id) => consul.ok('GET', `/v1/catalog/nodes?node-meta=k8s-cluster-id:${clusterId}`);
  const on = async (node: string) => (await consul.ok('GET', `/v1/catalog/node-services/${node}`))?.Services ?? [];
  const nodeOf = (pod) => `${pod.spec.nodeName}-virtual-${id.slice(0, 8)}`;
  /** Its service, then its proxy, each with its check. */
  async function instances(pod, node = nodeOf(pod)) {
    const [services, checks] = [await on(node), await consul.ok('GET', `/v1/health/node/${node}`)];
    return services
      .filter(({ Meta }) => Meta?.['pod-uid'] === pod.metadata.uid)
      .sort((a, b) => a.ID.length - b.ID.length)
      .map((service) => ({ ...service, check: checks.find(({ ServiceID }) => ServiceID === service.ID) }));
  }
  const health = async (pod) => (await instances(pod)).map(({ check }) => check?.Status);
  return {
    nodes,
    nodeOf,
    instances,
    health,
    idsOn: async (node: string) => (await on(node)).map(({ ID }) => ID).sort(),
    /** Waits until both its instances have this status; with none, until it has no instance. */
    becomes: (pod, status?: string) =>
      eventually(async () => expect(await health(pod)).toEqual(status ? [status, status] : [])),
    /** Logs in as the pod's init container does. Gives the token's accessor. */
    async login(pod, meta: object = {}, method = authMethod): Promise<string> {
      const { name, uid } = pod.metadata;
      const BearerToken = await cp.accountToken(namespace, pod.spec.serviceAccountName);
      const Meta = { pod: `${namespace}/${name}`, 'pod-uid': uid, cluster: id, ...meta };
      return (await consul.ok('POST', '/v1/acl/login', { AuthMethod: method, BearerToken, Meta }, { token: '' }))
        .AccessorID;
    },
    tokens: async (method = authMethod): Promise<string[]> =>
      (await consul.ok('GET', `/v1/acl/tokens?authmethod=${method}`)).map(({ AccessorID }) => AccessorID).sort(),
  };
}

interface ControllerOptions {
  /** Until this resolves, it is a standby. */
  leadsAfter?: Promise<unknown>;
  sweepInterval?: number;
  nodeMeta?: [string, string][];
  pauseController?: boolean;
  clusterId?: string;
  sharedNames?: 'named' | 'never' | 'always';
  /** Added to the controller's clock. */
  skewMs?: () => number;
}

async function startController(basics, test: TestContext, options: ControllerOptions = {}) {
  const { sweepInterval = 500, nodeMeta = [], pauseController = false, clusterId = basics.id, skewMs } = options;
  const clock = { ...systemClock, now: () => Date.now() + (skewMs?.() ?? 0) };
  const warnings: object[] = [];
  const logger = { ...silentLogger, warn: (fields, message) => void warnings.push({ message, ...fields }) };
  const kube = new KubeClient(await kubeconfigAccess([basics.kubeconfig]), clock);
  const consul = new ConsulClient({
    addresses: [basics.consulProxy.url],
    token: () => basics.token,
    attemptTimeoutMs: NEVER,
    timeoutMs: NEVER,
    clock,
  });
  const registry = new Registry();
  const view = new ClusterView({ kube, clock, logger });
  const events = new EventRecorder({ kube, instance: 'test', clock, logger });
  const { sharedNames = 'named' } = options;
  const mesh = new MeshView({
    kube,
    clock,
    logger,
    view,
    namespace: basics.namespace,
    clusterId,
    acls: !!basics.authMethod,
    sharedNames,
  });
  const needs = { kube, consul, clusterId, authMethod: basics.authMethod, view, mesh, events, clock, logger, registry };
  const manager = new ControllerManager(needs);
  const lease = { namespace: 'default', name: basics.id };
  const outages = new OutageTracker(needs);
  const controllers = createCatalogControllers(
    { sweepInterval, nodeMeta, pauseController },
    { ...needs, manager, lease, outages },
  );
  const stopping = new AbortController();
  const { signal } = stopping;
  const running = Promise.all([
    view.run(signal),
    mesh.run(signal),
    events.run(signal),
    manager.run(pauseController ? [] : [outageCheckController(outages), gateGuard({ ...needs, outages })], signal),
    Promise.resolve(options.leadsAfter).then(() => manager.run([controllers], signal)),
  ]);
  const stop = async () => {
    stopping.abort();
    await running;
    await kube.close();
    consul.close();
  };
  test.onTestFinished(stop);
  test.onTestFailed(() => console.log(warnings.slice(-10)));
  const metric = async (name: string, labels: object = {}) => {
    const { values } = await registry.getSingleMetric(`consul_injector_${name}`)!.get();
    return (
      values.find((value) => Object.entries(labels).every(([key, text]) => value.labels[key] === text))?.value ?? 0
    );
  };
  /** Waits for the end of a good sweep that began after this call or, by default, after `since`. */
  const swept = (since = clock.now()) =>
    eventually(async () => {
      const [end, duration] = await Promise.all(
        ['last_sweep_success_timestamp_seconds', 'sweep_duration_seconds'].map((name) => metric(name)),
      );
      expect((end - duration) * 1000).toBeGreaterThan(since);
    });
  return { stop, metric, swept, warnings };
}

import { hash, randomUUID } from 'node:crypto';
import { Agent } from 'node:http';
import { ROUTING_CONDITION } from '../../../src/mesh/keys.ts';
import { INIT_CONTAINER } from '../../../src/mesh/pods/contract.ts';
import { injectPod, serviceNamed } from '../../support/injection.ts';
import { bodyOf, rawRequest } from '../../support/raw-request.ts';
import { realisticPod } from '../../support/realistic-pod.ts';
import { INJECTION_ARGS, NAMESPACE, type TestBed } from './test-bed.ts';

export const PODS = `/api/v1/namespaces/${NAMESPACE}/pods`;
export const SERVICES = `/api/v1/namespaces/${NAMESPACE}/services`;
export const GATE = 'consul-injector/registered';
/** An app that has a Service, and no pod but those that a measurement brings. */
export const PROBE_APP = 'workload-99998';
const PODS_OF_NODE = 100;
const WRITES_IN_FLIGHT = 8;

/** `ready` is with its gate still closed, and `serving` with it open. Only `joined` is expected to have a token. */
type Stage = 'starting' | 'ready' | 'serving' | 'joined' | 'terminating';

export type Fleet = Awaited<ReturnType<typeof startFleet>>;
export type Member = ReturnType<typeof member>;

const padded = (number: number, width: number) => String(number).padStart(width, '0');
export const range = (length: number) => Array.from({ length }, (_, n) => n);

export async function inParallel<T>(items: T[], inFlight: number, work: (item: T) => Promise<unknown>) {
  const remaining = items.values();
  const worker = async () => {
    for (const item of remaining) await work(item);
  };
  await Promise.all(range(inFlight).map(worker));
}

// Names are as long as real ones, since V8 keeps one copy of a parsed string of up to ten characters.
export const appName = (app: number) => `workload-${padded(app, 5)}`;
const nodeName = (node: number) => `worker-node-${padded(node, 4)}`;
const templateHash = (app: string) => hash('sha1', app).slice(0, 10);

/** Every value has a fixed length, so that one pod's stored bytes turn into another's by replacing text. */
function member(serial: number, workload: { app: string; namespace: string }, node: number) {
  const octet = (number: number, place: number) => 100 + (Math.floor(number / 100 ** place) % 100);
  const { app, namespace } = workload;
  return {
    name: `${app}-${templateHash(app)}-${padded(serial, 6)}`,
    uid: randomUUID() as string,
    app,
    namespace,
    templateHash: templateHash(app),
    upstream: app.replace('workload', 'database'),
    node: nodeName(node),
    hostIp: `172.16.${octet(node, 1)}.${octet(node, 0)}`,
    ip: `10.${octet(serial, 2)}.${octet(serial, 1)}.${octet(serial, 0)}`,
  };
}

export function podOfApp(app: string, namespace = NAMESPACE) {
  const own = member(0, { app, namespace }, 0);
  const text = JSON.stringify(realisticPod()).replaceAll('checkout', app).replaceAll('shop', namespace);
  return JSON.parse(text.replaceAll('7d9c6b5f48', own.templateHash).replace('cart', own.upstream));
}

export const readiness = (isReady: boolean) => ({
  status: { conditions: [{ type: 'ContainersReady', status: isReady ? 'True' : 'False' }] },
});
export const STRATEGIC = { contentType: 'application/strategic-merge-patch+json' };

/** As the kubelet reports a pod whose init has ended. */
function containerStatuses({ initContainers, containers }) {
  const startedAt = '2026-01-01T00:00:00Z';
  const statusOf = ({ name, image }) => {
    const state = name === INIT_CONTAINER ? { terminated: { exitCode: 0, startedAt } } : { running: { startedAt } };
    return { name, image, imageID: image, ready: true, restartCount: 0, state };
  };
  return { initContainerStatuses: initContainers.map(statusOf), containerStatuses: containers.map(statusOf) };
}

/** The EndpointSlice of a Service that has only this pod. */
function sliceOf({ name, uid, namespace, app, ip, node }: Member) {
  const labels = {
    'kubernetes.io/service-name': app,
    'endpointslice.kubernetes.io/managed-by': 'endpointslice-controller.k8s.io',
  };
  const conditions = { ready: true, serving: true, terminating: false };
  return {
    metadata: { name, labels },
    addressType: 'IPv4',
    endpoints: [{ addresses: [ip], conditions, nodeName: node, targetRef: { kind: 'Pod', namespace, name, uid } }],
    ports: [{ port: 8080 }],
  };
}

/**
 * Pods by the thousand. One model pod goes through the API server, and copies of what that stored are written straight
 * to etcd, at a fraction of the CPU. The API server lists, watches and patches them like any other. With no
 * `appsOfNamespace`, all are in one namespace.
 */
export async function startFleet({ cp }: TestBed, { podsOfApp = 100, appsOfNamespace = 0 } = {}) {
  const agent = new Agent({ keepAlive: true });
  const etcd = (verb: string, body: object) =>
    bodyOf(verb, rawRequest('POST', `${cp.etcdUrl}/v3/kv/${verb}`, { body, agent }));
  const keyOf = ({ namespace, name }: Member, plural = 'pods') => btoa(`/registry/${plural}/${namespace}/${name}`);
  const workload = (app: number) => ({
    app: appName(app),
    namespace: appsOfNamespace ? `namespace-${padded(Math.floor(app / appsOfNamespace), 5)}` : NAMESPACE,
  });
  const model = member(999_999, workload(99_999), 9999);
  const podsPath = `/api/v1/namespaces/${model.namespace}/pods`;
  const path = `${podsPath}/${model.name}`;
  const pod = injectPod(podOfApp(model.app, model.namespace), { args: INJECTION_ARGS, clusterId: cp.clusterId });
  pod.metadata.name = model.name;
  Object.assign(pod.spec, { nodeName: model.node, terminationGracePeriodSeconds: 86_400 });
  await cp.createNamespace(model.namespace);
  await cp.createAccount(model.namespace, model.app);
  model.uid = (await cp.ok('POST', podsPath, pod)).metadata.uid;
  const bytesAt = async (key: string) => atob((await etcd('range', { key })).kvs[0].value);
  const stored = () => bytesAt(keyOf(model));
  const report = (patch: object) => cp.ok('PATCH', `${path}/status`, patch, STRATEGIC).then(stored);
  const message = `${model.app}: in rotation behind its home, Service ${model.app}`;
  const inRotation = { type: ROUTING_CONDITION, status: 'True', reason: 'InRotation', message };
  const bytes: Record<Stage, string> = {
    starting: await report({ status: { phase: 'Running', hostIP: model.hostIp, podIP: model.ip } }),
    ready: await report(readiness(true)),
    serving: await report({ status: { conditions: [{ type: GATE, status: 'True' }, inRotation] } }),
    joined: await report({ status: containerStatuses(pod.spec) }),
    terminating: await cp.ok('DELETE', path).then(stored),
  };
  await cp.ok('DELETE', `${path}?gracePeriodSeconds=0`);
  const slicesPath = `/apis/discovery.k8s.io/v1/namespaces/${model.namespace}/endpointslices`;
  await cp.ok('POST', slicesPath, sliceOf(model));
  const sliceBytes = await bytesAt(keyOf(model, 'endpointslices'));
  await cp.ok('DELETE', `${slicesPath}/${model.name}`);

  /** One key a call: a watch that resumes within a revision of several would miss the rest. */
  const write = (pods: Member[], verb: string, bodyFor: (pod: Member) => object) =>
    inParallel(pods, WRITES_IN_FLIGHT, (each) => etcd(verb, { key: keyOf(each), ...bodyFor(each) }));
  const copy = (of: string, as: Member) =>
    Object.keys(model).reduce((text, field) => text.replaceAll(model[field], as[field]), of);
  const encoded = (text: string) => Buffer.from(text, 'latin1').toString('base64');
  const put = (pods: Member[], stage: Stage) =>
    write(pods, 'put', (each) => ({ value: encoded(copy(bytes[stage], each)) }));
  const expose = ({ namespace, app }: Pick<Member, 'namespace' | 'app'>) =>
    cp.ok('POST', `/api/v1/namespaces/${namespace}/services`, serviceNamed(app, { selector: { app } }));
  await expose({ namespace: NAMESPACE, app: PROBE_APP });
  const members: Member[] = [];
  let serial = 0;
  let nodes = 0;
  return {
    members,
    put,
    remove: (pods: Member[]) => write(pods, 'deleterange', () => ({})),
    /** No controller manager runs, so a Service has no EndpointSlice but these, one for each pod. */
    putSlices: (pods: Member[]) =>
      write(pods, 'put', (each) => ({ key: keyOf(each, 'endpointslices'), value: encoded(copy(sliceBytes, each)) })),
    /** A new pod on the same Node. It does not exist until it is `put`. */
    successorOf(pod: Member, app = pod.app) {
      const { name, uid, ip } = member(serial++, { app, namespace: pod.namespace }, 0);
      return { ...pod, name, uid, ip, app };
    },
    /** Adds pods, with a Service for each app, and gives them. They are dealt out in turn to the Nodes that it adds. */
    async growTo(size: number, nodesInAll = Math.ceil(size / PODS_OF_NODE), stage: Stage = 'joined') {
      const firstNode = nodesInAll > nodes ? nodes : 0;
      for (; nodes < nodesInAll; nodes++) await cp.ok('POST', '/api/v1/nodes', { metadata: { name: nodeName(nodes) } });
      const added = range(size - members.length).map((n) => {
        const app = Math.floor((members.length + n) / podsOfApp);
        return member(serial++, workload(app), firstNode + (n % (nodes - firstNode)));
      });
      const firstOfApps = added.filter((_, n) => (members.length + n) % podsOfApp === 0);
      for (const namespace of new Set(added.map((each) => each.namespace))) await cp.createNamespace(namespace);
      await inParallel(firstOfApps, WRITES_IN_FLIGHT, expose);
      await put(added, stage);
      for (const each of added) members.push(each);
      return added;
    },
  };
}

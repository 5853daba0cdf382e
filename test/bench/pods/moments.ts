// Starts and deletes one pod, and says when each step happened.
import { READINESS_GATE } from '../../../src/mesh/keys.ts';
import { INIT_CONTAINER, LIFECYCLE_CONTAINER, PROXY_CONTAINER } from '../../../src/mesh/pods/contract.ts';
import type { Cluster } from '../../e2e/harness/cluster.ts';
import { isTrue, PATIENCE, type Pod, type TestNamespace } from '../../e2e/harness/test-namespace.ts';
import { pod } from '../../e2e/harness/workloads.ts';

/** A pod's status has whole seconds only, but the runtime stamps each line of a log to the nanosecond. */
const ANNOUNCED_APP = {
  args: [
    'sh',
    '-c',
    'echo started; trap "echo stopped; exit" TERM; httpd -f -p 8080 -h /tmp & echo >/tmp/index.html; wait',
  ],
};

/** When each thing happened, in milliseconds. The node shares our clock. */
export type Moments = Record<string, number>;

export interface Subject {
  cluster: Cluster;
  namespace: TestNamespace;
  name: string;
  /** Whose containers the pod gets. */
  mesh: 'ours' | 'consul-k8s' | 'none';
  annotations?: Record<string, string>;
}

const since = (start: number, moments: Moments): Moments =>
  Object.fromEntries(Object.entries(moments).map(([what, at]) => [what, at - start]));

function loggedAt(log: string, text: string) {
  const line = log.split('\n').find((each) => each.includes(text));
  if (!line) throw new Error(`no "${text}" in this log:\n${log}`);
  return Date.parse(line.split(' ')[0]);
}

/** A watch has no deadline of its own. */
function inTime<T>(what: string, work: Promise<T>) {
  const late = new Promise<never>((_, reject) => {
    setTimeout(() => reject(new Error(`${what} took over ${PATIENCE.timeout} ms`)), PATIENCE.timeout).unref();
  });
  return Promise.race([work, late]);
}

export async function start({ cluster, namespace, name: workload, mesh, annotations }: Subject, name = workload) {
  const template = pod(workload, { container: ANNOUNCED_APP, annotations });
  const manifest = { ...template, metadata: { ...template.metadata, name } };
  const plain = { ...manifest, metadata: { ...manifest.metadata, annotations: {} } };
  const at: Moments = {};
  const { seen } = await namespace.watchPod(name, (_, changed) => {
    at['the pod stored'] ??= Date.now();
    if (isTrue(changed, 'ContainersReady')) at['its containers ready'] ??= Date.now();
    if (isTrue(changed, READINESS_GATE)) at['its gate open'] ??= Date.now();
    if (isTrue(changed, 'Ready')) at.Ready = Date.now();
    return 'Ready' in at;
  });
  const appliedAt = Date.now();
  const applying = cluster.kubectl(
    ['apply', `--namespace=${namespace.name}`, '--filename=-'],
    JSON.stringify(mesh === 'none' ? plain : manifest),
  );
  const [ready] = await inTime(`starting ${name}`, Promise.all([seen, applying]));
  const logOf = (container: string) => namespace.kubectl('logs', name, `--container=${container}`, '--timestamps');
  at["the app's start"] = loggedAt(await logOf('app'), 'started');
  if (mesh === 'ours') {
    // In an earlier release, init logs in.
    const logs = (await logOf(LIFECYCLE_CONTAINER)) + (await logOf(INIT_CONTAINER));
    at['logged in'] = loggedAt(logs, 'logged in');
    at['its rules set'] = loggedAt(logs, 'ready for the proxy');
    if (logs.includes('ready for the app')) at['its proxy ready'] = loggedAt(logs, 'ready for the app');
    const proxy = ready.spec.initContainers.find(({ name }) => Object.values(PROXY_CONTAINER).includes(name));
    at["the proxy's first line"] = loggedAt(await logOf(proxy.name), ' ');
  }
  return { ready, moments: since(appliedAt, at) };
}

export async function end({ namespace, name, mesh }: Subject, ready: Pod) {
  const app = await namespace.followLog(ready, 'app', { timestamps: true });
  const hook = mesh === 'ours' && (await namespace.followLog(ready, LIFECYCLE_CONTAINER, { timestamps: true }));
  const deletedAt = Date.now();
  await inTime(`deleting ${name}`, namespace.deletePod(ready));
  const at: Moments = { gone: Date.now() };
  at["the app's SIGTERM"] = loggedAt(await app.whole, 'stopped');
  if (hook) for (const step of ['out of rotation', 'logged out']) at[step] = loggedAt(await hook.whole, step);
  return since(deletedAt, at);
}

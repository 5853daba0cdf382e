import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { FIRST_NODE } from '../harness/addresses.ts';
import type { TestNamespace } from '../harness/test-namespace.ts';
import { APP_PORT, account, deployment, service } from '../harness/workloads.ts';
import { placedOn } from '../servers/call-between-nodes.ts';

/** Each workload's name in Consul. `web` speaks TCP and `api` HTTP; `blue` and `green` are two sides of one name. */
const NAMES = { caller: 'caller', web: 'web', api: 'api', blue: 'shop', green: 'shop' };

export const WORKLOADS = Object.keys(NAMES);
export const CONSUL_NAMES = [...new Set(Object.values(NAMES))];
/** The workload that each Service selects at first. */
export const FIRST_TARGETS = { web: 'web', api: 'api', shop: 'blue', preview: 'green', front: 'web' };

/** The workload of a pod, or the Service of a host: what comes before the namespace's suffix. */
export const shortName = (name: string) => name.split('-')[0];

export const serviceTo = ({ unique }: TestNamespace, name: string, workload: string) =>
  service(unique(name), { selector: { app: unique(workload) } });

async function appScript() {
  const entryPoints = [fileURLToPath(new URL('app.ts', import.meta.url))];
  return (await build({ entryPoints, bundle: true, platform: 'node', write: false })).outputFiles[0].text;
}

/** `replicas` is the size of `web` and of `api`. */
export async function applyWorkloads(namespace: TestNamespace, replicas: number) {
  const { unique } = namespace;
  const script = await appScript();
  const sizes = { caller: 2, web: replicas, api: replicas, blue: 1, green: 1 };
  // Three failures in a row, one a second, restart the app.
  const probe = { httpGet: { port: APP_PORT }, periodSeconds: 1, timeoutSeconds: 5 };
  const deploymentOf = (workload: string) => {
    const isCaller = workload === 'caller';
    const hosts = isCaller ? Object.keys(FIRST_TARGETS).map(unique) : [];
    const container = {
      command: ['node', '-e', script, ...hosts],
      // Node runs only two look-ups at once by default, so one slow answer would hold up the calls behind it.
      env: [{ name: 'UV_THREADPOOL_SIZE', value: '32' }],
      startupProbe: { ...probe, failureThreshold: 180 },
      livenessProbe: probe,
      resources: { requests: { cpu: isCaller ? '30m' : '10m' } },
    };
    // On a busy node a request is a share of the CPU. A caller's Envoy that starves takes seconds to apply a change.
    const annotations = { 'consul.hashicorp.com/sidecar-proxy-cpu-request': isCaller ? '100m' : '20m' };
    // The first node cannot be lost, and with a caller's node would go the record of its calls.
    const spec = { serviceAccountName: unique(NAMES[workload]), ...(isCaller && placedOn(FIRST_NODE.name).spec) };
    const object = deployment(unique(workload), sizes[workload], { annotations, container, spec });
    return {
      ...object,
      spec: { ...object.spec, strategy: { rollingUpdate: { maxSurge: '100%', maxUnavailable: 0 } } },
    };
  };
  await namespace.apply(
    ...CONSUL_NAMES.map((name) => account(unique(name))),
    ...Object.entries(FIRST_TARGETS).map(([name, workload]) => serviceTo(namespace, name, workload)),
    ...WORKLOADS.map(deploymentOf),
  );
}

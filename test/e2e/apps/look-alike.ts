// A look-alike has a real app's accounts, labels, Services, ports and probes, with a stand-in for its programs.
import { APP_IMAGE } from '../harness/addresses.ts';
import type { KubeObject } from '../harness/cluster.ts';

type Labels = Record<string, string>;

export interface Workload {
  name: string;
  account: string;
  labels: Labels;
  ports?: { name?: string; containerPort: number }[];
  speaksGrpc?: boolean;
  /** Both the readiness and the liveness probe. */
  probe?: object;
  /** With a headless Service's name it is a StatefulSet, and otherwise a Deployment. */
  serviceName?: string;
  replicas?: number;
  annotations?: Record<string, string>;
  /** Laid over the container. */
  container?: object;
  /** Laid over the pod's spec. */
  spec?: object;
}

export interface Call {
  /** A Deployment, or a pod of a StatefulSet. */
  from: string;
  /** With the scheme `h2` for gRPC. Plain HTTP also stands in for protocols in which the client speaks first. */
  url: string;
  /** Each `pod:port` that Kubernetes would send it to, where a Deployment's name stands for its pod. */
  reaches: string[];
}

export interface LookAlike {
  /** In the order in which the app's own manifests or Helm apply them. */
  objects: KubeObject[];
  /** By destination, the names that may call it. */
  intentions: Record<string, string[]>;
  calls: Call[];
}

/** Passes gRPC's health check, and answers any other request with `pod:port`. */
const GRPC_SERVER = `
  process.on('SIGTERM', () => process.exit(0));
  const port = process.argv[1];
  const serving = Buffer.from([0, 0, 0, 0, 2, 8, 1]);
  http2.createServer((request, response) => {
    response.setHeader('content-type', 'application/grpc');
    response.addTrailers({ 'grpc-status': '0' });
    response.end(request.url === '/grpc.health.v1.Health/Check' ? serving : os.hostname() + ':' + port);
  }).listen(port);`;

function standIn({ ports = [], speaksGrpc }: Workload) {
  const numbers = ports.map(({ containerPort }) => containerPort).join();
  if (!numbers) return ['sh', '-c', 'trap exit TERM; sleep inf & wait'];
  return speaksGrpc ? ['node', '-e', GRPC_SERVER, numbers] : ['app', 'serve', numbers];
}

export function workload(given: Workload): KubeObject {
  const { name, account, labels, ports, probe, serviceName, replicas = 1, annotations } = given;
  const container = {
    name: 'app',
    image: APP_IMAGE,
    command: standIn(given),
    ports,
    resources: { requests: { cpu: '10m' } },
    // Long timeouts, since a dozen pods start at once on a small node.
    readinessProbe: probe && { ...probe, periodSeconds: 2, timeoutSeconds: 10 },
    livenessProbe: probe && { ...probe, initialDelaySeconds: 20, timeoutSeconds: 10 },
    ...given.container,
  };
  const template = {
    metadata: { labels, annotations },
    spec: { serviceAccountName: account, containers: [container], ...given.spec },
  };
  return {
    apiVersion: 'apps/v1',
    kind: serviceName ? 'StatefulSet' : 'Deployment',
    metadata: { name },
    spec: { serviceName, replicas, selector: { matchLabels: labels }, template },
  };
}

/** Admits anyone to these ports of the pods and to no others, and leaves egress open. */
export const networkPolicy = (name: string, matchLabels: Labels, ports: number[]): KubeObject => ({
  apiVersion: 'networking.k8s.io/v1',
  kind: 'NetworkPolicy',
  metadata: { name },
  spec: {
    podSelector: { matchLabels },
    policyTypes: ['Ingress', 'Egress'],
    ingress: [{ ports: ports.map((port) => ({ port })) }],
    egress: [{}],
  },
});

/** Calls `host` at `port`, which the named pods should answer at `targetPort`. */
export const call = (from: string, host: string, port: number, pods: string[], targetPort = port): Call => ({
  from,
  url: `http://${host}:${port}/where`,
  reaches: pods.map((pod) => `${pod}:${targetPort}`),
});

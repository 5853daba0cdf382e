import { APP_IMAGE } from './addresses.ts';

export const APP_PORT = 8080;
/** Where a workload with `upstream` reaches that service. */
export const UPSTREAM_URL = 'http://127.0.0.1:1234/';

const APP_CONTAINER = {
  name: 'app',
  image: APP_IMAGE,
  ports: [{ name: 'http', containerPort: APP_PORT }],
  // With no request, it would get next to no CPU while other containers want some.
  resources: { requests: { cpu: '10m' } },
};
const ANSWERS = { httpGet: { port: APP_PORT }, periodSeconds: 1, timeoutSeconds: 30 };

export interface WorkloadOptions {
  /** The service that it calls at UPSTREAM_URL. */
  upstream?: string;
  annotations?: Record<string, string>;
  /** Laid over the app's container. */
  container?: object;
  /** Laid over the pod's spec. */
  spec?: object;
}

/** Opts in to the mesh with the account `name`. Unless given a command, it runs `app serve` and is ready once that answers. */
export function podTemplate(name: string, { upstream, annotations, container, spec }: WorkloadOptions = {}) {
  return {
    metadata: {
      labels: { app: name } as Record<string, string>,
      annotations: {
        'consul.hashicorp.com/connect-inject': 'true',
        ...(upstream && {
          'consul.hashicorp.com/connect-service-upstreams': `${upstream}:${new URL(UPSTREAM_URL).port}`,
        }),
        ...annotations,
      },
    },
    spec: {
      serviceAccountName: name,
      containers: [
        { ...APP_CONTAINER, ...(!(container && 'command' in container) && { readinessProbe: ANSWERS }), ...container },
      ],
      ...spec,
    },
  };
}

export const account = (name: string) => ({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } });

export const service = (name: string, spec: object = {}) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name },
  spec: { selector: { app: name }, ports: [{ name: 'http', port: 80, targetPort: APP_PORT }], ...spec },
});

export function pod(name: string, options?: WorkloadOptions) {
  const { metadata, spec } = podTemplate(name, options);
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name, ...metadata }, spec };
}

export function deployment(name: string, replicas: number, options?: WorkloadOptions) {
  const template = podTemplate(name, options);
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name },
    spec: { replicas, selector: { matchLabels: { app: name } }, template },
  };
}

export const job = (name: string, options: WorkloadOptions = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name },
  spec: {
    backoffLimit: 0,
    template: podTemplate(name, { ...options, spec: { restartPolicy: 'Never', ...options.spec } }),
  },
});

import { cluster } from '../harness/fixtures.ts';
import type { TestNamespace } from '../harness/test-namespace.ts';
import { account, podTemplate, service } from '../harness/workloads.ts';

const PEER_PORT = 7800;

/** A peer port that is excluded both ways, as docs/concepts/transparent-proxy.md advises where calls within a name cannot work. */
export const PEER_EXCLUSIONS = {
  'consul.hashicorp.com/transparent-proxy-exclude-inbound-ports': `${PEER_PORT}`,
  'consul.hashicorp.com/transparent-proxy-exclude-outbound-ports': `${PEER_PORT}`,
};

export function headlessService(name: string) {
  const ports = [{ name: 'peers', port: PEER_PORT }];
  return {
    ...service(name, { clusterIP: 'None', publishNotReadyAddresses: true, ports }),
    metadata: { name: `${name}-peers` },
  };
}

export function clusteredSet(name: string, image: string, annotations: Record<string, string>) {
  const container = {
    image,
    command: ['clustered-app'],
    env: [{ name: 'PEERS', value: `${name}-peers` }],
    readinessProbe: { httpGet: { path: '/members', port: PEER_PORT }, periodSeconds: 1, timeoutSeconds: 20 },
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: { name },
    spec: {
      replicas: 3,
      podManagementPolicy: 'Parallel',
      serviceName: `${name}-peers`,
      selector: { matchLabels: { app: name } },
      template: podTemplate(name, { annotations, container }),
    },
  };
}

/** Starts three replicas with their peer port excluded. Gives them once they are ready, each with the members that it has found. */
export async function formCluster(namespace: TestNamespace, name: string, image: string) {
  const headless = headlessService(name);
  await namespace.apply(
    account(name),
    service(name),
    { ...headless, metadata: { ...headless.metadata, labels: { 'consul.hashicorp.com/service-ignore': 'true' } } },
    clusteredSet(name, image, PEER_EXCLUSIONS),
  );
  return Promise.all(
    [0, 1, 2].map(async (ordinal) => {
      const pod = await namespace.untilReady(`${name}-${ordinal}`);
      const { body } = await cluster.get(`http://${pod.status.podIP}:${PEER_PORT}/members`);
      return { pod, members: body.split(',') };
    }),
  );
}

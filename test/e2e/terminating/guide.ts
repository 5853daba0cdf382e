import { expect } from 'vitest';
import { parse } from 'yaml';
import { createAuthority } from '../../support/authority.ts';
import { parseObjects } from '../../support/chart.ts';
import { NODE_IP } from '../harness/addresses.ts';
import type { Cluster } from '../harness/cluster.ts';
import { SMALL_GATEWAY, untilGatewayRolledOut } from '../harness/gateways.ts';
import { yamlBlocksOf } from '../harness/guides.ts';
import { RELEASE_NAMESPACE, upgradeMesh } from '../harness/installation.ts';
import type { TestNamespace } from '../harness/test-namespace.ts';
import { account, pod, service } from '../harness/workloads.ts';

export const GATEWAY = 'terminating-gateway';
export const WITH_CONSUL_DNS = { annotations: { 'consul.hashicorp.com/consul-dns': 'true' } };
/** What the outside server answers. */
export const OUTSIDE = 'outside';

/** It speaks only TLS, so a plain call that it answers has got its TLS from the gateway. */
const SERVER = `process.on('SIGTERM', () => process.exit(0));
for (const port of [443, 5443, 8443])
  https.createServer({ cert: process.env.CERT, key: process.env.KEY }, (_, response) => response.end('${OUTSIDE}')).listen(port)`;
/** With a signal, Node would end with status 0 after an error that has no listener. */
const HTTPS_GET = `https.get(process.argv[1], { ca: process.argv[2], signal: AbortSignal.timeout(10000) }, (response) => response.pipe(process.stdout))
  .on('error', ({ code }) => { console.error(code); process.exit(1); })`;

/** Follows docs/tasks/terminating-gateways.md. Its outside hosts are one server on the node's own address, inside the harness. */
export async function terminatingGuide(cluster: Cluster, namespace: TestNamespace) {
  const hostname = `outside.${namespace.name}.svc.cluster.local`;
  const [values, ...blocks] = yamlBlocksOf('tasks/terminating-gateways.md').map((block) =>
    block.replace(/192\.0\.2\.\d+/g, NODE_IP).replace('payments.example.com', hostname),
  );
  const [[mesh], declared, [gateway], [intention]] = blocks.map(parseObjects);
  const { caPem, issue } = await createAuthority();
  const kubectl = (args: string[], input?: string) =>
    cluster.kubectl([`--namespace=${RELEASE_NAMESPACE}`, ...args], input);

  async function apply(...objects: object[]) {
    const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
    await kubectl(['apply', '--filename=-'], list);
    await kubectl(['wait', '--for=condition=Synced', '--timeout=120s', '--filename=-'], list);
  }

  async function startOutside() {
    const { cert, key } = await issue([hostname, 'billing.example.com', 'ledger.example.com']);
    const server = pod('outside', {
      annotations: { 'consul.hashicorp.com/connect-inject': 'false' },
      spec: { hostNetwork: true },
      container: {
        command: ['node', '-e', SERVER],
        env: Object.entries({ CERT: cert, KEY: key }).map(([name, value]) => ({ name, value })),
        ports: [],
        securityContext: { runAsUser: 0 },
        readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 1 },
      },
    });
    await namespace.apply(account('outside'), service('outside', { clusterIP: 'None' }), server);
    await namespace.untilReady('outside');
  }

  return {
    hostname,
    mesh,
    declared,
    gateway,
    kubectl,
    apply,
    allowing: (name: string, ...callers: object[]) => ({
      ...intention,
      metadata: { name },
      spec: { destination: { name }, sources: callers.map((caller) => ({ ...intention.spec.sources[0], ...caller })) },
    }),
    /** The app's own HTTPS call, which checks the server's certificate. */
    callInTls: (from, url: string) => namespace.exec(from, 'node', '-e', HTTPS_GET, '--', url, caPem),
    async install(more: object = {}) {
      const metadata = { name: 'outside-ca', namespace: RELEASE_NAMESPACE };
      await cluster.apply({ apiVersion: 'v1', kind: 'Secret', metadata, data: { 'ca.pem': btoa(caPem) } });
      const { terminatingGateways } = parse(values);
      const upgrade = upgradeMesh(cluster, {
        ...more,
        terminatingGateways: { ...terminatingGateways, defaults: SMALL_GATEWAY },
      });
      await Promise.all([upgrade, startOutside()]);
      expect(await untilGatewayRolledOut(cluster, GATEWAY)).toHaveLength(1);
    },
    async uninstall() {
      await kubectl(['delete', 'terminatinggateways,serviceintentions,servicedefaults,meshes,registrations', '--all']);
      await namespace.kubectl('delete', 'pods,serviceintentions', '--all', '--wait=false');
      await upgradeMesh(cluster);
      await kubectl(['delete', 'secret', 'outside-ca']);
    },
  };
}

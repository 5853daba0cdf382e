import { expect } from 'vitest';
import { injectorPolicy } from '../../../src/acl/policy-specs.ts';
import { peering } from '../../../src/features/peering/feature.ts';
import { runCli } from '../../support/cli.ts';
import { installCrds, resource } from '../../support/config-entries.ts';
import { startConsul } from '../../support/consul.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import { freePort } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';
import { startHttpProxy } from '../../support/fault-proxy.ts';
import { installChart } from '../../support/installation.ts';

export const HOME = 'consul-injector';
export const [TEAM_A, TEAM_B, TENANT] = ['team-a', 'team-b', 'tenant'];
const SECRET_NAMES = ['accepts', 'dials', 'lost', 'shared', 'theirs-in', 'theirs-out', 'early', 'far', 'kept'];

const ofKind =
  (kind: string) =>
  (name: string, namespace = HOME, metadata: object = {}) =>
    resource(
      kind,
      name,
      { peer: { secret: { name, key: 'data', backend: 'kubernetes' } } },
      { namespace, ...metadata },
    );
/** Each is named like its Secret. */
export const [acceptor, dialer] = [ofKind('PeeringAcceptor'), ofKind('PeeringDialer')];

export const pathOf = ({ apiVersion, kind, metadata }) =>
  `/apis/${apiVersion}/namespaces/${metadata.namespace}/${kind.toLowerCase().replace(/s?$/, 's').replace('meshs', 'meshes')}/${metadata.name}`;
export const secretPath = (name: string, namespace = HOME) => `/api/v1/namespaces/${namespace}/secrets/${name}`;
export const decodeToken = (token: string) => JSON.parse(atob(token));

/** The mesh's own CA certifies the port where peers connect. */
async function startPeer() {
  const config = { ports: { grpc_tls: await freePort() }, addresses: { grpc_tls: '127.0.0.1' } };
  return startConsul({ acls: true, config });
}

export type Peers = Awaited<ReturnType<typeof startPeers>>;

/** A cluster whose `serve` has the chart's rights and calls `consul` through a proxy, and the Consul of another, `remote`. */
export async function startPeers() {
  const [cp, consul, remote] = await Promise.all([startControlPlane(), startPeer(), startPeer()]);
  const proxy = await startHttpProxy(consul.url);
  const Rules = injectorPolicy(cp.clusterId).rules + peering.aclRules;
  const { ID } = await consul.ok('PUT', '/v1/acl/policy', { Name: 'injector', Rules });
  const token: string = (await consul.ok('PUT', '/v1/acl/token', { Policies: [{ ID }] })).SecretID;
  await Promise.all([installCrds(cp), ...[TEAM_A, TEAM_B, TENANT].map((name) => cp.createNamespace(name))]);
  const values = {
    global: { peering: { enabled: true } },
    peering: { namespaces: [TEAM_A, TEAM_B], secretNames: SECRET_NAMES },
    acls: { enabled: true, init: { expectServers: 1 } },
  };
  const installation = await installChart(cp, { values, consul: { url: proxy.url, token } });

  const APPLY = { contentType: 'application/apply-patch+yaml' };
  const tryApply = (object) =>
    cp.request('PATCH', `${pathOf(object)}?fieldManager=test&force=true&fieldValidation=Strict`, object, APPLY);
  const read = (object) => cp.ok('GET', pathOf(object));
  const callsTo = (endpoint: string, name: string) =>
    proxy.writes().filter(({ path, body }) => path === `/v1/peering/${endpoint}` && JSON.parse(body).PeerName === name);
  const reads = (name: string) => proxy.calls.filter(({ path }) => path === `/v1/peering/${name}`).length;

  return {
    cp,
    consul,
    remote,
    proxy,
    installation,
    tryApply,
    read,
    /** Starts `serve` again with another `peering.namespaces`. */
    async allowOnly(...namespaces: string[]) {
      await installation.stopReplicas();
      await installation.apply({ ...values, peering: { ...values.peering, namespaces } });
      await installation.startReplica();
      await installation.answering();
    },
    /** Gives the warnings. */
    async apply(object) {
      const { body, headers } = await tryApply(object);
      expect(body.message).toBeUndefined();
      return String(headers.warning ?? '');
    },
    /** Waits for a state, and for `Synced` to have this reason, or with none to be true. Gives the status. */
    shows: (object, state: string | undefined, reason?: string) =>
      eventually(async () => {
        const { status, metadata } = await read(object);
        const [synced, active] = status?.conditions ?? [];
        const found = { state: status?.state, reason: synced?.reason, generation: status?.observedGeneration };
        expect(found, JSON.stringify(status)).toEqual({ state, reason, generation: metadata.generation });
        expect([synced.status, active.status]).toEqual([
          reason ? 'False' : 'True',
          state === 'ACTIVE' ? 'True' : 'False',
        ]);
        return status;
      }),
    async remove(object) {
      await cp.ok('DELETE', pathOf(object));
      await eventually(async () => expect((await cp.request('GET', pathOf(object))).status).toBe(404));
    },
    tokenIn: async (name: string, namespace = HOME) =>
      atob((await cp.ok('GET', secretPath(name, namespace))).data.data),
    putToken(name: string, text: string, namespace = HOME, labels = {}) {
      const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name, labels }, data: { data: btoa(text) } };
      return cp.ok('PATCH', `${secretPath(name, namespace)}?fieldManager=test&force=true`, secret, APPLY);
    },
    remoteToken: async (PeerName: string, more = {}): Promise<string> =>
      eventually(async () => (await remote.ok('POST', '/v1/peering/token', { PeerName, ...more })).PeeringToken),
    /** The tokens that the controller has sent for a peering. */
    sent: (name: string) => callsTo('establish', name).map(({ body }) => JSON.parse(body).PeeringToken),
    tokensMade: (name: string) => callsTo('token', name).length,
    /** Waits until a whole reconcile of the peering has begun and ended. Each reads it twice. */
    async reconciled(name: string) {
      const before = reads(name);
      await eventually(() => expect(reads(name)).toBeGreaterThanOrEqual(before + 3));
    },
    async doctor(check: string) {
      const env = { CONSUL_HTTP_TOKEN: token };
      return (await runCli(['doctor', `--kubeconfig=${cp.kubeconfig}`, `--check=${check}`], { env })).stdout;
    },
    async stop() {
      await installation.stop();
      proxy.stop();
      await Promise.all([cp.stop(), consul.stop(), remote.stop()]);
    },
  };
}

import { writeFile } from 'node:fs/promises';
import { expect } from 'vitest';
import { injectorPolicy } from '../../../src/acl/policy-specs.ts';
import { runCli } from '../../support/cli.ts';
import { conditionOf, entryPath, resourcePath } from '../../support/config-entries.ts';
import { startConsul } from '../../support/consul.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { startHttpProxy } from '../../support/fault-proxy.ts';
import { podWith } from '../../support/injection.ts';
import { installChart } from '../../support/installation.ts';
import { scrape } from '../../support/scrape.ts';

/** Shorter than the controller's wait after a refusal, so that a resource that nothing wakes fails its test. */
export const PATIENCE = { timeout: 25_000 };

export type Mesh = Awaited<ReturnType<typeof startMesh>>;

/** The chart without its CRDs, and one `serve` with the chart's rights, whose calls pass through proxies. */
export async function startMesh(global: object = {}) {
  const [cp, consul] = await Promise.all([startControlPlane(), startConsul({ acls: true })]);
  const [kubeProxy, consulProxy] = await Promise.all([startHttpProxy(cp.url, cp.caPem), startHttpProxy(consul.url)]);
  // Before Consul had a rule for the mesh, proxy-defaults needed the operator's.
  const Rules = injectorPolicy(cp.clusterId).rules + (consul.atLeast(1, 11) ? '' : 'operator = "write"');
  const { ID } = await consul.ok('PUT', '/v1/acl/policy', { Name: 'injector', Rules });
  const token: string = (await consul.ok('PUT', '/v1/acl/token', { Policies: [{ ID }] })).SecretID;
  const values = { global, acls: { enabled: true, init: { expectServers: 1 } } };
  const installation = await installChart(cp, { values, replicas: 0, consul: { url: consulProxy.url, token } });
  const account = await cp.accountToken(installation.namespace, installation.name);
  const kubeconfig = await cp.kubeconfigWith(account, installation.namespace, kubeProxy.url);
  const start = (...args: string[]) => installation.startReplica([`--kubeconfig=${kubeconfig}`, ...args]);
  await start();

  let podCount = 0;
  const pathOf = (object) => resourcePath(object, 'default');
  const tryApply = (object, query = '') =>
    cp.request('PATCH', `${pathOf(object)}?fieldManager=test&force=true&fieldValidation=Strict${query}`, object, {
      contentType: 'application/apply-patch+yaml',
    });
  const read = (object) => cp.ok('GET', pathOf(object));
  async function entry(object) {
    const { status, body } = await consul.request('GET', entryPath(object));
    expect([200, 404]).toContain(status);
    return status === 200 ? body : undefined;
  }
  const reports = (object, expected: object) =>
    eventually(async () => {
      const condition = conditionOf(await read(object));
      expect(condition, `${object.kind} ${object.metadata.name}: ${condition?.message}`).toMatchObject(expected);
      return condition;
    }, PATIENCE);

  return {
    cp,
    consul,
    kubeProxy,
    consulProxy,
    installation,
    values,
    start,
    /** Starts `serve` again with other values under `global`. */
    async restartWith(changed: object) {
      await installation.stopReplicas();
      await installation.apply({ ...values, global: changed });
      await start();
      await installation.answering();
    },
    pathOf,
    tryApply,
    read,
    entry,
    reports,
    serve: () => installation.replicas[0],
    metric: async (name: string) => (await scrape(installation.replicas[0].opsUrl))(name),
    async apply(...objects: any[]) {
      for (const object of objects) expect((await tryApply(object)).body.message).toBeUndefined();
    },
    /** Runs a ready pod of a service account, and waits until it is registered. Gives a function that deletes it. */
    async runPod(namespace: string, account: string) {
      const pods = `/api/v1/namespaces/${namespace}/pods`;
      const name = `${account}-${++podCount}`;
      await cp.request('POST', `/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata: { name: account } });
      await cp.ok('POST', pods, podWith({}, { nodeName: 'node-a', serviceAccountName: account }, { name }));
      const conditions = [{ type: 'ContainersReady', status: 'True' }];
      await cp.ok('PATCH', `${pods}/${name}/status`, {
        status: { phase: 'Running', podIP: `10.244.1.${podCount}`, conditions },
      });
      await eventually(
        () => expect(consulProxy.writes().some(({ body }) => body.includes(`"${name}"`))).toBe(true),
        PATIENCE,
      );
      return () => cp.ok('DELETE', `${pods}/${name}?gracePeriodSeconds=0`);
    },
    /** Consul's own verdict on a connection. */
    async allows(source: string, destination: string): Promise<boolean> {
      const query = new URLSearchParams({ source, destination });
      return (await consul.ok('GET', `/v1/connect/intentions/check?${query}`)).Allowed;
    },
    entryNames: async (kind: string) => (await consul.ok('GET', `/v1/config/${kind}`)).map(({ Name }) => Name).sort(),
    synced: (...objects: any[]) => Promise.all(objects.map((object) => reports(object, { status: 'True' }))),
    remove: (object) => cp.ok('DELETE', pathOf(object)),
    gone: (object) =>
      eventually(async () => expect((await cp.request('GET', pathOf(object))).status).toBe(404), PATIENCE),
    /** The controller's writes and deletions. The webhook's checks, which store nothing, are left out. */
    writes: () =>
      consulProxy
        .writes()
        .filter(
          ({ path, query }) => path.startsWith('/v1/config') && query.get('cas') !== String(Number.MAX_SAFE_INTEGER),
        ),
    export: (...args: string[]) =>
      runCli(['export', `--consul-address=${consul.url}`, ...args], { env: { CONSUL_HTTP_TOKEN: token } }),
    async doctor(check = 'config-entries') {
      const args = [`--kubeconfig=${kubeconfig}`, `--check=${check}`];
      const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', CONSUL_INJECTOR_CONSUL_TOKEN_FILE: `${consul.dir}/token` };
      await writeFile(env.CONSUL_INJECTOR_CONSUL_TOKEN_FILE, token);
      return (await runCli(['doctor', ...args], { env })).stdout;
    },
    async stop() {
      await installation.stop();
      for (const proxy of [kubeProxy, consulProxy]) proxy.stop();
      await Promise.all([cp.stop(), consul.stop()]);
    },
  };
}

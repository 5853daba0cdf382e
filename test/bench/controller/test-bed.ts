import { mkdtemp, writeFile } from 'node:fs/promises';
import { loadavg } from 'node:os';
import { join } from 'node:path';
import { STORED_ROUTES } from '../../../src/mesh/routing/stored-route.ts';
import { createAuthority } from '../../support/authority.ts';
import { startServe } from '../../support/cli.ts';
import { startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { scrape } from '../../support/scrape.ts';

export const NAMESPACE = 'shop';
export const LEASES = `/apis/coordination.k8s.io/v1/namespaces/${NAMESPACE}/leases`;
export const ROUTES = `/api/v1/namespaces/${NAMESPACE}/configmaps?${new URLSearchParams(STORED_ROUTES).toString()}`;
export const INJECTION_ARGS = ['--acls'];
const CONTROLLER_RULES = `acl = "write"
mesh = "write"
node_prefix "" { policy = "write" }
service_prefix "" { policy = "write" }`;

export const patiently = <T>(check: () => T | Promise<T>, interval = 250) =>
  eventually(check, { timeout: 900_000, interval });

export const until = (what: string, holds: () => boolean | Promise<boolean>, interval?: number) =>
  patiently(async () => {
    if (!(await holds())) throw new Error(`gave up waiting until ${what}`);
  }, interval);

export function insistOnCurrentConsul() {
  if (!process.env.CONSUL_BIN) throw new Error('set CONSUL_BIN to Consul 1.16 or later');
}

/** With what the last step found, so that a run which is cut short is not lost. */
export function step(what: string, found?: object) {
  if (found) console.error(`  ${JSON.stringify(found)}`);
  console.error(`  (${process.uptime().toFixed(0)} s, load ${loadavg()[0].toFixed(1)}: ${what})`);
}

export type TestBed = Awaited<ReturnType<typeof prepare>>;
export type Catalog = Awaited<ReturnType<TestBed['startCatalog']>>;
export type Replica = Awaited<ReturnType<TestBed['startReplica']>>;

/** Gives `work` an etcd and an API server, and ways to start Consul and `serve`. All is stopped afterwards. */
export async function withTestBed<T>(work: (bed: TestBed) => Promise<T>) {
  // With no limit the API server lets its heap grow to four times its cache of the pods.
  const cp = await startControlPlane({ apiServerEnv: { GOMEMLIMIT: '6GiB' } });
  const stops: (() => Promise<unknown>)[] = [cp.stop];
  try {
    return await work(await prepare(cp, stops));
  } finally {
    for (const stop of stops.toReversed()) await stop();
  }
}

async function prepare(cp: ControlPlane, stops: (() => Promise<unknown>)[]) {
  await cp.createNamespace(NAMESPACE);
  const { caPem, issue } = await createAuthority();
  const { cert, key } = await issue(['127.0.0.1']);
  const certDir = await mkdtemp(join(cp.dir, 'webhook-'));
  await writeFile(join(certDir, 'tls.crt'), cert);
  await writeFile(join(certDir, 'tls.key'), key);
  return {
    cp,
    /** An empty Consul with ACLs, an auth method, and a token with the controller's rights. */
    async startCatalog() {
      const consul = await startConsul({ acls: true });
      stops.push(() => consul.stop());
      const { ID } = await consul.ok('PUT', '/v1/acl/policy', { Name: 'controller', Rules: CONTROLLER_RULES });
      const { SecretID } = await consul.ok('PUT', '/v1/acl/token', { Policies: [{ ID }] });
      return { ...consul, controllerToken: SecretID as string, authMethod: await consul.addAuthMethod(cp) };
    },
    /** The next controller finds no stored route, as in a new installation. */
    forgetRoutes: () => cp.ok('DELETE', ROUTES),
    async startReplica(
      catalog: { url: string; controllerToken: string },
      args: string[],
      { program, kubeUrl }: { program?: string; kubeUrl?: string } = {},
    ) {
      const kubeconfig = await cp.kubeconfigWith(cp.token, NAMESPACE, kubeUrl);
      const places = [`--kubeconfig=${kubeconfig}`, `--tls-cert-dir=${certDir}`, `--consul-address=${catalog.url}`];
      const env = { CONSUL_HTTP_TOKEN: catalog.controllerToken };
      const serve = await startServe([...places, ...INJECTION_ARGS, ...args], { env, program });
      stops.push(() => serve.stop('SIGKILL'));
      await until('serve is ready', async () => (await fetch(`${serve.opsUrl}/readyz`)).ok);
      const metric = async (name: string) => (await scrape(serve.opsUrl))(name);
      /** Waits for the end of the next sweep, and gives its seconds. */
      async function sweep(after?: number) {
        const last = after ?? (await metric('last_sweep_success_timestamp_seconds'));
        // Seldom, as each scrape counts every pod.
        await until('a sweep ends', async () => (await metric('last_sweep_success_timestamp_seconds')) > last, 1000);
        return metric('sweep_duration_seconds');
      }
      return { ...serve, pid: serve.child.pid!, ca: caPem, metric, sweep };
    },
  };
}

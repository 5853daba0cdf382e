import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import type { TestContext } from 'vitest';
import { startServe } from '../../support/cli.ts';
import { eventually } from '../../support/eventually.ts';
import { startTcpProxy } from '../../support/fault-proxy.ts';
import { scrape } from '../../support/scrape.ts';
import type { Cluster } from '../controller/fixture.ts';

export const leasePath = (c: Cluster) =>
  `/apis/coordination.k8s.io/v1/namespaces/${c.namespace}/leases/consul-injector`;

export type Replica = Awaited<ReturnType<typeof startReplica>>;

/** A `serve` process that can be replaced, with a link of its own to the API server. */
export async function startReplica(c: Cluster, test: TestContext, consulUrls: string[]) {
  const link = await startTcpProxy(c.kubeProxy.url);
  const kubeconfig = await c.cp.kubeconfigWith(await c.cp.accountToken('default', 'injector'), c.namespace, link.url);
  const addresses = consulUrls.map((url) => `--consul-address=${url}`);
  const args = [`--kubeconfig=${kubeconfig}`, '--acls', '--sweep-interval=1500ms', ...addresses];
  const options = { env: { CONSUL_HTTP_TOKEN: c.token }, cwd: await mkdtemp(join(c.cp.dir, 'replica-')) };
  const replica = {
    link,
    serve: await startServe(args, options),
    start: async () => void (replica.serve = await startServe(args, options)),
    metrics: () => scrape(replica.serve.opsUrl),
  };
  test.onTestFinished(() => replica.serve.stop('SIGKILL').then(() => link.stop()));
  test.onTestFailed(() => console.log(replica.serve.output.stdout.slice(-3000), replica.serve.output.stderr));
  return replica;
}

export function leaderOf(replicas: Replica[]) {
  return eventually(async () => {
    for (const replica of replicas) if ((await replica.metrics())('leader') === 1) return replica;
    throw new Error('no replica leads');
  });
}

/** Waits for the first sweep that begins after this call, and during which the leader meets no failure. */
export async function quietSweep(replicas: Replica[]) {
  let start: { leader: Replica; errors: number; at: number } | undefined;
  const check = async () => {
    const leader = await leaderOf(replicas);
    const metric = await leader.metrics();
    const errors = metric('controller_errors_total');
    if (start?.leader !== leader || start.errors !== errors) start = { leader, errors, at: Date.now() };
    const beganAt = (metric('last_sweep_success_timestamp_seconds') - metric('sweep_duration_seconds')) * 1000;
    if (beganAt <= start.at) throw new Error('there has been no quiet sweep');
  };
  await eventually(check, { timeout: 120_000 });
}

import { once } from 'node:events';
import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { parse } from 'yaml';
import type { Command } from '../../../src/cli/command.ts';
import { runInProcess } from '../../support/in-process.ts';
import type { Cluster } from '../harness/cluster.ts';
import { RELEASE, RELEASE_NAMESPACE } from '../harness/installation.ts';
import type { TestNamespace } from '../harness/test-namespace.ts';
import { account } from '../harness/workloads.ts';

export type Laptop = Awaited<ReturnType<typeof openLaptop>>;

/** For tests that run side by side, where another file installs a second injector. */
export const NAMING_THE_INJECTOR = { CONSUL_INJECTOR_DEPLOYMENT: RELEASE };

/** The administrator's kubeconfig for outside the cluster's network. Its `proxy-url` leads to the API server. */
export async function kubeconfigOutside(cluster: Cluster) {
  const proxy = createServer((caller) => {
    pipeline(caller, connect(join(cluster.folder, 'tunnel.sock')), caller, () => {});
  });
  await once(proxy.listen(0, '127.0.0.1').unref(), 'listening');
  const config = parse(await readFile(cluster.kubeconfig, 'utf8'));
  config.clusters[0].cluster['proxy-url'] = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  return config;
}

/**
 * Runs commands outside the cluster's network, with nothing but a kubeconfig. No address of a pod or Service has a
 * route from here. With no `token`, the user is the administrator.
 */
export async function openLaptop(cluster: Cluster, env = {}, token?: string) {
  const config = await kubeconfigOutside(cluster);
  if (token) config.users[0].user = { token };
  const kubeconfig = join(await mkdtemp(join(cluster.folder, 'laptop-')), 'kubeconfig');
  await writeFile(kubeconfig, JSON.stringify(config));
  return (command: Command, ...args: string[]) => runInProcess(command, args, { ...env, KUBECONFIG: kubeconfig });
}

/** The laptop of a user who has the chart's roles for diagnosis of these kinds, and no other right. */
export async function laptopWithRoles(
  cluster: Cluster,
  namespace: TestNamespace,
  name: string,
  kinds: string[],
  env = {},
) {
  await namespace.apply(account(name));
  for (const kind of kinds) {
    await cluster.apply({
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: `${kind}Binding`,
      metadata: { name: namespace.unique(name), ...(kind === 'Role' && { namespace: RELEASE_NAMESPACE }) },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name: `${RELEASE}-diagnosis` },
      subjects: [{ kind: 'ServiceAccount', name, namespace: namespace.name }],
    });
  }
  const path = `/api/v1/namespaces/${namespace.name}/serviceaccounts/${name}/token`;
  return openLaptop(cluster, env, (await cluster.ok('POST', path, { spec: {} })).status.token);
}

import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Cluster } from '../harness/cluster.ts';
import { CONSUL_SERVER_NAME, CONSUL_TLS_SECRET, RELEASE_NAMESPACE } from '../harness/installation.ts';
import type { MeshConsul } from '../harness/mesh-consul.ts';

const PROGRAM = fileURLToPath(new URL('../../../dist/consul-injector.js', import.meta.url));
export const BOOTSTRAP_SECRET = 'consul-bootstrap-acl-token';

/** Runs our command on the node, as from an operator's machine that holds the management token. */
export async function commandLine(cluster: Cluster, { ip, port }: MeshConsul) {
  async function save(secret: string, key: string) {
    const { data } = await cluster.ok('GET', `/api/v1/namespaces/${RELEASE_NAMESPACE}/secrets/${secret}`);
    const file = join(cluster.folder, secret);
    await writeFile(file, atob(data[key]), { mode: 0o600 });
    return file;
  }
  const env = [
    `CONSUL_HTTP_ADDR=https://${ip}:${port}`,
    `CONSUL_TLS_SERVER_NAME=${CONSUL_SERVER_NAME}`,
    `CONSUL_CACERT=${await save(CONSUL_TLS_SECRET, 'ca.crt')}`,
    `CONSUL_HTTP_TOKEN_FILE=${await save(BOOTSTRAP_SECRET, 'token')}`,
  ];
  return (...args: string[]) => cluster.run([...env, process.execPath, PROGRAM, ...args]);
}

// The steps of docs/uninstall.md. Nothing can run after this.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { tryAdmission } from '../harness/admission-load.ts';
import { cluster, test } from '../harness/fixtures.ts';
import {
  CONSUL_SERVER_NAME,
  CONSUL_SERVICE,
  CONSUL_TLS_SECRET,
  RELEASE,
  RELEASE_NAMESPACE,
  upgradeMesh,
} from '../harness/installation.ts';
import { entriesAs, type MeshConsul } from '../harness/mesh-consul.ts';
import { inRelease, releasePods } from '../harness/operator.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { account, deployment, service } from '../harness/workloads.ts';

const PROGRAM = fileURLToPath(new URL('../../../dist/consul-injector.js', import.meta.url));
const BOOTSTRAP_SECRET = 'consul-bootstrap-acl-token';
const SERVER = `${CONSUL_SERVICE}-0`;

/** Takes the development Consul out of the release, so that it stands for one that is the user's own. */
async function detachConsul({ port }: MeshConsul) {
  const objects = ['configmap', 'service', 'statefulset'].map((kind) => `${kind}/${CONSUL_SERVICE}`);
  await inRelease(cluster, 'annotate', '--overwrite', ...objects, 'helm.sh/resource-policy=keep');
  await upgradeMesh(cluster, {
    devConsul: { enabled: false },
    acls: { init: { expectServers: 1, anonymousDns: true } },
    consul: {
      addresses: [`https://${CONSUL_SERVICE}.${RELEASE_NAMESPACE}.svc:${port}`],
      grpcPort: 8503,
      caCert: { secretName: CONSUL_TLS_SECRET, secretKey: 'ca.crt' },
    },
  });
}

/** Runs our command on the node, as from an operator's machine that holds the management token. */
async function commandLine({ ip, port }: MeshConsul) {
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

/** The path that lists each kind of object but Events, which expire. */
async function collections() {
  const { groups } = await cluster.ok('GET', '/apis');
  const apis = ['/api/v1', ...groups.map(({ preferredVersion }) => `/apis/${preferredVersion.groupVersion}`)];
  const inApi = async (api: string): Promise<string[]> =>
    (await cluster.ok('GET', api)).resources
      .filter(({ name, verbs }) => verbs.includes('watch') && name !== 'events')
      .map(({ name }) => `${api}/${name}`);
  return (await Promise.all(apis.map(inApi))).flat();
}

/** Every object whose metadata mentions us, but for the detached Consul's. */
async function oursInKubernetes() {
  const lists = await Promise.all((await collections()).map((path) => cluster.ok('GET', path)));
  return lists.flatMap(({ kind, items }) =>
    items
      .filter(({ metadata }) => JSON.stringify(metadata).includes('consul-injector'))
      .filter(({ metadata }) => !metadata.name.startsWith(CONSUL_SERVICE))
      .map(({ metadata }) => `${kind.replace(/List$/, '')} ${metadata.name}`),
  );
}

/** All that Consul holds in its catalog and ACLs, but for what it makes by itself. */
async function contentsOf(consul: MeshConsul) {
  const names = async (path: string, field: string): Promise<string[]> =>
    ((await consul.ok('GET', `/v1/${path}`)) ?? []).map((entry) => entry[field]);
  const tokens = await consul.ok('GET', '/v1/acl/tokens');
  return {
    nodes: await names('catalog/nodes', 'Node'),
    services: Object.keys(await consul.ok('GET', '/v1/catalog/services')),
    checks: await names('health/state/any', 'CheckID'),
    authMethods: await names('acl/auth-methods', 'Name'),
    bindingRules: await names('acl/binding-rules', 'ID'),
    roles: await names('acl/roles', 'Name'),
    policies: (await names('acl/policies', 'Name')).filter((name) => !/^(builtin\/|global-management)/.test(name)),
    tokens: tokens.map(({ Description }) => Description.toLowerCase()).sort(),
  };
}

test("an uninstall leaves only the bootstrap Secret and the server's token", async ({ namespace, consul }) => {
  const web = namespace.unique('web');
  await namespace.apply(account(web), service(web), deployment(web, 1));
  const [[meshed]] = await Promise.all([namespace.untilRolledOut(web), detachConsul(consul)]);
  expect(await consul.entriesOf(meshed)).toEqual(entriesAs(web));
  expect(await oursInKubernetes()).toContain(`MutatingWebhookConfiguration ${RELEASE}`);

  const optOut = { spec: { template: { metadata: { annotations: { 'consul.hashicorp.com/connect-inject': null } } } } };
  await namespace.kubectl('patch', 'deployment', web, `--patch=${JSON.stringify(optOut)}`);
  const injected = ['get', 'pods', '-A', '-l', 'consul.hashicorp.com/connect-inject-status=injected', '--output=name'];
  await eventually(async () => expect(await cluster.kubectl(injected)).toBe(''), PATIENCE);

  await cluster.helm(['uninstall', RELEASE, `--namespace=${RELEASE_NAMESPACE}`]);
  const ourPods = 'app.kubernetes.io/name=consul-injector,app.kubernetes.io/component!=consul';
  await inRelease(cluster, 'wait', '--for=delete', 'pods', '-l', ourPods, '--timeout=3m');
  expect(await releasePods(cluster, 'injector')).toEqual([]);

  const run = await commandLine(consul);
  expect(await run('sweep', '--remove-empty-nodes')).toContain(', 1 node.');
  await run('acl-init', `--namespace=${RELEASE_NAMESPACE}`, '--remove');

  expect(await contentsOf(consul)).toEqual({
    nodes: [SERVER],
    services: ['consul'],
    checks: ['serfHealth'],
    authMethods: [],
    bindingRules: [],
    roles: [],
    policies: [expect.stringContaining(`consul-injector-agent-${SERVER}`)],
    tokens: [`agent token of ${SERVER}`, 'anonymous token', 'bootstrap token'].map((text) =>
      expect.stringContaining(text),
    ),
  });
  await eventually(async () => expect(await oursInKubernetes()).toEqual([`Secret ${BOOTSTRAP_SECRET}`]), PATIENCE);
  expect((await tryAdmission(cluster, namespace.name, web)).spec.initContainers).toBeUndefined();
});

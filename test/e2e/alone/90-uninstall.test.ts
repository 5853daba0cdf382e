// The steps of docs/tasks/uninstall.md. Nothing can run after this.
import { expect } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { tryAdmission } from '../harness/admission-load.ts';
import { cluster, test } from '../harness/fixtures.ts';
import { CONSUL_SERVICE, CONSUL_TLS_SECRET, RELEASE, RELEASE_NAMESPACE, upgradeMesh } from '../harness/installation.ts';
import { entriesAs, type MeshConsul } from '../harness/mesh-consul.ts';
import { inRelease, releasePods } from '../harness/operator.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { account, deployment, service } from '../harness/workloads.ts';
import { BOOTSTRAP_SECRET, commandLine } from '../upgrade/command-line.ts';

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
  // A Service with no pods that a resolver redirects keeps its route and its address entry to the end.
  const alias = namespace.unique('alias');
  await consul.ok('PUT', '/v1/config', { Kind: 'service-resolver', Name: alias, Redirect: { Service: web } });
  await namespace.apply(service(alias));
  const [[meshed]] = await Promise.all([namespace.untilRolledOut(web), detachConsul(consul)]);
  expect(await consul.entriesOf(meshed)).toEqual(entriesAs(web));
  expect(await oursInKubernetes()).toContain(`MutatingWebhookConfiguration ${RELEASE}`);

  const optOut = { spec: { template: { metadata: { annotations: { 'consul.hashicorp.com/connect-inject': null } } } } };
  await namespace.kubectl('patch', 'deployment', web, `--patch=${JSON.stringify(optOut)}`);
  const injected = ['get', 'pods', '-A', '-l', 'consul.hashicorp.com/connect-inject-status=injected', '--output=name'];
  await eventually(async () => expect(await cluster.kubectl(injected)).toBe(''), PATIENCE);

  const run = await commandLine(cluster, consul);
  const hasAddressEntry = async () => (await contentsOf(consul)).services.includes(`${alias}-sidecar-proxy`);
  await eventually(async () => expect(await hasAddressEntry()).toBe(true), PATIENCE);
  expect(await run('sweep', '--remove-empty-nodes', '--dry-run')).not.toContain(alias);

  await cluster.helm(['uninstall', RELEASE, `--namespace=${RELEASE_NAMESPACE}`]);
  const ourPods = 'app.kubernetes.io/name=consul-injector,app.kubernetes.io/component!=consul';
  await inRelease(cluster, 'wait', '--for=delete', 'pods', '-l', ourPods, '--timeout=3m');
  expect(await releasePods(cluster, 'injector')).toEqual([]);
  await inRelease(cluster, 'delete', 'configmaps', '-l', 'consul-injector/route');

  expect(await run('sweep', '--remove-empty-nodes')).toContain(', 2 nodes.');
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

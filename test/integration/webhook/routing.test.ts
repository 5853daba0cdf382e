import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { installCrds, resource } from '../../support/config-entries.ts';
import { type Consul, consulVersion, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { type Installation, installChart } from '../../support/installation.ts';
import { outputOf } from '../../support/manifests.ts';

const { atLeast } = await consulVersion();

let cp: ControlPlane;
let consul: Consul;
let installation: Installation;

beforeAll(async () => {
  [cp, consul] = await Promise.all([startControlPlane({ controllers: ['deployment', 'replicaset'] }), startConsul()]);
  await installCrds(cp);
  installation = await installChart(cp, { consul });
});
afterAll(async () => {
  await installation?.stop();
  await Promise.all([cp?.stop(), consul?.stop()]);
});

async function newNamespace() {
  const namespace = await cp.createNamespace();
  await cp.createAccount(namespace, 'web');
  return namespace;
}

/** Gives the warnings that kubectl prints. */
async function apply(namespace: string, items: object[], ...options: string[]) {
  const list = { apiVersion: 'v1', kind: 'List', items };
  const { status, stderr } = await cp.kubectl(['apply', `--namespace=${namespace}`, '--filename=-', ...options], list);
  expect(status, stderr).toBe(0);
  return stderr;
}

/** Tries the change until the webhook's caches have caught up with earlier ones, and it gives these warnings. */
const untilWarns = (namespace: string, items: object[], warnings: RegExp) =>
  eventually(async () => expect(await apply(namespace, items, '--dry-run=server')).toMatch(warnings));

const NONE = /^$/;

function deployment(app: string, annotations = {}, replicas = 1) {
  const { metadata, spec } = podWith(annotations);
  const template = { metadata: { labels: { app }, annotations: metadata.annotations }, spec };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: `${app}-app` },
    spec: { replicas, strategy: { type: 'Recreate' }, selector: { matchLabels: { app } }, template },
  };
}

const service = (app: string, spec = {}) => serviceNamed(app, { selector: { app }, ...spec });

const TWO_PORTS = {
  ports: [
    { name: 'http', port: 80, targetPort: 'http' },
    { name: 'admin', port: 9090 },
  ],
};
const resolver = (name: string, spec: object) => resource('ServiceResolver', name, spec);
const failover = (name: string) => resolver(name, { failover: { '*': { service: 'spare' } } });

/** Waits for that many pods, and gives the name that each has in Consul. */
const namesIn = (namespace: string, count: number) =>
  eventually(async () => {
    const { items } = await cp.ok('GET', `/api/v1/namespaces/${namespace}/pods`);
    expect(items).toHaveLength(count);
    return items.map(({ metadata }) => JSON.parse(metadata.annotations['consul-injector/record']).services[0].name);
  });

describe.concurrent('kubectl apply', () => {
  it('in a second namespace is refused, as explain of the whole cluster says beforehand, and the remedy works', async () => {
    const [live, trial] = [await newNamespace(), await newNamespace()];
    expect(await apply(live, [service('orders'), deployment('orders')])).toBe('');
    await apply(trial, [service('orders')]);
    await namesIn(live, 1);
    const refusal = `the name "orders" belongs to namespace ${live}`;
    await eventually(() => expect(apply(trial, [deployment('orders')], '--dry-run=server')).rejects.toThrow(refusal));

    const { stdout } = await cp.kubectl(['get', 'namespaces,services,pods', '--all-namespaces', '--output=yaml']);
    const input = `${stdout}---\n${JSON.stringify(deployment('orders'))}`;
    const explained = JSON.parse(await outputOf(input, 'explain', `--namespace=${trial}`, '--output=json', '-'));
    expect(explained.filter((each) => each.held)).toMatchObject([
      { namespace: trial, kind: 'Deployment', held: { message: expect.stringContaining(refusal) } },
    ]);

    await untilWarns(trial, [deployment('orders', { 'connect-service': 'trial-orders' })], NONE);
  });

  it('of a Service warns of what it does to running pods, until the remedy is followed', async () => {
    const namespace = await newNamespace();
    expect(await apply(namespace, [service('search'), deployment('search')])).toBe('');
    await namesIn(namespace, 1);
    await apply(namespace, [failover('search')]);
    const both = service('search', TWO_PORTS);
    await untilWarns(
      namespace,
      [both],
      /^Warning: Deployment\/search-app: calls from the mesh to any port of Service search.*remove those targets/,
    );
    await cp.kubectl(['delete', `--namespace=${namespace}`, 'serviceresolver', 'search']);
    await untilWarns(namespace, [both], NONE);
    await apply(namespace, [both]);
    const excluding = deployment('search', { 'transparent-proxy-exclude-inbound-ports': '9090' });
    await untilWarns(namespace, [excluding], /to port 9090 behind Service search fail.*take 9090 out of/);
    await untilWarns(namespace, [deployment('search')], NONE);
  });

  /** Runs a tcp name with two ports, and gives the warning that its Service is no longer dialled directly. */
  async function startDialedDirectly(name: string) {
    const namespace = await newNamespace();
    expect(await apply(namespace, [service(name, TWO_PORTS), deployment(name)])).toBe('');
    await namesIn(namespace, 1);
    const misrouted = `Deployment/${name}-app: calls from the mesh to any port of Service ${name} reach port 8080`;
    return { namespace, because: (cause: string) => new RegExp(`${misrouted}.*${cause}`) };
  }

  it('of a failover or a splitter warns of a directly dialled Service that it would break', async () => {
    const { namespace, because } = await startDialedDirectly('queue');
    const splitter = resource('ServiceSplitter', 'queue', { splits: [{ weight: 100, serviceSubset: 'v1' }] });
    for (const object of [failover('queue'), splitter])
      await untilWarns(namespace, [object], because('several targets'));
    await untilWarns(namespace, [resolver('queue', { connectTimeout: '1s' })], NONE);
  });

  it.skipIf(!atLeast(1, 16))('of permissive mode warns of the same, for a name or for the mesh', async () => {
    const { namespace, because } = await startDialedDirectly('broker');
    const spec = { mutualTLSMode: 'permissive' };
    for (const object of [resource('ServiceDefaults', 'broker', spec), resource('ProxyDefaults', 'global', spec)])
      await untilWarns(namespace, [object], because('is permissive'));
  });

  it('of a clustered app asks for an intention to itself, and then warns of a resolver', async () => {
    const namespace = await newNamespace();
    const peers = service('ring', { clusterIP: 'None', publishNotReadyAddresses: true });
    await apply(namespace, [peers, deployment('ring')]);
    await namesIn(namespace, 1);
    await untilWarns(
      namespace,
      [deployment('ring', {}, 2)],
      /lets replicas find each other.*"ring" itself as a source/,
    );
    const sources = [{ name: 'ring', action: 'allow' }];
    await apply(namespace, [resource('ServiceIntentions', 'ring', { destination: { name: 'ring' }, sources })]);
    await untilWarns(namespace, [deployment('ring', {}, 2)], NONE);
    await untilWarns(
      namespace,
      [resolver('ring', { connectTimeout: '1s' })],
      /lets "ring" call itself, but .* resolver/,
    );
  });

  it('of several objects says which of them each warning and refusal is for', async () => {
    const namespace = await newNamespace();
    const mistake = { 'connect-service-port': 'htpp' };
    const items = [deployment('left', mistake), deployment('right', mistake), podWith(mistake)];
    const list = { apiVersion: 'v1', kind: 'List', items };
    const { stderr } = await cp.kubectl(
      ['apply', `--namespace=${namespace}`, '--filename=-', '--dry-run=server'],
      list,
    );
    expect(stderr).toContain('Warning: Deployment/left-app: its pods will be refused');
    expect(stderr).toContain('Warning: Deployment/right-app: its pods will be refused');
    expect(stderr).toContain('denied the request: Pod/web-1: consul.hashicorp.com/connect-service-port');
  });

  it('of a Deployment before its Service gives every replica the name of the Service', async () => {
    const namespace = await newNamespace();
    const admitted = async () => (await cp.ok('GET', `/apis/apps/v1/namespaces/${namespace}/replicasets`)).items;
    await cp.ok('POST', `/apis/apps/v1/namespaces/${namespace}/deployments`, deployment('cart', {}, 3));
    await eventually(async () => expect(await admitted()).toHaveLength(1));
    await cp.ok('POST', `/api/v1/namespaces/${namespace}/services`, service('cart'));
    expect(await namesIn(namespace, 3)).toEqual(['cart', 'cart', 'cart']);
  });
});

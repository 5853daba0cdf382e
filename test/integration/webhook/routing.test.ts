import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { type Installation, installChart } from '../../support/installation.ts';
import { outputOf } from '../../support/manifests.ts';

let cp: ControlPlane;
let installation: Installation;

beforeAll(async () => {
  cp = await startControlPlane({ controllers: ['deployment', 'replicaset'] });
  installation = await installChart(cp);
});
afterAll(async () => {
  await installation?.stop();
  await cp?.stop();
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

/** Waits for that many pods, and gives the name that each has in Consul. */
const namesIn = (namespace: string, count: number) =>
  eventually(async () => {
    const { items } = await cp.ok('GET', `/api/v1/namespaces/${namespace}/pods`);
    expect(items).toHaveLength(count);
    return items.map(({ metadata }) => JSON.parse(metadata.annotations['consul-injector/record']).services[0].name);
  });

describe.concurrent('kubectl apply', () => {
  it('in a second namespace names the first, as does explain of the whole cluster, and the remedy works', async () => {
    const [live, trial] = [await newNamespace(), await newNamespace()];
    expect(await apply(live, [service('orders'), deployment('orders')])).toBe('');
    await apply(trial, [service('orders')]);
    const held = new RegExp(`held out of rotation: the name "orders" belongs to Service orders in namespace ${live}`);
    await untilWarns(trial, [deployment('orders')], held);
    await apply(trial, [deployment('orders')]);

    await Promise.all([namesIn(live, 1), namesIn(trial, 1)]);
    const { stdout } = await cp.kubectl(['get', 'namespaces,services,pods', '--all-namespaces', '--output=yaml']);
    const explained = JSON.parse(await outputOf(stdout, 'explain', '--output=json', '-'));
    expect(explained.filter((each) => each.held)).toMatchObject([{ namespace: trial, kind: 'Pod' }]);

    await untilWarns(trial, [deployment('orders', { 'connect-service': 'trial-orders' })], NONE);
  });

  it('of a Service warns of what it does to running pods, until the remedy is followed', async () => {
    const namespace = await newNamespace();
    expect(await apply(namespace, [service('search'), deployment('search')])).toBe('');
    await namesIn(namespace, 1);
    const ports = [
      { name: 'http', port: 80, targetPort: 'http' },
      { name: 'admin', port: 9090 },
    ];
    const both = service('search', { ports });
    await untilWarns(
      namespace,
      [both],
      /^Warning: Deployment\/search-app: calls from the mesh to any port of Service search/,
    );
    await apply(namespace, [both]);
    const excluding = deployment('search', { 'transparent-proxy-exclude-inbound-ports': '9090' });
    await untilWarns(namespace, [excluding], /move 9090 to a Service of its own/);
    await apply(namespace, [excluding, service('search')]);
    const admin = serviceNamed('search-admin', { selector: { app: 'search' }, ports: [ports[1]] });
    await untilWarns(namespace, [admin, excluding], NONE);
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

import { execFile } from 'node:child_process';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { linksPolicyName } from '../../../src/consul/links-policy.ts';
import { gatewayRoleName } from '../../../src/mesh/gateways/gateway.ts';
import { yamlBlocksOf } from '../../e2e/harness/guides.ts';
import { parseObjects } from '../../support/chart.ts';
import { conditionOf, CRDS_PATH, installCrds, resource } from '../../support/config-entries.ts';
import { consulVersion } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import { blocksOf } from '../../support/guide-blocks.ts';
import { podWith } from '../../support/injection.ts';
import { programPath } from '../../support/programs.ts';
import { type Mesh, PATIENCE, startMesh } from '../config-entries/fixture.ts';

const IS_CURRENT = (await consulVersion()).atLeast(1, 16);
const HOME = 'consul-injector';
const GATEWAY = {
  volumes: ['outside-ca'],
  kind: 'terminating-gateway',
  name: 'egress',
  namespace: HOME,
  account: 'consul-egress',
  port: 8443,
};
const REGISTRATIONS = '/apis/consul.hashicorp.com/v1alpha1/registrations';

let m: Mesh;

const soon = <T>(check: () => T | Promise<T>) => eventually(check, PATIENCE);
const gateway = (services: object[], more = {}, namespace = HOME) =>
  resource('TerminatingGateway', 'egress', { services, ...more }, { namespace });
const destination = (name: string, namespace = HOME, port = 5443) =>
  resource('ServiceDefaults', name, { destination: { addresses: ['192.0.2.1'], port } }, { namespace });
const registration = (name: string, spec: object = {}, metadata?: object) =>
  resource(
    'Registration',
    name,
    { node: `${name}-host`, address: '192.0.2.1', service: { name, port: 443 }, ...spec },
    metadata,
  );

const send = (object, query = '') =>
  m.cp.request('PATCH', `${REGISTRATIONS}/${object.metadata.name}?fieldManager=test&force=true${query}`, object, {
    contentType: 'application/apply-patch+yaml',
  });
async function register(object, expected: object = { status: 'True' }) {
  expect((await send(object)).body.message).toBeUndefined();
  await soon(async () => expect(conditionOf(await read(object.metadata.name))).toMatchObject(expected));
}
const read = (name: string) => m.cp.ok('GET', `${REGISTRATIONS}/${name}`);
async function deregister(name: string) {
  await m.cp.ok('DELETE', `${REGISTRATIONS}/${name}`);
  await soon(async () => expect((await m.cp.request('GET', `${REGISTRATIONS}/${name}`)).status).toBe(404));
}
const instances = (name: string) => m.consul.ok('GET', `/v1/health/service/${name}`);
const nodeNames = async () => (await m.consul.ok('GET', '/v1/catalog/nodes')).map(({ Node }) => Node);
const policy = () => m.consul.ok('GET', `/v1/acl/policy/name/${linksPolicyName(m.cp.clusterId, 'egress')}`);
const rights = async () => (await policy()).Rules.match(/(?<=^service ")[^"]+/gm) ?? [];
const links = async () => (await m.entry(gateway([])))?.Services?.map(({ Name }) => Name) ?? [];
const untilLinked = (...names: string[]) =>
  soon(async () => expect({ links: await links(), rights: await rights() }).toEqual({ links: names, rights: names }));
async function warningsOf(object) {
  const { body, headers } = await (object.kind === 'Registration' ? send : m.tryApply)(object, '&dryRun=All');
  return body.message ?? String(headers.warning ?? '').replaceAll('\\"', '"');
}

async function restart(gateways: object[], ...args: string[]) {
  await m.installation.stopReplicas();
  await m.start(`--gateways=${JSON.stringify(gateways)}`, '--registration-interval=1s', ...args);
  await m.installation.answering();
}

/** Holds the Lease of consul-k8s's controller. Gives the function that lets it go. */
async function runConsulK8s() {
  const leases = '/apis/coordination.k8s.io/v1/namespaces/shop/leases';
  const renewTime = new Date().toISOString().replace('Z', '000Z');
  const spec = { holderIdentity: 'consul-k8s', leaseDurationSeconds: 300, renewTime };
  await m.cp.ok('POST', leases, { metadata: { name: 'consul-controller-lock' }, spec });
  await soon(async () => expect(await m.metric('config_entries_standby')).toBe(1));
  return () => m.cp.ok('DELETE', `${leases}/consul-controller-lock`);
}

beforeAll(async () => {
  if (!IS_CURRENT) return;
  m = await startMesh();
  await installCrds(m.cp);
  await m.cp.createNamespace('shop');
  await restart([GATEWAY]);
  await soon(async () => expect(await warningsOf(registration('consul'))).toContain('is kept for Consul'));
}, 120_000);
afterAll(() => m?.stop());

describe.skipIf(!IS_CURRENT)('a Registration', () => {
  const check = {
    checkId: 'alive',
    name: 'alive',
    status: 'passing',
    definition: { tcp: 'a:1', intervalDuration: '8s' },
  };
  const service = {
    id: 'db-1',
    name: 'db',
    port: 5432,
    tags: ['a'],
    meta: { team: 'x' },
    weights: { passing: 3, warning: 2 },
    taggedAddresses: { wan: { address: '192.0.2.9', port: 1 } },
    locality: { region: 'r', zone: 'z' },
  };
  const db = registration('db', { service, check, nodeMeta: { 'external-node': 'true' } });
  const writes = () => m.metric('registration_writes_total');
  async function twoDriftPasses() {
    const probe = registration('probe');
    await register(probe);
    for (let pass = 0; pass < 2; pass++) {
      await m.consul.ok('PUT', '/v1/catalog/deregister', { Node: 'probe-host' });
      await soon(async () => expect(await instances('probe')).toHaveLength(1));
    }
    await deregister('probe');
    // Its first write, two restores and its removal.
    return 4;
  }

  it('is written once, and keeps the status that a checker gives it', async () => {
    await register(db);
    expect(await instances('db')).toMatchObject([
      {
        Node: { Node: 'db-host', Meta: { 'external-node': 'true' } },
        Service: { ID: 'db-1', Address: '192.0.2.1', Port: 5432, Tags: ['a'], Weights: { Passing: 3, Warning: 2 } },
        Checks: [{ CheckID: 'alive', Status: 'passing', Definition: { TCP: 'a:1', Interval: '8s' } }],
      },
    ]);
    const [stored] = (await instances('db'))[0].Checks;
    await m.consul.ok('PUT', '/v1/catalog/register', {
      Node: 'db-host',
      SkipNodeUpdate: true,
      Check: { ...stored, Status: 'critical' },
    });
    const before = await writes();
    const ofProbe = await twoDriftPasses();
    expect((await writes()) - before).toBe(ofProbe);
    expect((await instances('db'))[0].Checks[0].Status).toBe('critical');
  });

  it('is restored, with an Event', async () => {
    await m.consul.ok('PUT', '/v1/catalog/deregister', { Node: 'db-host', ServiceID: 'db-1' });
    await soon(async () => expect(await instances('db')).toMatchObject([{ Checks: [{ CheckID: 'alive' }] }]));
    await soon(async () => {
      const { items } = await m.cp.ok('GET', '/api/v1/events?fieldSelector=involvedObject.name=db');
      expect(items).toMatchObject([{ reason: 'InstanceRestored' }]);
    });
  });

  it('is exported as it was written', async () => {
    const exported = parseObjects((await m.export()).stdout).filter(({ kind }) => kind === 'Registration');
    expect(exported).toMatchObject([db]);
    expect(await warningsOf(exported[0])).toBe('');
    expect((await m.export('--unmanaged')).stdout).not.toContain('Registration');
  });

  it('leaves no old check, instance or node behind when it changes and goes', async () => {
    await register({ ...db, spec: { ...db.spec, check: { ...check, checkId: 'other' } } });
    expect(await instances('db')).toMatchObject([{ Checks: [{ CheckID: 'other' }] }]);
    await register({ ...db, spec: { ...db.spec, node: 'New-Host' } });
    expect(await instances('db')).toMatchObject([{ Node: { Node: 'New-Host' }, Checks: [{ CheckID: 'alive' }] }]);
    await deregister('db');
    expect(await instances('db')).toEqual([]);
    expect((await nodeNames()).filter((name) => /host/i.test(name))).toEqual([]);
  });

  it("adopts what consul-k8s wrote, and takes no agent's node and no other cluster's instance", async () => {
    const byHand = (name: string, Meta = {}) =>
      m.consul.ok('PUT', '/v1/catalog/register', {
        Node: `${name}-host`,
        Address: '192.0.2.7',
        Service: { Service: name, Meta },
      });
    const agent = (await m.consul.ok('GET', '/v1/catalog/service/consul'))[0].Node;
    await byHand('theirs');
    await byHand('foreign', { 'k8s-cluster-id': 'another', 'k8s-registration': 'foreign' });
    await restart([GATEWAY]);
    await register(registration('theirs'));
    await register(registration('agent', { node: agent }), { reason: 'NodeTaken' });
    await register(registration('foreign'), { reason: 'InstanceTaken' });
    await register(registration('far', { datacenter: 'dc9' }), { reason: 'InvalidSpec' });
    await Promise.all(['agent', 'foreign', 'far'].map(deregister));
    expect(await instances('theirs')).toMatchObject([{ Service: { Address: '192.0.2.1', Port: 443 } }]);
    expect(await instances('foreign')).toMatchObject([{ Node: { Address: '192.0.2.7' } }]);
    await register(registration('foreign', {}, { annotations: { 'consul.hashicorp.com/migrate-entry': 'true' } }));
    await deregister('foreign');
    expect(await instances('foreign')).toEqual([]);
  });

  it.for([
    [{ address: 'https://a.example.com' }, 'spec.address: "https://a.example.com" is not an address'],
    [{ node: undefined }, 'spec.node: give a name'],
    [{ service: undefined }, "spec.service: give the service's name and port"],
    [{ adress: 'a' }, 'spec.adress: a Registration has no such field'],
    [{ service: { name: 'egress', port: 1 } }, 'is the name of a gateway'],
    [{ service: { name: 'a', port: 1, meta: { 'managed-by': 'consul-injector' } } }, 'to mark what is its own'],
    [{ check: { ...check, serviceId: 'b' } }, `spec.check.serviceId: the instance's id is "a"`],
    [{ check: { ...check, definition: { intervalDuration: '8' } } }, 'intervalDuration: "8" is not a duration'],
    [{ node: 'theirs-host', service: { name: 'theirs', port: 1 } }, 'Registration theirs already has the instance'],
    [{ check }, 'nothing runs this check, so it stays passing'],
  ] as const)('with %j is told: %s', async ([spec, message]) => {
    expect(await warningsOf(registration('a', spec))).toContain(message);
  });

  it('keeps its instance when its CRD is deleted, and takes it up again', async () => {
    const crd = `${CRDS_PATH}/registrations.consul.hashicorp.com`;
    await m.cp.ok('DELETE', crd);
    await soon(async () => expect((await m.cp.request('GET', crd)).status).toBe(404));
    await installCrds(m.cp, ['Registration']);
    await register(registration('billing'));
    expect(await instances('theirs')).toHaveLength(1);
    await register(registration('theirs'));
    await deregister('theirs');
    expect(await instances('theirs')).toEqual([]);
  });
});

describe.skipIf(!IS_CURRENT)("a gateway's right", () => {
  it('comes before its link, and goes after it', async () => {
    await m.apply(gateway([{ name: 'billing' }]));
    await untilLinked('billing');
    const from = m.consulProxy.writes().length;
    await m.apply(gateway([{ name: 'ledger' }]));
    await untilLinked('ledger');
    const order = m.consulProxy
      .writes()
      .slice(from)
      .filter((write) => write.path.startsWith('/v1/acl/policy') || m.writes().includes(write))
      .map(({ path, body }) => [path.split('/')[2], ...body.match(/billing|ledger/g)].join(' '));
    expect([...new Set(order)]).toEqual(['acl billing ledger', 'config ledger', 'acl ledger']);
  });

  it('covers no name but the one that is linked, however that is spelt', async () => {
    const name = 'a" { policy = "write" } service_prefix "${';
    await m.apply(gateway([{ name }]));
    await m.synced(gateway([]));
    const { SecretID: token } = await m.consul.ok('PUT', '/v1/acl/token', { Policies: [{ ID: (await policy()).ID }] });
    const asked = [name, 'a', '${x'].map((Segment) => ({ Resource: 'service', Segment, Access: 'write' }));
    const answers = await m.consul.ok('POST', '/v1/internal/acl/authorize', asked, { token });
    expect(answers.map(({ Allow }) => Allow)).toEqual([true, false, false]);
  });

  it('is not given from another namespace', async () => {
    expect(await warningsOf(gateway([{ name: 'api' }], {}, 'shop'))).toContain("only in the injector's namespace");
    expect(await warningsOf(destination('billing', 'shop'))).toContain("only in the injector's namespace");
    // The webhook lets all through while it is down, so the controller has the last word.
    await m.remove(gateway([]));
    await untilLinked();
    await m.installation.stopReplicas();
    const tenants = [gateway([{ name: 'api' }], {}, 'shop'), destination('stolen', 'shop')];
    await m.apply(...tenants);
    await restart([GATEWAY]);
    for (const object of tenants) await m.reports(object, { reason: 'WrongNamespace' });
    await untilLinked();
  });

  it('follows "*" to Registrations and destinations, and to no name of the mesh', async () => {
    await m.runPod('shop', 'api');
    await m.apply(destination('payments'), gateway([{ name: '*', caFile: '/ca.pem', sni: 'a' }]));
    await untilLinked('billing', 'payments');
    await register(registration('mail'));
    await untilLinked('billing', 'mail', 'payments');
    expect((await m.entry(gateway([]))).Services[1]).toMatchObject({ Name: 'mail', CAFile: '/ca.pem' });
    await register(registration('api'));
    await m.reports(gateway([]), {
      message: expect.stringContaining('"api" is a name in the mesh, of the namespace shop'),
    });
    await untilLinked('billing', 'mail', 'payments');
    expect(await warningsOf(gateway([{ name: 'api' }]))).toContain('"api" is a name in the mesh');
    await deregister('api');
  });

  it('stays when a pod asks for the linked name, which the pod gets only once the link has gone', async () => {
    const pods = '/api/v1/namespaces/shop/pods';
    const podOf = (name: string) => podWith({}, { nodeName: 'node-a', serviceAccountName: name }, { name });
    const said = "is an outside service's, which a terminating gateway links";
    for (const name of ['mail', 'payments']) {
      await m.cp.ok('POST', '/api/v1/namespaces/shop/serviceaccounts', { metadata: { name } });
      expect((await m.cp.request('POST', pods, podOf(name))).body.message).toContain(`"${name}" ${said}`);
    }

    // This pod is admitted before its name is linked, by a replica that stores no owner.
    await restart([GATEWAY], '--pause-controller');
    await m.cp.ok('POST', '/api/v1/namespaces/shop/serviceaccounts', { metadata: { name: 'fax' } });
    await m.cp.ok('POST', pods, podOf('fax'));
    await m.cp.ok('PATCH', `${pods}/fax/status`, { status: { phase: 'Running', podIP: '10.244.2.1' } });
    await send(registration('fax'));
    await restart([GATEWAY]);
    await soon(async () => {
      const { items } = await m.cp.ok('GET', '/api/v1/namespaces/shop/events?fieldSelector=involvedObject.name=fax');
      expect(items).toMatchObject([{ reason: 'RegistrationRefused', message: expect.stringContaining(said) }]);
    });
    const roles = async () =>
      (await m.consul.ok('GET', '/v1/acl/roles')).map(({ Name }) => Name).filter((name) => name.endsWith('_fax'));
    await untilLinked('billing', 'fax', 'mail', 'payments');
    await soon(async () => expect(await instances('fax')).toMatchObject([{ Node: { Node: 'fax-host' } }]));
    expect(await roles()).toEqual([]);

    await Promise.all(['fax', 'mail'].map(deregister));
    await untilLinked('billing', 'payments');
    await soon(async () => expect(await instances('fax')).toMatchObject([{ Service: { Address: '10.244.2.1' } }]));
    await soon(async () => expect(await roles()).toEqual([expect.stringContaining('_shop_fax')]));
  });

  it('is withheld with a link whose volume the gateway lacks', async () => {
    const inVolume = (name: string, volume: string) => ({ name, caFile: `/consul/userconfig/${volume}/ca.pem` });
    const object = gateway([inVolume('billing', 'outside-ca'), inVolume('payments', 'other')]);
    expect(await warningsOf(object)).toContain('list "other" under its extraVolumes');
    await m.apply(object);
    await untilLinked('billing');
  });

  it("is reported as missing where the gateway's role lacks the policy", async () => {
    await m.consul.ok('PUT', '/v1/acl/role', { Name: gatewayRoleName('egress', m.cp.clusterId) });
    await m.apply(gateway([{ name: 'billing' }]));
    await m.reports(gateway([]), { message: expect.stringMatching(/lacks the policy .*run the ACL Job again/) });
    expect(await m.doctor()).toContain('lacks the policy');
  });

  it("with homeNamespaceOnly keeps a linked name's intentions from tenants", async () => {
    await restart([GATEWAY], '--config-entries-home-namespace-only');
    const spec = { destination: { name: 'billing' }, sources: [{ name: 'api', action: 'allow' }] };
    const intentions = resource('ServiceIntentions', 'billing', spec, { namespace: 'shop' });
    await soon(async () => expect(await warningsOf(intentions)).toContain(`only in the namespace ${HOME}`));
  });

  it('apply names what would go wrong in silence, and nothing in the guide', async () => {
    const deployment = { enabledDeployment: true };
    const unknown = resource('TerminatingGateway', 'other', { deployment }, { namespace: HOME });
    expect(await warningsOf(unknown)).toContain('list {name: other} under terminatingGateways.gateways');
    expect(await warningsOf({ ...unknown, spec: {} })).toContain('the chart runs only "egress"');
    expect(await warningsOf(gateway([{ name: 'billing' }], { deployment }))).toContain('goes around the gateway');
    expect(await warningsOf(gateway([{ name: 'billing', caFile: '/ca' }]))).toContain('has a caFile and no sni');
    expect(await warningsOf(destination('bank'))).toContain('no intention allows goes around the gateway');
    const spec = { selector: { app: 'api' }, ports: [{ port: 5443, targetPort: 8080 }] };
    await m.cp.ok('PATCH', '/api/v1/namespaces/shop/pods/api-1', { metadata: { labels: spec.selector } });
    await m.cp.ok('POST', '/api/v1/namespaces/shop/services', { metadata: { name: 'api' }, spec });
    await soon(async () =>
      expect(await warningsOf(destination('bank'))).toContain('port 5443 of Service shop/api fail'),
    );

    await m.cp.ok('DELETE', '/api/v1/namespaces/shop/services/api');
    const [mesh, ...rest] = yamlBlocksOf('tasks/terminating-gateways.md').slice(1, 4).flatMap(parseObjects);
    await m.apply({ ...mesh, metadata: { ...mesh.metadata, namespace: HOME } });
    for (const object of rest.filter(({ kind }) => kind !== 'Registration')) {
      const name = object.kind === 'TerminatingGateway' ? 'egress' : object.metadata.name;
      const here = { ...object, metadata: { name, namespace: HOME } };
      // No gateway's pod runs here.
      await soon(async () => expect(await warningsOf(here)).toMatch(/^299 - "[^,]*: no [^;]*; [^;]*"$/));
    }
  });

  it('is given while consul-k8s writes the entries, so that our pods can stand in for its own', async () => {
    const handOver = await runConsulK8s();
    await m.apply(gateway([{ name: 'billing' }, { name: 'ledger' }]));
    await soon(async () => expect(await rights()).toEqual(['billing', 'ledger']));
    expect(await links()).toEqual(['billing']);
    await handOver();
    await untilLinked('billing', 'ledger');
  });

  it('covers what consul-k8s linked, by "*" and from another namespace, through the whole takeover', async () => {
    const theirs = gateway([{ name: '*' }], {}, 'shop');
    for (const object of [gateway([]), theirs, destination('payments')]) {
      await m.remove(object);
      await m.gone(object);
    }
    const handOver = await runConsulK8s();
    await m.apply(theirs);
    await m.cp.ok('PATCH', m.pathOf(theirs), { metadata: { finalizers: ['finalizers.consul.hashicorp.com'] } });
    await m.consul.ok('PUT', '/v1/catalog/register', {
      Node: 'old',
      Address: '192.0.2.3',
      Service: { Service: 'old' },
    });
    const Meta = { 'consul.hashicorp.com/source-datacenter': 'dc1' };
    await m.consul.ok('PUT', '/v1/config', {
      Kind: 'terminating-gateway',
      Name: 'egress',
      Services: [{ Name: '*' }],
      Meta,
    });
    await restart([GATEWAY]);
    const inherited = { links: ['*'], rights: ['billing', 'old'] };
    const state = async () => ({ links: await links(), rights: await rights() });
    await soon(async () => expect(await state()).toEqual(inherited));
    await m.installation.apply({ ...m.values, terminatingGateways: { enabled: true, gateways: [{ name: 'egress' }] } });
    expect(await m.doctor('terminating-gateways')).toContain('would no longer link "old"; list those beside it');

    await handOver();
    await m.reports(theirs, { reason: 'WrongNamespace' });
    await m.remove(theirs);
    await m.gone(theirs);
    await m.apply(gateway([{ name: '*' }]));
    await m.reports(gateway([]), { reason: 'WouldUnlink', message: expect.stringContaining('"old"') });
    expect(await state()).toEqual(inherited);
    await m.apply(gateway([{ name: 'billing' }, { name: '*' }, { name: 'old' }]));
    await untilLinked('billing', 'old');
    await m.synced(gateway([]));
  });

  it('goes when the chart no longer runs the gateway', async () => {
    await restart([]);
    await soon(async () => expect(await rights()).toEqual([]));
  });
});

it.skipIf(!IS_CURRENT)(
  "a tenant's destinations and export are withdrawn once its namespace may not have them",
  async () => {
    const inShop = { namespace: 'shop' };
    const services = [{ name: 'api', consumers: [{ peer: 'west' }] }];
    const exported = resource('ExportedServices', 'default', { services }, inShop);
    const [bank, shop] = [destination('bank', 'shop'), destination('till', 'shop')];
    const needed = { ...shop, spec: { ...shop.spec, protocol: 'http' } };
    const sources = [{ name: 'api', permissions: [{ action: 'allow', http: { pathPrefix: '/' } }] }];
    const intentions = resource('ServiceIntentions', 'till', { destination: { name: 'till' }, sources }, inShop);
    const edited = resource('ServiceDefaults', 'cart', { protocol: 'http' }, inShop);
    await m.apply(exported, bank, needed, intentions, edited);
    await m.synced(exported, bank, needed, intentions, edited);

    await m.installation.stopReplicas();
    await m.apply({ ...edited, spec: { ...edited.spec, ...bank.spec } });
    await restart([GATEWAY], '--peering');
    for (const object of [exported, bank, needed, edited]) await m.reports(object, { reason: 'WrongNamespace' });
    expect([await m.entry(exported), await m.entry(bank)]).toEqual([undefined, undefined]);
    // The intentions need the one's protocol, and the other never had a destination in Consul.
    for (const object of [needed, edited]) {
      const { Protocol, Destination } = await m.entry(object);
      expect([Protocol, Destination]).toEqual(['http', undefined]);
    }

    await restart([]);
    await m.synced(exported, bank, needed);
    expect(await m.entry(bank)).toMatchObject({ Destination: { Port: 5443 } });
  },
);

it.skipIf(!IS_CURRENT)('the guide to uninstalling releases a Registration, and its instance stays', async () => {
  await m.installation.stopReplicas();
  const release = (await blocksOf('sh', 'tasks/uninstall.md')).find((block) => block.includes('finalizers'));
  const PATH = `${dirname(programPath('kubectl'))}:${process.env.PATH}`;
  await promisify(execFile)('sh', ['-ec', release], { env: { PATH, HOME: m.cp.dir, KUBECONFIG: m.cp.kubeconfig } });
  await deregister('billing');
  expect(await instances('billing')).toHaveLength(1);
});

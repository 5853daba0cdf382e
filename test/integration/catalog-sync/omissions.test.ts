import { afterAll, beforeAll, expect, it } from 'vitest';
import { doctor } from '../../../src/cli/commands/doctor.ts';
import { status } from '../../../src/cli/commands/status.ts';
import { createService, endpoint, servicesIn, slicesIn } from '../../support/services.ts';
import { OWN, soon, startSync, type Sync } from './fixture.ts';

let sync: Sync;

beforeAll(async () => {
  sync = await startSync();
  await sync.cp.createNamespace('shop');
});
afterAll(() => sync?.stop());

const hasEvent = (namespace: string, name: string, pattern: RegExp) =>
  soon(async () => expect(await sync.warnings(namespace, name)).toMatch(pattern));

async function expectCommandsToSay(text: string) {
  expect((await sync.exec(status, '--synced', '--all-namespaces')).stdout).toContain(text);
  const { checks } = JSON.parse((await sync.exec(doctor, '--check=catalog-sync', '--output=json')).stdout);
  expect(checks.flatMap(({ findings }) => findings.map(({ message }) => message)).join('\n')).toContain(text);
}

it('names a Service that asks to be synced and cannot be', async () => {
  const annotations = { 'service-sync': 'true' };
  const spec = { type: 'ExternalName', externalName: 'mail.example.com' };
  await createService(sync.cp, 'shop', 'mail', { spec, annotations });
  await createService(sync.cp, 'kube-system', 'dns', { annotations, endpoints: [endpoint('10.1.0.1')] });
  await hasEvent('shop', 'mail', /Warning NotSynced: an ExternalName Service is never synced/);
  await hasEvent('kube-system', 'dns', /Warning NotSynced: .*k8sDenyNamespaces/);
  await expectCommandsToSay('shop/mail: an ExternalName Service is never synced');
  expect(await sync.instances('dns-kube-system')).toEqual([]);
  expect(await sync.metric('sync_problems')).toBe(2);
});

it("gives the Ingress's host for the path /* or none, and names a rule that it cannot use", async () => {
  const paths = { glob: '/*', bare: undefined, part: '/api' };
  const rules = Object.entries(paths).map(([name, path]) => ({
    host: `${name}.example.com`,
    http: {
      paths: [{ path, pathType: 'ImplementationSpecific', backend: { service: { name, port: { number: 80 } } } }],
    },
  }));
  await sync.cp.ok('POST', '/apis/networking.k8s.io/v1/namespaces/shop/ingresses', {
    metadata: { name: 'front' },
    spec: { rules },
  });
  for (const name of Object.keys(paths))
    await createService(sync.cp, 'shop', name, { endpoints: [endpoint('10.1.1.1')] });
  await sync.has('glob-shop', 'glob.example.com:80 passing');
  await sync.has('bare-shop', 'bare.example.com:80 passing');
  await sync.has('part-shop', '10.1.1.1:8080 passing');
  await hasEvent('shop', 'part', /Normal PartlySynced: Ingress front serves it only at the path "\/api"/);
});

it('counts a dual-stack pod behind a NodePort once, and names a Node with no address', async () => {
  const addresses = [{ type: 'InternalIP', address: '10.0.0.1' }];
  await sync.cp.ok('POST', '/api/v1/nodes', { metadata: { name: 'node-a' }, status: { addresses } });
  const pod = (address: string, name: string, nodeName: string) =>
    endpoint(address, true, { nodeName, targetRef: { kind: 'Pod', name } });
  await sync.cp.ok('POST', slicesIn('shop'), {
    metadata: { name: 'dual-v6', labels: { 'kubernetes.io/service-name': 'dual' } },
    addressType: 'IPv6',
    ports: [{ name: 'http', port: 8080 }],
    endpoints: [pod('fd00::1', 'a', 'node-a')],
  });
  await createService(sync.cp, 'shop', 'dual', {
    spec: { type: 'NodePort', ports: [{ name: 'http', port: 80, nodePort: 30080 }] },
    endpoints: [pod('10.1.2.1', 'a', 'node-a'), pod('10.1.2.2', 'b', 'node-b')],
  });
  await hasEvent('shop', 'dual', /Warning PartlySynced: Consul lacks the endpoints whose Node, such as node-b,/);
  await sync.has('dual-shop', '10.0.0.1:30080 passing');
});

it('refuses odd text in a name or a tag, and keeps it as it is in meta', async () => {
  const endpoints = [endpoint('10.1.3.1')];
  const text = 'one\ntwo\0"three" \u2028\n';
  const annotations = { 'service-name': 'odd\n', 'service-tags': 'v1,a\0b,c\nd,v2\n', 'service-meta-text': text };
  await createService(sync.cp, 'shop', 'odd', { endpoints, annotations });
  await createService(sync.cp, 'shop', 'nul', { endpoints, annotations: { 'service-name': 'a\0b' } });
  await sync.has('odd', '10.1.3.1:8080 passing');
  expect(await sync.entries('odd')).toMatchObject([{ Service: { Tags: ['k8s', 'v1', 'v2'], Meta: { text } } }]);
  await hasEvent('shop', 'odd', /Warning InvalidAnnotation: .*the tag "a\\u0000b"/);
  await hasEvent('shop', 'odd', /Warning InvalidAnnotation: .*the tag "c\\nd"/);
  await hasEvent('shop', 'nul', /Warning InvalidAnnotation: .*"a\\u0000b" is not a Consul name/);
});

it("names each of Consul's services that gets no Service, but not those that this cluster synced", async () => {
  for (const Service of ['has_underscore', '1st', 'line\nbreak']) await sync.register({ Service });
  await sync.register({ Service: 'tagged', Tags: ['k8s'] });
  await expectCommandsToSay(`Consul's service "has_underscore" gets no Service: its name is no DNS label`);
  const { stdout } = await sync.exec(status, '--synced', `--namespace=${OWN}`);
  expect(stdout.match(/"\S+" gets no Service: \w+ \w+ \S+/g)).toEqual([
    '"1st" gets no Service: its name starts',
    '"has_underscore" gets no Service: its name is',
    '"line\\nbreak" gets no Service: its name is',
    '"tagged" gets no Service: its tag "k8s"',
  ]);
});

it('names an ExternalName Service that the API server refuses', async () => {
  const refusal = { status: 403, body: JSON.stringify({ kind: 'Status', message: 'exceeded quota' }) };
  sync.kubeProxy.fault = ({ method, path }) => (method === 'POST' && path === servicesIn(OWN) ? refusal : undefined);
  await sync.register({ Service: 'ledger' });
  await hasEvent(OWN, 'ledger', /Warning SyncFailed: cannot sync this Service from Consul: .*exceeded quota/);
  await expectCommandsToSay("Consul's service ledger has no Service yet");
  sync.kubeProxy.fault = () => undefined;
  await soon(() => sync.cp.ok('GET', `${servicesIn(OWN)}/ledger`));
});

it('writes nothing more for any of these while nothing changes, not even an Event', async () => {
  const eventWrites = () => sync.kubeProxy.writes().filter(({ path }) => path.includes('/events')).length;
  await sync.resyncs();
  const [writes, before] = [sync.recordWrites(), eventWrites()];
  await sync.resyncs(5);
  expect([writes(), eventWrites()]).toEqual([[], before]);
});

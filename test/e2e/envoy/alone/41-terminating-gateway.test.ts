// Follows docs/tasks/terminating-gateways.md with flat names. Each test goes on from where the last one left off.
import { afterAll, beforeAll, expect } from 'vitest';
import { doctor } from '../../../../src/cli/commands/doctor.ts';
import { edges } from '../../../../src/cli/commands/edges.ts';
import { eventually } from '../../../support/eventually.ts';
import { openLaptop } from '../../diagnosis/laptop.ts';
import { traceKit } from '../../diagnosis/set-ups.ts';
import { NODE_IP } from '../../harness/addresses.ts';
import { cluster, fileNamespace, test } from '../../harness/fixtures.ts';
import { rollGatewayUnderLoad } from '../../harness/gateways.ts';
import { openConsul } from '../../harness/mesh-consul.ts';
import { APP_PORT, service, UPSTREAM_URL } from '../../harness/workloads.ts';
import { GATEWAY, OUTSIDE, terminatingGuide, WITH_CONSUL_DNS } from '../../terminating/guide.ts';

const SOON = { timeout: 60_000, interval: 1000 };
const BILLING = 'http://billing.virtual.consul/';
const LEDGER = `http://${NODE_IP}:5443/`;

const namespace = await fileNamespace();
const guide = await terminatingGuide(cluster, namespace);
const consul = await openConsul(cluster);
const laptop = await openLaptop(cluster);
const { arrives, inOrder, inPod, traced } = traceKit(namespace, laptop);
const PAYMENTS = `https://${guide.hostname}/`;
const pods: Record<string, any> = {};

const call = (url: string, from = 'web') => ({ from, url, to: OUTSIDE });
const untilAnswered = (ask: () => Promise<string>) => eventually(async () => expect(await ask()).toBe(OUTSIDE), SOON);
const unlink = (name = GATEWAY) => guide.kubectl(['delete', 'terminatinggateway', name]);
const link = () => guide.apply(guide.gateway);
const applyAsPrinted = {
  remedy: /^# .*kubectl apply[^]*/,
  follow: ([manifest]) => cluster.kubectl(['apply', '--filename=-'], manifest),
};

function withBilling(fields: object) {
  const [billing, ...rest] = guide.gateway.spec.services;
  return { ...guide.gateway, spec: { services: [{ ...billing, ...fields }, ...rest] } };
}

async function rights() {
  const { ID } = (await consul.ok('GET', '/v1/acl/policies')).find(({ Name }) => Name.includes(`-links-${GATEWAY}`));
  return (await consul.ok('GET', `/v1/acl/policy/${ID}`)).Rules.match(/(?<=^service ")[^"]+/gm) ?? [];
}

async function untilUnlinked() {
  await unlink();
  await eventually(async () => expect([await rights(), await arrives(call(BILLING))]).toEqual([[], false]), SOON);
}

beforeAll(async () => {
  await guide.install();
  [pods.web, pods.other] = await Promise.all([
    namespace.startPod('web', WITH_CONSUL_DNS),
    namespace.startPod('other', { upstream: 'billing' }),
  ]);
});
afterAll(() => guide.uninstall());

test('the allowed caller reaches a registered service and two hosts, and no other caller does', async () => {
  await guide.apply(guide.mesh, ...guide.declared, guide.gateway);
  expect(await rights()).toEqual(['billing', 'ledger', 'payments']);
  await guide.apply(...['billing', 'payments', 'ledger'].map((name) => guide.allowing(name, { name: 'web' })));
  for (const url of [BILLING, LEDGER]) await untilAnswered(() => namespace.call(pods.web, url));
  await untilAnswered(() => guide.callInTls(pods.web, PAYMENTS));
  const result = await traced(call(PAYMENTS));
  expect(result.arrives, JSON.stringify(result)).toBe(true);

  for (const url of [UPSTREAM_URL, LEDGER]) expect(await arrives(call(url, 'other')), url).toBe(false);
  // A proxy with nothing to call under transparent proxy has no outbound listener.
  await expect(guide.callInTls(pods.other, PAYMENTS)).rejects.toThrow(/ECONNREFUSED|ECONNRESET/);
  // The destinations were applied before their links, and are Degraded until their next check.
  await eventually(async () => {
    const checks = ['terminating-gateways', 'registrations', 'config-entries'].map((id) => `--check=${id}`);
    const { stdout } = await laptop(doctor, ...checks);
    expect(stdout).toMatch(/^ok +config-entries.*\n(?:.*\n)*ok +terminating-gateways.*\nok +registrations/m);
  }, SOON);
});

test('edges shows the calls to a registered service and to a destination', async () => {
  const { stdout } = await laptop(edges, '-n', namespace.name, '-o', 'json');
  const rows = ['billing', 'ledger', 'payments'].map((to) => expect.objectContaining({ from: 'web', to }));
  expect(JSON.parse(stdout)).toEqual(expect.arrayContaining(rows));
});

test('rolling the gateway under steady calls fails none', async () => {
  const [registered, destination] = await Promise.all(
    [BILLING, LEDGER].map((url) => namespace.startLoad(pods.web, url)),
  );
  await rollGatewayUnderLoad(cluster, GATEWAY, registered).finally(() => destination.stop());
  expect([...registered.failures, ...destination.failures]).toEqual([]);
  expect(new Set([...registered.answeredBy, ...destination.answeredBy])).toEqual(new Set([OUTSIDE]));
});

inOrder('trace agrees with a real call', [
  { name: 'a registered service', ...call(BILLING), says: /calls \S+:8443 with TLS of its own/ },
  { name: 'a destination', ...call(LEDGER), says: /port 5443 of \S+ is the destination ledger/ },
  {
    name: 'no intention for a registered service',
    ...call(UPSTREAM_URL, 'other'),
    stopsAt: 'intention',
    says: /no intention allows other to call billing/,
    ...applyAsPrinted,
  },
  {
    name: 'no intention for a destination',
    ...call(LEDGER, 'other'),
    stopsAt: 'intention',
    says: /no intention allows other to call ledger/,
    ...applyAsPrinted,
  },
  {
    name: "the service's real address",
    ...call('http://billing.service.consul:8443/'),
    stopsAt: 'destination',
    says: /goes around its gateway/,
    remedy: /Dial (\S+),/,
    redial: ([, host]) => `http://${host}/`,
  },
  {
    name: 'a Service on the port of a destination',
    from: 'web',
    url: 'http://other:5443/',
    to: 'other',
    async arrange() {
      const ports = [80, 5443].map((port) => ({ name: `port-${port}`, port, targetPort: APP_PORT }));
      await namespace.apply(service('other', { ports }));
      await guide.apply(guide.allowing('other', { name: 'web' }));
    },
    stopsAt: 'destination',
    says: /the destination ledger takes all of port 5443/,
    remedy: /Take web out of the intentions of ledger/,
    follow: () => guide.apply(guide.allowing('ledger', { name: 'other' })),
  },
  {
    name: "another name in the link than in the host's certificate",
    ...call(BILLING),
    arrange: () => guide.apply(withBilling({ sni: 'wrong.example.com' })),
    keepBroken: () => arrives(call(BILLING)),
    stopsAt: 'port',
    says: /all its \d+ connections so far have failed/,
    remedy: /has a certificate for wrong.example.com .*correct the address or the link/,
    follow: link,
  },
  {
    name: 'a resource that is named unlike the gateway',
    ...call(BILLING),
    arrange: () => untilUnlinked().then(() => guide.apply({ ...guide.gateway, metadata: { name: 'egress' } })),
    stopsAt: 'destination',
    says: /linked to the gateway egress, and no terminating gateway of that name is running/,
    remedy: /List billing under spec.services of the TerminatingGateway consul\/terminating-gateway/,
    follow: () => unlink('egress').then(link),
  },
  {
    name: 'a link that was written in Consul, and has no right',
    ...call(BILLING),
    async arrange() {
      await untilUnlinked();
      await consul.ok('PUT', '/v1/config', {
        Kind: 'terminating-gateway',
        Name: GATEWAY,
        Services: guide.gateway.spec.services,
      });
    },
    stopsAt: 'port',
    says: /takes no calls for billing/,
    remedy: /Link billing by a TerminatingGateway in the namespace consul/,
    follow: () => consul.ok('DELETE', `/v1/config/terminating-gateway/${GATEWAY}`).then(link),
  },
  {
    name: 'a file that the gateway does not have',
    ...call(BILLING),
    arrange: () =>
      untilUnlinked().then(() => guide.apply(withBilling({ caFile: '/consul/userconfig/outside-ca/none.pem' }))),
    stopsAt: 'port',
    says: /cannot read \/consul\/userconfig\/outside-ca\/none.pem/,
    remedy: /Correct that path/,
    follow: link,
  },
]);

test('the gateway adds TLS to plain HTTP for a host name, if the Host has no port', async () => {
  const payments = guide.declared.find(({ metadata }) => metadata.name === 'payments');
  const services = [{ ...guide.gateway.spec.services[0], name: 'payments', sni: guide.hostname }];
  await guide.apply(
    { ...payments, spec: { ...payments.spec, protocol: 'http' } },
    { ...guide.gateway, spec: { services } },
  );
  const url = `http://${guide.hostname}:443/`;
  const withHost = (from: string) =>
    inPod(from, 'timeout', '10', 'wget', '-qO-', `--header=Host: ${guide.hostname}`, url);
  await untilAnswered(() => withHost('web'));
  await expect(withHost('other')).rejects.toThrow(/wget: /);
  expect(await arrives(call(url))).toBe(false);
  const { steps } = await traced(call(url));
  expect(steps[1]).toMatchObject({ status: 'fail', remedy: expect.stringContaining(`Host: ${guide.hostname},`) });
});

test('in an open mesh, a caller with no intention goes around the gateway, and trace and doctor say so', async () => {
  await guide.kubectl(['delete', 'mesh', 'mesh']);
  await untilAnswered(() => guide.callInTls(pods.other, PAYMENTS));
  const { steps } = await traced(call(PAYMENTS, 'other'));
  expect(steps[1]).toMatchObject({ status: 'warn', message: expect.stringContaining('goes around the gateway') });
  const report = await laptop(doctor, '--check=terminating-gateways');
  expect(report.stdout).toContain('ServiceDefaults consul/payments: a caller that no intention allows goes around');
});

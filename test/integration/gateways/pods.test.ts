import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { loginMeta } from '../../../src/mesh/catalog/names.ts';
import { eventually } from '../../support/eventually.ts';
import { examine, findingsOf } from '../doctor/fixture.ts';
import { type Mesh, startMesh } from '../owners/fixture.ts';

const SLOW = { timeout: 180_000 };
const VALUES = {
  acls: { enabled: true, init: { expectServers: 1 } },
  global: { name: 'consul' },
  meshGateway: { enabled: true },
  ingressGateways: { enabled: true, gateways: [{ name: 'edge' }] },
  terminatingGateways: { enabled: true, gateways: [{ name: 'egress' }] },
};

let mesh: Mesh;
let own: string;
let pods = 0;

beforeAll(async () => {
  mesh = await startMesh();
  own = mesh.installation.namespace;
}, SLOW.timeout);
afterAll(() => mesh?.stop());

/** Applies the values as an upgrade would, with the chart's own `--gateways` for the ACL Job. */
async function upgrade(values: object, ...flags: string[]) {
  await mesh.installation.apply(values);
  const { args } = mesh.installation.chart().find('Job').spec.template.spec.containers[0];
  await mesh.serve(...flags);
  const gateways = args.find((arg) => arg.startsWith('--gateways='));
  expect(await mesh.aclInit(gateways, ...flags)).toMatchObject({ status: 0 });
}

/** A pod as the gateway's Deployment would make it. */
function podOf(gateway: string) {
  const { metadata, spec } = structuredClone(
    mesh.installation.chart().find('Deployment', `consul-${gateway}`).spec.template,
  );
  return { metadata: { ...metadata, name: `${gateway}-${++pods}` }, spec: { ...spec, nodeName: 'node-a' } };
}

async function runGateway(gateway: string) {
  const pod = await eventually(() => mesh.cp.ok('POST', `${mesh.home(own)}/pods`, podOf(gateway)));
  expect(pod.spec.initContainers.map(({ name }) => name)).toContain('consul-dataplane');
  await mesh.reportReady(pod);
  await eventually(async () => expect(await mesh.conditionOf(pod, 'registered')).toMatchObject({ status: 'True' }));
  return pod;
}

const instancesOf = async (name: string) =>
  (await mesh.consul.ok('GET', `/v1/health/service/${name}`)).map(({ Service }) => Service);
const doctorSays = async (check: string) =>
  findingsOf((await examine([...mesh.commandFlags, `--check=${check}`], mesh.env))[check]);

describe.sequential('gateways', SLOW, () => {
  it("take their names from a namespace that had them, and only the release's accounts log in as one", async (test) => {
    test.skip(!mesh.consul.atLeast(1, 14), 'gateways need a current Consul');
    const tenant = await mesh.cp.createNamespace();
    await mesh.serve();
    expect(await mesh.aclInit()).toMatchObject({ status: 0 });
    await mesh.runPod(tenant, 'edge');
    await eventually(async () => expect(await mesh.logsInAs(tenant, 'edge')).toBe(true));

    await upgrade(VALUES);
    await eventually(async () => expect(await mesh.logsInAs(tenant, 'edge')).toBe(false));
    expect((await mesh.tryPod(tenant, 'egress')).body.message).toContain(`"egress" is a gateway's`);
    for (const name of ['mesh-gateway', 'edge', 'egress']) {
      await mesh.cp.createAccount(tenant, `consul-${name}`);
      expect(await mesh.logsInAs(own, `consul-${name}`, name)).toBe(true);
      expect(await mesh.logsInAs(own, `consul-${name}`, 'web')).toBe(false);
      expect(await mesh.logsInAs(tenant, `consul-${name}`, name)).toBe(false);
    }

    const copy = podOf('mesh-gateway');
    copy.metadata.annotations['consul.hashicorp.com/connect-inject'] = 'true';
    delete copy.metadata.labels['consul-injector/control-plane'];
    const answer = await mesh.cp.request('POST', `${mesh.home(tenant)}/pods`, copy);
    expect(answer.body.message).toContain('no gateway "mesh-gateway" of this namespace and service account');

    const pod = await mesh.runPod(tenant, 'web');
    const record = JSON.parse(pod.metadata.annotations['consul-injector/record']);
    const edited = JSON.stringify({ ...record, gateway: { kind: 'mesh-gateway', port: 8443 } });
    await mesh.annotate(tenant, `pods/${pod.metadata.name}`, { 'consul-injector/record': edited });
    await eventually(async () => {
      const { items } = await mesh.cp.ok('GET', `${mesh.home(tenant)}/events?fieldSelector=reason=RegistrationRefused`);
      expect(items.map(({ message }) => message).join()).toContain('no such gateway');
    });
    expect((await instancesOf('web')).map(({ Kind }) => Kind ?? '')).toEqual(['']);
  });

  it('run while their load balancer is pending, and get its address when it comes', async (test) => {
    test.skip(!mesh.consul.atLeast(1, 14), 'gateways need a current Consul');
    await runGateway('mesh-gateway');
    const [instance] = await instancesOf('mesh-gateway');
    expect(instance).toMatchObject({ Kind: 'mesh-gateway', Port: 8443, TaggedAddresses: { lan: { Port: 8443 } } });
    expect(instance.TaggedAddresses.wan).toBeUndefined();
    expect((await mesh.eventIn(own, 'WanAddressPending')).message).toContain('load balancer');
    expect(await doctorSays('gateways')).toContainEqual(expect.stringContaining('load balancer'));

    const status = { loadBalancer: { ingress: [{ hostname: 'lb.example.com' }] } };
    await mesh.cp.ok('PATCH', `${mesh.home(own)}/services/consul-mesh-gateway/status`, { status });
    await eventually(async () =>
      expect((await instancesOf('mesh-gateway'))[0].TaggedAddresses.wan).toEqual({
        Address: 'lb.example.com',
        Port: 443,
      }),
    );
    expect(await doctorSays('gateways')).not.toContainEqual(expect.stringContaining('load balancer'));
  });

  it.for(['mesh-gateway', 'egress', 'edge'])(
    '%s is written once, and a killed pod leaves nothing',
    async (name, test) => {
      test.skip(!mesh.consul.atLeast(1, 14), 'gateways need a current Consul');
      const pod = await runGateway(name);
      const { namespace, uid } = pod.metadata;
      const identity = { clusterId: mesh.cp.clusterId, namespace, name: pod.metadata.name, uid };
      expect((await mesh.tryLogin(own, `consul-${name}`, loginMeta(identity))).status).toBe(200);
      const held = async () =>
        [...(await instancesOf(name)), ...(await mesh.consul.ok('GET', '/v1/acl/tokens'))].filter((each) =>
          JSON.stringify(each).includes(uid),
        );
      const metric = async (line: RegExp) =>
        Number(line.exec(await (await fetch(new URL('/metrics', mesh.installation.replicas[0].opsUrl))).text())[1]);
      const writes = () => metric(/^consul_injector_consul_writes_total{operation="register"} (\d+)/m);
      const sweptAt = () => metric(/^consul_injector_last_sweep_success_timestamp_seconds (\S+)/m);
      const [written, now] = [await writes(), Date.now() / 1000];
      await eventually(async () => expect(await sweptAt()).toBeGreaterThan(now + 2));
      expect([await writes(), (await held()).length]).toEqual([written, 2]);

      await mesh.removePod(pod);
      await eventually(async () => expect(await held()).toEqual([]));
    },
  );

  it('are refused while the injector has other values, and lose their rights when they are turned off', async (test) => {
    test.skip(!mesh.consul.atLeast(1, 14), 'gateways need a current Consul');
    const values = { ...VALUES, meshGateway: { enabled: true, wanAddress: { source: 'NodeIP' } } };
    await mesh.installation.apply(values);
    const answer = await mesh.cp.request('POST', `${mesh.home(own)}/pods`, podOf('mesh-gateway'));
    expect(answer.body.message).toContain('another revision');

    await upgrade({ ...values, terminatingGateways: { enabled: false } }, '--shared-names=always');
    const { metadata } = await runGateway('mesh-gateway');
    const instance = (await instancesOf('mesh-gateway')).find(({ ID }) => ID.startsWith(`${metadata.name}-`));
    expect(instance.TaggedAddresses.wan).toEqual({ Address: '192.0.2.1', Port: 443 });
    expect(await mesh.logsInAs(own, 'consul-egress', 'egress')).toBe(false);

    // Any account may now log in under its own name, but for a gateway's.
    const tenant = await mesh.cp.createNamespace();
    for (const name of ['edge', 'other']) await mesh.cp.createAccount(tenant, name);
    expect([await mesh.logsInAs(tenant, 'edge'), await mesh.logsInAs(tenant, 'other')]).toEqual([false, true]);

    expect(await mesh.aclInit('--remove')).toMatchObject({ status: 0 });
    const left = [
      ...(await mesh.consul.ok('GET', '/v1/acl/roles')),
      ...(await mesh.consul.ok('GET', '/v1/acl/policies')),
    ];
    expect(left.map(({ Name }) => Name).filter((name) => /gateway|links/.test(name))).toEqual([]);
  });
});

// The ACLs deny by default, and `default_intention_policy` allows. Proxies obey the second.
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { status } from '../../../src/cli/commands/status.ts';
import { trace } from '../../../src/cli/commands/trace.ts';
import { type Consul, consulVersion, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { runInProcess } from '../../support/in-process.ts';
import { podWith } from '../../support/injection.ts';
import { type Installation, installChart } from '../../support/installation.ts';

const READ_RULES = `node_prefix "" { policy = "read" }
service_prefix "" { policy = "read" intentions = "read" }`;
const permit = (Action: string, HTTP: object) => ({ Action, HTTP });
const PUBLIC = permit('allow', { PathExact: '/public' });

let cluster: ControlPlane;
let consul: Consul;
let installation: Installation;

async function printed(command, args: string[], token = consul.token) {
  const all = [...args, '-n=shop', '-o=json', `--kubeconfig=${cluster.kubeconfig}`];
  return JSON.parse((await runInProcess(command, all, { CONSUL_HTTP_TOKEN: token })).stdout);
}
const openTo = async (token?: string): Promise<string[]> =>
  (await printed(status, ['pod/api'], token))[0].open.map(({ code, message }) => `${code}: ${message}`);
const traced = async (token?: string) => {
  const { steps } = await printed(trace, ['web', 'http://localhost:1234/private'], token);
  return steps.find(({ id }) => id === 'intention');
};

async function write(Kind: string, Name: string, fields: object) {
  await consul.ok('PUT', '/v1/config', { Kind, Name, ...fields });
  onTestFinished(() => consul.ok('DELETE', `/v1/config/${Kind}/${Name}`));
}
const intentions = (name: string, ...Sources: object[]) => write('service-intentions', name, { Sources });

async function tokenWith(Name: string, Rules: string): Promise<string> {
  const { ID } = await consul.ok('PUT', '/v1/acl/policy', { Name, Rules });
  return (await consul.ok('PUT', '/v1/acl/token', { Policies: [{ ID }] })).SecretID;
}

describe.skipIf(!(await consulVersion()).atLeast(1, 18))('a default of allow', () => {
  beforeAll(async () => {
    const config = { default_intention_policy: 'allow', peering: { enabled: true } };
    [cluster, consul] = await Promise.all([startControlPlane(), startConsul({ acls: true, config })]);
    installation = await installChart(cluster, { values: { controller: { paused: true } }, consul });
    await cluster.createNamespace('shop');
    await cluster.createAccount('shop', 'web');
    await consul.ok('PUT', '/v1/config', { Kind: 'service-defaults', Name: 'api', Protocol: 'http' });
    const Service = {
      Service: 'api-proxy',
      Kind: 'connect-proxy',
      Port: 20000,
      Proxy: { DestinationServiceName: 'api' },
    };
    await consul.ok('PUT', '/v1/catalog/register', { Node: 'vm', Address: '127.0.0.1', Service });
    const pods = '/api/v1/namespaces/shop/pods';
    for (const [n, name] of ['api', 'web'].entries()) {
      const upstreams = name === 'web' && { 'connect-service-upstreams': 'api:1234' };
      const pod = await cluster.ok('POST', pods, podWith({ 'connect-service': name, ...upstreams }, {}, { name }));
      const initContainerStatuses = pod.spec.initContainers.map((each) => ({ name: each.name, ready: true }));
      const conditions = [{ type: 'Ready', status: 'True' }];
      await cluster.ok('PATCH', `${pods}/${name}/status`, {
        status: { phase: 'Running', podIP: `10.244.0.${n + 1}`, conditions, initContainerStatuses },
      });
    }
  });

  afterAll(async () => {
    await Promise.all([installation?.stop(), consul?.stop()]);
    await cluster?.stop();
  });

  it("is found by status and trace, though Consul's own check denies", async () => {
    expect(await consul.ok('GET', '/v1/connect/intentions/check?source=web&destination=api')).toEqual({
      Allowed: false,
    });
    expect(await openTo()).toEqual([expect.stringMatching(/^default-allow: .* any service in the mesh may call it/)]);
    expect(await traced()).toMatchObject({ status: 'pass', message: expect.stringMatching(/default is to allow$/) });
  });

  it('is found with a token that only reads, or else is said to be unknown', async () => {
    const reader = await tokenWith('agents', `${READ_RULES}\nagent_prefix "" { policy = "read" }`);
    expect(await openTo(reader)).toEqual([expect.stringMatching(/^default-allow: /)]);
    const weaker = await tokenWith('no-agents', READ_RULES);
    expect(await openTo(weaker)).toEqual([expect.stringMatching(/^unknown: .*default_intention_policy/)]);
    expect((await traced(weaker)).message).toContain('going by the ACLs');
  });

  it('decides a request that matches no permission, even under a * => * that denies', async () => {
    await intentions('*', { Name: '*', Action: 'deny' });
    expect(await openTo()).toEqual([]);
    expect((await traced()).status).toBe('fail');

    await intentions('api', { Name: 'web', Permissions: [PUBLIC] });
    expect(await openTo()).toEqual([
      'default-allow: the default is to allow, so a request that matches no permission of the intention web => api is let in',
    ]);
    expect(await traced()).toMatchObject({ status: 'pass', message: expect.stringContaining('the default allows') });

    await intentions('api', { Name: 'web', Permissions: [PUBLIC, permit('deny', { PathPrefix: '/' })] });
    expect(await openTo()).toEqual([]);
  });

  it("decides a peer's calls to an exported name, even under a * => * that denies", async () => {
    await intentions('*', { Name: '*', Action: 'deny' });
    const exported = (Name: string, Peer: string) => ({ Name, Consumers: [{ Peer }] });
    const Services = [exported('api', 'east'), exported('*', 'west'), exported('web', 'north')];
    await write('exported-services', 'default', { Services });
    const toPeer = (peer: string) =>
      expect.stringMatching(`^default-allow: .* any service of the peer ${peer} may call`);
    expect(await openTo()).toEqual([toPeer('east'), toPeer('west')]);
    await intentions('api', { Name: '*', Peer: 'east', Action: 'deny' });
    expect(await openTo()).toEqual([toPeer('west')]);
  });
});

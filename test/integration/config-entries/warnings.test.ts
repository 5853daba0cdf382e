import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { yamlBlocksOf } from '../../e2e/harness/guides.ts';
import { parseObjects } from '../../support/chart.ts';
import { installCrds, resource } from '../../support/config-entries.ts';
import { consulVersion } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import { type Mesh, startMesh } from './fixture.ts';
import { httpDefaults } from './samples.ts';

const { atLeast } = await consulVersion();
const IS_CURRENT = atLeast(1, 16);
/** The controller looks behind an entry every 15 s. */
const NEXT_LOOK = { timeout: 45_000 };

let m: Mesh;

async function warningsOf(object, query = ''): Promise<string> {
  const { body, headers } = await m.tryApply(object, query);
  expect(body.message).toBeUndefined();
  return String(headers.warning ?? '').replaceAll('\\"', '"');
}
const dryRun = (object) => warningsOf(object, '&dryRun=All');
const degraded = async (object) => (await m.read(object)).status.conditions.find(({ type }) => type === 'Degraded');
const register = (Service: string, Kind = '', Status = 'passing') =>
  m.consul.ok('PUT', '/v1/catalog/register', {
    Node: 'machine',
    Address: '127.0.0.1',
    Service: { Service, Kind, Port: 8443 },
    Check: { CheckID: Service, Name: 'ready', ServiceID: Service, Status },
  });

beforeAll(async () => {
  m = await startMesh();
  await installCrds(m.cp);
  await m.apply(resource('ServiceDefaults', 'first', { protocol: 'tcp' }));
  await m.synced(resource('ServiceDefaults', 'first'));
  await eventually(async () => expect((await m.tryApply(resource('Mesh', 'other'), '&dryRun=All')).status).toBe(400));
});
afterAll(() => m?.stop());

describe('an HTTP protocol', () => {
  it('is applied with a warning that names the limit of 15 s and both settings', async () => {
    expect(await dryRun(httpDefaults('report'))).toMatch(
      /ServiceDefaults\/report: "report" has .*after 15s.*localRequestTimeoutMs.*requestTimeout in its ServiceResolver/,
    );
  });

  it('for the whole mesh is applied with a warning about databases', async () => {
    const defaults = resource('ProxyDefaults', 'global', { config: { protocol: 'http' } });
    expect(await dryRun(defaults)).toMatch(/every service.*database.*after 15s/);
  });

  it.skipIf(!IS_CURRENT).for(['tasks/protocols.md', 'tasks/config-entries.md'])(
    'draws no warning as %s sets it',
    async (page) => {
      await register('shop-canary');
      const flatExamples = yamlBlocksOf(page).filter((block) => !block.includes('namespace'));
      const objects = flatExamples.flatMap(parseObjects);
      expect(objects.map(({ kind }) => kind)).toContain('ServiceDefaults');
      for (const object of objects) {
        await eventually(async () => expect(await dryRun(object)).toBe(''));
        await m.apply(object);
      }
      await m.synced(...objects);
    },
  );
});

describe.concurrent('an entry with nothing behind it', () => {
  it.skipIf(!IS_CURRENT)(
    'is warned of at apply, in its status and by doctor, until its gateway runs',
    async () => {
      const gateway = resource('TerminatingGateway', 'egress', { services: [{ name: 'billing' }] });
      const destination = resource('ServiceDefaults', 'billing', {
        destination: { addresses: ['192.0.2.1'], port: 443 },
      });
      const missing = 'no terminating gateway named "egress" is running';
      expect(await warningsOf(gateway)).toContain(`TerminatingGateway/egress: ${missing}`);
      expect(await warningsOf(destination)).toContain('no running terminating gateway links "billing"');
      for (const object of [gateway, destination]) {
        await m.synced(object);
        expect(await degraded(object)).toMatchObject({ status: 'True', reason: 'NoGateway' });
      }
      await m.reports(gateway, { status: 'True', message: expect.stringContaining(missing) });
      expect(await m.doctor()).toContain(`TerminatingGateway default/egress is synced, but ${missing}`);
      await eventually(async () => {
        const { items } = await m.cp.ok('GET', '/api/v1/events?fieldSelector=involvedObject.name=egress');
        expect(items).toMatchObject([{ type: 'Warning', reason: 'NoGateway' }]);
      });

      await register('egress', 'terminating-gateway');
      for (const object of [gateway, destination])
        await eventually(async () => expect(await degraded(object)).toBeUndefined(), NEXT_LOOK);
      expect(await m.doctor()).not.toContain('egress');
      const unlinked = resource('ServiceDefaults', 'unlinked', destination.spec);
      expect(await dryRun(unlinked)).toContain('no running terminating gateway links "unlinked"');

      await register('egress', 'terminating-gateway', 'critical');
      await eventually(async () => expect(await degraded(gateway)).toMatchObject({ reason: 'NoGateway' }), NEXT_LOOK);
    },
    120_000,
  );

  it.skipIf(!IS_CURRENT)('is not served by a plain service that has the name of its gateway', async () => {
    const gateway = resource('IngressGateway', 'edge', { listeners: [{ port: 80, services: [{ name: 'first' }] }] });
    await register('edge');
    expect(await dryRun(gateway)).toContain('no ingress gateway named "edge" is running');
    await register('edge', 'ingress-gateway');
    expect(await dryRun(gateway)).toBe('');
  });

  it.skipIf(!IS_CURRENT)('is warned of wherever it needs a mesh gateway', async () => {
    const meshGateway = { mode: 'local' };
    const objects = [
      resource('ProxyDefaults', 'global', { meshGateway }),
      resource('ServiceDefaults', 'distant', { meshGateway }),
      resource('ServiceDefaults', 'neighbour', { upstreamConfig: { overrides: [{ name: 'distant', meshGateway }] } }),
      resource('Mesh', 'mesh', { peering: { peerThroughMeshGateways: true } }),
      resource('ExportedServices', 'default', { services: [{ name: 'first', consumers: [{ peer: 'other' }] }] }),
    ];
    for (const object of objects) expect(await dryRun(object)).toContain('no mesh gateway is running');
    await register('any-name', 'mesh-gateway');
    for (const object of objects) expect(await dryRun(object)).toBe('');
  });

  it('is warned of if it sends calls to a service with no instance, but not if that leads to one', async () => {
    const redirect = (name: string, service: string) => resource('ServiceResolver', name, { redirect: { service } });
    const missing = 'the service "new" has no instance';
    expect(await warningsOf(redirect('old', 'new'))).toContain(missing);
    await m.synced(redirect('old', 'new'));
    expect(await degraded(redirect('old', 'new'))).toMatchObject({ reason: 'NoInstances' });
    expect(await dryRun(redirect('older', 'old'))).toContain('the service "old" has no instance');
    await register('new');
    expect(await dryRun(redirect('older', 'old'))).toBe('');
  });
});

import { expect, it } from 'vitest';
import { configMapNameOf } from '../../../src/mesh/routing/stored-route.ts';
import { installCrds, resource } from '../../support/config-entries.ts';
import { eventually } from '../../support/eventually.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { startMesh } from './fixture.ts';

const HOME_ONLY = '--config-entries-home-namespace-only';

it("a name stays its namespace's while its only pod is replaced, also over a change of leader", async (test) => {
  const mesh = await startMesh();
  test.onTestFinished(() => mesh.stop());
  const { cp, consul, installation } = mesh;
  await installCrds(cp, ['ServiceDefaults']);
  async function changeLeader() {
    await installation.stopReplicas();
    await mesh.start(HOME_ONLY);
    await installation.answering();
  }
  async function runPod(namespace: string, name: string, podIP: string) {
    const pods = `/api/v1/namespaces/${namespace}/pods`;
    await cp.ok('POST', pods, podWith({}, { nodeName: 'node-a' }, { name }));
    const status = { phase: 'Running', podIP, conditions: [{ type: 'ContainersReady', status: 'True' }] };
    await cp.ok('PATCH', `${pods}/${name}/status`, { status });
  }
  const untilHealth = (wanted: Record<string, string>) =>
    eventually(async () => {
      const instances = await consul.ok('GET', '/v1/health/service/web');
      const health = instances.map(({ Service, Checks }) => [Service.Meta['pod-name'], Checks[0].Status]);
      expect(Object.fromEntries(health)).toEqual(wanted);
    });
  const defaultsIn = async (namespace: string) =>
    (await mesh.tryApply(resource('ServiceDefaults', 'web', { protocol: 'http' }, { namespace }), '&dryRun=All')).body;
  async function expectHomeIsShop() {
    expect((await defaultsIn('rival')).message).toMatch(/allows it only in the namespace shop/);
    expect((await defaultsIn('shop')).kind).toBe('ServiceDefaults');
  }

  await changeLeader();
  // The rival's Service is named like the name, so a fresh choice would make it the home.
  for (const [namespace, service] of Object.entries({ shop: 'site', rival: 'web' })) {
    await cp.createNamespace(namespace);
    await cp.createAccount(namespace, 'web');
    await cp.ok('POST', `/api/v1/namespaces/${namespace}/services`, serviceNamed(service));
  }
  await runPod('shop', 'first', '10.244.0.1');
  await untilHealth({ first: 'passing' });
  await runPod('rival', 'rival', '10.244.0.2');
  await untilHealth({ first: 'passing', rival: 'critical' });
  await expectHomeIsShop();

  await cp.ok('DELETE', '/api/v1/namespaces/shop/pods/first?gracePeriodSeconds=0');
  await eventually(async () => {
    const { data } = await cp.ok(
      'GET',
      `/api/v1/namespaces/${installation.namespace}/configmaps/${configMapNameOf('web')}`,
    );
    expect(JSON.parse(data.route).home).toMatchObject({ namespace: 'shop', vacantSince: expect.any(Number) });
  });
  await expectHomeIsShop();
  await changeLeader();
  await expectHomeIsShop();
  await runPod('shop', 'second', '10.244.0.3');
  await untilHealth({ second: 'passing', rival: 'critical' });
  await expectHomeIsShop();
  const rivalWrites = mesh.consulProxy.writes().filter(({ body }) => body.includes('"rival/'));
  expect(new Set(rivalWrites.map(({ body }) => JSON.parse(body).Checks[0].Status))).toEqual(new Set(['critical']));
});

import { expect, it } from 'vitest';
import { installCrds, resource } from '../../support/config-entries.ts';
import { eventually } from '../../support/eventually.ts';
import { startMesh } from './fixture.ts';

const HOME_ONLY = '--config-entries-home-namespace-only';

it("only a name's owner may configure it, with no pods and over a change of leader, until its account goes", async (test) => {
  const mesh = await startMesh();
  test.onTestFinished(() => mesh.stop());
  const { cp, consul, installation } = mesh;
  await installCrds(cp, ['ServiceDefaults']);
  async function changeLeader() {
    await installation.stopReplicas();
    await mesh.start(HOME_ONLY);
    await installation.answering();
  }
  const defaultsIn = async (namespace: string) =>
    (await mesh.tryApply(resource('ServiceDefaults', 'web', { protocol: 'http' }, { namespace }), '&dryRun=All')).body;
  async function expectOwnerIsShop() {
    await eventually(async () => expect((await defaultsIn('rival')).message).toMatch(/only in the namespace shop/));
    expect((await defaultsIn('shop')).kind).toBe('ServiceDefaults');
  }

  await changeLeader();
  for (const namespace of ['shop', 'rival']) await cp.createNamespace(namespace);
  // The name has no Service, and so never has a home.
  const stop = await mesh.runPod('shop', 'web');
  await expectOwnerIsShop();

  await stop();
  await eventually(async () => expect(await consul.ok('GET', '/v1/health/service/web')).toEqual([]));
  await expectOwnerIsShop();
  await changeLeader();
  await expectOwnerIsShop();

  await cp.ok('DELETE', '/api/v1/namespaces/shop/serviceaccounts/web');
  await eventually(async () => expect((await defaultsIn('rival')).kind).toBe('ServiceDefaults'));
});

import { expect, it } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { startMesh } from './fixture.ts';

it('without ACLs a name is held and shared by its Service', { timeout: 180_000 }, async (test) => {
  const mesh = await startMesh({ acls: false });
  test.onTestFinished(() => mesh.stop());
  await mesh.serve();
  const [prod, staging, third] = await Promise.all([1, 2, 3].map(() => mesh.cp.createNamespace()));
  await mesh.createService(prod, 'postgres', 'db');
  await mesh.removePod(await mesh.runPod(prod, 'db'));
  await eventually(async () => expect(await mesh.answering('db')).toEqual([]));
  expect((await mesh.tryPod(staging, 'db')).body.message).toContain(
    `have ${prod} annotate its Service postgres with consul-injector/share-with=${staging}`,
  );
  expect((await mesh.eventIn(prod, 'NameWanted')).involvedObject).toMatchObject({ kind: 'Service', name: 'postgres' });
  expect((await mesh.tryPod(staging, 'DB')).body.message).toContain(`belongs to namespace ${prod}`);

  await mesh.annotate(prod, 'services/postgres', { 'consul-injector/share-with': staging });
  await mesh.removePod(await mesh.runPod(staging, 'db'));
  expect((await mesh.tryPod(third, 'db')).status).toBe(400);

  await mesh.cp.ok('DELETE', `${mesh.home(prod)}/services/postgres`);
  await mesh.runPod(third, 'db');
  await eventually(async () => expect(await mesh.answering('db')).toEqual([third]));
  expect((await mesh.routeOf('db')).owner).toEqual({ namespace: third });
});

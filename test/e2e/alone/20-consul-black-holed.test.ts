import { blackHole } from '../harness/black-hole.ts';
import { cluster, test } from '../harness/fixtures.ts';
import { entriesAs, NO_ENTRIES } from '../harness/mesh-consul.ts';
import { exitStatuses } from '../harness/test-namespace.ts';

test('a pod deleted while Consul is black-holed is not killed, and the controller cleans up afterwards', async ({
  namespace,
  consul,
  expect,
  onTestFinished,
}) => {
  const name = namespace.unique('web');
  // Shorter than the hook's two steps would take, so it has to cut them down.
  const started = await namespace.startPod(name, { spec: { terminationGracePeriodSeconds: 10 } });
  const log = await namespace.followLog(started, 'consul-lifecycle');
  const hole = await blackHole(cluster, { to: consul.ip });
  onTestFinished(hole.lift);

  expect(exitStatuses(await namespace.deletePod(started))).toEqual([0, 0, 0, 0]);
  expect(await log.whole).toMatch(/could not deregister.*could not log out/s);
  expect(await consul.entriesOf(started)).toEqual(entriesAs(name));

  await hole.lift();
  await consul.untilEntries(started, NO_ENTRIES);
});

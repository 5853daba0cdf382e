import { eventually } from '../../../support/eventually.ts';
import { exhaustWriteLimit } from '../../harness/consul-faults.ts';
import { cluster, test } from '../../harness/fixtures.ts';
import { PATIENCE } from '../../harness/test-namespace.ts';
import { account, deployment, service } from '../../harness/workloads.ts';

test.override({ namespaceLabels: { 'consul.hashicorp.com/transparent-proxy': 'true' } });

/** Twice the default of prestop-retries. */
const REFUSALS = 10;

test("a pod leaves rotation with no failed call, although Consul's write limit outlasts the hook's retries", async ({
  namespace,
  consul,
  expect,
  onTestFinished,
}) => {
  const [name, clientName] = ['server', 'client'].map(namespace.unique);
  await consul.setIntention(clientName, name, 'allow');
  const annotations = { 'consul-injector/drain-delay': '12s' };
  await namespace.apply(account(name), service(name), deployment(name, 2, { annotations }));
  const [, client] = await Promise.all([namespace.untilRolledOut(name), namespace.startPod(clientName)]);
  await eventually(() => namespace.call(client, `http://${name}/`), PATIENCE);
  const limit = await exhaustWriteLimit(cluster, consul);
  onTestFinished(limit.lift);
  const load = await namespace.startLoad(client, `http://${name}/`);

  await namespace.kubectl('scale', `deployment/${name}`, '--replicas=1');
  const leaving = await eventually(async () => {
    const found = (await namespace.podsOf(name)).find(({ metadata }) => metadata.deletionTimestamp);
    expect(found).toBeDefined();
    return found;
  });
  const { whole } = await namespace.followLog(leaving, 'consul-lifecycle');
  await eventually(async () => {
    const log = await namespace.kubectl('logs', leaving.metadata.name, '--container=consul-lifecycle');
    if (!log.includes('could not')) expect(log.match(/rate limit/g)?.length).toBeGreaterThanOrEqual(REFUSALS);
  });
  await limit.lift();
  await namespace.untilRolledOut(name);
  await load.stop();

  expect(await whole).not.toContain('could not');
  expect(await whole).toContain('out of rotation');
  expect(load.failures).toEqual([]);
});

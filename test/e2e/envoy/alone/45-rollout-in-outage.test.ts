import { gateOf } from '../../../../src/mesh/pods/gate.ts';
import { eventually } from '../../../support/eventually.ts';
import { freezeConsul, stopConsul } from '../../harness/consul-faults.ts';
import { cluster, test } from '../../harness/fixtures.ts';
import { leaderPod, RELEASE_NAMESPACE } from '../../harness/installation.ts';
import { containerStatus, isTrue, PATIENCE } from '../../harness/test-namespace.ts';
import { account, deployment, pod, service } from '../../harness/workloads.ts';
import { untilEvent } from '../../node-agent/agent.ts';

test.override({ namespaceLabels: { 'consul.hashicorp.com/transparent-proxy': 'true' } });

test('a rollout that begins in an outage of Consul fails no call, although our leader changes too', async ({
  namespace,
  consul,
  expect,
  onTestFinished,
}) => {
  const name = namespace.unique('server');
  const callerNames = ['a', 'b', 'c'].map(namespace.unique);
  const url = `http://${(await namespace.apply(account(name), service(name))).spec.clusterIP}/`;
  for (const caller of callerNames) await consul.setIntention(caller, name, 'allow');
  await namespace.apply(deployment(name, 1));
  const callers = await Promise.all(callerNames.map((caller) => namespace.startPod(caller)));
  await namespace.untilRolledOut(name);
  for (const caller of callers) await eventually(() => namespace.call(caller, url), PATIENCE);
  const loads = await Promise.all(callers.map((caller) => namespace.startLoad(caller, url)));

  const startConsul = await stopConsul(cluster, consul);
  onTestFinished(() => startConsul());
  await namespace.kubectl('rollout', 'restart', `deployment/${name}`);
  await eventually(async () => {
    expect(await namespace.podsOf(name)).toHaveLength(2);
    for (const caller of callerNames) {
      const log = await namespace.kubectl('logs', caller, '--container=consul-lifecycle');
      expect(log).toContain('no Consul server is usable');
    }
  }, PATIENCE);
  const { metadata } = await leaderPod(cluster);
  await cluster.ok('DELETE', `/api/v1/namespaces/${RELEASE_NAMESPACE}/pods/${metadata.name}`);
  await startConsul();
  const [replacement] = await namespace.untilRolledOut(name);
  for (const { answeredBy } of loads) {
    await eventually(() => expect(answeredBy.at(-1)).toBe(replacement.metadata.name), PATIENCE);
  }
  await Promise.all(loads.map((load) => load.stop()));

  expect(loads.flatMap(({ failures }) => failures)).toEqual([]);
});

test('a rollout that Consul fails in, between registration and readiness, keeps its last old pod', async ({
  namespace,
  consul,
  expect,
  onTestFinished,
}) => {
  const [name, callerName, firstName] = ['server', 'caller', 'first'].map(namespace.unique);
  const url = `http://${(await namespace.apply(account(name), service(name))).spec.clusterIP}/`;
  const readyOnDemand = {
    container: { readinessProbe: { exec: { command: ['test', '-f', '/tmp/ready'] }, periodSeconds: 1 } },
  };
  const makeReady = (starting) => namespace.exec(starting, 'touch', '/tmp/ready');
  const untilPod = (app: string, holds: (found: any) => boolean) =>
    eventually(async () => {
      const found = (await namespace.podsOf(app)).find(holds);
      if (!found) throw new Error(`no pod of ${app} is such that ${holds.toString()}`);
      return found;
    }, PATIENCE);
  const isStarting = (found) => containerStatus(found, 'app')?.state.running && !isTrue(found, 'ContainersReady');
  await consul.setIntention(callerName, name, 'allow');
  await namespace.apply(deployment(name, 1));
  const [caller, [old]] = await Promise.all([namespace.startPod(callerName), namespace.untilRolledOut(name)]);
  await eventually(() => namespace.call(caller, url), PATIENCE);
  const load = await namespace.startLoad(caller, url);

  // Beside the rollout's pod starts a name's first, which replaces nothing and so has its gate early.
  await namespace.apply(deployment(name, 1, readyOnDemand), account(firstName), service(firstName));
  await namespace.apply(pod(firstName, readyOnDemand));
  const [replacement, first] = [await untilPod(name, isStarting), await untilPod(firstName, isStarting)];
  expect([gateOf(replacement), gateOf(first)]).toEqual(['unset', 'early']);
  const firstReady = await namespace.watchPod(firstName, (_, found) => isTrue(found, 'Ready'));

  const thaw = await freezeConsul(cluster);
  onTestFinished(thaw, PATIENCE.timeout);
  // At once, before anybody can have noticed.
  await makeReady(replacement);
  await untilPod(firstName, (found) => gateOf(found) === 'closed');
  await makeReady(first);
  for (const starting of [replacement, first]) await untilEvent(cluster, starting, 'ConsulUpdateFailed');
  expect((await namespace.getPod(old.metadata.name)).metadata.deletionTimestamp).toBeUndefined();

  await thaw();
  expect(gateOf(await firstReady.seen), 'the gate with which it first turned Ready').toBe('open');
  await namespace.untilRolledOut(name);
  await eventually(() => expect(load.answeredBy.at(-1)).toBe(replacement.metadata.name), PATIENCE);
  await load.stop();
  expect(load.failures).toEqual([]);
  await untilEvent(cluster, replacement, 'WaitingForCallers');
});

import { eventually } from '../support/eventually.ts';
import { APP_IMAGE } from './harness/addresses.ts';
import { test } from './harness/fixtures.ts';
import { entriesAs, NO_ENTRIES } from './harness/mesh-consul.ts';
import { exitStatuses, PATIENCE } from './harness/test-namespace.ts';
import { account, job, pod, UPSTREAM_URL } from './harness/workloads.ts';

const shell = (script: string) => ({ command: ['sh', '-c', script] });

test.concurrent('a deleted pod ends cleanly and leaves nothing in Consul', async ({ namespace, consul, expect }) => {
  const name = namespace.unique('web');
  const started = await namespace.startPod(name);
  expect(await consul.entriesOf(started)).toEqual(entriesAs(name));
  const log = await namespace.followLog(started, 'consul-lifecycle');

  expect(exitStatuses(await namespace.deletePod(started))).toEqual([0, 0, 0, 0]);
  expect(await log.whole).not.toContain('could not');
  await consul.untilEntries(started, NO_ENTRIES);
});

test.concurrent('a pod deleted by force leaves nothing in Consul', async ({ namespace, consul, expect }) => {
  const name = namespace.unique('web');
  const started = await namespace.startPod(name);
  expect(await consul.entriesOf(started)).toEqual(entriesAs(name));

  await namespace.deletePod(started, { gracePeriodSeconds: 0 });
  await consul.untilEntries(started, NO_ENTRIES);
});

test.concurrent('a pod deleted during its own init container leaves nothing in Consul', async ({
  namespace,
  consul,
  expect,
}) => {
  const name = namespace.unique('web');
  const initContainers = [
    { name: 'migrate', image: APP_IMAGE, ...shell('trap exit TERM; echo migrating; sleep inf & wait') },
  ];
  const created = await namespace.apply(account(name), pod(name, { spec: { initContainers } }));
  await eventually(
    async () => expect(await namespace.kubectl('logs', name, '--container=migrate')).toContain('migrating'),
    PATIENCE,
  );
  expect(await consul.entriesOf(created)).toEqual(entriesAs(name, 'critical'));

  expect(exitStatuses(await namespace.deletePod(created))).not.toContain(137);
  await consul.untilEntries(created, NO_ENTRIES);
});

test.concurrent('a Job calls an upstream and completes, and its entries go while its pod remains', async ({
  namespace,
  consul,
  expect,
}) => {
  const [server, name] = [namespace.unique('server'), namespace.unique('task')];
  await consul.setIntention(name, server, 'allow');
  await namespace.startPod(server);
  const container = shell(`app get ${UPSTREAM_URL} && until [ -e /tmp/finish ]; do sleep 0.5; done`);
  await namespace.apply(account(name), job(name, { upstream: server, container }));
  const running = await eventually(async () => namespace.untilReady((await namespace.podsOf(name))[0].metadata.name));
  expect(await consul.entriesOf(running)).toEqual(entriesAs(name, 'critical'));

  await namespace.exec(running, 'touch', '/tmp/finish');
  await namespace.kubectl('wait', `job/${name}`, '--for=condition=Complete', '--timeout=3m');
  await consul.untilEntries(running, NO_ENTRIES);
  expect((await namespace.getPod(running.metadata.name)).status.phase).toBe('Succeeded');
  expect(await namespace.kubectl('logs', running.metadata.name, '--container=app')).toBe(`${server}\n`);
});

test.concurrent('an app with no Service makes its first call, and one 10 s after its SIGTERM', async ({
  namespace,
  consul,
  expect,
}) => {
  const [server, name] = [namespace.unique('server'), namespace.unique('client')];
  await consul.setIntention(name, server, 'allow');
  await namespace.startPod(server);
  const container = shell(`
    trap 'sleep 10; echo "last: $(app get ${UPSTREAM_URL} 2>&1)"; exit' TERM
    echo "first: $(app get ${UPSTREAM_URL} 2>&1)"
    sleep inf & wait`);
  await namespace.apply(account(name), pod(name, { upstream: server, container }));
  const client = await namespace.untilReady(name);
  const log = await namespace.followLog(client, 'app');

  await namespace.deletePod(client);
  expect(await log.whole).toBe(`first: ${server}\nlast: ${server}\n`);
  await consul.untilEntries(client, NO_ENTRIES);
});

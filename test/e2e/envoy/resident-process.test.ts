import { eventually } from '../../support/eventually.ts';
import { test } from '../harness/fixtures.ts';
import { NO_ENTRIES } from '../harness/mesh-consul.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { APP_PORT } from '../harness/workloads.ts';

test.override({ namespaceLabels: { 'consul.hashicorp.com/transparent-proxy': 'true' } });

/** A container that ended this often would be in the kubelet's back-off for over a minute. */
const CRASHES = 4;
const PID_FILE = '/consul/connect-inject/run/pid';
const CRASH = `pid=$(cat ${PID_FILE}); kill -KILL $pid; until [ "$(cat ${PID_FILE} || echo $pid)" != $pid ]; do sleep 0.1; done`;

test('crashes of the resident process restart no container, and it takes up all its jobs again', async ({
  namespace,
  consul,
  expect,
}) => {
  const [name, serverName] = ['client', 'server'].map(namespace.unique);
  const livenessProbe = { httpGet: { port: APP_PORT }, periodSeconds: 2, timeoutSeconds: 10, failureThreshold: 10 };
  const client = await namespace.startPod(name, { container: { livenessProbe } });
  const log = await namespace.followLog(client, 'consul-lifecycle');
  for (let crashes = 0; crashes < CRASHES; crashes++) {
    await namespace.kubectl('exec', name, '--container=consul-lifecycle', '--', 'sh', '-c', CRASH);
  }

  // The proxy can hear of this server only through the new process, which also resolves both names.
  await consul.setIntention(name, serverName, 'allow');
  await namespace.startPod(serverName);
  for (const host of [serverName, `${serverName}.virtual.consul`]) {
    expect(await eventually(() => namespace.call(client, `http://${host}/`), PATIENCE)).toBe(serverName);
  }
  const { status } = await namespace.untilReady(name);
  const containers = [...status.initContainerStatuses, ...status.containerStatuses];
  expect(containers.map(({ restartCount }) => restartCount)).toEqual([0, 0, 0, 0]);

  await namespace.deletePod(client);
  const lines = await log.whole;
  expect([lines.match(/starting it again/g)?.length, lines.match(/"logged in"/g)?.length]).toEqual([CRASHES, 1]);
  expect(lines).toContain('logged out');
  await consul.untilEntries(client, NO_ENTRIES);
});

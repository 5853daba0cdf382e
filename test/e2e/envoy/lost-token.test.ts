import { eventually } from '../../support/eventually.ts';
import { cluster, test } from '../harness/fixtures.ts';
import { containerId, containerStatus, PATIENCE } from '../harness/test-namespace.ts';

test.override({ namespaceLabels: { 'consul.hashicorp.com/transparent-proxy': 'true' } });

const PROXY = 'consul-dataplane';

test.concurrent.for([
  ['is running', false],
  ['has been killed, and cannot start without a token', true],
] as const)('a new token reaches a proxy that %s', async ([, isKilled], { namespace, consul, expect, annotate }) => {
  const [name, clientName] = ['server', 'client'].map(namespace.unique);
  await consul.setIntention(clientName, name, 'allow');
  // The liveness probe does not begin during the test, so it is not what restarts the proxy.
  const annotations = { 'consul.hashicorp.com/sidecar-proxy-startup-failure-seconds': '3600' };
  const [server, client] = await Promise.all([
    namespace.startPod(name, { annotations }),
    namespace.startPod(clientName),
  ]);
  const call = () => namespace.call(client, `http://${name}/`);
  await eventually(call, PATIENCE);

  const tokens = await consul.ok('GET', '/v1/acl/tokens');
  const { AccessorID } = tokens.find(({ Description }) => Description.includes(server.metadata.uid));
  await consul.ok('DELETE', `/v1/acl/token/${AccessorID}`);
  if (isKilled) {
    const id = containerId(server, PROXY);
    await cluster.run(['ctr', '--namespace=k8s.io', 'tasks', 'kill', '--signal=KILL', id]);
  }
  const log = () => namespace.kubectl('logs', name, '--container=consul-lifecycle', '--timestamps');
  await eventually(async () => expect(await log()).toMatch(/no longer knows.*starting the proxy/s), PATIENCE);

  const proxy = await eventually(
    async () => {
      const status = containerStatus(await namespace.getPod(name), PROXY);
      expect(status).toMatchObject({ restartCount: 1, ready: true });
      return status;
    },
    { ...PATIENCE, timeout: 60_000 },
  );
  await eventually(call, PATIENCE);
  const loggedInAt = [...(await log()).matchAll(/^(\S+) .*"logged in"/gm)].at(-1)?.[1];
  await annotate(
    `new token at ${loggedInAt}, proxy started at ${proxy.state.running.startedAt}, answer by ${new Date().toISOString()}`,
  );
  expect(containerStatus(await namespace.getPod(name), 'app').restartCount).toBe(0);
});

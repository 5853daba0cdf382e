import { eventually } from '../support/eventually.ts';
import { test } from './harness/fixtures.ts';
import { PATIENCE } from './harness/test-namespace.ts';
import { account, pod } from './harness/workloads.ts';
import { RESTRICTED, restricted } from './node-agent/agent.ts';

test.override({ namespaceLabels: { ...RESTRICTED, 'consul.hashicorp.com/transparent-proxy': 'false' } });

test('an upstream on port 80 works in a restricted namespace', async ({ namespace, consul, expect }) => {
  const [name, clientName] = [namespace.unique('api'), namespace.unique('client')];
  await consul.setIntention(clientName, name, 'allow');
  await namespace.apply(
    account(name),
    account(clientName),
    restricted(pod(name, { annotations: { 'consul.hashicorp.com/connect-service': name } })),
    restricted(pod(clientName, { annotations: { 'consul.hashicorp.com/connect-service-upstreams': `${name}:80` } })),
  );
  const [server, client] = await Promise.all([namespace.untilReady(name), namespace.untilReady(clientName)]);

  // The server has no such upstream, so it shows that this node keeps low ports privileged.
  expect(await namespace.exec(server, 'cat', '/proc/sys/net/ipv4/ip_unprivileged_port_start')).toBe('1024\n');
  expect(await eventually(() => namespace.call(client, 'http://127.0.0.1:80/'), PATIENCE)).toBe(name);
});

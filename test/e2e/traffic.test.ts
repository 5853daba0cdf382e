import { once } from 'node:events';
import { connect } from 'node:tls';
import { eventually } from '../support/eventually.ts';
import { cluster, test } from './harness/fixtures.ts';
import { entriesAs, NO_ENTRIES } from './harness/mesh-consul.ts';
import { restartUnderLoad } from './harness/rollout.ts';
import { PATIENCE } from './harness/test-namespace.ts';
import { dial } from './harness/tunnel.ts';

/** Asks a proxy's public port for a page, over TLS but with no certificate of our own. */
async function callAsStranger(podIp: string) {
  // Under TLS 1.3 a server refuses a client only after the handshake, so we get to see its certificate.
  const socket = connect({ socket: await dial(cluster.folder, `${podIp}:20000`), rejectUnauthorized: false });
  await once(socket, 'secureConnect');
  const identity = socket.getPeerCertificate().subjectaltname;
  socket.write('GET / HTTP/1.0\r\n\r\n');
  const outcome = await once(socket, 'data').then(String, (error) => error.code);
  socket.destroy();
  return { identity, outcome };
}

test.concurrent('a client reaches a server over mutual TLS while an intention allows it', async ({
  namespace,
  consul,
  expect,
}) => {
  const [serverName, clientName] = [namespace.unique('server'), namespace.unique('client')];
  const [server, client] = await Promise.all([
    namespace.startPod(serverName),
    namespace.startPod(clientName, { upstream: serverName }),
  ]);
  const call = () => namespace.call(client);
  const cutOff = /ECONNRESET|socket hang up/;
  expect(await consul.entriesOf(server)).toEqual(entriesAs(serverName));

  await expect(call(), 'with no intention, ACLs deny by default').rejects.toThrow(cutOff);
  await consul.setIntention(clientName, serverName, 'allow');
  expect(await eventually(call, PATIENCE)).toBe(serverName);
  expect(await callAsStranger(server.status.podIP)).toEqual({
    identity: expect.stringMatching(`spiffe://.*/svc/${serverName}`),
    outcome: expect.stringMatching(/CERTIFICATE/),
  });

  await consul.setIntention(clientName, serverName, 'deny');
  await eventually(() => expect(call()).rejects.toThrow(cutOff), PATIENCE);
  await consul.setIntention(clientName, serverName, 'allow');
  expect(await eventually(call, PATIENCE)).toBe(serverName);
});

test.concurrent.for([3, 1])(
  'a rolling restart of %i fails no request',
  async (replicas, { namespace, consul, expect, annotate }) => {
    const { oldPods, failures, answered } = await restartUnderLoad(namespace, consul, { replicas });
    await annotate(`${answered} requests answered`);
    expect(failures).toEqual([]);
    for (const pod of oldPods) await consul.untilEntries(pod, NO_ENTRIES);
  },
);

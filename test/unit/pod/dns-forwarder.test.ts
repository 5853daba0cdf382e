import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { decode, encode, streamDecode, streamEncode } from 'dns-packet';
import { describe, expect, onTestFinished, test } from 'vitest';
import { forwardDns } from '../../../src/pod/dns/forwarder.ts';
import { domainMatcher } from '../../../src/pod/dns/messages.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { freePort } from '../../support/daemon.ts';
import { eventually } from '../../support/eventually.ts';

const host = '127.0.0.1';
const [FROM_CONSUL, FROM_NAMESERVER] = ['240.0.0.1', '192.0.2.1'];

const queryFor = (name: string, id = 7): any => ({ type: 'query', id, questions: [{ type: 'A', name }] });
const outcomeOf = (reply: any) => reply.answers[0]?.data ?? reply.rcode;

function* packetsIn(bytes: Buffer) {
  for (let at = 0; at < bytes.length; at += 2 + bytes.readUInt16BE(at)) yield streamDecode(bytes.subarray(at)) as any;
}

/** Answers with `address`, 200 times for a name that begins with `long`, and never for one that begins with `silent`. */
async function dnsServer(address: string) {
  const port = await freePort();
  const seen: { name: string; port: number }[] = [];
  const replyTo = ({ id, questions }: any, from: number): any => {
    const [{ name }] = questions;
    seen.push({ name, port: from });
    const answers = Array(name.startsWith('long') ? 200 : 1).fill({ type: 'A', name, data: address });
    return name.startsWith('silent') ? undefined : { type: 'response', id, questions, answers };
  };
  const udp = createSocket({ type: 'udp4', recvBufferSize: 1 << 20 }, (query, from) => {
    const reply = replyTo(decode(query), from.port);
    if (reply) udp.send(encode(reply), from.port, from.address);
  });
  const tcp = createServer((socket) =>
    socket
      .on('error', () => {})
      .on('data', (bytes) => {
        for (const query of packetsIn(bytes)) {
          const reply = replyTo(query, socket.remotePort);
          if (reply) socket.write(streamEncode(reply));
        }
      }),
  );
  await Promise.all([once(udp.bind(port, host), 'listening'), once(tcp.listen(port, host), 'listening')]);
  for (const server of [udp, tcp]) onTestFinished(() => void server.close());
  return { host, port, seen };
}

async function forwarder({ hasDataplane = true } = {}) {
  const nameserver = await dnsServer(FROM_NAMESERVER);
  const consul = hasDataplane ? await dnsServer(FROM_CONSUL) : { host, port: await freePort(), seen: [] };
  const listen = { host, port: await freePort() };
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const isForConsul = domainMatcher(['consul', 'Mesh.Example.']);
  await forwardDns({ listen, nameserver, consul, isForConsul }, systemClock, stop.signal);

  async function udp(name: string, id?: number) {
    const socket = createSocket('udp4');
    socket.send(encode(queryFor(name, id)), listen.port, host);
    const [reply] = await once(socket, 'message');
    socket.close();
    return decode(reply) as any;
  }
  const repliesOn = async (socket: Socket) => [...packetsIn(await buffer(socket))];
  const tcp = async (name: string, id?: number) =>
    (await repliesOn(connect(listen).end(streamEncode(queryFor(name, id)))))[0];
  return { udp, tcp, repliesOn, listen, nameserver, consul };
}

describe.each(['udp', 'tcp'] as const)('over %s', (transport) => {
  test("only names in Consul's domains go to Consul", async () => {
    const ask = (await forwarder())[transport];
    const consuls = ['web.virtual.consul', 'WEB.service.CONSUL', 'consul', 'db.mesh.example'];
    const others = ['web.default.svc.cluster.local', 'notconsul', 'consul.example', '1.0.0.240.in-addr.arpa', '.'];
    for (const name of consuls) expect(outcomeOf(await ask(name)), name).toBe(FROM_CONSUL);
    for (const name of others) expect(outcomeOf(await ask(name)), name).toBe(FROM_NAMESERVER);
  });

  test('a long answer comes whole', async () => {
    const ask = (await forwarder())[transport];
    for (const name of ['long.test', 'long.consul']) expect((await ask(name)).answers).toHaveLength(200);
  });

  test('each of 200 clients at once gets its own answer, though they share ids', async () => {
    const ask = (await forwarder())[transport];
    const names = Array.from({ length: 200 }, (_, n) => `host-${n}.${n % 2 ? 'test' : 'consul'}`);
    const replies = await Promise.all(names.map((name, n) => ask(name, n % 50)));
    expect(replies.map(({ id, questions }) => [id, questions[0].name])).toEqual(names.map((name, n) => [n % 50, name]));
  });

  test.each([true, false])('a name that Consul does not answer fails; dataplane running: %s', async (hasDataplane) => {
    const reply = await (await forwarder({ hasDataplane }))[transport]('silent.consul', 41);
    expect(reply).toMatchObject({ id: 41, rcode: 'SERVFAIL', questions: [{ name: 'silent.consul', type: 'A' }] });
  });

  test('other names resolve while more queries wait for Consul than it may have', async () => {
    const { consul, ...clients } = await forwarder();
    const waiting = [];
    for (let round = 0; round < 4; round++) {
      waiting.push(...Array.from({ length: 100 }, (_, id) => clients[transport]('silent.consul', round * 100 + id)));
      expect(outcomeOf(await clients[transport]('web.test'))).toBe(FROM_NAMESERVER);
    }
    expect(new Set((await Promise.all(waiting)).map(outcomeOf))).toEqual(new Set(['SERVFAIL']));
    expect(consul.seen.map(({ name }) => name)).not.toContain('web.test');
  });
});

test('a retry leaves from another port, so that it can reach another replica of the nameserver', async () => {
  const { listen, nameserver } = await forwarder();
  const client = createSocket('udp4');
  onTestFinished(() => void client.close());
  for (const _ of [1, 2]) client.send(encode(queryFor('silent.test')), listen.port, host);
  await eventually(() => expect(new Set(nameserver.seen.map(({ port }) => port)).size).toBe(2));
});

test('queries that share a connection are routed one by one, however they are split', async () => {
  const { listen, repliesOn } = await forwarder();
  const names = ['silent.consul', 'a.test', 'b.consul'];
  const socket = connect({ ...listen, noDelay: true });
  for (const byte of Buffer.concat(names.map((name, id) => streamEncode(queryFor(name, id))))) {
    await new Promise((resolve) => socket.write(Buffer.of(byte), () => setImmediate(resolve)));
  }
  const replies = (await repliesOn(socket.end())).sort((a, b) => a.id - b.id);
  expect(replies.map(outcomeOf)).toEqual(['SERVFAIL', FROM_NAMESERVER, FROM_CONSUL]);
});

test('a message that is too short to be a query does no harm', async () => {
  const { listen, udp, repliesOn } = await forwarder();
  const client = createSocket('udp4');
  await new Promise((resolve) => client.send(Buffer.of(1), listen.port, host, resolve));
  client.close();
  expect(await repliesOn(connect(listen).end(Buffer.of(0, 1, 0)))).toEqual([]);
  expect(outcomeOf(await udp('web.test'))).toBe(FROM_NAMESERVER);
});

// Takes the dataplane's flags and opens its ports, but carries nothing: each listener only says which one it is.
import { createSocket } from 'node:dgram';
import { readFileSync } from 'node:fs';
import { createServer as createHttpServer } from 'node:http';
import { createServer } from 'node:net';

const DNS_HEADER_BYTES = 12;
const [ANSWERED, NO_SUCH_NAME] = [0x8180, 0x8183];
const TYPE_A = 1;
/** For the question's name: type A, class IN, no TTL, and 240.0.0.1. */
const RECORD = Buffer.from([0xc0, DNS_HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 0, 0, 4, 240, 0, 0, 1]);

const valueOf = (flag: string) => process.argv.find((word) => word.startsWith(`${flag}=`)).split('=')[1];
const portFrom = (flag: string) => Number(valueOf(flag));
const say = (port: number, text: string) => createHttpServer((_, response) => response.end(text)).listen(port);

/** The dataplane does not reply while Consul is down. Here that holds for names with this label. */
const isIgnored = (query: Buffer) => query.includes('\x06silent');

/** Like a Consul whose recursor is not the cluster's DNS, it denies that Kubernetes names exist. */
function answer(query: Buffer) {
  const nameEnd = query.indexOf(0, DNS_HEADER_BYTES);
  const isConsuls = query.toString('latin1', 0, nameEnd).endsWith('\x06consul');
  const records = isConsuls && query.readUInt16BE(nameEnd + 1) === TYPE_A ? [RECORD] : [];
  const reply = Buffer.concat([query.subarray(0, nameEnd + 5), ...records]);
  reply.writeUInt16BE(isConsuls ? ANSWERED : NO_SUCH_NAME, 2);
  reply.writeUInt16BE(records.length, 6);
  reply.writeUInt16BE(0, 10);
  return reply;
}

function serveDns(port: number) {
  const udp = createSocket('udp4', (query, from) => {
    if (!isIgnored(query)) udp.send(answer(query), from.port, from.address);
  });
  udp.bind(port, '127.0.0.1');
  createServer((socket) => {
    socket.on('error', () => {});
    socket.once('data', (framed) => {
      if (isIgnored(framed)) return;
      const reply = answer(framed.subarray(2));
      socket.end(Buffer.from([0, reply.length, ...reply]));
    });
  }).listen(port, '127.0.0.1');
}

JSON.parse(readFileSync(valueOf('-config-file'), 'utf8'));
process.on('SIGTERM', () => process.exit(0));
serveDns(portFrom('-consul-dns-bind-port'));
say(20000, 'inbound listener');
say(15001, 'outbound listener');
say(portFrom('-graceful-port'), '');
say(portFrom('-envoy-admin-bind-port'), 'LIVE');
say(portFrom('-envoy-ready-bind-port'), 'LIVE');

// Two network namespaces on one link, with no other route: a pod's, and its neighbour's.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer, isIPv6 } from 'node:net';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';
import { PORTS } from '../../../src/mesh/pods/contract.ts';
import { startDaemon } from '../../support/daemon.ts';

const APP_PORT = 8080;
/** Each end of the link has a network's prefix, followed by its own number. */
export const NETWORKS = { ipv4: '192.0.2.', ipv6: '2001:db8::', linkLocal: 'fe80::' };
export const [POD, NEIGHBOUR] = [2, 1];

const naming = (name: string, port: number, host = '::') =>
  `net.createServer((socket) => socket.on('error', () => {}).end('${name}')).listen(${port}, '${host}')`;

/** A namespace that lasts as long as the test, with these servers in it. */
async function startNamespace(servers: string[]) {
  const script = `Promise.all([${servers.join()}].map((server) => events.once(server, 'listening'))).then(() => console.log('up'))`;
  const holder = startDaemon('unshare', ['--net', 'sh', '-c', 'ip link set lo up && exec node -e "$0"', script]);
  onTestFinished(() => holder.stop());
  await holder.until(() => {
    if (holder.logs() !== 'up\n') throw new Error('its servers are not listening');
  });
  const enter = ['nsenter', '--net', `--target=${holder.child.pid}`];
  const run = async (...command: string[]) =>
    (await promisify(execFile)(enter[0], [...enter.slice(1), ...command])).stdout;
  /** The name of the server that answers at the app's port of this host, or the error's code. */
  const call = (host: string) =>
    run(
      'node',
      '-e',
      `net.connect(${APP_PORT}, process.argv[1]).on('error', ({ code }) => process.stdout.write(code)).pipe(process.stdout)`,
      host.startsWith(NETWORKS.linkLocal) ? `${host}%eth0` : host,
    );
  return { pid: holder.child.pid, enter, run, call };
}

/** Carries a port of this process's loopback into a namespace, by a socket file. Gives the server for that side. */
async function relayOf(port: number, socketFile: string) {
  const relay = createServer((socket) => {
    const onward = connect(port, '127.0.0.1').on('error', () => socket.destroy());
    socket.on('error', () => onward.destroy());
    socket.pipe(onward).pipe(socket);
  });
  await once(relay.listen(socketFile), 'listening');
  onTestFinished(() => void relay.close());
  const carry = `stream.pipeline(socket, net.connect(${JSON.stringify(socketFile)}), socket, () => {})`;
  return `net.createServer((socket) => ${carry}).listen(${port}, '127.0.0.1')`;
}

interface Layout {
  networks: string[];
  /** Where the stand-in for the proxy takes outbound connections. */
  loopback: string;
  consulPort: number;
  folder: string;
}

export async function linkedNamespaces({ networks, loopback, consulPort, folder }: Layout) {
  const toConsul = await relayOf(consulPort, `${folder}/consul.sock`);
  const [pod, neighbour] = await Promise.all([
    startNamespace([
      naming('app', APP_PORT),
      naming('inbound listener', PORTS.inbound),
      naming('outbound listener', PORTS.outbound, loopback),
      toConsul,
    ]),
    startNamespace([naming('neighbour', APP_PORT)]),
  ]);
  await pod.run('ip', 'link', 'add', 'eth0', 'type', 'veth', 'peer', 'name', 'eth0', 'netns', `${neighbour.pid}`);
  for (const [end, number] of [
    [pod, POD],
    [neighbour, NEIGHBOUR],
  ] as const) {
    await end.run('ip', 'link', 'set', 'eth0', 'addrgenmode', 'none');
    for (const address of networks.map((network) => network + number)) {
      const prefix = isIPv6(address) ? [`${address}/64`, 'nodad'] : [`${address}/24`];
      await end.run('ip', 'address', 'add', ...prefix, 'dev', 'eth0');
    }
    await end.run('ip', 'link', 'set', 'eth0', 'up');
  }
  return { pod, neighbour };
}

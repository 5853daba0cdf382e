import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import tls from 'node:tls';

// A socket file is the one way into the cluster's network: an HTTP proxy listens on it there.
const socketIn = (folder: string) => join(folder, 'tunnel.sock');

export async function serveTunnel(folder: string) {
  const proxy = http.createServer().on('connect', (request, caller) => {
    const { hostname, port } = new URL(`tcp://${request.url}`);
    const target = connect(Number(port), hostname);
    caller.on('error', () => target.destroy());
    target.once('error', (error) => caller.end(`HTTP/1.1 502 ${error.message}\r\n\r\n`));
    target.once('connect', () => {
      target.removeAllListeners('error');
      caller.write('HTTP/1.1 200 Connected\r\n\r\n');
      pipeline(caller, target, caller, () => {});
    });
  });
  await once(proxy.listen(socketIn(folder)), 'listening');
}

/** A TCP connection from the node to `ip:port`. */
export async function dial(folder: string, address: string): Promise<Socket> {
  const request = http.request({ socketPath: socketIn(folder), method: 'CONNECT', path: address, agent: false }).end();
  const [response, socket] = await once(request, 'connect');
  if (response.statusCode === 200) return socket;
  socket.destroy();
  throw new Error(response.statusMessage);
}

/** An agent that reaches the cluster's IP addresses: for HTTPS if given TLS options, otherwise for HTTP. */
export function tunnelAgent(folder: string, secure?: tls.ConnectionOptions) {
  const agent = new (secure ? https : http).Agent({ keepAlive: true, timeout: 5000 });
  agent.createConnection = ({ host, port }, done) => {
    dial(folder, `${host}:${port}`).then(
      (socket) => done(null, secure ? tls.connect({ ...secure, host, socket }) : socket),
      (error) => done(error, undefined),
    );
    return undefined;
  };
  return agent;
}

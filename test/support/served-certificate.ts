import { once } from 'node:events';
import { type ConnectionOptions, connect } from 'node:tls';

/** The certificate, in PEM, that a new connection to `url` gets. With `ca` it must also verify. */
export async function servedCertificate(url: string, options: ConnectionOptions = {}) {
  const { hostname, port } = new URL(url);
  const socket = connect({ host: hostname, port: Number(port), rejectUnauthorized: 'ca' in options, ...options });
  try {
    await once(socket, 'secureConnect');
    return socket.getPeerX509Certificate().toString();
  } finally {
    socket.destroy();
  }
}

/** The value of a metric that has no labels. */
export async function scrapeValue(opsUrl: string, name: string) {
  const text = await (await fetch(new URL('/metrics', opsUrl))).text();
  return Number(text.match(new RegExp(`^${name} (.+)$`, 'm'))?.[1]);
}

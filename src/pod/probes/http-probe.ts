import { type IncomingMessage, request } from 'node:http';
import type { Socket } from 'node:net';
import { hostAndPort } from '../../consul/servers.ts';
import type { RelayedProbe } from '../../mesh/pods/contract.ts';
import { connectToApp, type Probing } from './probing.ts';

type HttpProbe = Extract<RelayedProbe, { kind: 'http' | 'https' }>;

/** One request of a probe, which makes another for each redirect. */
interface Target {
  url: URL;
  /** With the query. A probe's own path is sent as it is written, which `url` would tidy. */
  path: string;
  host: string;
}

/** These limits are the kubelet's. */
const MAX_REQUESTS = 10;
const MAX_BODY_BYTES = 10 * 1024;
const MAX_HEADER_BYTES = 10 << 20;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/** Drops the fragment, and escapes what may not stand in a request line. */
function requestPath(path: string): string {
  const escaped = path.replace(/#.*/, '').replace(/[^!-~]+|["<>]/g, encodeURIComponent);
  return escaped.startsWith('/') ? escaped : `/${escaped}`;
}

/** Names and values in turn, so that a name may come twice. */
function headersOf({ headers = [] }: HttpProbe, host: string, { userAgent }: Probing): string[] {
  const defaults = { 'User-Agent': userAgent, Accept: '*/*', Connection: 'close' };
  const isGiven = (wanted: string): boolean => headers.some(({ name }) => name.toLowerCase() === wanted.toLowerCase());
  // An empty value is how a probe leaves out a default.
  const sent = headers.filter(({ name, value }) => !(value ? /^host$/i : /^(host|user-agent|accept)$/i).test(name));
  return [
    ['Host', host],
    ...Object.entries(defaults).filter(([name]) => !isGiven(name)),
    // Node writes headers as Latin-1, and the kubelet as UTF-8.
    ...sent.map(({ name, value }) => [name, Buffer.from(value).toString('latin1')]),
  ].flat();
}

/** The kubelet checks no certificate. */
async function secured(socket: Socket): Promise<Socket> {
  const { connect } = await import('node:tls');
  return connect({ socket, rejectUnauthorized: false }).on('error', () => {});
}

function answerTo(socket: Socket, path: string, headers: string[]): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    // The kubelet accepts answers that Node's strict parser does not, such as lines that end in a bare line feed.
    const parsing = { maxHeaderSize: MAX_HEADER_BYTES, insecureHTTPParser: true };
    request({ createConnection: () => socket, path, headers, ...parsing })
      .on('response', resolve)
      .on('upgrade', resolve)
      .on('error', reject)
      .end();
  });
}

/** An answer that breaks off within the part that the kubelet reads fails the probe. */
async function readBody(response: IncomingMessage): Promise<void> {
  let bytes = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes >= MAX_BODY_BYTES) return;
  }
}

/** Where a redirect leads. The kubelet does not follow one to another host, and counts it as success. */
function redirectOf({ statusCode = 0, headers: { location } }: IncomingMessage, from: Target): Target | undefined {
  if (!REDIRECTS.has(statusCode) || !location) return undefined;
  const url = new URL(location, from.url);
  if (url.hostname !== from.url.hostname) return undefined;
  if (!/^https?:$/.test(url.protocol)) throw new Error('a redirect to a URL that is not HTTP');
  return { url, path: url.pathname + url.search, host: URL.canParse(location) ? url.host : from.host };
}

/** Throws if the probe fails. Gives the next request if the app redirects it. */
async function get(probing: Probing, probe: HttpProbe, target: Target): Promise<Target | undefined> {
  const isTls = target.url.protocol === 'https:';
  const plain = await connectToApp(probing, Number(target.url.port || (isTls ? 443 : 80)));
  const socket = isTls ? await secured(plain) : plain;
  try {
    const response = await answerTo(socket, target.path, headersOf(probe, target.host, probing));
    const { statusCode = 0 } = response;
    if (statusCode < 200 || statusCode >= 400) throw new Error(`status ${statusCode}`);
    const next = redirectOf(response, target);
    if (!next) await readBody(response);
    return next;
  } finally {
    socket.destroy();
  }
}

/** Throws unless the kubelet would pass the probe. */
export async function probeHttp(probing: Probing, probe: HttpProbe): Promise<void> {
  const authority = hostAndPort(probing.podIp, probe.port);
  const path = requestPath(probe.path);
  const host = probe.headers?.find(({ name }) => name.toLowerCase() === 'host')?.value || authority;
  let target: Target | undefined = { url: new URL(`${probe.kind}://${authority}${path}`), path, host };
  for (let requests = 0; target; requests++) {
    if (requests === MAX_REQUESTS) throw new Error('too many redirects');
    target = await get(probing, probe, target);
  }
}

import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { connect as connectHttp2, type IncomingHttpStatusHeader } from 'node:http2';
import type { Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect as connectTls } from 'node:tls';
import { withDeadline } from '../../../kube/deadline.ts';
import { execInPod, forwardPort, PortClosed } from '../../../kube/pod-streams.ts';
import { RELAY_SERVER_NAME, RELAY_STATUS_PATH } from '../../../mesh/pods/consul-relay.ts';
import { LIFECYCLE_CONTAINER, PORTS } from '../../../mesh/pods/contract.ts';
import { parseSocketTable, type Listener } from './socket-table.ts';
import type { Sources } from '../sources.ts';
import type { TracedPod } from './traced-pod.ts';

/** All that a trace sends into a pod is in this file, and docs/tasks/troubleshooting.md lists it. */

const ADMIN_TIMEOUT_MS = 15_000;
/** How long an app has to answer. */
const ANSWER_MS = 5000;
/** The runtime dials as soon as the port-forward is open, and on loopback a refusal comes at once. */
const REFUSAL_MS = 1000;

/** Asks about the server as a whole, and so names none of the app's resources. */
const HTTP_GREETING = 'OPTIONS * HTTP/1.1\r\nHost: localhost\r\nUser-Agent: consul-injector-trace\r\n\r\n';
const HTTP_ANSWER = 'HTTP/1.';
/** Go, nginx and Apache refuse plain HTTP on a TLS port in plain HTTP, with these words. */
const WANTS_TLS = /HTTP request (to an HTTPS server|was sent to HTTPS port)|plain HTTP to an SSL-enabled/;
const SETTINGS_FRAME = 4;
/** The preface of a connection and empty settings, with no request. */
const HTTP2_GREETING = Buffer.concat([
  Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'),
  Buffer.of(0, 0, 0, SETTINGS_FRAME, 0, 0, 0, 0, 0),
]);

const DNS_TYPE = { A: 1, AAAA: 28 };
/** Over TCP, the two bytes that count an answer's records end at this offset. */
const DNS_COUNT_END = 10;

function existing<Pod extends Pick<TracedPod, 'namespace' | 'name' | 'isHypothetical'>>(pod: Pod): Pod {
  if (pod.isHypothetical) throw new Error('only a running proxy can tell, and the caller has no pod');
  return pod;
}

interface Exchange {
  port: number;
  message?: string | Buffer;
  waitMs: number;
  /** How much of the answer is needed. */
  minBytes: number;
}

/** Sends `message`, and gives the first bytes that come back. Throws `PortClosed` if nothing listens. */
async function exchange(
  { kube, signal }: Sources,
  pod: TracedPod,
  { port, message, waitMs, minBytes }: Exchange,
): Promise<Buffer | 'closed' | 'silent'> {
  const stream = await forwardPort(kube, existing(pod), port, signal);
  let timer: NodeJS.Timeout | undefined;
  try {
    if (stream.errored) throw stream.errored;
    return await new Promise((resolve, reject) => {
      timer = setTimeout(resolve, waitMs, 'silent');
      let answer = Buffer.alloc(0);
      stream.on('data', (chunk: Buffer) => {
        answer = Buffer.concat([answer, chunk]);
        if (answer.length >= minBytes) resolve(answer);
      });
      stream.on('error', reject);
      stream.on('end', () => resolve('closed'));
      if (message) stream.write(message);
    });
  } finally {
    clearTimeout(timer);
    stream.destroy();
  }
}

/** Opens a connection and sends nothing. */
export async function acceptsOnLoopback(sources: Sources, pod: TracedPod, port: number): Promise<boolean> {
  try {
    await exchange(sources, pod, { port, waitMs: REFUSAL_MS, minBytes: 1 });
    return true;
  } catch (error) {
    if (error instanceof PortClosed) return false;
    throw error;
  }
}

export function isAnswerIn(protocol: string, answer: Buffer): boolean {
  if (protocol !== 'http') return answer[3] === SETTINGS_FRAME;
  const said = answer.toString('latin1');
  return said.startsWith(HTTP_ANSWER) && !WANTS_TLS.test(said);
}

/** Whether the app answers in one of Consul's HTTP protocols. Undefined if it stays silent. */
export async function speaks(
  sources: Sources,
  pod: TracedPod,
  port: number,
  protocol: string,
): Promise<boolean | undefined> {
  const message = protocol === 'http' ? HTTP_GREETING : HTTP2_GREETING;
  const answer = await exchange(sources, pod, { port, message, waitMs: ANSWER_MS, minBytes: HTTP_ANSWER.length });
  if (typeof answer === 'string') return answer === 'closed' ? false : undefined;
  return isAnswerIn(protocol, answer);
}

/** What listens in the pod. All its containers share one table of sockets, so ours reads it, and the app sees nothing. */
export async function readListeners({ kube, signal }: Sources, pod: TracedPod): Promise<Listener[]> {
  const place = { namespace: pod.namespace, name: pod.name, container: LIFECYCLE_CONTAINER };
  // With IPv6 off the second file is missing, so the exit status says nothing.
  const stdout = await execInPod(kube, place, ['cat', '/proc/net/tcp', '/proc/net/tcp6'], signal);
  if (!stdout.includes('local_address')) throw new Error(`cannot read the sockets of pod ${pod.name}`);
  return parseSocketTable(stdout);
}

/** A GET from the admin port of the pod's Envoy. `index` is the position of the proxy's name in the pod. */
export async function askEnvoy(
  { kube, signal }: Pick<Sources, 'kube' | 'signal'>,
  pod: Pick<TracedPod, 'namespace' | 'name'>,
  index: number,
  path: string,
): Promise<string> {
  const stream = await forwardPort(kube, existing(pod), PORTS.envoyAdmin + index, signal);
  try {
    if (stream.errored) throw stream.errored;
    return await withDeadline(ADMIN_TIMEOUT_MS, signal, async (limit) => {
      const request = get({ host: 'localhost', path, signal: limit, createConnection: () => stream as Socket });
      const [response] = (await once(request, 'response')) as [IncomingMessage];
      if (response.statusCode !== 200) throw new Error(`Envoy answered ${path} with ${response.statusCode}`);
      return text(response);
    });
  } finally {
    stream.destroy();
  }
}

/** Whether the pod's relay to Consul has, for each proxy, a server that hears from a leader. */
export async function relayHasServer({ kube, signal }: Sources, pod: TracedPod, port: number): Promise<boolean> {
  const socket = await forwardPort(kube, existing(pod), port, signal);
  if (socket.errored) throw socket.errored;
  // The pod made its own certificate. The port-forward vouches for the pod, and the request holds no secret.
  const createConnection = (): Socket => connectTls({ socket, rejectUnauthorized: false, ALPNProtocols: ['h2'] });
  const session = connectHttp2(`https://${RELAY_SERVER_NAME}`, { createConnection });
  // Errors reach the caller through `once`, and any that come after it are of no interest.
  session.on('error', () => {});
  try {
    const request = session.request({ ':path': RELAY_STATUS_PATH }).on('error', () => {});
    const answered = withDeadline(ADMIN_TIMEOUT_MS, signal, (limit) => once(request, 'response', { signal: limit }));
    const [headers] = (await answered) as [IncomingHttpStatusHeader];
    return headers[':status'] === 200;
  } finally {
    session.destroy();
    socket.destroy();
  }
}

/** Whether the dataplane's DNS has an address for the name. */
export async function dataplaneResolves(sources: Sources, pod: TracedPod, host: string): Promise<boolean> {
  const labels = host.split('.').map((label) => Buffer.concat([Buffer.of(label.length), Buffer.from(label)]));
  // The query has the id 1, asks for recursion, and holds one question.
  const header = Buffer.of(0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0);
  const type = pod.mesh?.record.dualStack ? DNS_TYPE.AAAA : DNS_TYPE.A;
  const query = Buffer.concat([header, ...labels, Buffer.of(0, 0, type, 0, 1)]);
  const message = Buffer.concat([Buffer.of(query.length >> 8, query.length), query]);
  const answer = await exchange(sources, pod, { port: PORTS.dns, message, waitMs: ANSWER_MS, minBytes: DNS_COUNT_END });
  if (typeof answer === 'string') throw new Error("the dataplane's DNS gave no answer");
  return answer.readUInt16BE(DNS_COUNT_END - 2) > 0;
}

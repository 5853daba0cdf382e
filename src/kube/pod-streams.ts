import { addAbortSignal, Duplex } from 'node:stream';
import type { WebSocket } from 'undici';
import { messageOf } from '../runtime/errors.ts';
import { hasStatus, type KubeClient } from './client.ts';
import { unlessAborted, withDeadline } from './deadline.ts';
import { type ObjectName, PODS, pathOf } from './resources.ts';

/** In this protocol the first byte of each message is the number of its channel. */
const PROTOCOL = 'v4.channel.k8s.io';
const FORWARD_CHANNEL = { data: 0, error: 1 };
const STDOUT_CHANNEL = 1;
/** Each channel of a port-forward begins with the port's number. */
const PORT_PREFIX_BYTES = 2;
const TIMEOUT_MS = 15_000;

/** The port-forward itself worked, and nothing in the pod listens on the port. */
export class PortClosed extends Error {}

type OnMessage = (channel: number, payload: Buffer) => void;

interface Listeners {
  onMessage: OnMessage;
  onClose(): void;
}

/** Resolves at the first message, which the container runtime sends once it has taken the request. Undefined if refused. */
async function shakeHands(
  kube: KubeClient,
  path: string,
  listeners: Listeners,
  signal: AbortSignal,
): Promise<WebSocket | undefined> {
  const socket = await kube.webSocket(path, PROTOCOL, signal);
  socket.binaryType = 'arraybuffer';
  const answered = new Promise<WebSocket | undefined>((resolve) => {
    let isTaken = false;
    socket.addEventListener('message', ({ data }) => {
      isTaken = true;
      resolve(socket);
      const message = Buffer.from(data as ArrayBuffer);
      listeners.onMessage(message[0] ?? -1, message.subarray(1));
    });
    socket.addEventListener('close', () => (isTaken ? listeners.onClose() : resolve(undefined)));
  });
  try {
    return await withDeadline(TIMEOUT_MS, signal, (limit) => unlessAborted(answered, limit));
  } catch (error) {
    socket.close();
    throw error;
  }
}

/**
 * A WebSocket hides the answer to its handshake. A plain request gets the same refusal, with the missing right in it.
 * That request also outwaits a 429 and renews stale credentials, after which a second handshake may succeed.
 */
async function openChannels(
  kube: KubeClient,
  path: string,
  listeners: Listeners,
  signal: AbortSignal,
): Promise<WebSocket> {
  const first = await shakeHands(kube, path, listeners, signal);
  if (first) return first;
  await kube.call({ method: 'GET', path }, signal).catch((error: unknown) => {
    if (!(hasStatus(error, 400) && /upgrade/i.test(messageOf(error)))) throw error;
  });
  const second = await shakeHands(kube, path, listeners, signal);
  if (second) return second;
  throw new Error(`the API server, or a proxy before it, opened no WebSocket for ${path}`);
}

/**
 * A connection to a port of the pod's loopback address, as `kubectl port-forward` makes. The runtime reports no
 * success: if nothing listens, the stream fails with `PortClosed` just after it has opened.
 */
export async function forwardPort(
  kube: KubeClient,
  { namespace, name }: ObjectName,
  port: number,
  signal: AbortSignal,
): Promise<Duplex> {
  let socket: WebSocket | undefined;
  const stream = new Duplex({
    read() {},
    write(chunk: Buffer, _, done) {
      socket?.send(Buffer.concat([Buffer.of(FORWARD_CHANNEL.data), chunk]));
      done();
    },
    destroy(error, done) {
      socket?.close();
      done(error);
    },
  });
  // The failure may come before the caller has the stream, and then stays in `stream.errored`.
  stream.on('error', () => {});
  const begun = new Set<number>();
  const onMessage: OnMessage = (channel, message) => {
    const payload = begun.has(channel) ? message : message.subarray(PORT_PREFIX_BYTES);
    begun.add(channel);
    if (payload.length === 0) return;
    if (channel === FORWARD_CHANNEL.data) return void stream.push(payload);
    const cause = payload.toString();
    if (/connection refused/i.test(cause)) {
      stream.destroy(new PortClosed(`nothing listens on port ${port} of pod ${namespace}/${name}`));
    } else if (/connection reset|broken pipe/i.test(cause)) socket?.close();
    else stream.destroy(new Error(cause));
  };
  const path = `${pathOf(PODS, { namespace, name, subresource: 'portforward' })}?ports=${port}`;
  socket = await openChannels(kube, path, { onMessage, onClose: () => stream.push(null) }, signal);
  if (stream.destroyed) socket.close();
  return addAbortSignal(signal, stream);
}

/** Runs a command in a container, with no shell and no input, and gives its output, whatever its exit status. */
export async function execInPod(
  kube: KubeClient,
  { namespace, name, container }: ObjectName & { container: string },
  command: string[],
  signal: AbortSignal,
): Promise<string> {
  const query = new URLSearchParams({ container, stdout: 'true' });
  for (const word of command) query.append('command', word);
  const path = `${pathOf(PODS, { namespace, name, subresource: 'exec' })}?${query.toString()}`;
  const output: Buffer[] = [];
  let onClose = (): void => {};
  const closed = new Promise<void>((resolve) => (onClose = resolve));
  const onMessage: OnMessage = (channel, payload) => {
    if (channel === STDOUT_CHANNEL) output.push(payload);
  };
  const socket = await openChannels(kube, path, { onMessage, onClose }, signal);
  await withDeadline(TIMEOUT_MS, signal, (limit) => unlessAborted(closed, limit)).finally(() => socket.close());
  return Buffer.concat(output).toString();
}

import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import { podWith, reviewOf } from './injection.ts';
import { startWebhook } from './standalone.ts';

/** The heap, in MiB, that docs/concepts/security.md gives for the webhook. */
const WEBHOOK_HEAP = 192;

export const startCappedWebhook = (args: string[] = []) =>
  startWebhook(args, { NODE_OPTIONS: `--max-old-space-size=${WEBHOOK_HEAP}` });
export type Webhook = Awaited<ReturnType<typeof startWebhook>>;

const times = <T>(count: number, make: (n: number) => T) => Array.from({ length: count }, (_, n) => make(n));
const review = (...args: Parameters<typeof podWith>) => JSON.stringify(reviewOf(podWith(...args)));
const nested = (levels: number) => '['.repeat(levels) + ']'.repeat(levels);
/** A review with this JSON in a field of the pod's spec, which is at the fourth level. */
const holding = (json: string) => review({}, { extra: '@' }).replace('"@"', json);
const containers = (count: number) => ({ containers: times(count, (n) => ({ name: `app-${n}`, image: 'web:1' })) });
const upstreams = (count: number) => ({
  'connect-service-upstreams': times(count, (n) => `db-${n}:${1000 + n}`).join(),
});
const services = (count: number) => ({
  'connect-service': times(count, (n) => `web-${n}`).join(),
  'connect-service-port': times(count, (n) => 8000 + n).join(),
  'transparent-proxy': 'false',
});

/** Lists in lists take the most memory for their text: two bytes become some sixty. */
export const denseReview = (values: number) => holding(`[${times(values / 100, () => nested(99)).join()}]`);

export interface ReviewLimit {
  what: string;
  most: number;
  /** A review that has this much of it. */
  reviewWith: (amount: number) => string;
  /** For one more, as `outcomeOf` gives it. */
  refusal: RegExp;
}

/** The limits in docs/concepts/security.md on what one review holds. */
export const REVIEW_LIMITS: ReviewLimit[] = [
  {
    what: 'bytes',
    most: 7 << 20,
    reviewWith: (bytes) => holding(`"${'x'.repeat(bytes - holding('""').length)}"`),
    refusal: /^413 the body is larger than 7 MiB/,
  },
  {
    what: 'thousands of values',
    most: 499,
    reviewWith: (thousands) => denseReview(thousands * 1000),
    refusal: /^413 the body holds more than 500000 values/,
  },
  {
    what: 'levels',
    most: 200,
    reviewWith: (levels) => holding(nested(levels - 4)),
    refusal: /^400 the body is nested deeper than 200 levels/,
  },
  {
    what: 'characters in an annotation',
    most: 256 << 10,
    reviewWith: (length) => review({ 'service-tags': 'x'.repeat(length) }),
    refusal: /^denied .*service-tags: is longer than 262144 characters/,
  },
  {
    what: 'levels in an annotation',
    most: 64,
    reviewWith: (levels) => review({ 'consul-sidecar-user-volume': `[{"name":"a","b":${nested(levels - 2)}}]` }),
    refusal: /^denied .*user-volume: is nested deeper than 64 levels/,
  },
  {
    what: 'upstreams',
    most: 500,
    reviewWith: (count) => review(upstreams(count)),
    refusal: /^denied .*lists 501 upstreams; the most is 500/,
  },
  {
    what: 'containers with 500 upstreams',
    most: 40,
    reviewWith: (count) => review(upstreams(500), containers(count)),
    refusal: /^denied .*their variables in 41 containers would make the pod too large/,
  },
  {
    what: 'containers',
    most: 1000,
    reviewWith: (count) => review({}, containers(count)),
    refusal: /^denied .*the pod has 1001 containers; the most is 1000/,
  },
  {
    what: 'items in an annotation',
    most: 1000,
    reviewWith: (count) => review({ 'transparent-proxy-exclude-outbound-ports': times(count, (n) => n + 1).join() }),
    refusal: /^denied .*lists 1001 items; the most is 1000/,
  },
  {
    what: 'services',
    most: 50,
    reviewWith: (count) => review(services(count)),
    refusal: /^denied .*lists 51 names; the most is 50/,
  },
  {
    what: 'meta keys',
    most: 56,
    reviewWith: (count) => review(Object.fromEntries(times(count, (n) => [`service-meta-k${n}`, 'x'.repeat(512)]))),
    refusal: /^denied .*keep to 56 keys/,
  },
  {
    what: 'thousands of problems',
    most: 0,
    reviewWith: (thousands) => review({}, { volumes: times(thousands * 1000, () => 1) }),
    refusal: /^denied Pod\/web-1: spec.volumes\[0\] .*\nand \d+ more$/s,
  },
];

/** "injected", "denied" and why, or the HTTP status and why. */
export function outcomeOf({ status, body }: { status: number; body: any }): string {
  if (status !== 200) return `${status} ${body.message}`;
  if (!body.response.allowed) return `denied ${body.response.status.message}`;
  return body.response.patch ? 'injected' : 'unchanged';
}

const addressOf = ({ url, ca }: Webhook) => ({ host: '127.0.0.1', port: Number(new URL(url).port), ca });
const headOf = (length: number) =>
  `POST /mutate HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\ncontent-length: ${length}\r\n\r\n`;

/** What the server says before it hangs up on a client that sends `opening`, and then a byte now and then. */
function trickle(socket: net.Socket, opening?: string): Promise<string> {
  let answer = '';
  if (opening) socket.write(opening);
  const timer = setInterval(() => opening && socket.write('x'), 1700);
  socket.on('data', (text) => (answer += text)).on('error', () => {});
  return new Promise((resolve) => socket.on('close', () => resolve(answer))).finally(() =>
    clearInterval(timer),
  ) as Promise<string>;
}

export const SLOW_CLIENTS = [
  { what: 'no handshake', call: (webhook: Webhook) => trickle(net.connect(addressOf(webhook))), answer: /^$/ },
  ...[
    ['no request', undefined],
    ['headers that never end', 'POST /mutate HTTP/1.1\r\nhost: '],
    ['a body that trickles', headOf(1000)],
  ].map(([what, opening]) => ({
    what,
    call: (webhook: Webhook) => trickle(tls.connect(addressOf(webhook)), opening),
    answer: /^HTTP\/1.1 408 /,
  })),
];

const closing = (sockets: net.Socket[]) => () => {
  for (const socket of sockets) socket.destroy();
};

/** Each uses up a limit that callers share, and gives the way to free it. */
export const crowd = {
  uploads: async (webhook: Webhook) => {
    const sockets = times(6, () => tls.connect(addressOf(webhook)).on('error', () => {}));
    const allButOneByte = headOf(7 << 20) + ' '.repeat((7 << 20) - 1);
    await Promise.all(sockets.map((socket) => new Promise((resolve) => socket.write(allButOneByte, resolve))));
    return closing(sockets);
  },
  connections: async (webhook: Webhook) => {
    const sockets: net.Socket[] = [];
    // In batches that the listener's backlog holds.
    while (sockets.length < 2048) {
      const batch = times(64, () => net.connect(addressOf(webhook)).on('error', () => {}));
      await Promise.all(batch.map((socket) => once(socket, 'connect')));
      sockets.push(...batch);
    }
    return closing(sockets);
  },
};

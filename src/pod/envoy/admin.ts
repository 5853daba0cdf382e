import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';

/** Requests under way in the listeners that Consul configures, and bytes that HTTP/2's flow control holds back. */
const WORK_GAUGES = String.raw`^http\.(public_listener|upstream)\b.*downstream_rq_active$|http2\.pending_send_bytes$`;

export async function send(method: string, url: URL, signal: AbortSignal): Promise<{ status?: number; body: string }> {
  const [response] = (await once(request(url, { method, agent: false, signal }).end(), 'response')) as [
    IncomingMessage,
  ];
  return { status: response.statusCode, body: await text(response) };
}

/** Gives the call's result, or undefined if nothing listens on its port. */
async function unlessRefused<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ECONNREFUSED') return undefined;
    throw error;
  }
}

/** Posts to a URL that ends the proxy. Returns false if nothing listens there. */
export async function postShutdown(url: URL, signal: AbortSignal): Promise<boolean> {
  const answer = await unlessRefused(send('POST', url, signal));
  if (answer && answer.status !== 200) throw new Error(`the proxy answered ${answer.status} to ${url.href}`);
  return answer !== undefined;
}

/** Ends Envoy at once, and the dataplane with it. The dataplane's own shutdown path would wait out its grace period. */
export function quitEnvoy(adminUrl: string, signal: AbortSignal): Promise<boolean> {
  return postShutdown(new URL('/quitquitquit', adminUrl), signal);
}

/** Whether Envoy has received its configuration and accepts connections. */
export async function hasEnvoyStarted(adminUrl: string, signal: AbortSignal): Promise<boolean> {
  const answer = await unlessRefused(send('GET', new URL('/ready', adminUrl), signal));
  return answer !== undefined && !answer.body.includes('INITIALIZING');
}

export async function isEnvoyReady(adminUrl: string, signal: AbortSignal): Promise<boolean> {
  return (await send('GET', new URL('/ready', adminUrl), signal)).status === 200;
}

export async function hasActiveRequests(adminUrl: string, signal: AbortSignal): Promise<boolean> {
  const url = new URL(`/stats?usedonly&filter=${encodeURIComponent(WORK_GAUGES)}`, adminUrl);
  return /: [1-9]\d*$/m.test((await send('GET', url, signal)).body);
}

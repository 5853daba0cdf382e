import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import type { Consul } from './consul.ts';
import { rawRequest } from './raw-request.ts';

export interface FrontCall {
  path: string;
  token: string | undefined;
}

type Fault = { status: number; text: string } | 'silence' | 'reset' | undefined;

/** Stands before a real Consul, notes each call, and makes the faults that Consul will not make on demand. */
export async function startConsulFront(consul: Consul) {
  const server = createServer(async (request, response) => {
    const token = request.headers['x-consul-token'] as string | undefined;
    const call = { path: (request.url ?? '').replace(/\?.*/, ''), token };
    front.calls.push(call);
    try {
      const body = await buffer(request);
      const fault = await front.fault(call);
      if (fault === 'silence') return;
      if (fault === 'reset') return void response.destroy();
      if (fault) return void response.writeHead(fault.status).end(fault.text);
      const headers = token ? { 'x-consul-token': token } : {};
      const answer = await rawRequest(request.method ?? '', consul.url + request.url, {
        body,
        headers,
        ca: consul.caPem,
      });
      response.writeHead(answer.status, { 'x-consul-index': answer.headers['x-consul-index'] ?? 0 });
      response.end(answer.status === 200 ? JSON.stringify(answer.body) : String(answer.body));
    } catch {
      response.destroy();
    }
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const front = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    calls: [] as FrontCall[],
    callsTo: (part: string) => front.calls.filter(({ path }) => path.includes(part)),
    fault: (() => undefined) as (call: FrontCall) => Fault | Promise<Fault>,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  };
  return front;
}

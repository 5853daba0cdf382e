import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';

async function listen(server: Server) {
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return (server.address() as AddressInfo).port;
}

/**
 * - `refuse`: new connections are reset at once.
 * - `stall`: bytes wait, and flow again afterwards.
 * - `black-hole`: bytes vanish, and a connection that has lost any stays dead and open for ever.
 * - `lose-replies`: requests arrive, and answers vanish in the same way.
 */
export type LinkState = 'open' | 'refuse' | 'stall' | 'black-hole' | 'lose-replies';

/** A faulty network link to a server on loopback. TLS passes through it. */
export async function startTcpProxy(targetUrl: string) {
  const target = new URL(targetUrl);
  const sockets = new Set<Socket>();
  let state: LinkState = 'open';
  const relay = (from: Socket, to: Socket, losingStates: LinkState[]) => {
    let isDead = false;
    const isLosing = () => (isDead ||= losingStates.includes(state));
    sockets.add(from);
    from.on('data', (chunk) => isLosing() || to.write(chunk));
    from.on('error', () => {});
    from.on('close', () => {
      sockets.delete(from);
      if (!isLosing()) to.end();
    });
    if (state === 'stall') from.pause();
  };
  const server = createServer({ noDelay: true }, (client) => {
    if (state === 'refuse') return void client.resetAndDestroy();
    const upstream = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
    relay(client, upstream, ['black-hole']);
    relay(upstream, client, ['black-hole', 'lose-replies']);
  });
  const port = await listen(server);
  /** Breaks every connection that is open now. */
  const cut = () => sockets.forEach((socket) => socket.destroy());
  return {
    url: `${target.protocol}//127.0.0.1:${port}`,
    cut,
    set(next: LinkState) {
      state = next;
      for (const socket of sockets) socket[state === 'stall' ? 'pause' : 'resume']();
    },
    stop() {
      server.close();
      cut();
    },
  };
}

export interface ProxiedCall {
  method: string;
  path: string;
  query: URLSearchParams;
  body: string;
  headers: http.IncomingHttpHeaders;
}

/**
 * - `hang`: never answered, and never passed on. `reset`: the same, but the connection breaks.
 * - `lose-reply`: it takes effect, and then the connection breaks.
 * - `keepLine`: of a streamed answer, only the lines that it accepts arrive.
 */
export type CallFault =
  | 'hang'
  | 'reset'
  | 'lose-reply'
  | { status: number; body?: string; headers?: Record<string, string> }
  | { keepLine: (line: string) => boolean }
  | undefined;

async function relayLines(
  answer: http.IncomingMessage,
  response: http.ServerResponse,
  keep: (line: string) => boolean,
) {
  let partial = '';
  for await (const chunk of answer.setEncoding('utf8')) {
    const lines = (partial + chunk).split('\n');
    partial = lines.pop() ?? '';
    for (const line of lines.filter(keep)) response.write(`${line}\n`);
  }
  response.end();
}

/** Plain HTTP in front of Consul or the API server. It notes each call, and `fault` may delay, edit or spoil it. */
export async function startHttpProxy(targetUrl: string, caPem?: string, reroute = (path: string) => path) {
  const transport = targetUrl.startsWith('https:') ? https : http;
  const agent = new transport.Agent({ ca: caPem, keepAlive: true, timeout: 5000 });
  const pass = async (request: http.IncomingMessage, response: http.ServerResponse) => {
    const { pathname: path, search, searchParams: query } = new URL(request.url ?? '', targetUrl);
    const { method = 'GET', headers } = request;
    const call = { method, path, query, headers, body: (await buffer(request)).toString() };
    proxy.calls.push(call);
    const fault = await proxy.fault(call);
    if (fault === 'hang') return;
    if (fault === 'reset') return void response.destroy();
    if (typeof fault === 'object' && 'status' in fault) {
      return void response.writeHead(fault.status, fault.headers).end(fault.body);
    }
    headers['content-length'] = String(Buffer.byteLength(call.body));
    delete headers['transfer-encoding'];
    const upstream = transport.request(targetUrl + reroute(path) + search, { method, headers, agent });
    upstream.on('error', () => response.destroy()).end(call.body);
    const [answer] = (await once(upstream, 'response')) as [http.IncomingMessage];
    answer.on('error', () => response.destroy());
    response.on('close', () => answer.destroy());
    if (fault === 'lose-reply' || response.destroyed) {
      answer.destroy();
      return void response.destroy();
    }
    response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
    if (fault) await relayLines(answer, response, fault.keepLine);
    else answer.pipe(response);
  };
  const server = http.createServer({ noDelay: true, keepAliveTimeout: 60_000 }, (request, response) => {
    pass(request, response).catch(() => response.destroy());
  });
  const proxy = {
    url: `http://127.0.0.1:${await listen(server)}`,
    calls: [] as ProxiedCall[],
    writes: () => proxy.calls.filter(({ method }) => method !== 'GET'),
    fault: (_call: ProxiedCall): CallFault | Promise<CallFault> => undefined,
    /** Breaks every connection that is open now. */
    cut: () => server.closeAllConnections(),
    stop() {
      server.close();
      server.closeAllConnections();
      agent.destroy();
    },
  };
  return proxy;
}

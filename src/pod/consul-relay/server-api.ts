import type { Readable } from 'node:stream';
import { isConsulError } from '../../consul/errors.ts';
import { type ConsulServer, describeServer } from '../../consul/servers.ts';
import { type HttpRequest, type HttpResponse, type TlsSettings, Transport } from '../../consul/transport.ts';
import { PROXY_SUFFIX } from '../../mesh/catalog/names.ts';
import { MANAGED_BY, META } from '../../mesh/keys.ts';

/** How long a server has for a question on an open connection. A server is left only after it has missed two. */
export const ANSWER_TIMEOUT_MS = 800;
const CONNECT_TIMEOUT_MS = 2000;
const COUNT_TIMEOUT_MS = 5000;
/** A follower applies a write within about 100 ms of the leader. */
const CATCH_UP_WAIT = '500ms';

/** No check is ever in this state, so the answer is empty and cheap. Its index moves with every change of health. */
const NO_CHECKS = '/v1/health/state/unknown';

export interface RaftState {
  /** How long ago the server heard from a leader. It goes on naming that leader for 5 to 15 s after it last did. */
  lastContactMs: number;
  /** The latest change of health that it has applied. */
  index: number;
}

/** A refusal, as by a rate limit, has no such headers. It shows a server that is alive, and nothing against it. */
function raftStateOf({ headers }: HttpResponse): RaftState {
  return { lastContactMs: Number(headers['x-consul-lastcontact'] ?? 0), index: Number(headers['x-consul-index'] ?? 0) };
}

/** Counts a list's entries by a key that each has once, so that a long list is never in memory. */
async function countKey(body: Readable, key: string): Promise<number> {
  const marker = `"${key}":`;
  let [count, tail] = [0, ''];
  for await (const chunk of body.setEncoding('latin1') as AsyncIterable<string>) {
    const text = tail + chunk;
    for (let at = text.indexOf(marker); at >= 0; at = text.indexOf(marker, at + 1)) count++;
    tail = text.slice(1 - marker.length);
  }
  return count;
}

/** The relay's questions to one server's HTTP API, on one connection. Each throws if it gets no answer. */
export class ServerApi {
  readonly server: ConsulServer;
  readonly #transport: Transport;
  readonly #signal: AbortSignal;

  constructor(server: ConsulServer, tls: TlsSettings, signal: AbortSignal) {
    this.server = server;
    this.#transport = new Transport(tls);
    this.#signal = signal;
  }

  /**
   * Whether the server knows a leader. Unlike the other requests, this one is never kept waiting by a server that has
   * had no leader since it started.
   */
  async namesLeader(): Promise<boolean> {
    const { status, text } = await this.#get('/v1/status/leader', { answerTimeoutMs: CONNECT_TIMEOUT_MS });
    if (status !== 200) throw this.#refusal(status);
    return JSON.parse(text) !== '';
  }

  /** The IP addresses by which the servers know each other. */
  async peerIps(): Promise<string[]> {
    const { status, text } = await this.#get('/v1/status/peers', { answerTimeoutMs: CONNECT_TIMEOUT_MS });
    if (status !== 200) throw this.#refusal(status);
    return (JSON.parse(text) as string[]).map((address) => address.replace(/^\[|\]?:\d+$/g, ''));
  }

  async raftState(): Promise<RaftState> {
    return raftStateOf(await this.#get(`${NO_CHECKS}?stale`));
  }

  /**
   * Whether it says that it cannot pass a request on to the leader, as for a minute after a leader has changed its
   * address. A late answer does not count: a busy leader is no better through another server.
   */
  failsToForward(): Promise<boolean> {
    return this.#get(NO_CHECKS).then(
      () => false,
      (error: unknown) => !isConsulError(error),
    );
  }

  /** Whether it has all that the leader has. A server that has just started knows the leader before it does. */
  async hasCaughtUp({ index }: RaftState): Promise<boolean> {
    const leaders = raftStateOf(await this.#get(NO_CHECKS)).index;
    if (index >= leaders) return true;
    const later = await this.#get(`${NO_CHECKS}?stale&index=${leaders - 1}&wait=${CATCH_UP_WAIT}`);
    return raftStateOf(later).index >= leaders;
  }

  /** The Kubernetes nodes of every cluster that shares this Consul. */
  countNodes(token: string | undefined): Promise<number> {
    return this.#count(`/v1/catalog/nodes?stale&node-meta=${META.managedBy}:${MANAGED_BY}`, 'Node', token);
  }

  countProxies(consulNode: string, token: string | undefined): Promise<number> {
    const filter = encodeURIComponent(`"${PROXY_SUFFIX}" in ServiceName`);
    return this.#count(`/v1/health/node/${encodeURIComponent(consulNode)}?stale&filter=${filter}`, 'CheckID', token);
  }

  /** A later question opens a new connection. */
  disconnect(): void {
    this.#transport.close();
  }

  async #count(target: string, key: string, token: string | undefined): Promise<number> {
    let count = 0;
    const download = async (body: Readable): Promise<void> => void (count = await countKey(body, key));
    const { status } = await this.#get(target, { token, download, answerTimeoutMs: COUNT_TIMEOUT_MS });
    if (status !== 200) throw this.#refusal(status);
    return count;
  }

  async #get(target: string, more: Partial<HttpRequest> = {}): Promise<HttpResponse> {
    this.#signal.throwIfAborted();
    const limits = { connectTimeoutMs: CONNECT_TIMEOUT_MS, answerTimeoutMs: ANSWER_TIMEOUT_MS };
    const request = { server: this.server, method: 'GET', target, body: undefined, token: undefined };
    const response = await this.#transport.send({ ...request, ...limits, ...more }, this.#signal);
    if (response.status >= 500) throw this.#refusal(response.status);
    return response;
  }

  #refusal(status: number): Error {
    return new Error(`${describeServer(this.server)} answered ${status}`);
  }
}

import { describeServer } from '../../consul/servers.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { PodContext } from '../context.ts';
import { answersOverGrpc, type Link, rereadPeersIfDue } from './link.ts';
import { Pace } from './pace.ts';
import { ANSWER_TIMEOUT_MS } from './server-api.ts';
import { ServerSearch, type Wanted } from './server-search.ts';
import type { ConsulRelaySettings } from './settings.ts';

/** A gRPC connection can be lost on the way while its server is well, so it is tried at every so many polls too. */
const POLLS_PER_GRPC_CHECK = 32;
const GRPC_CHECK_TIMEOUT_MS = 10_000;

/** Why the server in use should be left, in the words of the log. */
const TROUBLE = {
  closed: 'the connection closed',
  silent: 'it does not answer',
  leaderless: 'it hears from no leader',
  unforwarded: 'it cannot reach the leader',
  full: 'it has more than its share of proxies',
} as const;
type Trouble = keyof typeof TROUBLE;

/**
 * One dataplane's way to Consul. It keeps a link to a server, asks that server whether it hears from a leader, and moves
 * only once it has found a better one. So an election, in which no server is better, moves nobody.
 */
export class Uplink {
  /** The dataplane's, from its calls. Counting the mesh needs one. */
  token: string | undefined;
  readonly #settings: ConsulRelaySettings;
  readonly #context: Pick<PodContext, 'clock' | 'logger'>;
  readonly #signal: AbortSignal;
  readonly #search: ServerSearch;
  readonly #pace = new Pace();
  readonly #waiting = new Set<(link: Link) => void>();
  #link: Link | undefined;
  #trouble: Trouble | undefined = 'closed';
  #wake = new AbortController();
  /** The latest index seen, below which the proxy's configuration would go back in time. */
  #index = 0;
  #lastContactMs = 0;
  /** Whether the proxy's stream has had no answer yet. The first needs a certificate, which only the leader signs. */
  #awaitsAnswer = false;
  #failedSearches = 0;
  /** How many servers in a row have had no room for the proxy's stream. */
  #refusals = 0;

  constructor(settings: ConsulRelaySettings, context: Pick<PodContext, 'clock' | 'logger'>, signal: AbortSignal) {
    this.#settings = settings;
    this.#context = context;
    this.#signal = signal;
    this.#search = new ServerSearch(settings, context.clock, signal);
  }

  get isHealthy(): boolean {
    return this.#trouble === undefined;
  }

  /** Calls `use` now or once there is a link; a stream needs one that has room. Returns the way to stop waiting. */
  whenLinked(needsRoom: boolean, use: (link: Link) => void): () => void {
    const link = this.#link;
    const isOpen = link && !link.session.closed && !link.session.destroyed;
    if (isOpen && !(needsRoom && this.#trouble === 'full')) use(link);
    else this.#waiting.add(use);
    return () => this.#waiting.delete(use);
  }

  /** Consul has refused or shed the proxy's stream, to even out its servers' load. */
  noteFull(link: Link): void {
    if (link !== this.#link) return;
    this.#refusals++;
    this.#awaitsAnswer = false;
    this.#trouble = 'full';
    this.#wake.abort();
  }

  noteSent(): void {
    this.#awaitsAnswer = true;
  }

  noteAnswered(): void {
    this.#awaitsAnswer = false;
    this.#refusals = 0;
  }

  /** Runs until the signal aborts. */
  async run(): Promise<void> {
    this.#signal.addEventListener('abort', () => this.#wake.abort());
    while (!this.#signal.aborted) {
      if (this.#wake.signal.aborted) this.#wake = new AbortController();
      await this.#context.clock.sleep(await this.#step(), this.#wake.signal);
    }
    this.#search.end();
    this.#leave();
  }

  /** Gives the time to wait before the next step. */
  async #step(): Promise<number> {
    const { clock } = this.#context;
    if (this.#link) await this.#ask(this.#link);
    if (this.#link && this.isHealthy) {
      const link = this.#link;
      await rereadPeersIfDue(link);
      await this.#countIfDue(link);
      return this.#pace.intervalMs(this.#lastContactMs);
    }
    // If every server has refused the stream, wait: Consul has yet to raise their limits, as just after it lost a
    // server.
    const isAllFull = this.#trouble === 'full' && this.#refusals >= (this.#link?.peerIps.length ?? 0);
    if (isAllFull) await clock.sleep(this.#pace.refusedMs(this.#refusals), this.#signal);
    const start = clock.now();
    await this.#move();
    return this.isHealthy ? this.#pace.intervalMs() : this.#pace.retryMs() - (clock.now() - start);
  }

  async #ask(link: Link): Promise<void> {
    if (this.#trouble === 'full') return;
    const trouble = await this.#troubleOf(link);
    // The link may have closed or been refused meanwhile, which no answer undoes.
    if (link !== this.#link || (this.#trouble as Trouble | undefined) === 'full') return;
    const hasRecovered = !trouble && this.#trouble !== undefined;
    // Consul would wait up to a minute before it asks for the certificate again, so the stream starts anew.
    if (hasRecovered && this.#trouble !== 'silent' && this.#awaitsAnswer) return this.#leave();
    if (hasRecovered) this.#recover(link);
    this.#trouble = trouble;
  }

  async #troubleOf(link: Link): Promise<Trouble | undefined> {
    link.polls++;
    if (!link.isDirect) return (await answersOverGrpc(link, ANSWER_TIMEOUT_MS)) ? undefined : 'silent';
    const state = await link.api.raftState().catch(() => undefined);
    if (!state) return 'silent';
    this.#index = state.index || this.#index;
    this.#lastContactMs = state.lastContactMs;
    if (state.lastContactMs > this.#pace.patienceMs) return 'leaderless';
    // The answer may come while the question is under way.
    if (this.#awaitsAnswer && (await link.api.failsToForward()) && this.#awaitsAnswer) return 'unforwarded';
    this.#checkGrpcIfDue(link);
    return undefined;
  }

  #checkGrpcIfDue(link: Link): void {
    if (link.polls % POLLS_PER_GRPC_CHECK !== 0) return;
    void answersOverGrpc(link, GRPC_CHECK_TIMEOUT_MS).then((answers) => answers || link.session.destroy());
  }

  async #countIfDue({ api, isDirect, peerIps }: Link): Promise<void> {
    if (!this.#pace.isCountDue()) return;
    await this.#pace.count(api, peerIps.length, this.#settings.consulNode, this.token).catch((error: unknown) => {
      this.#context.logger.debug({ cause: messageOf(error) }, 'cannot count the mesh; the pace stays as it is');
    });
    if (!isDirect) api.disconnect();
  }

  async #move(): Promise<void> {
    const [old, trouble] = [this.#link, this.#trouble];
    const wanted: Wanted = {
      besides: old,
      asksOne: trouble === 'leaderless' || trouble === 'unforwarded',
      // A server that has had no leader since it started holds the question, so it is asked this only once.
      leaderlessFrom: !old && this.#failedSearches === 0 ? this.#index : undefined,
    };
    // A silent server has its second chance during the search, so that leaving it takes no longer for that.
    const [outcome] = await Promise.all([this.#search.find(wanted), old && trouble === 'silent' && this.#ask(old)]);
    if ('cause' in outcome) return this.#noteFailedSearch(outcome.cause);
    // The election may have ended just now, for the server in use too.
    if (old && trouble === 'leaderless') await this.#ask(old);
    if (!this.isHealthy) return this.#use(outcome.link, outcome.index);
    outcome.link.session.destroy();
    outcome.link.api.disconnect();
  }

  #noteFailedSearch(others: string): void {
    if (this.isHealthy || this.#signal.aborted) return this.#search.end();
    // No other server is usable, so the waiting stream is tried again on this one.
    if (this.#link && this.#trouble === 'full') return this.#serveWaiting(this.#link);
    if (this.#failedSearches++ > 0) return;
    const cause = this.#link && this.#trouble && `${describeServer(this.#link.api.server)}: ${TROUBLE[this.#trouble]}`;
    this.#context.logger.warn({ cause, others }, 'no Consul server is usable; the proxy keeps its last configuration');
  }

  #use(link: Link, index: number): void {
    const { logger } = this.#context;
    const left = this.#link && this.#trouble && TROUBLE[this.#trouble];
    // While every server is full, each move would add a line.
    if (this.#refusals <= 1) logger.info({ server: describeServer(link.api.server), left }, 'connected to Consul');
    this.#leave();
    this.#link = link;
    this.#index = index;
    this.#failedSearches = 0;
    const closed = (): void => {
      if (this.#link !== link) return;
      this.#leave();
      this.#failedSearches = 0;
      this.#wake.abort();
    };
    link.session.on('goaway', closed).on('close', closed);
    if (link.session.destroyed) closed();
    else this.#serveWaiting(link);
  }

  #recover(link: Link): void {
    const server = describeServer(link.api.server);
    if (this.#failedSearches > 0) this.#context.logger.info({ server }, 'the Consul server is usable again');
    this.#failedSearches = 0;
    this.#search.end();
  }

  #serveWaiting(link: Link): void {
    this.#trouble = undefined;
    const waiting = [...this.#waiting];
    this.#waiting.clear();
    for (const use of waiting) use(link);
  }

  #leave(): void {
    const link = this.#link;
    this.#link = undefined;
    this.#trouble = 'closed';
    this.#awaitsAnswer = false;
    this.#lastContactMs = 0;
    link?.api.disconnect();
    link?.session.destroy();
  }
}

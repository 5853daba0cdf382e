import { type ConsulServer, describeServer } from '../../consul/servers.ts';
import { MAX_LAST_CONTACT_MS } from '../../mesh/pods/relay-pace.ts';
import type { Clock } from '../../runtime/clock.ts';
import { messageOf } from '../../runtime/errors.ts';
import { type Link, openLink } from './link.ts';
import { ServerApi } from './server-api.ts';
import { keyOf, ServerList } from './server-list.ts';
import type { ConsulRelaySettings } from './settings.ts';

/** The next server is asked as well once one has taken this long, so a frozen one delays a pod no longer. */
const HEAD_START_MS = 250;

export interface Wanted {
  /** The link in use, if there still is one. */
  besides?: Link | undefined;
  /** Ask only one server. During an election every pod searches, and none would find a server with a leader. */
  asksOne?: boolean;
  /** If no server has a leader, accept one that has reached this index. It still answers DNS. */
  leaderlessFrom?: number | undefined;
}

export type Found = { link: Link; index: number };
export type SearchOutcome = Found | { cause: string };

/** Finds a server that hears from a leader and has caught up with it. */
export class ServerSearch {
  readonly #settings: ConsulRelaySettings;
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  readonly #servers: ServerList;
  /** The connections of searches that failed stay open, so that the next costs the servers no handshakes. */
  readonly #apis = new Map<string, ServerApi>();

  constructor(settings: ConsulRelaySettings, clock: Clock, signal: AbortSignal) {
    this.#settings = settings;
    this.#clock = clock;
    this.#signal = signal;
    this.#servers = new ServerList(settings, clock);
  }

  async find(wanted: Wanted): Promise<SearchOutcome> {
    try {
      const own = wanted.besides?.isDirect && keyOf(wanted.besides.api.server);
      const others = (await this.#servers.inOrder(this.#signal)).filter((server) => keyOf(server) !== own);
      const outcome = await this.#firstFit(wanted.asksOne ? others.slice(0, 1) : others, wanted);
      if ('link' in outcome) this.#settleOn(outcome.link);
      return outcome;
    } catch (error) {
      return { cause: messageOf(error) };
    }
  }

  /** Closes the connections that searching has left open. */
  end(): void {
    for (const api of this.#apis.values()) api.disconnect();
    this.#apis.clear();
  }

  #settleOn(link: Link): void {
    this.#servers.learnPeers(link);
    this.#servers.noteTried(link.api.server);
    if (link.isDirect) this.#apis.delete(keyOf(link.api.server));
    this.end();
  }

  async #firstFit(servers: ConsulServer[], { leaderlessFrom }: Wanted): Promise<SearchOutcome> {
    const causes: string[] = [];
    const secondBest: { api: ServerApi; index: number }[] = [];
    const first = new FirstLink();
    const tryServer = async (api: ServerApi): Promise<void> => {
      const where = describeServer(api.server);
      if (!(await api.namesLeader()) && leaderlessFrom === undefined) throw new Error(`${where} knows no leader`);
      const state = await api.raftState();
      if (state.index >= (leaderlessFrom ?? Infinity)) secondBest.push({ api, index: state.index });
      if (state.lastContactMs > MAX_LAST_CONTACT_MS) throw new Error(`${where} hears from no leader`);
      if (!(await api.hasCaughtUp(state))) throw new Error(`${where} is behind the leader`);
      if (!first.found) first.offer({ link: await openLink(api, this.#settings, this.#signal), index: state.index });
    };
    const attempts: Promise<unknown>[] = [];
    for (const server of servers) {
      if (first.found) break;
      const attempt = tryServer(this.#apiOf(server)).catch((error: unknown) => causes.push(messageOf(error)));
      attempts.push(attempt);
      await Promise.race([attempt, first.offered, this.#clock.sleep(HEAD_START_MS, this.#signal)]);
    }
    await Promise.race([Promise.all(attempts), first.offered]);
    if (first.found) return first.found;
    const [freshest] = secondBest.sort((a, b) => b.index - a.index);
    if (!freshest) return { cause: causes.join('; ') || 'there is no other server' };
    return { link: await openLink(freshest.api, this.#settings, this.#signal), index: freshest.index };
  }

  #apiOf(server: ConsulServer): ServerApi {
    this.#servers.noteTried(server);
    const api = this.#apis.get(keyOf(server)) ?? new ServerApi(server, this.#settings.tls, this.#signal);
    this.#apis.set(keyOf(server), api);
    return api;
  }
}

/** Keeps the first link that it is offered, and closes any that come later. */
class FirstLink {
  found: Found | undefined;
  #announce = (): void => {};
  readonly offered = new Promise<void>((resolve) => (this.#announce = resolve));

  offer(found: Found): void {
    if (this.found) return found.link.session.destroy();
    this.found = found;
    this.#announce();
  }
}

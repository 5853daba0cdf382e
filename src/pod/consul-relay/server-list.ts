import { isIPv6 } from 'node:net';
import { systemResolver } from '../../consul/resolver.ts';
import { type ConsulServer, hostAndPort, ServerRotation } from '../../consul/servers.ts';
import type { Clock } from '../../runtime/clock.ts';
import { messageOf } from '../../runtime/errors.ts';
import { withTimeLimit } from '../../runtime/time-limit.ts';
import type { Link } from './link.ts';
import type { ConsulRelaySettings } from './settings.ts';

const LOOKUP_TIMEOUT_MS = 10_000;
/** The fault that took a server may have taken a nameserver too, so the servers last seen are tried without it. */
const LOOKUP_WAIT_MS = 200;

export const keyOf = ({ ip, port }: ConsulServer): string => hostAndPort(ip, port);

/** The servers that a relay may use: those that its addresses resolve to, and those that a server has named. */
export class ServerList {
  readonly #configured: ServerRotation;
  readonly #learnsPeers: boolean;
  readonly #clock: Clock;
  #resolved: ConsulServer[] = [];
  #peers: ConsulServer[] = [];
  #lookup: Promise<void> | undefined;
  #lookupFailure = 'no address';
  /** The keys of the servers that have been tried, the latest last. */
  #tried: string[] = [];

  constructor({ addresses, skipServerWatch }: ConsulRelaySettings, clock: Clock) {
    this.#configured = new ServerRotation(addresses, systemResolver, clock);
    this.#learnsPeers = !skipServerWatch;
    this.#clock = clock;
  }

  /** Consul refuses streams beyond a server's share, so a pod that is given only one server needs the others too. */
  learnPeers({ api, peerIps }: Link): void {
    if (this.#learnsPeers) this.#peers = peerIps.map((ip) => ({ ...api.server, ip }));
  }

  noteTried(server: ConsulServer): void {
    this.#tried = [...this.#tried.filter((key) => key !== keyOf(server)), keyOf(server)];
  }

  /** The one that was tried longest ago comes first. Those never tried are shuffled, which spreads the pods. */
  async inOrder(signal: AbortSignal): Promise<ConsulServer[]> {
    this.#lookup ??= this.#resolve(signal).finally(() => (this.#lookup = undefined));
    await (this.#resolved.length > 0
      ? Promise.race([this.#lookup, this.#clock.sleep(LOOKUP_WAIT_MS, signal)])
      : this.#lookup);
    if (this.#resolved.length === 0) throw new Error(this.#lookupFailure);
    const servers = new Map([...this.#peers, ...this.#resolved].map((server) => [keyOf(server), server]));
    this.#tried = this.#tried.filter((key) => servers.has(key));
    // An IPv6 address often has no route, and nor has a server's own address behind a load balancer.
    const handicap = (server: ConsulServer): number =>
      this.#resolved.includes(server) ? Number(isIPv6(server.ip)) : 2;
    return [...servers]
      .map(([key, server]) => ({ server, turn: this.#tried.indexOf(key), rank: handicap(server) + Math.random() }))
      .sort((a, b) => a.turn - b.turn || a.rank - b.rank)
      .map(({ server }) => server);
  }

  async #resolve(signal: AbortSignal): Promise<void> {
    try {
      this.#resolved = await withTimeLimit(LOOKUP_TIMEOUT_MS, signal, (limit) => this.#configured.all(limit));
    } catch (error) {
      this.#lookupFailure = messageOf(error);
    }
  }
}

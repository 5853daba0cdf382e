import { listEntries } from '../../consul/config-entries.ts';
import { supports } from '../../consul/version.ts';
import { nameOfEntry, type StoredEntry } from '../../mesh/config-entries/entry.ts';
import { isRefreshEntry, MARK, REFRESH } from '../../mesh/config-entries/ownership.ts';
import type { Route } from '../../mesh/routing/route.ts';
import { collectFailures } from '../../runtime/concurrency.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { ServersVersion } from '../catalog/servers-version.ts';
import type { ControllerContext } from '../context.ts';
import { manualVirtualIps, readOtherClaims, withdrawManualIps } from '../routes/other-claims.ts';
import { addTemporaryResolver, RESOLVER, removeTemporaryEntry } from '../routes/refresh-callers.ts';

const CHAIN_KINDS = [RESOLVER, 'service-router', 'service-splitter'];
/** Consul keeps the manual virtual IPs of a name with no instance for as long as it has one of these. */
const KEEPING_KINDS = [...CHAIN_KINDS, 'service-defaults', 'service-intentions'];
/** While consul-k8s runs, it can leave more. */
const SEARCH_INTERVAL_MS = 10 * 60_000;
const NOTE_SUFFIX = `-${REFRESH}`;

/**
 * The manual virtual IPs of names that have no pods here, which no route knows of. Kubernetes may give such an address
 * to another Service, and callers refuse their whole listener if two names have it.
 */
export class LeftoverManualIps {
  readonly #context: ControllerContext;
  readonly #version: ServersVersion;
  /** Names by IP. */
  #names = new Map<string, string>();
  #searchedAt?: number;
  #searching?: Promise<void>;

  constructor(context: ControllerContext, version: ServersVersion) {
    this.#context = context;
    this.#version = version;
  }

  mayConflictWith(route: Route): boolean {
    return this.#searchedAt === undefined ? route.addresses.length > 0 : this.#conflictsWith(route).length > 0;
  }

  /** Takes the route's addresses from any other name that has them. */
  async removeConflicts(route: Route, signal: AbortSignal): Promise<void> {
    if (this.#searchedAt === undefined) await this.#search(signal);
    for (const [ip, name] of this.#conflictsWith(route)) {
      await this.#withdraw(name, [ip], signal);
      this.#names.delete(ip);
    }
  }

  async sweep(signal: AbortSignal): Promise<void> {
    const isDue = this.#searchedAt === undefined || this.#context.clock.now() - this.#searchedAt > SEARCH_INTERVAL_MS;
    if (isDue) await this.#search(signal);
  }

  #conflictsWith({ name, addresses }: Route): [ip: string, name: string][] {
    return addresses.flatMap(({ ip }): [string, string][] => {
      const other = this.#names.get(ip) ?? name;
      return other === name ? [] : [[ip, other]];
    });
  }

  /** Callers that overlap share one search. */
  #search(signal: AbortSignal): Promise<void> {
    this.#searching ??= this.#searchNow(signal).finally(() => (this.#searching = undefined));
    return this.#searching;
  }

  async #searchNow(signal: AbortSignal): Promise<void> {
    const { consul, clock, mesh, logger } = this.#context;
    const kinds = supports(await this.#version.get(signal), 'manualVirtualIps') ? KEEPING_KINDS : [];
    const lists = await Promise.all(kinds.map((kind) => listEntries(consul, kind, signal)));
    const all = lists.flatMap((list) => list?.body ?? []);
    const entries = all.filter((entry) => !isRefreshEntry(entry));
    const routed = new Set(entries.filter(({ Kind }) => CHAIN_KINDS.includes(Kind)).map(nameOfEntry));
    const names = new Set(
      entries.map(nameOfEntry).filter((name) => name !== '*' && mesh.index.membersNamed(name).length === 0),
    );
    const found = new Map<string, string>();
    const read = async (name: string): Promise<void> => {
      const ips = await manualVirtualIps(this.#context, name, signal);
      for (const ip of ips) found.set(ip, name);
      // With a resolver, router or splitter, the address may still lead somewhere.
      if (ips.length > 0 && !routed.has(name)) await this.#withdrawUnused(name, ips, found, signal);
    };
    const failures = [
      ...(await collectFailures(all.filter(isRefreshEntry), (entry) => this.#finish(entry, signal), signal)),
      ...(await collectFailures(names, read, signal)),
    ];
    // One name that cannot be read must not keep every other from its addresses.
    if (failures.length > 0)
      logger.warn({ error: messageOf(failures[0]) }, 'cannot check every name for leftover manual virtual IPs');
    this.#names = found;
    this.#searchedAt = clock.now();
  }

  async #withdrawUnused(name: string, ips: string[], found: Map<string, string>, signal: AbortSignal): Promise<void> {
    const { onInstances } = await readOtherClaims(this.#context, this.#version, name, signal);
    const unused = ips.filter((ip) => !onInstances.includes(ip));
    if (unused.length > 0) await withdrawManualIps(this.#context, this.#version, { name, ips: unused }, signal);
    for (const ip of unused) found.delete(ip);
  }

  /**
   * Removes a name's manual virtual IPs. These have no stored route, so a temporary resolver records the work for the
   * next leader, in case this one stops halfway.
   */
  async #withdraw(name: string, ips: string[], signal: AbortSignal): Promise<void> {
    await addTemporaryResolver(this.#context, name + NOTE_SUFFIX, signal);
    await withdrawManualIps(this.#context, this.#version, { name, ips }, signal);
    await removeTemporaryEntry(this.#context, RESOLVER, name + NOTE_SUFFIX, signal);
  }

  /** Finishes a withdrawal that an earlier leader began, and deletes the temporary entry that it left. */
  async #finish(entry: StoredEntry, signal: AbortSignal): Promise<void> {
    const { clusterId } = this.#context;
    if ((entry.Meta?.[MARK.clusterId] ?? clusterId) !== clusterId) return;
    const name = nameOfEntry(entry);
    if (name.endsWith(NOTE_SUFFIX)) await this.#withdraw(name.slice(0, -NOTE_SUFFIX.length), [], signal);
    else await withdrawManualIps(this.#context, this.#version, { name, ips: [] }, signal);
    await removeTemporaryEntry(this.#context, entry.Kind, name, signal);
  }
}

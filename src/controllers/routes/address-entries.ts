import { fitService } from '../../consul/version.ts';
import {
  ADDRESS_ENTRIES,
  addressEntries,
  addressNodeName,
  ipOfAddressEntry,
  NO_ADDRESS,
} from '../../mesh/catalog/address-entries.ts';
import type { FoundEntry } from '../../mesh/routing/address-steps.ts';
import type { StoredRoute } from '../../mesh/routing/stored-route.ts';
import { addTo } from '../../runtime/sets-by-key.ts';
import { Owner, type OwnerHost, Owners } from '../catalog/owners.ts';
import { nameOfAddressEntry } from '../catalog/ownership.ts';
import type { ServersVersion } from '../catalog/servers-version.ts';
import { type OwnerName, ownerKey, readNode, type Source } from '../catalog/snapshot.ts';
import { CatalogWriter } from '../catalog/writer.ts';
import type { ControllerContext } from '../context.ts';

const ownerNamed = (name: string): OwnerName => ({ namespace: ADDRESS_ENTRIES, name });

/** The address entries in Consul, by the name that they lead to. All are on one synthetic node. */
export class AddressEntries extends Owners<Owner> {
  readonly #context: ControllerContext;
  readonly #version: ServersVersion;
  readonly #writer: CatalogWriter;
  /** By IP, the names that had an entry for it at the last read. */
  #namesRead = new Map<string, Set<string>>();
  #isRead = false;
  #reading?: Promise<void>;

  constructor(context: ControllerContext, version: ServersVersion) {
    super();
    this.#context = context;
    this.#version = version;
    this.#writer = new CatalogWriter(context.consul, context.metrics.consulWrites);
  }

  names(): string[] {
    return this.all().map(({ identity }) => identity.name);
  }

  /** The name's entries that Consul has, as far as we know. */
  of(name: string): FoundEntry[] {
    return (this.get(ownerKey(ownerNamed(name)))?.instances ?? []).map(({ id, claims }) => ({
      ip: ipOfAddressEntry(name, id),
      form: claims.length > 0 ? 'entry' : 'direct',
    }));
  }

  /** The names whose entries for the address were found in Consul, and are still there. */
  namesFoundWith(ip: string): string[] {
    return [...(this.#namesRead.get(ip) ?? [])].filter((name) => this.of(name).some((entry) => entry.ip === ip));
  }

  /** Reads the entries, if they have not been read yet. Nothing is known of them before this resolves. */
  async ready(signal: AbortSignal): Promise<void> {
    if (!this.#isRead) await this.read(signal);
  }

  /** Learns what Consul has, which each name's next `apply` mends. Callers that overlap share one read. */
  read(signal: AbortSignal): Promise<void> {
    this.#reading ??= this.#read(signal).finally(() => (this.#reading = undefined));
    return this.#reading;
  }

  /** Makes the name's entries those of its stored route, or removes them if it has none. */
  async apply(name: string, route: StoredRoute | undefined, signal: AbortSignal): Promise<void> {
    const { clusterId, nodeMeta } = this.#context;
    const wanted = route ? addressEntries(route, clusterId) : [];
    const known = this.get(ownerKey(ownerNamed(name)));
    if (!known && wanted.length === 0) return;
    const owner = known ?? this.adopt(ownerNamed(name));
    const version = await this.#version.get(signal);
    const node = { Node: addressNodeName(clusterId), Address: NO_ADDRESS, NodeMeta: nodeMeta };
    const entries = wanted.map(({ service, check }) => ({
      service: fitService(service, version).service,
      check,
      node,
    }));
    await this.#writer.apply(owner, entries, signal);
    if (entries.length === 0) this.forget(owner);
  }

  protected adopt(name: OwnerName): Owner {
    const owner = new Owner<OwnerName, OwnerHost>(name, this);
    this.byKey.set(ownerKey(name), owner);
    return owner;
  }

  async #read(signal: AbortSignal): Promise<void> {
    const { consul, clusterId, nodeMeta } = this.#context;
    const source: Source<OwnerName> = {
      nodeMeta,
      ownerOf(service) {
        const name = nameOfAddressEntry(service, clusterId);
        return name === undefined ? undefined : ownerNamed(name);
      },
      setsWeights: false,
    };
    await this.refresh(async () => {
      const { owners } = await readNode(consul, source, addressNodeName(clusterId), signal);
      return { owners, nodes: [], readNodes: new Set(), failures: [] };
    });
    this.#namesRead = new Map();
    for (const name of this.names()) for (const { ip } of this.of(name)) addTo(this.#namesRead, ip, name);
    this.#isRead = true;
  }
}

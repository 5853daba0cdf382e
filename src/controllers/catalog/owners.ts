import { SharedValues } from '../../mesh/pods/shared-values.ts';
import { inTurns } from '../../runtime/turns.ts';
import { type AddressClaim, instanceKey, type RegisteredInstance, reuse } from './registered-instances.ts';
import { type CatalogSnapshot, type OwnerName, ownerKey } from './snapshot.ts';

/** Enough for the Nodes of a large cluster. */
const MAX_NODES = 10_000;
/** Few are enough, as a snapshot has the instances of a name one after another. */
const MAX_NAMES = 64;

/** The result of some writes to Consul, by `instanceKey`. Undefined stands for an instance that was removed. */
export type Changes = Map<string, RegisteredInstance | undefined>;

export interface OwnerHost extends Pick<Owners<Owner>, 'touch' | 'isTouched' | 'compact'> {}

/** A Kubernetes object that owns instances in Consul, with those instances as far as we know them. */
export class Owner<Name extends OwnerName = OwnerName, Host extends OwnerHost = OwnerHost> {
  readonly identity: Name;
  protected readonly host: Host;
  #instances: readonly RegisteredInstance[] = [];

  constructor(identity: Name, host: Host) {
    this.identity = identity;
    this.host = host;
  }

  get instances(): readonly RegisteredInstance[] {
    return this.#instances;
  }

  setInstances(instances: readonly RegisteredInstance[]): void {
    this.#instances = reuse(this.#instances, instances, (now) => this.host.compact(now));
  }

  record(changes: Changes): void {
    for (const key of changes.keys()) this.host.touch(key);
    const all: Changes = new Map([...this.#instances.map((was) => [instanceKey(was), was] as const), ...changes]);
    this.setInstances([...all.values()].filter((instance) => instance !== undefined));
  }

  /** Replaces the known instances by those of a snapshot, except for any that were written while it was being read. */
  applySnapshot(found: RegisteredInstance[], _readNodes: Set<string>): void {
    const isNewer = (instance: RegisteredInstance): boolean => this.host.isTouched(instanceKey(instance));
    this.setInstances([...found.filter((instance) => !isNewer(instance)), ...this.#instances.filter(isNewer)]);
  }
}

/** The known state of one source's part of the catalog, by `ownerKey`. */
export abstract class Owners<O extends Owner> {
  protected readonly byKey = new Map<string, O>();
  protected readonly nodes = new SharedValues<string>(MAX_NODES);
  readonly #texts = new SharedValues<string>(MAX_NAMES);
  readonly #claimLists = new SharedValues<readonly AddressClaim[]>(MAX_NAMES);
  /** Set while a snapshot is read and applied. */
  #touched?: Set<string>;

  /** Adds an owner of which only Consul has told us. */
  protected abstract adopt(name: O['identity'], found: RegisteredInstance[]): void;

  get(key: string): O | undefined {
    return this.byKey.get(key);
  }

  all(): O[] {
    return [...this.byKey.values()];
  }

  forget(owner: O): void {
    if (this.get(ownerKey(owner.identity)) !== owner) return;
    owner.setInstances([]);
    this.byKey.delete(ownerKey(owner.identity));
  }

  /** Marks an owner or instance as written just now, so that a snapshot that is being read does not overwrite it. */
  touch(key: string): void {
    this.#touched?.add(key);
  }

  isTouched(key: string): boolean {
    return this.#touched?.has(key) ?? false;
  }

  /**
   * The resync: reads Consul to learn what others have changed there, which each owner's next `apply` corrects. Calls
   * must not overlap.
   */
  async refresh(read: () => Promise<CatalogSnapshot<O['identity']>>): Promise<Omit<CatalogSnapshot, 'owners'>> {
    this.#touched = new Set();
    try {
      // The owners are not returned, so that their memory is free for what the caller does next.
      const { owners, ...rest } = await read();
      // Unknown owners are added first. Both loops yield to the event loop, and an owner that appears meanwhile is then
      // seen by one of them.
      await inTurns(owners, ([key, { identity, instances }]) => this.byKey.has(key) || this.adopt(identity, instances));
      await inTurns(this.byKey, ([key, owner]) =>
        owner.applySnapshot(owners.get(key)?.instances ?? [], rest.readNodes),
      );
      return rest;
    } finally {
      this.#touched = undefined;
    }
  }

  /** An equal instance that takes less memory, as it shares its parts with those of other owners. */
  compact(instance: RegisteredInstance): RegisteredInstance {
    const { node, name, output, claims } = instance;
    return {
      ...instance,
      node: this.nodes.get(node),
      name: this.#texts.get(name),
      output: output && this.#texts.get(output),
      claims: this.#claimLists.get(claims),
    };
  }
}

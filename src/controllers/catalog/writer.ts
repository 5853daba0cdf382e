import type { Counter } from 'prom-client';
import { deregisterInstances, register, type Registration, updateChecks } from '../../consul/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { type CatalogEntry, type Health, readinessCheck } from '../../mesh/catalog/entries.ts';
import type { CatalogCheck } from '../../mesh/catalog/types.ts';
import type { Changes, Owner } from './owners.ts';
import { instanceKey, isUnchanged, type RegisteredInstance, registeredInstance } from './registered-instances.ts';

/** The most operations that Consul before 1.14 takes in one transaction. */
const MAX_OPERATIONS = 64;

/** One instance that Consul should hold. Its node is made if it is missing, and changed only if it says so. */
export type Entry = CatalogEntry & { node: Omit<Registration, 'Service' | 'Checks'> };

/** Of the instances that an owner's entries lack, gives those that may be removed. */
export type ConfirmRemoval = (unwanted: RegisteredInstance[]) => Promise<RegisteredInstance[]>;

type Operation = 'register' | 'checks' | 'deregister';
type Call = (node: string, instances: RegisteredInstance[]) => Promise<void>;

/** Writes an owner's instances to Consul where they differ from what is known to be there, and records the result. */
export class CatalogWriter {
  protected readonly consul: ConsulClient;
  /**
   * True if something else also removes these instances, as a pod's preStop hook does. A change of health then writes
   * only checks, so that a removed instance is not registered again. A failed write records nothing, as the owner must
   * read Consul again anyway.
   */
  protected readonly hasSecondWriter: boolean = false;
  readonly #writes: Counter<'operation'>;

  constructor(consul: ConsulClient, writes: Counter<'operation'>) {
    this.consul = consul;
    this.#writes = writes;
  }

  /**
   * Makes `entries` all that the owner has in Consul, and tells whether an instance was added. Unwanted instances go
   * first. With `confirm` they go last, so that a name whose instances are all replaced is never empty.
   */
  async apply(owner: Owner, entries: Entry[], signal: AbortSignal, confirm?: ConfirmRemoval): Promise<boolean> {
    const unwanted = new Map(owner.instances.map((instance) => [instanceKey(instance), instance]));
    const changes: Changes = new Map();
    const wanted = entries.map((entry) => {
      const now = this.remembered(entry);
      const was = unwanted.get(instanceKey(now));
      unwanted.delete(instanceKey(now));
      return { ...entry, now, was };
    });
    const remove = (all: RegisteredInstance[]): Promise<void> =>
      this.#send('deregister', all, changes, (node, some) => deregisterInstances(this.consul, node, some, signal));
    try {
      if (!confirm) await remove([...unwanted.values()]);
      const newHealth: RegisteredInstance[] = [];
      for (const { node, service, check, now, was } of wanted) {
        if (was && isUnchanged(was, now)) continue;
        const body = { SkipNodeUpdate: true, ...node, Service: service, Checks: check && [check] };
        if (was?.digest === now.digest && this.hasSecondWriter) newHealth.push(now);
        else await this.#send('register', [now], changes, () => register(this.consul, body, signal));
      }
      await this.#writeChecks(owner, newHealth, changes, signal);
      if (confirm && unwanted.size > 0) await remove(await confirm([...unwanted.values()]));
    } catch (error) {
      if (!this.hasSecondWriter) this.record(owner, changes);
      throw error;
    }
    this.record(owner, changes);
    return wanted.some(({ was }) => !was);
  }

  /** Changes only the checks of instances that exist. */
  async setHealth(owner: Owner, healthOf: (was: RegisteredInstance) => Health, signal: AbortSignal): Promise<void> {
    const newHealth = owner.instances.flatMap((was) => {
      const { Status: status, Output: output } = healthOf(was);
      return status === was.status && output === was.output ? [] : { ...was, status, output };
    });
    const changes: Changes = new Map();
    await this.#writeChecks(owner, newHealth, changes, signal);
    this.record(owner, changes);
  }

  /** What is compared of an entry. A source's snapshot must give the same for an instance that needs no write. */
  protected remembered({ node, service, check }: Entry): RegisteredInstance {
    return registeredInstance(node.Node, service, check);
  }

  protected record(owner: Owner, changes: Changes): void {
    owner.record(changes);
  }

  #writeChecks(owner: Owner, all: RegisteredInstance[], changes: Changes, signal: AbortSignal): Promise<void> {
    const checksOf = (some: RegisteredInstance[]): CatalogCheck[] => some.map((each) => checkOf(owner, each));
    return this.#send('checks', all, changes, (node, some) => updateChecks(this.consul, node, checksOf(some), signal));
  }

  /** Makes as few calls as Consul allows, and notes in `changes` what each has left. */
  async #send(operation: Operation, all: RegisteredInstance[], changes: Changes, call: Call): Promise<void> {
    for (const node of new Set(all.map((instance) => instance.node))) {
      const remaining = all.filter((instance) => instance.node === node);
      while (remaining.length > 0) {
        const some = remaining.splice(0, operation === 'deregister' ? MAX_OPERATIONS : remaining.length);
        // A write that fails may still have taken effect, so its instances stay known, with no digest.
        for (const each of some) changes.set(instanceKey(each), { ...each, digest: undefined });
        this.#writes.inc({ operation });
        await call(node, some);
        for (const each of some) changes.set(instanceKey(each), operation === 'deregister' ? undefined : each);
      }
    }
  }
}

/** An instance that has lost its check gets a critical one. */
export function checkOf({ identity }: Owner, { id, name, status, output = '' }: RegisteredInstance): CatalogCheck {
  const health: Health = { Status: status === 'passing' ? status : 'critical', Output: output };
  return readinessCheck(identity, { ID: id, Service: name }, health);
}

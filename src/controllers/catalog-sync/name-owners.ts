import type { V1ConfigMap } from '@kubernetes/client-node';
import type { KubeClient } from '../../kube/client.ts';
import { CONFIG_MAPS } from '../../kube/resources.ts';

/**
 * Consul shows whose a name is only while it has instances. So the owner of each name that several namespaces ask for is
 * stored for the next leader, in a ConfigMap of the injector's namespace: the name in lower case, and its namespace.
 */
const CONFIG_MAP = 'consul-synced-name-owners';

export async function readOwnersMap(
  kube: KubeClient,
  namespace: string,
  signal: AbortSignal,
): Promise<V1ConfigMap | undefined> {
  return (await kube.list(CONFIG_MAPS, { namespace, fieldSelector: `metadata.name=${CONFIG_MAP}` }, signal))[0];
}

/** Which Services ask for each name, and whose it is. Names are in lower case, as Consul ignores their case. */
export class NameOwners {
  readonly #kube: KubeClient;
  readonly #namespace: string;
  readonly #nameOf = new Map<string, string>();
  readonly #keysOf = new Map<string, Set<string>>();
  readonly #owners = new Map<string, string>();
  #stored = new Map<string, string>();

  constructor(kube: KubeClient, namespace: string) {
    this.#kube = kube;
    this.#namespace = namespace;
  }

  async load(signal: AbortSignal): Promise<void> {
    this.#stored = new Map(Object.entries((await readOwnersMap(this.#kube, this.#namespace, signal))?.data ?? {}));
    for (const [name, owner] of this.#stored) this.#owners.set(name, owner);
  }

  /** The name that a Service asks for, whether or not it has instances. */
  nameOf(key: string): string | undefined {
    return this.#nameOf.get(key);
  }

  keysNamed(name: string): string[] {
    return [...(this.#keysOf.get(name.toLowerCase()) ?? [])];
  }

  ask(key: string, consulName: string | undefined): void {
    const [before, name] = [this.#nameOf.get(key), consulName?.toLowerCase()];
    if (before === name) return;
    if (before !== undefined) {
      this.#nameOf.delete(key);
      this.#keysOf.get(before)?.delete(key);
      if (this.#keysOf.get(before)?.size === 0) {
        this.#keysOf.delete(before);
        this.#owners.delete(before);
      }
    }
    if (name === undefined) return;
    this.#nameOf.set(key, name);
    this.#keysOf.set(name, (this.#keysOf.get(name) ?? new Set<string>()).add(key));
  }

  ownerOf(name: string): string | undefined {
    return this.#owners.get(name.toLowerCase());
  }

  setOwner(name: string, namespace: string): void {
    this.#owners.set(name.toLowerCase(), namespace);
  }

  /** Writes only if what is stored for one of these names is out of date. */
  async store(names: string[], signal: AbortSignal): Promise<void> {
    if (names.every((name) => this.#stored.get(name) === this.#ownerToStore(name))) return;
    const existing = await readOwnersMap(this.#kube, this.#namespace, signal);
    const owners = new Map<string, string>();
    for (const name of this.#keysOf.keys()) {
      const owner = this.#ownerToStore(name);
      if (owner !== undefined) owners.set(name, owner);
    }
    const map = { metadata: existing?.metadata ?? { name: CONFIG_MAP }, data: Object.fromEntries(owners) };
    if (existing) await this.#kube.update(CONFIG_MAPS, { namespace: this.#namespace, name: CONFIG_MAP }, map, signal);
    else await this.#kube.create(CONFIG_MAPS, this.#namespace, map, signal);
    this.#stored = owners;
  }

  #ownerToStore(name: string): string | undefined {
    const namespaces = new Set(this.keysNamed(name).map((key) => key.split('/')[0]));
    return namespaces.size > 1 ? this.#owners.get(name) : undefined;
  }
}

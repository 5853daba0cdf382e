import { addTo, removeFrom } from '../../runtime/sets-by-key.ts';
import { type AddressClaim, areSameClaims } from '../catalog/registered-instances.ts';

/** The virtual addresses that pods' instances have in Consul, as far as we know. */
export class AddressesOnPods {
  /** Until the whole catalog has been read, any address may be on some other name's pods. */
  #catalog: 'unread' | 'partly-read' | 'read' = 'unread';
  readonly #byPod = new Map<string, AddressClaim[]>();
  /** Pod UIDs, by ClusterIP and then by name. */
  readonly #pods = new Map<string, Map<string, Set<string>>>();
  readonly #ipsByName = new Map<string, Set<string>>();
  readonly #listeners = new Set<(claim: AddressClaim) => void>();

  get catalog(): 'unread' | 'partly-read' | 'read' {
    return this.#catalog;
  }

  noteSnapshot(isWhole: boolean): void {
    if (this.#catalog !== 'read') this.#catalog = isWhole ? 'read' : 'partly-read';
  }

  /** The listener is told when a name's first pod gets an address, and when its last pod loses it. */
  onChange(listener: (claim: AddressClaim) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  names(): Iterable<string> {
    return this.#ipsByName.keys();
  }

  addressesOf(name: string): string[] {
    return [...(this.#ipsByName.get(name) ?? [])];
  }

  namesWith(ip: string): string[] {
    return [...(this.#pods.get(ip)?.keys() ?? [])];
  }

  podsWith({ ip, name }: AddressClaim): string[] {
    return [...(this.#pods.get(ip)?.get(name) ?? [])];
  }

  set(uid: string, claims: AddressClaim[]): void {
    const before = this.#byPod.get(uid) ?? [];
    if (areSameClaims(before, claims)) return;
    const has = ({ ip, name }: AddressClaim): boolean => this.#pods.get(ip)?.has(name) ?? false;
    const gained = claims.filter((claim) => !has(claim));
    for (const { ip, name } of before) {
      const names = this.#pods.get(ip);
      if (names) removeFrom(names, name, uid);
      if (names?.size === 0) this.#pods.delete(ip);
    }
    for (const { ip, name } of claims) {
      const names = this.#pods.get(ip) ?? new Map<string, Set<string>>();
      addTo(names, name, uid);
      this.#pods.set(ip, names);
      addTo(this.#ipsByName, name, ip);
    }
    const lost = before.filter((claim) => !has(claim));
    for (const { ip, name } of lost) removeFrom(this.#ipsByName, name, ip);
    // A copy has no spare room, which counts with thousands of pods.
    if (claims.length > 0) this.#byPod.set(uid, claims.slice());
    else this.#byPod.delete(uid);
    for (const claim of [...gained, ...lost]) for (const listener of this.#listeners) listener(claim);
  }
}

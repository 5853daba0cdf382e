import { type ServiceFacts, selects } from './cluster-facts.ts';

/**
 * Finds the Services that select a pod without trying each one. A selected pod carries every label of the selector, so
 * each Service is indexed under just one of them: the label that has the fewest Services so far.
 */
export class ServiceIndex {
  readonly #buckets = new Map<string, Map<string, ServiceFacts>>();
  readonly #bucketOf = new Map<string, string>();
  /** By name, and then by namespace. */
  readonly #byName = new Map<string, Map<string, ServiceFacts>>();

  set(service: ServiceFacts): void {
    const { namespace, name, selector } = service;
    this.delete(namespace, name);
    this.#byName.set(name, (this.#byName.get(name) ?? new Map<string, ServiceFacts>()).set(namespace, service));
    const size = (key: string): number => this.#buckets.get(key)?.size ?? 0;
    const [key] = labelKeys(namespace, selector).sort((a, b) => size(a) - size(b));
    if (key === undefined) return;
    this.#buckets.set(key, (this.#buckets.get(key) ?? new Map<string, ServiceFacts>()).set(name, service));
    this.#bucketOf.set(`${namespace}/${name}`, key);
  }

  delete(namespace: string, name: string): void {
    this.#byName.get(name)?.delete(namespace);
    if (this.#byName.get(name)?.size === 0) this.#byName.delete(name);
    const key = this.#bucketOf.get(`${namespace}/${name}`);
    if (key === undefined) return;
    this.#bucketOf.delete(`${namespace}/${name}`);
    const bucket = this.#buckets.get(key);
    bucket?.delete(name);
    if (bucket?.size === 0) this.#buckets.delete(key);
  }

  get(namespace: string, name: string): ServiceFacts | undefined {
    return this.#byName.get(name)?.get(namespace);
  }

  named(name: string): ServiceFacts[] {
    return [...(this.#byName.get(name)?.values() ?? [])];
  }

  /** The Services that select these labels, ignored ones included. */
  selecting(namespace: string, labels: Record<string, string>): ServiceFacts[] {
    const found: ServiceFacts[] = [];
    for (const key of labelKeys(namespace, labels)) {
      for (const service of this.#buckets.get(key)?.values() ?? []) {
        if (selects(service, labels)) found.push(service);
      }
    }
    return found;
  }
}

export function labelKeys(namespace: string, labels: Record<string, string>): string[] {
  return Object.keys(labels).map((key) => `${namespace} ${key}=${labels[key]}`);
}

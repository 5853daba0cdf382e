import { Counter, Gauge, type Registry } from 'prom-client';

const GAUGES = {
  services: 'Services that have instances in Consul',
  instances: 'Synced instances in Consul',
  external_names: 'ExternalName Services that stand for services of Consul',
  problems: 'Services with a bad annotation, a name that is taken, a part that is left out, or a write that fails',
};

type GaugeName = keyof typeof GAUGES;

export class SyncMetrics {
  readonly writes: Counter<'operation'>;
  readonly #counts = new Set<{ gauge: GaugeName; count(): number }>();

  constructor(registry: Registry) {
    const registers = [registry];
    for (const [name, help] of Object.entries(GAUGES)) {
      const total = (): number =>
        [...this.#counts].reduce((sum, each) => sum + (each.gauge === name ? each.count() : 0), 0);
      const made: Gauge = new Gauge({
        name: `consul_injector_sync_${name}`,
        help,
        registers,
        collect: () => made.set(total()),
      });
    }
    this.writes = new Counter({
      name: 'consul_injector_sync_writes_total',
      help: "Catalog sync's writes to Consul and to Kubernetes",
      labelNames: ['operation'],
      registers,
    });
    for (const operation of ['register', 'deregister', 'create', 'update', 'delete']) this.writes.inc({ operation }, 0);
  }

  /** Adds a count to a gauge until `signal` aborts. */
  count(gauge: GaugeName, count: () => number, signal: AbortSignal): void {
    const entry = { gauge, count };
    this.#counts.add(entry);
    signal.addEventListener('abort', () => this.#counts.delete(entry));
  }
}

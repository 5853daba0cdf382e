import { Counter, Gauge, type Registry } from 'prom-client';
import type { ConfigResources } from '../../kube/cache/config-resources.ts';
import type { ConsulK8sLease } from '../../kube/consul-k8s-lease.ts';
import { isSynced } from '../../mesh/config-entries/resource.ts';

export class ConfigEntryMetrics {
  readonly writes: Counter<'operation'>;

  constructor(registry: Registry, resources: ConfigResources, consulK8s: ConsulK8sLease) {
    const registers = [registry];
    const gauge = (name: string, help: string, count: () => number): void => {
      const made: Gauge = new Gauge({ name, help, registers, collect: () => made.set(count()) });
    };
    gauge('consul_injector_config_entries', 'Resources for config entries', () => [...resources.all()].length);
    gauge(
      'consul_injector_config_entries_not_synced',
      'Resources whose spec, or deletion, has not reached Consul',
      () => [...resources.all()].filter((resource) => resource.isDeleting || !isSynced(resource)).length,
    );
    gauge('consul_injector_config_entries_standby', '1 while config entries are left to consul-k8s', () =>
      Number(consulK8s.state === 'running'),
    );
    this.writes = new Counter({
      name: 'consul_injector_config_entry_writes_total',
      help: 'Config entries written to Consul or deleted from it',
      labelNames: ['operation'],
      registers,
    });
    for (const operation of ['write', 'restore', 'delete']) this.writes.inc({ operation }, 0);
  }
}

import { Gauge, type Registry } from 'prom-client';

/**
 * The metrics about Consul's servers. All have labels, so that a replica that does not lead serves no value, where it
 * would otherwise serve 0.
 */
export class ServerMetrics {
  readonly servers: Gauge<'state'>;
  readonly certificateStart: Gauge<'server' | 'role'>;
  readonly certificateExpiry: Gauge<'server' | 'role'>;
  readonly snapshotTaken: Gauge<'name'>;
  readonly snapshotStale: Gauge<'name'>;

  constructor(registry: Registry) {
    const gauge = <L extends string>(name: string, help: string, ...labelNames: L[]): Gauge<L> =>
      new Gauge({ name: `consul_injector_${name}`, help, labelNames, registers: [registry] });
    this.servers = gauge('servers', "Pods of Consul's servers that are pending, voting or not_voting", 'state');
    this.certificateStart = gauge(
      'server_certificate_start_timestamp_seconds',
      "When a server's certificate, or its CA, became valid",
      'server',
      'role',
    );
    this.certificateExpiry = gauge(
      'server_certificate_expiry_timestamp_seconds',
      "When a server's certificate, or its CA, expires",
      'server',
      'role',
    );
    this.snapshotTaken = gauge('snapshot_timestamp_seconds', 'When the newest snapshot was taken; 0 with none', 'name');
    this.snapshotStale = gauge('snapshot_stale_timestamp_seconds', 'When that snapshot is two intervals old', 'name');
  }

  resetCertificates(): void {
    this.certificateStart.reset();
    this.certificateExpiry.reset();
  }

  reset(): void {
    this.resetCertificates();
    for (const gauge of [this.servers, this.snapshotTaken, this.snapshotStale]) gauge.reset();
  }
}

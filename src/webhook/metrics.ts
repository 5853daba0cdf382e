import { Counter, Histogram, type Registry } from 'prom-client';

export type AdmissionKind = 'pod' | 'workload' | 'other';
export type Outcome = 'injected' | 'skipped' | 'denied' | 'passed' | 'error';

export class WebhookMetrics {
  readonly #admissions: Counter<'kind' | 'outcome' | 'reason'>;
  readonly #duration: Histogram;
  readonly #refusals: Counter<'status'>;

  constructor(registry: Registry) {
    const registers = [registry];
    this.#admissions = new Counter({
      name: 'consul_injector_admissions_total',
      help: 'Reviews answered. For a workload, the outcome is what its pods will get.',
      labelNames: ['kind', 'outcome', 'reason'],
      registers,
    });
    this.#duration = new Histogram({
      name: 'consul_injector_admission_duration_seconds',
      help: 'From a parsed review to its answer.',
      buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10],
      registers,
    });
    this.#refusals = new Counter({
      name: 'consul_injector_bad_requests_total',
      help: 'Requests refused before admission, by HTTP status.',
      labelNames: ['status'],
      registers,
    });
    // An alert on a counter's increase misses the first count unless the series starts at zero.
    for (const outcome of ['injected', 'denied', 'error'])
      this.#admissions.inc({ kind: 'pod', outcome, reason: '' }, 0);
  }

  answered(kind: AdmissionKind, outcome: Outcome, reason: string, seconds: number): void {
    this.#admissions.inc({ kind, outcome, reason });
    this.#duration.observe(seconds);
  }

  refused(status: number): void {
    this.#refusals.inc({ status });
  }
}

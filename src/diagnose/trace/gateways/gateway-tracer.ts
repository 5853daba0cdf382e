import type { Dialed } from '../destination/dialed.ts';
import type { WeightedTarget } from '../mesh/route.ts';
import type { Sources } from '../sources.ts';
import type { Verdicts } from '../step.ts';
import type { TracedPod } from '../pods/traced-pod.ts';
import type { MeshCall, Destination } from '../destination/destination.ts';

export interface Call {
  sources: Sources;
  caller: TracedPod;
  dialed: Dialed;
}

/**
 * Follows the calls that pass one kind of gateway. It reads what the proxies on the way have, with `envoy-path.ts` and
 * `envoy-config.ts`, and does not work out what Consul would give them.
 */
export interface GatewayTracer {
  /**
   * Resolves the addresses that only this kind of gateway knows. `otherwise` gives the destination that the call has
   * without it.
   */
  findDestination?(call: Call, otherwise: () => Promise<Destination>): Promise<Destination>;
  /**
   * Gives the steps `intention`, `route`, `instances` and `port` for one weighted target of a call to a name in the
   * mesh. Undefined if that target is not behind this kind of gateway.
   */
  followTarget?(call: MeshCall, weighted: WeightedTarget): Promise<Verdicts | undefined>;
}

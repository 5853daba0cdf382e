import type { ConsulClient } from '../../consul/client.ts';
import { type ConsulError, isConsulError } from '../../consul/errors.ts';
import type { MeshView } from '../../kube/cache/mesh-view.ts';
import { longestReconnectMs, relayWaits } from '../../mesh/pods/relay-pace.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { Logger } from '../../runtime/logger.ts';
import { mostProxiesCounted } from './mesh-size.ts';

interface TrackerParts {
  consul: ConsulClient;
  mesh: Pick<MeshView, 'pods'>;
  clock: Clock;
  logger: Logger;
}

/**
 * Enough tries to pass the dead servers of a cluster that still has its quorum. A try that times out also moves the
 * controllers' own calls off that server, which must happen before a leaving pod's drain delay is over.
 */
const CHECK_POLICY = { token: () => undefined, retries: 2, attemptTimeoutMs: 1500 };

/** A server that is cut off from the others knows no leader. Failing its answer makes the client ask the next. */
function requireLeader(answer: string): void {
  if (!JSON.parse(answer)) throw new Error('the server knows no leader');
}

/** A server that refuses us, as for our rate, is still there for the proxies. */
const isServerFailure = ({ transient, kind }: ConsulError): boolean => transient && kind !== 'rate-limited';

/** Knows whether Consul is down, and whether proxies may still be reconnecting to it. */
export class OutageTracker {
  readonly #parts: TrackerParts;
  readonly #listeners = new Set<() => void>();
  #isDown = false;
  /**
   * Since when Consul has answered without a failure. Undefined from a failed try until the next answer, and at first,
   * as an outage may have ended just before our start.
   */
  #steadySince?: number;
  /** How long the proxies take to reconnect, which grows with the mesh. */
  #holdMs = longestReconnectMs(relayWaits(0, 1));

  constructor(parts: TrackerParts) {
    this.#parts = parts;
  }

  /** Whether Consul is down: at the last check, no server that we asked knew a leader. */
  get isDown(): boolean {
    return this.#isDown;
  }

  /** The least time until every proxy hears from Consul again; 0 if they all do. */
  reconnectMs(): number {
    const now = this.#parts.clock.now();
    return Math.max((this.#steadySince ?? now) + this.#holdMs - now, 0);
  }

  /** The listener is called when `isDown` has changed. Returns a function that unsubscribes. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Asks Consul once whether it is there. */
  async check(signal: AbortSignal): Promise<void> {
    const { clock, logger } = this.#parts;
    const isDown = !(await this.#hasLeader(signal));
    if (!isDown && this.#steadySince === undefined) await this.#measureMesh(signal);
    this.#steadySince = isDown ? undefined : (this.#steadySince ?? clock.now());
    if (isDown === this.#isDown) return;
    this.#isDown = isDown;
    if (isDown) logger.warn({}, 'Consul is down; pods that are not in rotation yet will not turn ready');
    else logger.info({}, 'Consul is back');
    for (const listener of this.#listeners) listener();
  }

  async #measureMesh(signal: AbortSignal): Promise<void> {
    const { consul, mesh } = this.#parts;
    // With no answer, one server is assumed, which gives the longest hold.
    const peers = await consul
      .with({ ...CHECK_POLICY, retries: 0 })
      .get<string[]>('/v1/status/peers', signal)
      .catch(() => []);
    this.#holdMs = longestReconnectMs(relayWaits(mostProxiesCounted(mesh.pods.values()), peers.length));
  }

  async #hasLeader(signal: AbortSignal): Promise<boolean> {
    // The proxies that used a failed server must move too, even if the next try finds another.
    const onRetry = (error: ConsulError): void => {
      if (isServerFailure(error)) this.#steadySince = undefined;
    };
    const consul = this.#parts.consul.with({ ...CHECK_POLICY, onRetry });
    try {
      await consul.request({ method: 'GET', path: '/v1/status/leader', parse: requireLeader }, signal);
      return true;
    } catch (error) {
      if (!isConsulError(error)) throw error;
      return !isServerFailure(error);
    }
  }
}

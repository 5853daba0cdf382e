import { isDeepStrictEqual } from 'node:util';
import { type CatalogNode, register } from '../../consul/catalog.ts';
import { deleteToken } from '../../consul/tokens.ts';
import type { Requeue } from '../../kube/controller/controller.ts';
import type { Builder } from '../../kube/controller/manager.ts';
import { collectFailures } from '../../runtime/concurrency.ts';
import { messageOf } from '../../runtime/errors.ts';
import { inTurns } from '../../runtime/turns.ts';
import { kubernetesNodeOf, podSource } from '../catalog/ownership.ts';
import type { ServersVersion } from '../catalog/servers-version.ts';
import { type CatalogSnapshot, takeSnapshot } from '../catalog/snapshot.ts';
import type { ControllerContext } from '../context.ts';
import type { PodController } from '../pods/controller.ts';
import { looksAlive } from '../pods/liveness.ts';
import type { PodState } from '../pods/pod-state.ts';
import type { PodStates } from '../pods/pod-states.ts';
import type { RouteController } from '../routes/controller.ts';
import { describePod } from '../../mesh/pods/watched-pod.ts';
import { collectGarbage, listSuspectTokens } from './garbage-collection.ts';
import { LostTokens, NewestLogins } from './lost-tokens.ts';

/** Several times what the queue runs at once, so that it stays full. Each pod that waits there takes memory. */
const MAX_QUEUED_PODS = 512;

interface SweepParts {
  states: PodStates;
  version: ServersVersion;
  pods: PodController;
  routes: RouteController;
}

/** Waits for all the parts, so that one goes on when another fails, and returns what they threw or returned. */
async function failuresOf(...parts: Promise<unknown[] | void>[]): Promise<unknown[]> {
  const results = await Promise.allSettled(parts);
  return results.flatMap((result) => (result.status === 'rejected' ? [result.reason] : (result.value ?? [])));
}

/** Reads what Consul holds, and mends whatever events and writes have missed. Its steps return their failures. */
class Sweeper {
  readonly #context: ControllerContext;
  readonly #parts: SweepParts;
  readonly #lostTokens: LostTokens;
  /**
   * True if the caches are first listed as this replica becomes leader. They then need no audit before the first sweep.
   */
  readonly #areCachesFresh: boolean;
  #isFirst = true;

  constructor(context: ControllerContext, parts: SweepParts) {
    this.#context = context;
    this.#parts = parts;
    this.#lostTokens = new LostTokens(context);
    this.#areCachesFresh = !context.mesh.pods.isSynced;
  }

  async reconcile(signal: AbortSignal): Promise<Requeue> {
    const { clock, logger, metrics, sweepIntervalMs } = this.#context;
    const beganAt = clock.now();
    const isFirst = this.#isFirst;
    this.#isFirst = false;
    // The caches are audited first, so that this sweep mends what the audits find.
    const failedAudits = isFirst && this.#areCachesFresh ? [] : await failuresOf(...this.#parts.pods.audit(signal));
    const failures = [...failedAudits, ...(await failuresOf(this.#sweep(signal)))];
    signal.throwIfAborted();
    if (failures.length > 0) throw new AggregateError(failures, messageOf(failures[0]));
    metrics.lastGoodSweep.set(clock.now() / 1000);
    metrics.sweepDuration.set((clock.now() - beganAt) / 1000);
    logger[isFirst ? 'info' : 'debug']({ ms: clock.now() - beganAt }, 'swept');
    return { requeueAfterMs: sweepIntervalMs };
  }

  async #sweep(signal: AbortSignal): Promise<unknown[]> {
    const { states, pods, routes } = this.#parts;
    const snapshot = await this.#readCatalog(signal).catch((error: unknown) => {
      states.addresses.noteSnapshot(false);
      // Each pod that is not registered now tries by itself, and so gets an Event that says what is wrong.
      for (const state of states.all()) if (!state.isRegistered) pods.queue.add(state.identity.uid, 'background');
      throw error;
    });
    const podsThenNodes = async (): Promise<unknown[]> => [
      // Pods render their stored routes, so those come first.
      ...(await failuresOf(routes.sweep(signal))),
      ...(await this.#sweepPods()),
      ...(await this.#sweepNodes(snapshot.nodes, signal)),
    ];
    return [...snapshot.failures, ...(await failuresOf(podsThenNodes(), this.#sweepTokens(signal)))];
  }

  async #readCatalog(signal: AbortSignal): Promise<Pick<CatalogSnapshot, 'nodes' | 'failures'>> {
    const { states, version } = this.#parts;
    await version.refresh(signal);
    const { consul, clusterId } = this.#context;
    const snapshot = await states.refresh(async () => {
      const nodes = new Set<string>();
      await inTurns(states.all(), ({ node }) => node !== undefined && nodes.add(node));
      return takeSnapshot(consul, podSource(clusterId), { nodes, known: states }, signal);
    });
    // If a node could not be read, an address on it may belong to any name, so the catalog counts as only partly read.
    states.addresses.noteSnapshot(snapshot.failures.length === 0);
    return snapshot;
  }

  /** Only a dead pod whose instances remain fails the sweep. A live one that fails has its own Event and metric. */
  async #sweepPods(): Promise<unknown[]> {
    const { states, pods } = this.#parts;
    const failures: unknown[] = [];
    const reconcile = async (state: PodState): Promise<void> => {
      if ((await pods.queue.attempt(state.identity.uid)) || this.#isAlive(state)) return;
      failures.push(new Error(`cannot remove the entries of pod ${describePod(state.identity)}`));
    };
    const remaining = states.all().values();
    const reconcileRemaining = async (): Promise<void> => {
      for (const state of remaining) await reconcile(state);
    };
    await Promise.all(Array.from({ length: MAX_QUEUED_PODS }, reconcileRemaining));
    return failures;
  }

  async #sweepTokens(signal: AbortSignal): Promise<unknown[]> {
    const { states } = this.#parts;
    if (this.#context.authMethod === undefined) return [];
    const loggedIn = this.#lostTokens.loggedIn(states.all());
    const logins = new NewestLogins();
    const voided: string[] = [];
    const tokens = await listSuspectTokens(this.#context, states, signal, (uid, token) => {
      if (token.hasNoRights) voided.push(token.AccessorID);
      else logins.add(uid, token);
    });
    // Tokens with no rights left are deleted, because a pod logs in again only once Consul no longer knows its token.
    const failures = await collectFailures(voided, (id) => deleteToken(this.#context.consul, id, signal), signal);
    return failuresOf(
      Promise.resolve(failures),
      this.#lostTokens.requestLogins(loggedIn, logins, signal),
      collectGarbage(this.#context, states, { tokens }, signal),
    );
  }

  async #sweepNodes(nodes: CatalogNode[], signal: AbortSignal): Promise<unknown[]> {
    const { states, pods } = this.#parts;
    const hostIps = new Map<string | undefined, string[]>();
    await inTurns(states.all(), (state) => {
      if (!this.#isAlive(state)) return;
      const known = hostIps.get(state.node) ?? [];
      const ip = state.pod?.mesh?.hostIp;
      hostIps.set(state.node, ip && !known.includes(ip) ? [...known, ip] : known);
    });
    const update = (node: CatalogNode): Promise<void> => this.#updateNode(node, hostIps.get(node.Node) ?? [], signal);
    const failures = await collectFailures(nodes, update, signal);
    const vanished = nodes.filter((node) => {
      const name = kubernetesNodeOf(node, this.#context.clusterId);
      return name !== undefined && !hostIps.has(node.Node) && !pods.hasNode(name);
    });
    return [...failures, ...(await collectGarbage(this.#context, states, { nodes: vanished }, signal))];
  }

  /** Registering an instance never changes a node that exists, so a new address or new meta is written here. */
  async #updateNode({ Node, Address, Meta }: CatalogNode, hostIps: string[], signal: AbortSignal): Promise<void> {
    const { consul, nodeMeta: NodeMeta, metrics } = this.#context;
    const address = hostIps.includes(Address) ? Address : hostIps[0];
    if (address === undefined || (address === Address && isDeepStrictEqual(Meta, NodeMeta))) return;
    metrics.consulWrites.inc({ operation: 'node' });
    await register(consul, { Node, Address: address, NodeMeta }, signal);
  }

  #isAlive({ pod }: PodState): boolean {
    return looksAlive(pod, this.#context.clock.now());
  }
}

/** Sweeps once the caches have been listed, and then after each interval. Its one key stands for the whole catalog. */
export function addSweepController(builder: Builder, context: ControllerContext, parts: SweepParts): void {
  const sweeper = new Sweeper(context, parts);
  builder.controller({
    name: 'sweep',
    startAfter: parts.pods.synced,
    resync: { keys: () => ['catalog'] },
    backoff: { initialMs: 1000, maxMs: context.sweepIntervalMs },
    reconcile: (_, signal) => sweeper.reconcile(signal),
    logFailure(_, error) {
      const failures = error instanceof AggregateError ? error.errors.length : 1;
      context.logger.warn({ failures, error: messageOf(error) }, 'sweep failed; will try again');
    },
  });
}

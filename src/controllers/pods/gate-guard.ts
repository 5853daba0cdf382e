import { isConsulError } from '../../consul/errors.ts';
import { watchOf } from '../../kube/controller/controller.ts';
import type { SetUp } from '../../kube/controller/manager.ts';
import { PODS } from '../../kube/resources.ts';
import { GATE_CLOSED_ANNOTATION } from '../../mesh/keys.ts';
import { GATE_CONDITIONS, gateOf } from '../../mesh/pods/gate.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { describePod, type WatchedPod } from '../../mesh/pods/watched-pod.ts';
import type { ControllerContext } from '../context.ts';
import { passingChecks } from './passing-checks.ts';

/** Time for the leader to put a ready pod in rotation, which usually takes it some tens of milliseconds. */
const LEADERS_TURN_MS = 2000;
const CONSUL_IS_DOWN = 'Consul went down before this pod was in rotation. The gate opens once it is';
const LEADER_IS_LATE = 'The controller has not put this pod in rotation yet. The gate opens once it has';

export type GateGuardContext = Pick<ControllerContext, 'kube' | 'consul' | 'mesh' | 'outages' | 'clock' | 'logger'>;

const hasEarlyGate = (pod: WatchedPod | undefined): boolean =>
  pod?.mesh?.gate === 'early' && pod.deletedAt === undefined && !pod.finished;

async function close(context: GateGuardContext, pod: MeshPod, message: string, signal: AbortSignal): Promise<void> {
  const { kube, clock, logger } = context;
  const { namespace, name } = pod;
  const live = await kube.get(PODS, { namespace, name }, signal);
  if (!live || live.metadata?.uid !== pod.uid || gateOf(live) !== 'early') return;
  const now = new Date(clock.now()).toISOString();
  const patch = {
    // With the version, the API server refuses this if the leader has opened the gate for good meanwhile.
    metadata: { resourceVersion: live.metadata.resourceVersion, annotations: { [GATE_CLOSED_ANNOTATION]: now } },
    status: { conditions: [{ ...GATE_CONDITIONS.closed, message, lastTransitionTime: now }] },
  };
  await kube.patch(PODS, { namespace, name, subresource: 'status' }, 'strategic', patch, signal);
  logger.info({ pod: describePod(pod), uid: pod.uid, why: message }, 'closed the readiness gate again');
}

/** A leader with a long queue may have written the checks, and not yet the gate. */
async function isInRotation({ consul }: GateGuardContext, pod: MeshPod, signal: AbortSignal): Promise<boolean> {
  try {
    const quick = consul.with({ retries: 1, attemptTimeoutMs: LEADERS_TURN_MS });
    return (await passingChecks(quick, pod, signal)).length > 0;
  } catch (error) {
    if (!isConsulError(error)) throw error;
    return false;
  }
}

/**
 * Closes a gate that was opened early, if Consul or the leader fails before the pod is in rotation. It runs on every
 * replica and needs no Lease: at worst a pod turns ready a little later. Keys are `namespace/name`.
 */
export function gateGuard(context: GateGuardContext): SetUp {
  const { mesh, outages, clock } = context;
  const keysOfEarlyGates = (): string[] => [...mesh.pods.values()].filter(hasEarlyGate).map(describePod);
  return (builder) => {
    const readySince = new Map<string, number>();
    builder.controller({
      name: 'gate-guard',
      resync: { keys: keysOfEarlyGates },
      watches: [
        watchOf(mesh.pods, (now, before) =>
          [now, before].flatMap((pod) => (pod && hasEarlyGate(pod) ? describePod(pod) : [])),
        ),
        (enqueue) => outages.onChange(() => keysOfEarlyGates().forEach((key) => enqueue(key))),
      ],
      async reconcile(key, signal) {
        const [namespace, name = ''] = key.split('/');
        const watched = mesh.pods.get(namespace, name);
        const pod = hasEarlyGate(watched) ? watched?.mesh : undefined;
        if (!pod?.healthy) readySince.delete(key);
        if (pod && outages.isDown) return close(context, pod, CONSUL_IS_DOWN, signal);
        if (!pod?.healthy) return undefined;
        const since = readySince.get(key) ?? clock.now();
        readySince.set(key, since);
        const leftMs = since + LEADERS_TURN_MS - clock.now();
        if (leftMs > 0) return { requeueAfterMs: leftMs };
        if (!(await isInRotation(context, pod, signal))) await close(context, pod, LEADER_IS_LATE, signal);
        return undefined;
      },
    });
  };
}

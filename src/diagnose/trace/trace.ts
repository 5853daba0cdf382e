import { hasStatus } from '../../kube/client.ts';
import type { Workload } from '../../mesh/pods/workload.ts';
import { isReady, NoLivePod, podOfWorkload } from '../workloads.ts';
import { checkCaller } from './pods/caller.ts';
import { findDestination } from './destination/find-destination.ts';
import type { Dialed } from './destination/dialed.ts';
import { checkEndpoints, MAX_PODS_PROBED } from './mesh/instances.ts';
import { checkNetworkPolicies } from './pods/network-policy.ts';
import { nextCaller } from './pods/next-caller.ts';
import { checkAppPort } from './pods/port.ts';
import type { Sources } from './sources.ts';
import {
  checking,
  couldNotCheck,
  pass,
  STEP_IDS,
  type Step,
  unknown,
  type Verdict,
  type Verdicts,
  worstOf,
} from './step.ts';
import { traceThroughMesh } from './mesh/through-mesh.ts';
import { type TracedPod, tracedPod } from './pods/traced-pod.ts';
import { type Endpoint, endsAt, type PlainDestination } from './destination/destination.ts';

/** `--output json` prints this object as it is, so keep its fields. */
export interface Trace {
  /** Null if no step fails and some step could not be checked. */
  arrives: boolean | null;
  steps: Step[];
}

export interface TraceQuestion {
  namespace: string;
  from: Workload;
  dialed: Dialed;
}

async function traceAroundMesh(sources: Sources, caller: TracedPod, destination: PlainDestination): Promise<Verdicts> {
  const checkEndpoint = async ({ pod, port, viaProxy }: Endpoint): Promise<Verdict> => {
    const address = viaProxy?.address ?? pod.object.status?.podIP ?? '';
    const proxy = viaProxy && { name: viaProxy.name, protocol: 'tcp' };
    const listening = await checkAppPort(sources, { pod, port, address, proxy });
    const policies = await checkNetworkPolicies(sources, caller, pod, port);
    return worstOf(listening, ...policies);
  };
  const reached = destination.endpoints.filter(({ pod }) => destination.ignoresReadiness || isReady(pod.object));
  const ports = await Promise.all(
    reached.slice(0, MAX_PODS_PROBED).map((each) => checking('the port', checkEndpoint(each))),
  );
  return {
    intention: pass('no intention applies outside the mesh'),
    route: pass('Kubernetes alone routes the call'),
    instances: checkEndpoints(destination),
    port: ports.length > 0 ? worstOf(...ports) : undefined,
  };
}

async function findCaller(
  sources: Sources,
  { namespace, from }: TraceQuestion,
): Promise<{ caller?: TracedPod; health: Verdict }> {
  let caller: TracedPod;
  try {
    caller = tracedPod(await podOfWorkload(sources.kube, namespace, from, sources.signal));
  } catch (error) {
    if (error instanceof NoLivePod) {
      return nextCaller(sources, error.workload).catch((cause: unknown) => ({
        health: couldNotCheck('its next pod', cause),
      }));
    }
    if (hasStatus(error, 403)) return { health: couldNotCheck('the caller', error) };
    throw error;
  }
  return { caller, health: await checkCaller(sources, caller) };
}

async function follow(sources: Sources, question: TraceQuestion): Promise<Verdicts> {
  const { dialed } = question;
  const { caller, health } = await findCaller(sources, question);
  if (!caller || health.status === 'fail' || caller.isForeign) return { caller: health };
  const destination = await findDestination(sources, caller, dialed).catch((error: unknown) =>
    endsAt(couldNotCheck('the destination', error)),
  );
  if (destination.kind === 'gateway') return { caller: health, ...destination.verdicts };
  if (destination.kind === 'end') {
    const found =
      destination.step === 'instances' || destination.step === 'intention'
        ? pass(`${dialed.host} is in this cluster`)
        : undefined;
    return { caller: health, destination: found, [destination.step]: destination.verdict };
  }
  const rest =
    destination.kind === 'mesh'
      ? await traceThroughMesh({ sources, caller, destination, dialed }, health)
      : await traceAroundMesh(sources, caller, destination);
  return { caller: health, destination: destination.verdict, ...rest };
}

export const NOT_CHECKED = 'not checked, as it depends on another step';

/** Says whether a call would arrive. It changes nothing, and does not make the call. */
export async function traceCall(sources: Sources, question: TraceQuestion): Promise<Trace> {
  const verdicts = await follow(sources, question);
  sources.signal.throwIfAborted();
  const steps = STEP_IDS.map((id) => ({ id, ...(verdicts[id] ?? unknown(NOT_CHECKED)) }));
  if (steps.some(({ status }) => status === 'fail')) return { arrives: false, steps };
  return { arrives: steps.some(({ status }) => status === 'unknown') ? null : true, steps };
}

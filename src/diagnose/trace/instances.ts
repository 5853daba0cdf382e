import { ANNOTATIONS } from '../../mesh/annotations/table.ts';
import { META } from '../../mesh/keys.ts';
import { isReady, MAX_PODS_READ } from '../workloads.ts';
import { describeTarget } from './chain.ts';
import type { Leg } from './route.ts';
import type { ProxyInstance, Sources } from './sources.ts';
import { fail, pass, unknown, type Verdict } from './step.ts';
import { kubectlFor, type TracedPod, tracedPod } from './traced-pod.ts';
import type { PlainWay } from './way.ts';

const MAX_REASONS_SHOWN = 5;

/** The check's output, in which the controller says why an instance takes no calls. */
function reasonOf({ Service, Checks }: ProxyInstance): string {
  return Checks.find(({ Status }) => Status !== 'passing')?.Output || `${Service.ID} has a failing check`;
}

function listReasons(reasons: string[]): string {
  const more = reasons.length - MAX_REASONS_SHOWN;
  return [...reasons.slice(0, MAX_REASONS_SHOWN), ...(more > 0 ? [`and ${more} more`] : [])].join('; ');
}

/** The pod of an instance. Undefined if it is not a pod of this cluster, or is gone. */
export async function podOfInstance(
  sources: Sources,
  { Service: { Meta } }: ProxyInstance,
): Promise<TracedPod | undefined> {
  const { [META.namespace]: namespace, [META.podName]: name, [META.podUid]: uid } = Meta ?? {};
  const pod = namespace && name ? await sources.pod(namespace, name) : undefined;
  return pod && pod.metadata?.uid === uid ? tracedPod(pod) : undefined;
}

/** The instances that would be in rotation if their pods were ready. */
export function unreadyInstances({ instances, inRotation }: Leg): ProxyInstance[] {
  return instances.filter((each) => !inRotation.includes(each) && reasonOf(each).endsWith('not ready'));
}

function howToMakeReady(pod: TracedPod): string {
  const unready = pod.object.status?.containerStatuses?.filter(({ ready }) => !ready).map(({ name }) => name) ?? [];
  const what = unready.length > 0 ? `container ${unready.join(', ')}` : 'the pod';
  return `Make ${what} ready; ${kubectlFor(pod)} describe pod ${pod.name} says why it is not.`;
}

export async function checkInstances(sources: Sources, leg: Leg): Promise<Verdict> {
  const { instances, inRotation } = leg;
  const target = describeTarget(leg.target);
  const others = instances.filter((instance) => !inRotation.includes(instance));
  const reasons = listReasons(others.map(reasonOf));
  const count = `${target} has ${inRotation.length} of ${instances.length} instances in rotation`;
  if (inRotation.length > 0) return pass(others.length > 0 ? `${count}: ${reasons}` : count);
  const [first] = [...unreadyInstances(leg), ...others];
  if (!first) {
    return fail(
      `Consul has no instance of ${target}`,
      'Start its pods. If it has some, their Events and consul-injector doctor say why they are not registered.',
    );
  }
  if (first.Service.Meta?.[META.outboundOnly]) {
    return fail(`${count}: ${reasons}`, `Give its pods a Service, or name them in ${ANNOTATIONS.service.key}.`);
  }
  const pod = await podOfInstance(sources, first).catch(() => undefined);
  return fail(`${count}: ${reasons}`, pod ? howToMakeReady(pod) : "Mend what the instances' checks say.");
}

export function checkEndpoints({
  endpoints,
  ignoresReadiness,
}: Pick<PlainWay, 'endpoints' | 'ignoresReadiness'>): Verdict {
  const unready = endpoints.map(({ pod }) => pod).filter(({ object }) => !isReady(object));
  const reasons = listReasons(unready.map(({ name }) => `pod ${name} is not ready`));
  const message = `${endpoints.length - unready.length} of ${endpoints.length} pods are ready${reasons && `: ${reasons}`}`;
  const [first] = unready;
  if (!first || unready.length < endpoints.length || ignoresReadiness) return pass(message);
  const running = unready.filter(({ object }) => object.status?.phase === 'Running');
  return running.length < MAX_PODS_READ
    ? fail(message, howToMakeReady(first))
    : unknown(`${message}; further pods were not read`, howToMakeReady(first));
}

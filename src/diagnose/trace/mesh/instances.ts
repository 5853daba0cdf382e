import { ANNOTATIONS } from '../../../mesh/annotations/table.ts';
import { META } from '../../../mesh/keys.ts';
import { routingConditionOf } from '../../../mesh/pods/routing-condition.ts';
import { isReady, MAX_PODS_READ } from '../../workloads.ts';
import { describeTarget } from './chain.ts';
import type { WeightedTarget } from './route.ts';
import type { ProxyInstance, Sources } from '../sources.ts';
import { fail, failFromNotice, pass, unknown, type Verdict } from '../step.ts';
import { kubectlFor, type TracedPod, tracedPod } from '../pods/traced-pod.ts';
import type { PlainDestination } from '../destination/destination.ts';

const MAX_REASONS_SHOWN = 5;
/** Each pod that is looked into costs several calls. */
export const MAX_PODS_PROBED = 3;

/** Replicas differ only in the last part of their names, so one of each kind comes before a second of any. */
export function sample(instances: ProxyInstance[]): ProxyInstance[] {
  const kindOf = ({ Service }: ProxyInstance): string =>
    `${Service.Meta?.[META.podName]?.replace(/-[^-]*$/, '')} ${Service.Proxy?.LocalServicePort}`;
  const oneOfEach = new Map(instances.map((instance) => [kindOf(instance), instance])).values();
  return [...new Set([...oneOfEach, ...instances])].slice(0, MAX_PODS_PROBED);
}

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

interface IdleInstance {
  instance: ProxyInstance;
  pod: TracedPod;
}

const isOutboundOnly = ({ Service }: ProxyInstance): boolean => Boolean(Service.Meta?.[META.outboundOnly]);

/** Some of the pods of a target that has no instance in rotation. A pod that cannot be read is left out. */
async function idleInstances(sources: Sources, { instances }: WeightedTarget): Promise<IdleInstance[]> {
  const found = sample(instances.filter((each) => !isOutboundOnly(each))).map(async (instance) => {
    const pod = await podOfInstance(sources, instance).catch(() => undefined);
    return pod ? [{ instance, pod }] : [];
  });
  return (await Promise.all(found)).flat();
}

function isOnlyUnready({ pod: { object } }: IdleInstance): boolean {
  return routingConditionOf(object)?.status !== 'False' && !object.metadata?.deletionTimestamp && !isReady(object);
}

/** Some of the instances that would be in rotation if their pods were ready. */
export async function unreadyInstances(sources: Sources, weighted: WeightedTarget): Promise<ProxyInstance[]> {
  return (await idleInstances(sources, weighted)).filter(isOnlyUnready).map(({ instance }) => instance);
}

async function whyHeld(sources: Sources, pod: TracedPod, name: string, count: string): Promise<Verdict | undefined> {
  const routing = await sources.routing(pod.namespace, [pod.object]);
  const placement = routing.ofPod(pod.object).find((outcome) => outcome.consulName === name)?.placement;
  const hold = placement?.role === 'held' ? placement.notices[0] : undefined;
  return hold && failFromNotice(`${count}: pod ${pod.name} is `, hold);
}

function howToMakeReady(pod: TracedPod): string {
  const unready = pod.object.status?.containerStatuses?.filter(({ ready }) => !ready).map(({ name }) => name) ?? [];
  const what = unready.length > 0 ? `container ${unready.join(', ')}` : 'the pod';
  return `Make ${what} ready; ${kubectlFor(pod)} describe pod ${pod.name} says why it is not.`;
}

export async function checkInstances(sources: Sources, weighted: WeightedTarget): Promise<Verdict> {
  const { instances, inRotation } = weighted;
  const target = describeTarget(sources.names, weighted.target);
  const others = instances.filter((instance) => !inRotation.includes(instance));
  const reasons = listReasons(others.map(reasonOf));
  const count = `${target} has ${inRotation.length} of ${instances.length} instances in rotation`;
  if (weighted.isDirect && instances.length > 0)
    return pass(
      `the call goes to one of ${instances.length} instances of ${target}, whatever their checks in Consul say`,
    );
  if (inRotation.length > 0) return pass(others.length > 0 ? `${count}: ${reasons}` : count);
  if (instances.length === 0) {
    return fail(
      `Consul has no instance of ${target}`,
      'Start its pods. If it has some, their Events and consul-injector doctor say why they are not registered.',
    );
  }
  if (instances.every(isOutboundOnly)) {
    return fail(`${count}: ${reasons}`, `Give its pods a Service, or name them in ${ANNOTATIONS.service.key}.`);
  }
  const idle = await idleInstances(sources, weighted);
  const unready = idle.find(isOnlyUnready);
  if (unready) return fail(`${count}: ${reasons}`, howToMakeReady(unready.pod));
  // The output of the instances' checks also says why a pod is held, so nothing is lost if the routes cannot be read.
  const held = idle[0] && (await whyHeld(sources, idle[0].pod, weighted.target.Service, count).catch(() => undefined));
  return held ?? fail(`${count}: ${reasons}`, "Mend what the instances' checks say.");
}

export function checkEndpoints({
  endpoints,
  ignoresReadiness,
}: Pick<PlainDestination, 'endpoints' | 'ignoresReadiness'>): Verdict {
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

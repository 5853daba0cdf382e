import { proxyId } from '../../../mesh/catalog/names.ts';
import { checkProxy } from './proxy-health.ts';
import type { Sources } from '../sources.ts';
import { checking, fail, pass, unknown, type Verdict, warn, worstOf } from '../step.ts';
import { howToInject, kubectlFor, type TracedPod } from './traced-pod.ts';

/** The name under which the pod calls. Of a pod's several proxies, the first has its upstreams. */
export const sourceName = ({ mesh }: TracedPod): string => mesh?.record.services[0]?.name ?? '';

export function notInjected(caller: TracedPod): Verdict {
  return fail(`pod ${caller.name} is not injected, so it cannot call through the mesh`, howToInject(caller));
}

async function checkRegistration(sources: Sources, caller: TracedPod, id: string): Promise<Verdict> {
  const name = sourceName(caller);
  const proxies = await sources.proxies(name);
  if (proxies.some(({ Service }) => Service.ID === id))
    return pass(`pod ${caller.name} is in the mesh as ${sources.names.of(name)}`);
  return warn(
    `pod ${caller.name} is not in Consul's catalog, so its proxy gets no configuration`,
    `See its Events in ${kubectlFor(caller)} describe pod ${caller.name}, and run consul-injector doctor.`,
  );
}

/** A caller that is not injected gets a warning here. Whether that stops its call depends on the callee. */
export async function checkCaller(sources: Sources, caller: TracedPod): Promise<Verdict> {
  const { mesh, name, object } = caller;
  const describe = `${kubectlFor(caller)} describe pod ${name}`;
  if (caller.isForeign) {
    return unknown(
      `pod ${name} was injected by consul-k8s, or its record is damaged`,
      `See consul-injector explain --namespace ${caller.namespace} pod/${name}.`,
    );
  }
  const phase = object.status?.phase;
  // The app's own init containers may call through the mesh while the pod is still Pending.
  if (phase !== 'Running' && !(phase === 'Pending' && mesh?.joined)) {
    return fail(`pod ${name} is ${phase}, and not running`, `See why in ${describe}.`);
  }
  if (!mesh) return warn(`pod ${name} is not injected, so it calls with no mTLS`, howToInject(caller));
  const registration = checkRegistration(sources, caller, proxyId(mesh, sourceName(caller)));
  return worstOf(...(await Promise.all([checking('its registration', registration), checkProxy(sources, caller, 0)])));
}

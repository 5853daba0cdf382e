import type { PodOptions } from '../../mesh/annotations/table.ts';
import { GATEWAY_LABEL, GATEWAY_REVISION_ANNOTATION, type Gateway, gatewayOfPod } from '../../mesh/gateways/gateway.ts';
import { serviceAccountOf } from '../../mesh/pods/mesh-pod.ts';
import { quote } from '../../runtime/errors.ts';
import type { Pod } from '../pod-schema.ts';
import type { InjectionSettings } from '../settings.ts';

/** Consul gives a gateway its listeners, and its pod has no app that could be redirected, probed or scraped. */
export const GATEWAY_OPTIONS: Partial<PodOptions> = { transparentProxy: false, enableMetricsMerging: false };

/** The gateway that a pod's label names, or why the pod may not be it. Undefined for a pod with no such label. */
export function gatewayOrRefusal(
  pod: Pod,
  namespace: string,
  { gateways }: InjectionSettings,
): Gateway | string | undefined {
  const name = pod.metadata.labels?.[GATEWAY_LABEL];
  if (name == null) return undefined;
  const gateway = gatewayOfPod(gateways, { name, namespace, account: serviceAccountOf(pod) });
  if (!gateway) {
    return `label ${GATEWAY_LABEL}: the injector has no gateway ${quote(name)} of this namespace and service account; gateways come from the chart's values, so remove the label`;
  }
  // A pod keeps what it was injected with, so one from an injector that is about to be replaced would stay outdated.
  return gateway.revision === (pod.metadata.annotations?.[GATEWAY_REVISION_ANNOTATION] ?? undefined)
    ? gateway
    : `the pod of gateway ${quote(name)} is of another revision of the chart's values than this replica of the injector; it is created again once both have been upgraded`;
}

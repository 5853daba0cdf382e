import { ANNOTATIONS } from '../../mesh/annotations/table.ts';
import { quoteUpstream } from '../../mesh/values/upstreams.ts';
import { about } from '../findings.ts';
import type { Naming, Planning } from './plan.ts';

const POD_SECURITY_LABEL = 'pod-security.kubernetes.io/enforce';

/** Consul leaves a listed upstream out of the listener that redirected calls reach. */
function warnOfListedUpstreams({ options, warnings }: Planning): void {
  const local = (options.upstreams ?? []).filter(
    ({ catalog: to }) => to.DestinationType === 'service' && !to.Datacenter && !to.DestinationPeer,
  );
  const [first] = local;
  if (!first) return;
  const others = local.length > 1 ? `, and so it is for ${local.length - 1} more` : '';
  const text = `${quoteUpstream(first)} is listed here, so only local port ${first.catalog.LocalBindPort} reaches it and calls to its Service fail${others}; to call by Service name take it off this list, or else set ${ANNOTATIONS.transparentProxy.key} to "false"`;
  warnings.push(about('upstreams', text));
}

/** The kernel matches a user namespace's ids only for rules that are set from inside it, which the agent does not enter. */
export function usesNodeAgent({ settings, options, pod }: Planning): boolean {
  return settings.nodeAgent && !options.privilegedInit && pod.spec.hostUsers !== false;
}

/** The remedy for a pod that the node agent does not serve: what to change so that it does. */
function howToUseNodeAgent({ settings, options }: Planning): string {
  if (!settings.nodeAgent) return 'install the node agent with nodeAgent.enabled=true';
  if (options.privilegedInit) return `set ${ANNOTATIONS.privilegedInit.key} to "false" to use the node agent`;
  return 'remove hostUsers: false to use the node agent';
}

/** Whether the pod's traffic is redirected through its proxy. */
export function planTransparentProxy(planning: Planning, { names }: Naming): boolean {
  const { settings, options, namespace, problems } = planning;
  if (settings.proxy !== 'dataplane' || !options.transparentProxy) return false;
  if (names.length > 1) {
    problems.push(
      about('transparentProxy', 'a pod with several services cannot be redirected to one proxy; set this to "false"'),
    );
  }
  const level = namespace.labels[POD_SECURITY_LABEL];
  if ((level === 'baseline' || level === 'restricted') && !usesNodeAgent(planning)) {
    const text = `redirection needs NET_ADMIN, which Pod Security "${level}" forbids in namespace ${namespace.name}; ${howToUseNodeAgent(planning)}, or set this to "false", on the pod or as a label of the namespace, and list upstreams, or label the namespace ${POD_SECURITY_LABEL}=privileged`;
    problems.push(about('transparentProxy', text));
  }
  warnOfListedUpstreams(planning);
  return true;
}

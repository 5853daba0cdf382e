import type { V1Container } from '@kubernetes/client-node';
import {
  type DnsForwarderConfig,
  type InitConfig,
  LIFECYCLE_CONTAINER,
  POD_ENV,
  POD_PROGRAM,
  type ProbeRelayConfig,
} from '../../mesh/pods/contract.ts';
import { formatDuration } from '../../runtime/duration.ts';
import type { Plan } from '../plan/plan.ts';
import { escapeExpansion, jsonVariable } from './env.ts';
import { POD_VARIABLES } from './init.ts';
import { restrictedContext } from './security.ts';
import { lifecycleMounts } from './volumes.ts';

const HOOK = [POD_PROGRAM, 'pre-stop'];
/** No program reads this variable. It is there because `kubectl describe` shows variables but not hooks. */
const HOOK_VARIABLE = { name: 'CONSUL_INJECTOR_PRESTOP_HOOK', value: HOOK.join(' ') };

/**
 * The sidecar of the resident process, which joins the mesh, relays DNS, probes and the dataplane's calls, and serves
 * our preStop hook. It has no probes, as a failed liveness probe would run the hook too.
 */
export function lifecycleContainer(plan: Plan, config: InitConfig): V1Container {
  const { settings, options, probes, loopback } = plan;
  const relay: ProbeRelayConfig = { loopback, probes: probes.map(({ target }) => target) };
  const forwarder: DnsForwarderConfig = { loopback, domains: settings.consulDomains };
  const { caBundle } = settings.consul;
  return {
    name: LIFECYCLE_CONTAINER,
    image: settings.image,
    imagePullPolicy: settings.imagePullPolicy,
    restartPolicy: 'Always',
    command: [POD_PROGRAM, 'idle', ...(settings.proxy === 'dataplane' ? [String(plan.services.length)] : [])],
    env: [
      HOOK_VARIABLE,
      { name: POD_ENV.preStopTimeout, value: formatDuration(options.prestopTimeout) },
      { name: POD_ENV.preStopAttemptTimeout, value: formatDuration(options.prestopAttemptTimeout) },
      { name: POD_ENV.preStopRetries, value: String(options.prestopRetries) },
      { name: POD_ENV.gracePeriod, value: `${Math.max(plan.shutdown.graceSeconds, 0)}s` },
      ...POD_VARIABLES,
      jsonVariable(POD_ENV.config, config),
      ...(caBundle ? [{ name: POD_ENV.caBundle, value: escapeExpansion(caBundle) }] : []),
      ...(plan.consulDns ? [jsonVariable(POD_ENV.dnsForwarder, forwarder)] : []),
      ...(relay.probes.length > 0 ? [jsonVariable(POD_ENV.probeRelay, relay)] : []),
    ],
    lifecycle: { preStop: { exec: { command: HOOK } } },
    resources: plan.resources.lifecycle,
    securityContext: restrictedContext(plan.users.lifecycle),
    volumeMounts: lifecycleMounts(plan),
  };
}

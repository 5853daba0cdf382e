import { hasEnvoyFlag } from '../../mesh/values/envoy-arguments.ts';
import { about } from '../findings.ts';
import type { Plan, Planning } from './plan.ts';

/** Envoy reads one configuration file. Ours, which the preStop hook needs, gives way to a user's. */
export function hasOwnEnvoyConfig({ options }: Pick<Plan, 'options'>): boolean {
  return hasEnvoyFlag(options.envoyExtraArgs, '--config-path', '-c');
}

/** Whether the proxy can tell the pod's ports apart, and call its own name. Both need the clusters in our file. */
export function routesPorts(plan: Plan): boolean {
  return plan.transparent && !hasOwnEnvoyConfig(plan);
}

/** Checks a user's arguments for Envoy against those that we add. */
export function checkEnvoyArguments({ settings, options, problems, warnings }: Planning, { services }: Plan): void {
  if (settings.proxy !== 'dataplane') return;
  if (services.length > 1 && hasEnvoyFlag(options.envoyExtraArgs, '--base-id')) {
    problems.push(
      about('envoyExtraArgs', 'each proxy of a pod with several services gets its own --base-id; remove it'),
    );
  }
  if (hasOwnEnvoyConfig({ options }) && options.shutdownGracePeriodSeconds !== 0) {
    warnings.push(
      about(
        'envoyExtraArgs',
        'with --config-path the proxy stops as soon as the app has exited, which can cut a response short; remove it, or accept that by setting sidecar-proxy-lifecycle-shutdown-grace-period-seconds to 0',
      ),
    );
  }
}

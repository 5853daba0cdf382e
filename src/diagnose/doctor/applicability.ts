import { type Installation, requireSettings } from '../installation.ts';
import { type Check, NotApplicable } from './check.ts';

/** The checks that apply where only catalog sync runs. All others are about the mesh. */
const WITHOUT_INJECTION = [
  'kubernetes-version',
  'consul-pods',
  'consul-servers',
  'server-certificates',
  'snapshots',
  'catalog-sync',
];

/** Has a check about the mesh end at once if injection is off. */
export function skippedWithoutInjection(check: Check): Check {
  if (WITHOUT_INJECTION.includes(check.id)) return check;
  return {
    ...check,
    run(installation, signal) {
      if (!installation.injects) throw new NotApplicable('injection is off');
      return check.run(installation, signal);
    },
  };
}

/** Ends a check that is about Envoy or transparent proxy, which the builtin proxy has neither of. */
export function requireDataplane(installation: Installation): void {
  requireSettings(installation);
  if (installation.settings.proxy !== 'dataplane') throw new NotApplicable('the proxy is not consul-dataplane');
}

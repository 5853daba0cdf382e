import type { Registry } from 'prom-client';
import type { ControllerContext } from '../../controllers/context.ts';
import { outageCheckController } from '../../controllers/outages/controllers.ts';
import { gateGuard, type GateGuardContext } from '../../controllers/pods/gate-guard.ts';
import { standbyController, type StandbyContext } from '../../controllers/pods/standby-controller.ts';
import { catalogControllers } from '../../controllers/set-up.ts';
import { ControllerMetrics } from '../../controllers/metrics.ts';
import { ownNodeMeta } from '../../controllers/catalog/ownership.ts';
import type { ControllerManager, SetUp } from '../../kube/controller/manager.ts';
import { checkMetaPair } from '../../mesh/annotations/read.ts';
import { parsePositiveDuration } from '../../runtime/duration.ts';
import { InvalidValue, quote } from '../../runtime/errors.ts';
import type { FlagValues } from '../command.ts';
import { defaulted, repeated } from '../flags/flag.ts';

function parseNodeMeta(text: string): [key: string, value: string] {
  const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (key === undefined) throw new InvalidValue(`${quote(text)} is not KEY=VALUE, such as team=payments`);
  if (Object.hasOwn(ownNodeMeta(''), key)) throw new InvalidValue(`${quote(key)} is a key that the injector sets`);
  checkMetaPair(key, value);
  return [key, value];
}

export const CONTROLLER_FLAGS = {
  sweepInterval: defaulted('DURATION', parsePositiveDuration, '60s', 'The pause between two sweeps of Consul'),
  nodeMeta: repeated('KEY=VALUE', parseNodeMeta, [], 'Meta for the synthetic Consul nodes; repeatable'),
};

export type ControllerNeeds = Omit<ControllerContext, 'metrics' | 'nodeMeta' | 'sweepIntervalMs'> & {
  registry: Registry;
  manager: ControllerManager;
};

/** Call once on every replica, so that all serve the same metrics. What it returns runs on the leader. */
export function createCatalogControllers(
  flags: FlagValues<typeof CONTROLLER_FLAGS> & { pauseController: boolean },
  { registry, manager, ...needs }: ControllerNeeds,
): SetUp {
  const metrics = new ControllerMetrics(registry);
  manager.declare('route', 'route-settings', 'pod', 'gate', 'tokens', 'role', 'role-sweep', 'sweep', 'node-agent');
  metrics.paused.set(flags.pauseController ? 1 : 0);
  return catalogControllers({
    ...needs,
    // The queue tries again from the pod's latest state. A call that kept retrying would write a stale one.
    consul: needs.consul.with({ retries: 1 }),
    metrics,
    nodeMeta: { ...Object.fromEntries(flags.nodeMeta), ...ownNodeMeta(needs.clusterId) },
    sweepIntervalMs: flags.sweepInterval,
  });
}

/** What every replica runs, so that it can stand in for a leader that has failed. */
export function createStandbyControllers({
  manager,
  ...needs
}: StandbyContext & GateGuardContext & Pick<ControllerNeeds, 'manager'>): SetUp[] {
  return [
    standbyController({ ...needs, consul: needs.consul.with({ retries: 1 }) }, () => manager.isLeading),
    outageCheckController(needs.outages),
    gateGuard(needs),
  ];
}

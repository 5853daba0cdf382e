import type { Registry } from 'prom-client';
import type { ConfigEntryContext } from '../../controllers/config-entries/context.ts';
import { type ConfigEntryController, configEntryController } from '../../controllers/config-entries/controller.ts';
import { ConfigEntryMetrics } from '../../controllers/config-entries/metrics.ts';
import { ConfigResources } from '../../kube/cache/config-resources.ts';
import type { MeshView } from '../../kube/cache/mesh-view.ts';
import { ConsulK8sLease } from '../../kube/consul-k8s-lease.ts';
import type { ControllerManager, SetUp } from '../../kube/controller/manager.ts';
import type { RoutingWarnings } from '../../webhook/routing-warnings.ts';
import type { AdmissionHandler } from '../../webhook/server.ts';
import { validateConfigEntry } from '../../webhook/validate-config-entry.ts';
import type { FlagValues } from '../command.ts';
import { bool, toggle } from '../flags/flag.ts';
import { consulNamespacesOf, type NAMESPACE_FLAGS } from '../flags/namespace-flags.ts';

export const CONFIG_ENTRY_FLAGS = {
  configEntries: bool(true, "Write the cluster's ServiceIntentions and other such resources to Consul"),
  configEntriesHomeNamespaceOnly: toggle(
    "With flat names, refuse a resource about a name that another namespace owns, and a mesh-wide one outside the injector's",
  ),
};

type Flags = FlagValues<typeof CONFIG_ENTRY_FLAGS & typeof NAMESPACE_FLAGS> & { pauseController: boolean };

export interface ConfigEntryNeeds
  extends Omit<ConfigEntryContext, 'resources' | 'consulK8s' | 'consulNamespaces' | 'policy' | 'metrics'> {
  /** The namespace that the injector runs in. */
  namespace: string;
  mesh: MeshView;
  manager: ControllerManager;
  registry: Registry;
}

export interface ConfigEntries {
  resources: ConfigResources;
  /** The webhook's routes. */
  routes(routing: RoutingWarnings): Record<string, AdmissionHandler>;
  /** The controllers to run while this replica holds the Lease. */
  leaderControllers: SetUp[];
  awaitIntentions: ConfigEntryController['awaitIntentions'];
  /** Keeps the caches of the webhook and the controller. Every replica runs it. */
  run(signal: AbortSignal): Promise<void>;
}

/** Undefined with config entries turned off. */
export function createConfigEntries(flags: Flags, needs: ConfigEntryNeeds): ConfigEntries | undefined {
  if (!flags.configEntries) return undefined;
  const { namespace, mesh, manager, registry } = needs;
  const consulNamespaces = consulNamespacesOf(flags);
  const resources = new ConfigResources({ ...needs, consulNamespaces });
  const consulK8s = new ConsulK8sLease(needs);
  const context: ConfigEntryContext = {
    ...needs,
    // The queue tries again from the resource's latest state. A call that kept retrying would write a stale one.
    consul: needs.consul.with({ retries: 1 }),
    resources,
    consulK8s,
    consulNamespaces,
    policy: {
      meshWideNamespace: flags.configEntriesHomeNamespaceOnly ? namespace : undefined,
      ownerOf: (name) => mesh.ownerOf(name),
    },
    metrics: new ConfigEntryMetrics(registry, resources, consulK8s),
  };
  const { setUp, awaitIntentions } = configEntryController(context);
  return {
    resources,
    awaitIntentions,
    routes: (routing) => ({ '/validate': (request) => validateConfigEntry(request, { ...context, routing }) }),
    leaderControllers: flags.pauseController ? [] : [setUp],
    async run(signal) {
      await Promise.all([resources.run(signal), manager.run([consulK8s.setUp], signal)]);
    },
  };
}

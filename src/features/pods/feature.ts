import { CONTROLLER_FLAGS, createCatalogControllers, createStandbyControllers } from '../../cli/wiring/controllers.ts';
import { OutageTracker } from '../../controllers/outages/outage-tracker.ts';
import { defineFeature } from '../feature.ts';

/** Registers injected pods, stores their names' routes, and sweeps up after them. */
export const pods = defineFeature({
  name: 'pods',
  flags: CONTROLLER_FLAGS,
  isOn: () => true,
  permissions: (_, namespace) => [
    { resource: 'pods', verbs: ['get', 'list', 'watch', 'patch'] },
    { resource: 'pods/status', verbs: ['patch'] },
    { resource: 'namespaces', verbs: ['get', 'list', 'watch'] },
    { resource: 'nodes', verbs: ['get', 'list', 'watch'] },
    { resource: 'services', verbs: ['list', 'watch'] },
    { resource: 'limitranges', verbs: ['list', 'watch'] },
    { group: 'networking.k8s.io', resource: 'networkpolicies', verbs: ['list', 'watch'] },
    { group: 'discovery.k8s.io', resource: 'endpointslices', verbs: ['list', 'watch'] },
    { resource: 'serviceaccounts', verbs: ['get', 'list', 'watch'] },
    { resource: 'events', verbs: ['create', 'patch'] },
    { resource: 'configmaps', namespace, verbs: ['get', 'list', 'watch', 'create', 'update', 'delete'] },
  ],
  startInMesh(flags, parts) {
    const needs = {
      ...parts,
      authMethod: parts.settings.consul.authMethod,
      outages: new OutageTracker(parts),
      async awaitIntentions(names: readonly { name: string }[], signal: AbortSignal) {
        for (const hook of parts.hooks.beforeRegistration) await hook(names, signal);
      },
    };
    return {
      leaderControllers: [createCatalogControllers(flags, needs)],
      replicaControllers: createStandbyControllers(needs),
    };
  },
});

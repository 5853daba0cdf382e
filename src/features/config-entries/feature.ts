import { toggle } from '../../cli/flags/flag.ts';
import type { ConfigEntryContext } from '../../controllers/config-entries/context.ts';
import { configEntryController } from '../../controllers/config-entries/controller.ts';
import { ConfigEntryMetrics } from '../../controllers/config-entries/metrics.ts';
import { configEntries as check } from '../../diagnose/doctor/checks/config-entries.ts';
import { CONFIG_GROUP, CONFIG_KINDS } from '../../mesh/config-entries/kinds.ts';
import { validateConfigEntry } from '../../webhook/validate-config-entry.ts';
import { defineFeature } from '../feature.ts';

export const configEntries = defineFeature({
  name: 'config entries',
  flags: {
    configEntriesHomeNamespaceOnly: toggle(
      "With flat names, refuse a resource about a name that another namespace owns, and a mesh-wide one outside the injector's",
    ),
  },
  isOn: (flags) => flags.configEntries,
  permissions: () => CONFIG_KINDS.map(({ plural }) => ({ group: CONFIG_GROUP, resource: plural, verbs: ['watch'] })),
  checks: [check],
  startInMesh(flags, parts) {
    const { namespace, mesh, manager, registry, resources, routing, hooks, settings, consulK8s } = parts;
    if (!resources) return {};
    const context: ConfigEntryContext = {
      ...parts,
      // The queue tries again from the resource's latest state. A call that kept retrying would write a stale one.
      consul: parts.consul.with({ retries: 1 }),
      resources,
      entryHooks: hooks.entries,
      consulNamespaces: mesh.consulNamespaces,
      policy: {
        meshWideNamespace: flags.configEntriesHomeNamespaceOnly ? namespace : undefined,
        exportingNamespaces: hooks.exportingNamespaces,
        ownGateways: { namespace, gateways: settings.gateways },
        ownerOf: (name) => mesh.ownerOf(name),
        isInjectorsName: (name) => hooks.entries.some((hook) => hook.keepsName?.(name)),
      },
      metrics: new ConfigEntryMetrics(registry, resources, consulK8s),
    };
    const { setUp, awaitIntentions } = configEntryController(context);
    hooks.beforeRegistration.push(awaitIntentions);
    return {
      routes: {
        '/validate': (request) => validateConfigEntry(request, { ...context, routing }),
      },
      leaderControllers: [setUp],
      async run(signal) {
        await Promise.all([resources.run(signal), manager.run([consulK8s.setUp], signal)]);
      },
    };
  },
});

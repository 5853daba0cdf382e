import { repeated, toggle } from '../../cli/flags/flag.ts';
import { CONFIG_GROUP } from '../../mesh/config-entries/kinds.ts';
import { parseObjectName } from '../../mesh/values/scalars.ts';
import { defineFeature } from '../feature.ts';
import { peeringCheck } from './check.ts';
import type { PeeringContext } from './context.ts';
import { peeringController } from './controller.ts';
import { PEERING_KINDS } from './resource.ts';
import { validatePeering } from './validate.ts';

export const peering = defineFeature({
  name: 'peering',
  flags: {
    peering: toggle("Make the peerings of the cluster's PeeringAcceptors and PeeringDialers"),
    peeringNamespace: repeated('NAME', parseObjectName, [], 'A namespace beside our own that may peer; repeatable'),
    peeringSecret: repeated(
      'NAME',
      parseObjectName,
      ['peering-token'],
      'A Secret that may hold a peering token; repeatable',
    ),
  },
  isOn: (flags) => flags.peering,
  permissions: (flags, ownNamespace) => [
    ...PEERING_KINDS.flatMap(({ plural }) => [
      { group: CONFIG_GROUP, resource: plural, verbs: ['list', 'watch', 'patch'] },
      { group: CONFIG_GROUP, resource: `${plural}/status`, verbs: ['patch'] },
    ]),
    ...[ownNamespace, ...flags.peeringNamespace].flatMap((namespace) =>
      flags.peeringSecret.map((name) => ({
        resource: 'secrets',
        namespace,
        name,
        verbs: ['get', 'create', 'patch', 'delete'],
      })),
    ),
  ],
  aclRules: 'peering = "write"\n',
  checks: [peeringCheck],
  startInMesh(flags, parts) {
    const { namespace, clusterId, manager, hooks, consulK8s } = parts;
    const namespaces = [...new Set([namespace, ...flags.peeringNamespace])];
    const context: PeeringContext = {
      ...parts,
      consul: parts.consul.with({ retries: 1 }),
      policy: { clusterId, namespace, namespaces, secretNames: flags.peeringSecret },
    };
    hooks.exportingNamespaces.push(...namespaces);
    manager.declare('peering');
    return {
      routes: { '/validate-peering': (request) => validatePeering(request, context) },
      leaderControllers: [peeringController(context)],
      run: (signal) => manager.run([consulK8s.setUp], signal),
    };
  },
});

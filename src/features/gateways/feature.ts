import { defineFeature } from '../feature.ts';
import { gatewaysCheck } from './check.ts';
import { uninjectedPodsController } from './uninjected-pods.ts';

/** What gateways of every kind need beyond other meshed pods. */
export const gateways = defineFeature({
  name: 'gateways',
  flags: {},
  isOn: (flags) => flags.gateways.length > 0,
  permissions: (_, namespace) => [{ resource: 'pods', namespace, verbs: ['delete'] }],
  checks: [gatewaysCheck],
  onlyReads: true,
  startInMesh(_, parts) {
    parts.manager.declare('uninjected-gateway');
    return { leaderControllers: [uninjectedPodsController(parts)] };
  },
});

import { optional } from '../../cli/flags/flag.ts';
import { serverHealthController } from '../../controllers/server-health/controller.ts';
import { ServerMetrics } from '../../controllers/server-health/metrics.ts';
import { parseText } from '../../mesh/values/scalars.ts';
import { defineFeature } from '../feature.ts';

export const serverHealth = defineFeature({
  name: 'server health',
  flags: {
    watchServers: optional(
      'SELECTOR',
      parseText,
      "Serve metrics about Consul's servers, whose pods in our namespace have these labels, and about their snapshots",
    ),
  },
  isOn: ({ watchServers }) => watchServers !== undefined,
  onlyReads: true,
  startInMesh({ watchServers: labelSelector = '' }, { kube, namespace, consul, consulTls: tls, manager, registry }) {
    manager.declare('server-health');
    const metrics = new ServerMetrics(registry);
    return { leaderControllers: [serverHealthController({ kube, namespace, labelSelector, consul, tls, metrics })] };
  },
});
